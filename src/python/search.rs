//! Climbing a likelihood with no Python in the loop.

use nalgebra::{DMatrix, DVector};
use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::formula::opaque;
use super::part::PyPart;
use super::runtime::compute;
use crate::error::Error;
use crate::search::{self, Axis, Coordinates, Fence, Start, Sum, Term};

type Vector<'py> = Bound<'py, PyArray1<f64>>;
type Matrix<'py> = Bound<'py, PyArray2<f64>>;
/// The fields of a [`search::Summit`], in order.
type SummitOutput<'py> = (Vector<'py>, f64, f64, Vector<'py>, Matrix<'py>, usize);

fn to_matrix<'py>(py: Python<'py>, matrix: &DMatrix<f64>) -> PyResult<Matrix<'py>> {
    PyArray1::from_slice(py, matrix.transpose().as_slice()).reshape([matrix.nrows(), matrix.ncols()])
}

pub fn require(holds: bool) -> PyResult<()> {
    holds.then_some(()).ok_or_else(|| PyValueError::new_err("the sizes do not match the search's parameters"))
}

#[pyclass(frozen, module = "cladeflow._core")]
pub struct Landscape {
    pub sum: Sum,
    pub coordinates: Coordinates,
}

impl Landscape {
    fn point(&self, x: &PyReadonlyArray1<f64>) -> PyResult<Vec<f64>> {
        require(x.as_array().len() == self.coordinates.lower.len())?;
        Ok(x.as_array().to_vec())
    }
}

#[pymethods]
impl Landscape {
    #[new]
    fn new(
        terms: Vec<(PyRef<'_, PyPart>, Vec<usize>)>,
        constants: Vec<f64>,
        axes: Vec<(f64, f64, f64, f64, Option<usize>)>,
        fences: Vec<(f64, Vec<f64>)>,
    ) -> PyResult<Self> {
        let places = axes.len() + constants.len();
        require(terms.iter().flat_map(|term| &term.1).all(|&slot| slot < places))?;
        require(
            axes.iter().filter_map(|axis| axis.4).all(|top| axes.get(top).is_some_and(|top| top.4.is_none())),
        )?;
        let terms = terms.into_iter().map(|(part, slots)| Term { likelihood: part.0.clone(), slots });
        let axis = |(origin, scale, lower, upper, below)| Axis { origin, scale, lower, upper, below };
        require(fences.iter().all(|fence| fence.1.len() == axes.len()))?;
        let mut coordinates = Coordinates::new(axes.into_iter().map(axis).collect());
        let fence = |(offset, weights)| Fence { offset, weights: DVector::from_vec(weights) };
        coordinates.fences = fences.into_iter().map(fence).collect();
        Ok(Self { sum: Sum { terms: terms.collect(), constants }, coordinates })
    }

    /// The value at the nearest point within the bounds to each row: minus infinity if out of range.
    fn values(&self, py: Python<'_>, points: PyReadonlyArray2<f64>, threads: usize) -> PyResult<Vec<f64>> {
        require(points.as_array().ncols() == self.coordinates.lower.len())?;
        let points: Vec<Vec<f64>> = points.as_array().rows().into_iter().map(|row| row.to_vec()).collect();
        compute(py, threads, |workers| {
            let value = |point: &Vec<f64>| {
                let confined =
                    self.coordinates.natural(&self.coordinates.inside(self.coordinates.position(point)));
                match self.sum.value(&confined, None, workers) {
                    Err(Error::OutOfRange(_)) => Ok(f64::NEG_INFINITY),
                    other => other,
                }
            };
            points.iter().map(value).collect()
        })
    }

    /// `penalty` returns a value and then its gradient, which are added to the likelihood's. `known` is the
    /// value and the slope at the start.
    #[pyo3(signature = (start, curvature, tolerance, verify, threads, penalty=None, known=None))]
    #[allow(clippy::too_many_arguments)]
    fn climb<'py>(
        &self,
        start: PyReadonlyArray1<'py, f64>,
        curvature: Option<PyReadonlyArray2<f64>>,
        tolerance: f64,
        verify: bool,
        threads: usize,
        penalty: Option<Py<PyAny>>,
        known: Option<(f64, PyReadonlyArray1<f64>)>,
    ) -> PyResult<SummitOutput<'py>> {
        let (py, start, penalty) = (start.py(), self.point(&start)?, penalty.map(opaque));
        let size = start.len();
        require(curvature.as_ref().is_none_or(|given| given.as_array().dim() == (size, size)))?;
        let curvature =
            curvature.map(|given| DMatrix::from_iterator(size, size, given.as_array().iter().copied()));
        let known = match known {
            Some((value, slope)) => Some((value, DVector::from_vec(self.point(&slope)?))),
            None => None,
        };
        let start = Start { parameters: start, curvature, known };
        let summit = compute(py, threads, |workers| {
            let mut objective = |x: &[f64], gradient: &mut [f64]| {
                let mut value = self.sum.value(x, Some(gradient), workers)?;
                if let Some(penalty) = &penalty {
                    let totals = std::iter::once(&mut value).chain(gradient);
                    totals.zip(penalty(x)?).for_each(|(total, added)| *total += added);
                }
                Ok(value)
            };
            search::climb(&mut objective, &self.coordinates, start, tolerance, verify)
        })?;
        Ok((
            PyArray1::from_vec(py, summit.parameters),
            summit.value,
            summit.shortfall,
            PyArray1::from_slice(py, summit.slope.as_slice()),
            to_matrix(py, &summit.curvature)?,
            summit.evaluations,
        ))
    }

    /// The derivative of each parameter (row) by each coordinate (column).
    fn jacobian<'py>(&self, x: PyReadonlyArray1<'py, f64>) -> PyResult<Matrix<'py>> {
        to_matrix(x.py(), &self.coordinates.jacobian(&self.point(&x)?))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Landscape>()
}
