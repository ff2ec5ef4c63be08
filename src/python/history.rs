//! What happened along the edges of the tree of a likelihood.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::likelihood::PyLikelihood;
use super::runtime::compute;
use crate::history::{Counts, Events, Expected, Kind, Lineages, Mapper};
use crate::likelihood::Objective;

#[pyclass(frozen, name = "History", module = "cladeflow._core")]
struct PyHistory {
    objective: Arc<Objective>,
    parents: Vec<i32>,
    ages: Vec<f64>,
    events: Events,
}

impl PyHistory {
    fn lineages(&self) -> Lineages<'_> {
        Lineages { parents: &self.parents, ages: &self.ages }
    }
}

#[pymethods]
impl PyHistory {
    /// `parents` and `ages` are those that the likelihood was prepared for.
    #[new]
    fn new(
        likelihood: &PyLikelihood,
        parents: PyReadonlyArray1<i32>,
        ages: PyReadonlyArray1<f64>,
    ) -> PyResult<Self> {
        let (parents, ages) = (parents.as_array().to_vec(), ages.as_array().to_vec());
        let objective = likelihood.0.clone();
        if [parents.len(), ages.len()] != [objective.likelihood.nodes(); 2] {
            return Err(PyValueError::new_err("this is not the likelihood's tree"));
        }
        Ok(Self { events: Events::new(objective.formula.layouts()), objective, parents, ages })
    }

    /// The oldest age that counts.
    #[getter]
    fn origin(&self) -> f64 {
        self.objective.likelihood.horizon()
    }

    /// Each event's name, the state before it, the state after it, and that of the other daughter or -1.
    fn events(&self) -> Vec<(&'static str, usize, usize, isize)> {
        let events = self.events.list.iter().map(|event| {
            let name = match event.kind {
                Kind::Transition => "transition",
                Kind::Speciation => "speciation",
                Kind::UnseenSpeciation => "unseen speciation",
                Kind::PulseTransition => "pulse transition",
            };
            (name, event.from, event.to, event.other.map_or(-1, |state| state as isize))
        });
        events.collect()
    }

    #[pyo3(signature = (x, threads, by_branch=false, members=None, ages=Vec::new(), feet=0))]
    #[expect(clippy::too_many_arguments)]
    fn expected<'py>(
        &self,
        py: Python<'py>,
        x: Vec<f64>,
        threads: usize,
        by_branch: bool,
        members: Option<PyReadonlyArray1<bool>>,
        ages: Vec<f64>,
        feet: usize,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (nodes, members) = (self.ages.len(), members.map(|members| members.as_array().to_vec()));
        if members.as_ref().is_some_and(|members| members.len() != nodes) || !ages.is_sorted() {
            return Err(PyValueError::new_err("each node is a member or not, and ages go in order"));
        }
        let (counts, rows) = if by_branch { (Counts::ByBranch, nodes) } else { (Counts::None, 1) };
        let (lineages, events) = (self.lineages(), &self.events);
        let reader = Expected {
            lineages,
            events,
            counts,
            members: members.as_deref(),
            ages: &ages,
            feet: feet.min(nodes),
        };
        let found = compute(py, threads, |workers| {
            self.objective.likelihood.read(&self.objective.processes(&x)?, &reader, workers)
        })?;
        let tables = PyDict::new(py);
        for (name, table, rows) in [
            ("shares", found.shares, nodes),
            ("feet", found.feet, reader.feet),
            ("branches", found.branches, nodes),
            ("counts", found.counts, rows),
            ("through_time", found.through_time.into_flattened(), ages.len()),
        ] {
            let columns = table.len().checked_div(rows).unwrap_or(0);
            tables.set_item(name, table.into_pyarray(py).reshape([rows, columns])?)?;
        }
        Ok(tables)
    }

    /// By event, its expected count on the whole tree. One pass back most often gives them all.
    fn counts<'py>(
        &self,
        py: Python<'py>,
        x: Vec<f64>,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (lineages, events) = (self.lineages(), &self.events);
        let totals = compute(py, threads, |workers| {
            let (likelihood, processes) = (&self.objective.likelihood, self.objective.processes(&x)?);
            if let Some(counts) = likelihood.counts(&processes, workers)? {
                return Ok(events.totals(&counts));
            }
            let reader =
                Expected { lineages, events, counts: Counts::Total, members: None, ages: &[], feet: 0 };
            Ok(likelihood.read(&processes, &reader, workers)?.counts)
        })?;
        Ok(totals.into_pyarray(py))
    }

    /// The maps numbered `first` and on: the states by map and node, and a column for each part of a change.
    fn maps<'py>(
        &self,
        py: Python<'py>,
        x: Vec<f64>,
        seed: u64,
        first: u64,
        count: u64,
        threads: usize,
    ) -> PyResult<Bound<'py, PyDict>> {
        let reader =
            Mapper { lineages: self.lineages(), events: &self.events, seed, numbers: first..first + count };
        let maps = compute(py, threads, |workers| {
            self.objective.likelihood.read(&self.objective.processes(&x)?, &reader, workers)
        })?;
        let changes = || maps.iter().flat_map(|map| &map.changes);
        let columns = PyDict::new(py);
        columns
            .set_item("sizes", PyArray1::from_iter(py, maps.iter().map(|map| map.changes.len() as i64)))?;
        columns.set_item("node", PyArray1::from_iter(py, changes().map(|change| change.node as i32)))?;
        columns.set_item("age", PyArray1::from_iter(py, changes().map(|change| change.age)))?;
        columns.set_item("event", PyArray1::from_iter(py, changes().map(|change| change.event as i32)))?;
        columns.set_item("to", PyArray1::from_iter(py, changes().map(|change| change.to)))?;
        let mut states = Vec::with_capacity(maps.len() * self.ages.len());
        maps.into_iter().for_each(|map| states.extend(map.states));
        columns.set_item("states", states.into_pyarray(py).reshape([count as usize, self.ages.len()])?)?;
        Ok(columns)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyHistory>()
}
