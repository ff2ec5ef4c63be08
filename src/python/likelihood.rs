//! A likelihood, prepared once for a model, a tree and its tips.

use std::sync::Arc;

use numpy::{AllowTypeChange, IntoPyArray, PyArray2, PyArrayLike2, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::formula::PyFormula;
use super::part::{Column, PyPart, copied};
use super::runtime::{compute, sweep};
use crate::flow::Accuracy;
use crate::likelihood::{Condition, Likelihood, Objective, Observations, Root, Weights};
use crate::pacing::Paced;
use crate::vector::InstructionSet;

const INSTRUCTION_SETS: [(&str, InstructionSet); 3] = [
    ("baseline", InstructionSet::Baseline),
    ("avx2", InstructionSet::Avx2),
    ("avx512", InstructionSet::Avx512),
];
const CONDITIONS: [(&str, Condition); 4] = [
    ("none", Condition::None),
    ("madfitz", Condition::Madfitz),
    ("herr_als", Condition::HerrAls),
    ("stem", Condition::Stem),
];
const WEIGHTS: [(&str, Weights); 5] = [
    ("likelihood", Weights::Likelihood),
    ("conditioned", Weights::Conditioned),
    ("max", Weights::Max),
    ("equal", Weights::Equal),
    ("equilibrium", Weights::Equilibrium),
];

fn named<T, const N: usize>(options: [(&str, T); N], name: &str) -> PyResult<T> {
    let found = options.into_iter().find(|option| option.0 == name);
    found.map(|option| option.1).ok_or_else(|| PyValueError::new_err(format!("no option is named {name}")))
}

#[derive(FromPyObject)]
enum RootWeights {
    Named(String),
    Given(Vec<f64>),
}

#[pyclass(frozen, extends = PyPart, name = "Likelihood", module = "cladeflow._core")]
pub struct PyLikelihood(pub Arc<Objective>);

#[pymethods]
impl PyLikelihood {
    #[new]
    #[pyo3(signature = (
        formula, parents, ages, n_tips, kinds, weights, unknown, fossil=None, ancestors_recorded=false,
        classes=None, root_weights=RootWeights::Named("likelihood".into()), condition="madfitz", stem_age=None,
        oldest_age=None, tolerance=None, negligible=0.0, instructions=None,
    ))]
    #[expect(clippy::too_many_arguments)]
    fn new(
        py: Python<'_>,
        formula: &PyFormula,
        parents: Column<i32>,
        ages: Column<f64>,
        n_tips: usize,
        kinds: Column<u32>,
        weights: PyArrayLike2<f64, AllowTypeChange>,
        unknown: Column<bool>,
        fossil: Option<Column<bool>>,
        ancestors_recorded: bool,
        classes: Option<Column<u32>>,
        root_weights: RootWeights,
        condition: &str,
        stem_age: Option<f64>,
        oldest_age: Option<f64>,
        tolerance: Option<f64>,
        negligible: f64,
        instructions: Option<&str>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (parents, ages, kinds) = (parents.as_array(), ages.as_array(), kinds.as_array());
        let (parents, ages, kinds): (Vec<_>, Vec<_>, Vec<_>) = sweep(py, || {
            (
                parents.iter().copied().paced().collect(),
                ages.iter().copied().paced().collect(),
                kinds.iter().copied().paced().collect(),
            )
        })?;
        let unknown = copied(&unknown);
        let (fossil, classes) = (fossil.as_ref().map(copied), classes.as_ref().map(copied));
        let weights: Vec<f64> = weights.as_array().iter().copied().collect();
        if kinds.len() != n_tips {
            return Err(PyValueError::new_err("each tip needs a kind"));
        }
        let observations = Observations {
            parents: &parents,
            ages: &ages,
            kinds: &kinds,
            weights: &weights,
            unknown: &unknown,
            fossil: fossil.as_deref(),
            ancestors_recorded,
            classes: classes.as_deref(),
        };
        let weights = match root_weights {
            RootWeights::Named(name) => named(WEIGHTS, &name)?,
            RootWeights::Given(weights) => Weights::Given(weights),
        };
        let root = Root { weights, condition: named(CONDITIONS, condition)?, stem_age, oldest_age };
        let formula = formula.0.clone();
        let mut likelihood =
            compute(py, 1, |workers| Likelihood::new(observations, formula.layouts(), root, workers))?;
        likelihood.accuracy = Accuracy {
            tolerance: tolerance.unwrap_or(likelihood.accuracy.tolerance),
            negligible,
            floor: 0.0,
        };
        if let Some(name) = instructions {
            likelihood.instructions = named(INSTRUCTION_SETS, name)?;
        }
        let objective = Arc::new(Objective { formula, likelihood });
        Ok(PyClassInitializer::from(PyPart(objective.clone())).add_subclass(Self(objective)))
    }

    fn marginals<'py>(
        &self,
        py: Python<'py>,
        x: Column<f64>,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (x, states) = (copied(&x), self.0.likelihood.states());
        let table = compute(py, threads, |workers| self.0.marginals(&x, workers))?;
        let shape = [table.len() / states, states];
        table.into_pyarray(py).reshape(shape)
    }
}

/// The instruction sets that this processor runs, the fastest last.
#[pyfunction]
fn instruction_sets() -> Vec<&'static str> {
    let available = InstructionSet::available();
    INSTRUCTION_SETS.into_iter().filter(|(_, set)| available.contains(set)).map(|(name, _)| name).collect()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(instruction_sets, module)?)?;
    module.add_class::<PyLikelihood>()
}
