//! The regime sampler and simulator. An event is a row of node, age, birth, death and trend.

use ndarray::{Array2, Array3};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArray3, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::runtime::compute;
use crate::regimes::{
    self, Branches, Condition, Event, Grid, Model, Place, RatePrior, Rates, Sampling, Simulator, Topology,
};
use crate::workers::random_stream;

type Rows<'py> = PyReadonlyArray2<'py, f64>;
type Triple = (f64, f64, f64);

fn rates((birth, death, trend): Triple) -> Rates {
    Rates { birth, death, trend }
}

/// The scales of the three rates, and the chance of a trend.
type Law = (f64, f64, f64, f64);

fn rate_prior((birth, death, trend, varying): Law) -> RatePrior {
    RatePrior { birth, death, trend, varying }
}

fn indices(array: &PyReadonlyArray1<'_, i64>) -> Vec<usize> {
    array.as_array().iter().map(|&index| index as usize).collect()
}

fn read_events(rows: &Rows<'_>) -> Vec<Event> {
    let event = |row: ndarray::ArrayView1<'_, f64>| Event {
        place: Place { node: row[0] as usize, age: row[1] },
        rates: rates((row[2], row[3], row[4])),
    };
    rows.as_array().rows().into_iter().map(event).collect()
}

fn write_events<'py>(py: Python<'py>, events: &[Event]) -> Bound<'py, PyArray2<f64>> {
    let row = |Event { place, rates }: &Event| {
        [place.node as f64, place.age, rates.birth, rates.death, rates.trend]
    };
    Array2::from(events.iter().map(row).collect::<Vec<_>>()).into_pyarray(py)
}

/// Nodes are in preorder, and the root is its own parent.
#[pyclass(frozen)]
struct RegimeModel(Model);

#[pymethods]
impl RegimeModel {
    #[new]
    #[allow(clippy::too_many_arguments)]
    fn new(
        py: Python<'_>,
        parents: PyReadonlyArray1<'_, i64>,
        ages: PyReadonlyArray1<'_, f64>,
        open: PyReadonlyArray1<'_, bool>,
        sampling: (Vec<f64>, Vec<Vec<f64>>, PyReadonlyArray1<'_, i64>),
        log_sampled: f64,
        knots: Vec<f64>,
        prior: Law,
        quadrature: Rows<'_>,
        expected_shifts: f64,
        pooled: Option<bool>,
        deep_share: f64,
    ) -> PyResult<Self> {
        let (parents, ages, open) = (indices(&parents), ages.as_array().to_vec(), open.as_array().to_vec());
        let sampling = Sampling { levels: sampling.0, weights: sampling.1, kinds: indices(&sampling.2) };
        let prior = rate_prior(prior);
        let quadrature = quadrature.as_array();
        let quadrature =
            quadrature.rows().into_iter().map(|row| (rates((row[0], row[1], row[2])), row[3])).collect();
        let condition = pooled.map(|pooled| if pooled { Condition::Pooled } else { Condition::Root });
        compute(py, 1, |_| {
            let branches =
                Branches::new(Topology::new(parents, ages), sampling, Grid { knots }, prior.trend > 0.0);
            Model::new(
                branches,
                &open,
                log_sampled,
                (prior, quadrature),
                expected_shifts,
                condition,
                deep_share,
            )
            .map(Self)
        })
    }

    fn loglik(&self, py: Python<'_>, events: Rows<'_>, shift_rate: f64) -> PyResult<f64> {
        let events = read_events(&events);
        compute(py, 1, |_| regimes::loglik(&self.0, &events, shift_rate))
    }

    fn survival(&self, py: Python<'_>, regime: Triple, shift_rate: f64) -> PyResult<(f64, f64)> {
        compute(py, 1, |_| self.0.survival(&rates(regime), shift_rate))
    }

    fn sample<'py>(
        &self,
        events: Rows<'py>,
        shift_rate: f64,
        count: usize,
        spacing: u64,
        seed: u64,
    ) -> PyResult<(Bound<'py, PyDict>, Bound<'py, PyArray2<f64>>)> {
        let (py, start, random) = (events.py(), read_events(&events), random_stream(seed, 0));
        let draws = compute(py, 1, |workers| {
            regimes::sample(&self.0, (&start, shift_rate), (count, spacing), random, workers)
        })?;
        let trace = PyDict::new(py);
        trace.set_item("shifts", PyArray1::from_iter(py, draws.shifts.iter().map(|&count| count as i64)))?;
        trace.set_item("shift_rate", draws.shift_rates.into_pyarray(py))?;
        trace.set_item("loglik", draws.logliks.into_pyarray(py))?;
        trace.set_item("log_prior", draws.log_priors.into_pyarray(py))?;
        trace.set_item("accepted", draws.accepted.into_pyarray(py))?;
        trace.set_item("failed", draws.failed.into_pyarray(py))?;
        Ok((trace, write_events(py, &draws.events)))
    }
}

/// Draws laid on a tree whose nodes are in preorder.
#[pyclass(frozen)]
struct RegimeDraws(Topology, Vec<Event>);

#[pymethods]
impl RegimeDraws {
    #[new]
    fn new(parents: PyReadonlyArray1<'_, i64>, ages: PyReadonlyArray1<'_, f64>, events: Rows<'_>) -> Self {
        Self(Topology::new(indices(&parents), ages.as_array().to_vec()), read_events(&events))
    }

    fn enclosing<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        PyArray1::from_iter(
            py,
            regimes::enclosing_events(&self.0, &self.1).into_iter().map(|event| event as i64),
        )
    }

    fn rates<'py>(
        &self,
        py: Python<'py>,
        tips: bool,
        tail: f64,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray3<f64>>> {
        let rates =
            compute(py, threads, |workers| regimes::summarise_rates(&self.0, &self.1, tips, tail, workers))?;
        Ok(Array3::from(rates).into_pyarray(py))
    }
}

#[pyclass(frozen)]
struct RegimeSimulator(Simulator);

type HistoryArrays<'py> = (Bound<'py, PyArray1<i64>>, Bound<'py, PyArray1<f64>>, Bound<'py, PyArray2<f64>>);

#[pymethods]
impl RegimeSimulator {
    #[new]
    fn new(age: f64, root: Option<Triple>, prior: Law, shift_rate: f64, sampling: f64) -> Self {
        let prior = rate_prior(prior);
        Self(Simulator { age, root: root.map(rates), prior, shift_rate, sampling })
    }

    fn tree<'py>(
        &self,
        py: Python<'py>,
        fewest: usize,
        most: usize,
        seed: u64,
    ) -> PyResult<HistoryArrays<'py>> {
        let history = compute(py, 1, |workers| self.0.tree([fewest, most], random_stream(seed, 0), workers))?;
        Ok((
            history.parents.into_pyarray(py),
            history.ages.into_pyarray(py),
            write_events(py, &history.events),
        ))
    }

    fn extinctions(&self, py: Python<'_>, lineages: usize, seed: u64) -> PyResult<usize> {
        compute(py, 1, |workers| self.0.extinctions(lineages, random_stream(seed, 0), workers))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<RegimeModel>()?;
    module.add_class::<RegimeDraws>()?;
    module.add_class::<RegimeSimulator>()
}
