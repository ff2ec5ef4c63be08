//! The survival probability as plain polynomials, for those who need it without a tree.

use super::survival::Purpose;
use super::{Accuracy, Structure, Survival};
use crate::error::Result;
use crate::process::Process;
use crate::vector::algebra::{is_in_range, largest_magnitude};
use crate::vector::{InstructionSet, Kernel, Real, Space, entries};
use crate::workers::Workers;

/// `p[state] = 2^exponent * Σ coefficients[power * states + state] * ((age - start) / width)^power`.
#[derive(Debug, Clone, PartialEq)]
pub struct SurvivalPiece {
    pub start: f64,
    pub width: f64,
    pub exponent: i64,
    pub coefficients: Vec<f64>,
}

/// The chance of leaving a sampled descendant, from age 0 to `horizon`, cut at each epoch and pulse.
pub fn survival_curve(process: &Process, horizon: f64, workers: &Workers) -> Result<Vec<SurvivalPiece>> {
    let states = process.layout.states;
    let curve = Curve { structure: Structure::new(process.layout.clone(), true), process, horizon, workers };
    match InstructionSet::fastest().run(states, &curve)? {
        Some(pieces) => Ok(pieces),
        None => Ok(curve.run_wide(states)?.unwrap_or_default()),
    }
}

struct Curve<'a> {
    structure: Structure,
    process: &'a Process,
    horizon: f64,
    workers: &'a Workers<'a>,
}

impl Kernel for Curve<'_> {
    /// Nothing if the numbers left the range of the space.
    type Output = Result<Option<Vec<SurvivalPiece>>>;

    fn run<S: Space>(&self, space: S) -> Self::Output {
        let accuracy = Accuracy { tolerance: 1e-12, ..Accuracy::default() };
        let survival = Survival::solve(
            space,
            (&self.structure, self.process),
            self.horizon,
            accuracy,
            Purpose::Curve,
            self.workers,
        )?;
        let segments = survival.segments.iter().filter(|segment| segment.pulse.is_none());
        let pieces = segments.map(|segment| {
            let terms = &survival.tables.terms[segment.terms.clone()];
            let largest = largest_magnitude(terms);
            let (exponent, factor) = if largest > 0.0.into() { largest.scale() } else { (0, 1.0.into()) };
            let powers = entries(terms).chunks(space.width());
            let coefficients = powers.flat_map(|power| &power[..self.process.layout.states]);
            is_in_range(space, space.vector(terms, 0)).then(|| SurvivalPiece {
                start: segment.start,
                width: segment.end - segment.start,
                exponent,
                coefficients: coefficients.map(|&coefficient| (coefficient * factor).to_f64()).collect(),
            })
        });
        Ok(pieces.collect())
    }
}
