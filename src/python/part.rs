//! What all parts of a likelihood offer: a value and a gradient.

use std::sync::Arc;

use numpy::{AllowTypeChange, IntoPyArray, PyArray1, PyArrayLike1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::runtime::compute;
use crate::likelihood::{Extrapolation, Part};

pub type Column<'py, T> = PyArrayLike1<'py, T, AllowTypeChange>;

/// Python could write to a borrowed array while we work without the GIL.
pub fn copied<T: numpy::Element + Copy>(column: &Column<T>) -> Vec<T> {
    column.as_array().to_vec()
}

#[pyclass(frozen, subclass, name = "Part", module = "cladeflow._core")]
pub struct PyPart(pub Arc<dyn Part>);

#[pymethods]
impl PyPart {
    #[staticmethod]
    fn extrapolated(parts: Vec<PyRef<'_, Self>>, gain: f64, widest_gap: f64) -> PyResult<Self> {
        if ![3, 5].contains(&parts.len()) {
            return Err(PyValueError::new_err(
                "the exact motion comes with two parts for each of one or two grids",
            ));
        }
        let parts = parts.iter().map(|part| part.0.clone()).collect();
        Ok(Self(Arc::new(Extrapolation { parts, gain, widest_gap })))
    }

    fn value(&self, py: Python<'_>, x: Column<f64>, threads: usize) -> PyResult<f64> {
        let x = copied(&x);
        compute(py, threads, |workers| self.0.value(&x, workers))
    }

    fn value_and_gradient<'py>(
        &self,
        py: Python<'py>,
        x: Column<f64>,
        threads: usize,
    ) -> PyResult<(f64, Bound<'py, PyArray1<f64>>)> {
        let x = copied(&x);
        let (value, gradient) = compute(py, threads, |workers| self.0.value_and_gradient(&x, workers))?;
        Ok((value, gradient.into_pyarray(py)))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyPart>()
}
