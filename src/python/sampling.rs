//! Running chains on a likelihood with no Python in the loop.

use nalgebra::{DMatrix, DVector};
use numpy::{IntoPyArray, PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::runtime::compute;
use super::search::{Landscape, require};
use crate::error::Result;
use crate::sampling::{self, Chart, Draw, Lean, Leg, Posterior, Prior, State};
use crate::workers::{Random, random_stream};

/// Parameters, knees, the slopes of the leans, centre, factor by columns, and step size.
type PlainState = (Vec<f64>, Vec<f64>, Vec<f64>, Vec<f64>, Vec<f64>, Option<f64>);

fn plain(State { parameters, chart, step_size }: State) -> PlainState {
    let slopes = chart.leans.iter().map(|lean| lean.slope).collect();
    (
        parameters,
        chart.knees(),
        slopes,
        chart.centre.as_slice().into(),
        chart.factor.as_slice().into(),
        step_size,
    )
}

fn prior([lower, upper, spread, origin, linear, square, log, log_square, log_complement]: [f64; 9]) -> Prior {
    Prior { lower, upper, spread, origin, linear, square, log, log_square, log_complement }
}

#[pyclass(frozen, module = "cladeflow._core")]
struct Sampler {
    landscape: Py<Landscape>,
    priors: Vec<Prior>,
    /// The first of each leans on the second.
    pairs: Vec<(usize, usize)>,
}

impl Sampler {
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        seed: u64,
        threads: usize,
        work: impl FnOnce(Posterior, &mut Random) -> Result<T> + Send,
    ) -> PyResult<T> {
        let sum = &self.landscape.get().sum;
        compute(py, threads, |workers| {
            let likelihood = &mut |x: &[f64], gradient: &mut [f64]| sum.value(x, Some(gradient), workers);
            work(Posterior { likelihood, priors: &self.priors }, &mut random_stream(seed, 0))
        })
    }
}

#[pymethods]
impl Sampler {
    #[new]
    fn new(landscape: Py<Landscape>, priors: Vec<[f64; 9]>, pairs: Vec<(usize, usize)>) -> PyResult<Self> {
        require(!priors.is_empty() && priors.len() == landscape.get().coordinates.lower.len())?;
        require(pairs.iter().all(|&(first, second)| first.max(second) < priors.len()))?;
        Ok(Self { landscape, priors: priors.into_iter().map(prior).collect(), pairs })
    }

    fn start(
        &self,
        py: Python<'_>,
        starts: Vec<Vec<f64>>,
        seed: u64,
        threads: usize,
    ) -> PyResult<PlainState> {
        require(starts.iter().all(|start| start.len() == self.priors.len()))?;
        self.run(py, seed, threads, |posterior, random| {
            sampling::start(posterior, &starts, &self.pairs, random)
        })
        .map(plain)
    }

    /// `leg` holds the fields of a [`Leg`], in order.
    fn advance<'py>(
        &self,
        py: Python<'py>,
        state: PlainState,
        leg: (u64, f64, bool, usize, usize),
        seed: u64,
        threads: usize,
    ) -> PyResult<(PlainState, Bound<'py, PyDict>)> {
        let ((parameters, knees, slopes, centre, factor, step_size), size) = (state, self.priors.len());
        require([parameters.len(), knees.len(), centre.len()] == [size; 3] && factor.len() == size * size)?;
        let leans =
            self.pairs.iter().zip(slopes).map(|(&(parameter, on), slope)| Lean { parameter, on, slope });
        let (centre, factor) = (DVector::from_vec(centre), DMatrix::from_vec(size, size, factor));
        let mut state = State {
            parameters,
            chart: Chart::new(&self.priors, &knees, leans.collect(), centre, factor),
            step_size,
        };
        let leg =
            Leg { warmup: leg.0, target_accept: leg.1, near_normal: leg.2, draws: leg.3, spacing: leg.4 };
        let draws = self.run(py, seed, threads, |posterior, random| {
            sampling::advance(posterior, &mut state, &leg, random)
        })?;

        let values = PyDict::new(py);
        let rows: Vec<f64> = draws.iter().flat_map(|draw| draw.parameters.iter().copied()).collect();
        values.set_item("parameters", rows.into_pyarray(py).reshape([draws.len(), size])?)?;
        let column = |of: fn(&Draw) -> f64| PyArray1::from_iter(py, draws.iter().map(of));
        values.set_item("loglik", column(|draw| draw.loglik))?;
        values.set_item("energy", column(|draw| draw.energy))?;
        values.set_item("divergence", column(|draw| draw.divergence))?;
        values.set_item("gradients", column(|draw| draw.gradients))?;
        Ok((plain(state), values))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Sampler>()
}
