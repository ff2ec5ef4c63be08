//! Brownian motion on a given tree, as a part of a likelihood.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray2, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::formula::PyFormula;
use super::part::{Column, PyPart, copied};
use super::runtime::compute;
use crate::likelihood::{Brownian, Lineage, Normal};

#[pyclass(frozen, extends = PyPart, name = "Brownian", module = "cladeflow._core")]
pub struct PyBrownian(pub Arc<Brownian>);

#[pymethods]
impl PyBrownian {
    /// Each array is by node. A parent of -1 is none, and a mean of NaN is not measured.
    #[new]
    fn new(
        formula: &PyFormula,
        parents: Column<i32>,
        ages: Column<f64>,
        classes: Column<u32>,
        means: Column<f64>,
        variances: Column<f64>,
        span: f64,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (parents, classes) = (copied(&parents), copied(&classes));
        let [ages, means, variances] = [&ages, &means, &variances].map(copied);
        if [classes.len(), ages.len(), means.len(), variances.len()] != [parents.len(); 4] {
            return Err(PyValueError::new_err("each array needs one entry per node"));
        }
        let lineages = (0..parents.len()).map(|node| {
            let parent = usize::try_from(parents[node]).ok();
            Lineage {
                parent,
                age: ages[node],
                top: *parent.and_then(|parent| ages.get(parent)).unwrap_or(&ages[node]),
                class: classes[node] as usize,
                measured: Some(Normal { mean: means[node], variance: variances[node] })
                    .filter(|measured| !measured.mean.is_nan()),
            }
        });
        let brownian = Arc::new(Brownian::new(formula.0.clone(), lineages.collect(), span)?);
        Ok(PyClassInitializer::from(PyPart(brownian.clone())).add_subclass(Self(brownian)))
    }

    /// By node, the mean and the variance.
    fn marginals<'py>(
        &self,
        py: Python<'py>,
        x: Column<f64>,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let x = copied(&x);
        let found = compute(py, threads, |_| self.0.marginals(&x))?;
        let table: Vec<f64> = found.iter().flat_map(|node| [node.mean, node.variance]).collect();
        table.into_pyarray(py).reshape([found.len(), 2])
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyBrownian>()
}
