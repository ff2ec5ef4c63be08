//! Simulators, and the replicates that they draw.

use std::ops::RangeInclusive;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, ToPyArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::formula::PyFormula;
use super::runtime::compute;
use super::tree::PyTree;
use crate::simulate::{Founding, Kind, Plan, Sample, Simulator, Stop, TraitSimulator, TreeSimulator};
use crate::tree::MAX_TIPS;
use crate::workers::random_stream;

type Vector<'py, T> = Bound<'py, PyArray1<T>>;
/// Nodes, ages, events and new pools.
type Changes<'py> = (Vector<'py, u32>, Vector<'py, f64>, Vector<'py, u32>, Vector<'py, u32>);

#[derive(FromPyObject)]
struct PlanInput {
    tips: Option<u64>,
    age: Option<f64>,
    events: Option<u64>,
    root_weights: Vec<f64>,
    foundings: Vec<(f64, usize, [usize; 2], bool)>,
    reconstructed: bool,
    complete: bool,
    history: bool,
    ancestors: bool,
    sizes: Vec<(u64, u64)>,
}

impl TryFrom<PlanInput> for Plan {
    type Error = PyErr;

    fn try_from(input: PlanInput) -> PyResult<Self> {
        let PlanInput {
            tips, age, events, root_weights, reconstructed, complete, history, ancestors, ..
        } = input;
        let stop = age.map(Stop::Age).or(tips.map(Stop::Tips)).or(events.map(Stop::Events));
        let stop = stop.ok_or_else(|| PyValueError::new_err("a plan needs a stopping rule"))?;
        let founding = |(age, class, daughters, is_cut)| Founding { age, class, daughters, is_cut };
        let foundings = input.foundings.into_iter().map(founding).collect();
        let sizes = input.sizes.into_iter().map(|(least, most)| RangeInclusive::new(least, most)).collect();
        let living = age.and(tips);
        Ok(Self { stop, root_weights, foundings, reconstructed, complete, history, ancestors, sizes, living })
    }
}

#[pyclass(frozen, name = "Simulator", module = "cladeflow._core")]
struct PySimulator(Box<dyn Simulator>);

#[pymethods]
impl PySimulator {
    #[staticmethod]
    fn of_trees(py: Python<'_>, formula: &PyFormula, plan: PlanInput) -> PyResult<Self> {
        let plan = Plan::try_from(plan)?;
        compute(py, 1, |workers| {
            let processes = plan.processes(&formula.0)?;
            Ok(Self(Box::new(TreeSimulator::new(processes, plan, workers)?)))
        })
    }

    #[staticmethod]
    fn of_traits(
        py: Python<'_>,
        formula: &PyFormula,
        tree: &PyTree,
        classes: Option<PyReadonlyArray1<u32>>,
        root_weights: Vec<f64>,
        oldest_age: f64,
        history: bool,
    ) -> PyResult<Self> {
        let classes = classes.map(|classes| classes.as_array().to_vec()).unwrap_or_default();
        compute(py, 1, |workers| {
            let processes = formula.0.processes(&[], tree.0.root_age().min(oldest_age))?;
            let tree = tree.0.clone();
            let simulator =
                TraitSimulator::new(processes, tree, classes, root_weights, oldest_age, history, workers);
            Ok(Self(Box::new(simulator?)))
        })
    }

    #[getter]
    fn is_reconstructed(&self) -> bool {
        self.0.is_reconstructed()
    }

    /// Each event's name, the pool that it befalls, and the two that it feeds.
    fn events(&self) -> Vec<(&'static str, u32, u32, u32)> {
        let name = |kind| match kind {
            Kind::Speciation | Kind::UnseenSpeciation => "speciation",
            Kind::Transition => "transition",
            Kind::Extinction => "extinction",
            Kind::Fossil | Kind::LastFossil => "fossil",
            Kind::PulseTransition => "pulse transition",
            Kind::PulseExtinction => "pulse extinction",
        };
        self.0.events().iter().map(|event| (name(event.kind), event.from, event.to[0], event.to[1])).collect()
    }

    fn draw(
        &self,
        py: Python<'_>,
        seed: u64,
        first: u64,
        count: u64,
        threads: usize,
    ) -> PyResult<Vec<PySample>> {
        let samples = compute(py, threads, |workers| self.0.draw_many(seed, first..first + count, workers))?;
        Ok(samples.into_iter().map(PySample).collect())
    }

    /// A replicate that is sure to have its tallies.
    fn tallied(&self, py: Python<'_>, seed: u64, replicate: u64) -> PyResult<PySample> {
        compute(py, 1, |workers| self.0.draw(random_stream(seed, replicate), true, workers)).map(PySample)
    }
}

#[pyclass(frozen, name = "Sample", module = "cladeflow._core")]
struct PySample(Sample);

#[pymethods]
impl PySample {
    #[getter]
    fn attempts(&self) -> u64 {
        self.0.attempts
    }

    /// About how many bytes it holds.
    #[getter]
    fn footprint(&self) -> usize {
        let changes = self.0.changes.as_deref().map_or(0, size_of_val);
        512 + 20 * self.0.pools.len() + size_of_val(&self.0.tallies[..]) + changes
    }

    fn tree(&self) -> PyTree {
        PyTree(self.0.tree.clone())
    }

    fn pools<'py>(&self, py: Python<'py>) -> Vector<'py, u32> {
        self.0.pools.to_pyarray(py)
    }

    fn records<'py>(&self, py: Python<'py>) -> Vector<'py, u32> {
        self.0.records.to_pyarray(py)
    }

    fn unsampled<'py>(&self, py: Python<'py>) -> Vector<'py, u32> {
        self.0.unsampled.to_pyarray(py)
    }

    /// For each event, how often it happened, and how often it shows in the tree. Empty if not counted.
    fn tallies(&self) -> Vec<(u64, u64)> {
        self.0.tallies.iter().map(|tally| (tally.total, tally.in_tree)).collect()
    }

    fn changes<'py>(&self, py: Python<'py>) -> Option<Changes<'py>> {
        let rows =
            self.0.changes.as_ref()?.iter().map(|change| (change.node, change.age, change.event, change.to));
        let (nodes, ages, events, pools): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = rows.collect();
        Some((nodes.into_pyarray(py), ages.into_pyarray(py), events.into_pyarray(py), pools.into_pyarray(py)))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_TIPS", MAX_TIPS)?;
    module.add_class::<PySimulator>()?;
    module.add_class::<PySample>()
}
