//! The chance of leaving a sampled descendant, at given ages.

use pyo3::prelude::*;

use super::formula::PyFormula;
use super::runtime::compute;
use crate::flow::survival_curve;

/// For the background of a formula with no parameters: a row for each age, and a column for each state.
#[pyfunction]
fn survival(py: Python<'_>, formula: &PyFormula, ages: Vec<f64>) -> PyResult<Vec<Vec<f64>>> {
    compute(py, 1, |workers| {
        let horizon = ages.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let process = &formula.0.processes(&[], horizon)?[0];
        let (pieces, states) = (survival_curve(process, horizon, workers)?, process.layout.states);
        let row = |&age: &f64| {
            let piece = &pieces[pieces.partition_point(|piece| piece.start <= age).saturating_sub(1)];
            let along = (age - piece.start) / piece.width;
            let powers = piece.coefficients.chunks(states).rev();
            let value = |state: usize| powers.clone().fold(0.0, |sum, power| sum * along + power[state]);
            (0..states).map(|state| value(state) * (piece.exponent as f64).exp2()).collect()
        };
        Ok(ages.iter().map(row).collect())
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(survival, module)?)
}
