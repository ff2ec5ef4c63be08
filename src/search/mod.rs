//! Maximising a log-likelihood within bounds, from one start. Choosing the starts is left to the caller.
//!
//! A climb is a quasi-Newton descent of minus the log-likelihood, in [`Coordinates`] that straighten its
//! ridges. Models have few parameters and dear likelihoods, so the curvature is kept as a full matrix.

mod coordinates;
mod descent;
mod fences;
mod quadratic;
mod sum;

use nalgebra::{DMatrix, DVector};

pub use coordinates::{Axis, Coordinates};
use descent::{DIFFERENCE, Point, Surface};
pub use fences::Fence;
pub use sum::{Sum, Term};

use crate::error::Result;

/// Returns the log-likelihood at parameters on their natural scale, and fills in its gradient.
pub type Objective<'a> = dyn FnMut(&[f64], &mut [f64]) -> Result<f64> + 'a;

/// Where a climb ended.
#[derive(Debug, Clone)]
pub struct Summit {
    pub parameters: Vec<f64>,
    /// Minus infinity if the start was impossible.
    pub value: f64,
    /// What the slope and the curvature say is left to gain.
    pub shortfall: f64,
    /// Of minus the log-likelihood, in the search's coordinates.
    pub slope: DVector<f64>,
    pub curvature: DMatrix<f64>,
    pub evaluations: usize,
}

/// Where a climb begins, and what is known there already.
#[derive(Debug, Clone, Default)]
pub struct Start {
    pub parameters: Vec<f64>,
    /// A first guess, best taken from a similar climb. Without one it is measured.
    pub curvature: Option<DMatrix<f64>>,
    /// The value and the slope, if an earlier climb in the same coordinates ended here.
    pub known: Option<(f64, DVector<f64>)>,
}

/// How often a climb may measure the curvature at its end, find that it stopped short, and go on.
const RESTARTS: usize = 8;

/// Climbs until less than `tolerance` seems left to gain.
///
/// With `verify`, the returned curvature and shortfall are measured at the summit, not learnt on the way.
pub fn climb(
    objective: &mut Objective<'_>,
    coordinates: &Coordinates,
    start: Start,
    tolerance: f64,
    verify: bool,
) -> Result<Summit> {
    let mut surface = Surface::new(objective, coordinates);
    let position = coordinates.inside(coordinates.position(&start.parameters));
    let mut point = match start.known {
        Some((value, slope)) => Point { position, height: -value, slope },
        None => surface.at(position)?,
    };
    let mut curvature = match start.curvature {
        Some(given) => given,
        None => surface.curvature(&point, DIFFERENCE, false)?,
    };
    let mut shortfall = f64::INFINITY;
    if point.height.is_finite() && !start.parameters.is_empty() {
        curvature = quadratic::positive(&curvature, 1.0);
        shortfall = surface.descend(&mut point, &mut curvature, tolerance)?;
        if verify {
            (curvature, shortfall) = settle(&mut surface, &mut point, tolerance)?;
        }
    } else if point.height.is_finite() {
        shortfall = 0.0;
    }
    Ok(Summit {
        parameters: coordinates.natural(&point.position),
        value: -point.height,
        shortfall,
        slope: point.slope,
        curvature,
        evaluations: surface.evaluations,
    })
}

/// Goes on from `point` for as long as the measured curvature shows a way down: along a ridge that the learnt
/// curvature hid, or off a saddle, such as the point at which two hidden classes are alike.
fn settle(surface: &mut Surface<'_, '_>, point: &mut Point, tolerance: f64) -> Result<(DMatrix<f64>, f64)> {
    let mut restarts = 0;
    loop {
        let measured = surface.careful_curvature(point)?;
        let mut curvature = surface.positive_where_free(point, &measured);
        let shortfall = surface.shortfall(point, &curvature);
        let before = point.height;
        if restarts == RESTARTS || !(surface.leave_saddle(point, &measured)? || shortfall > tolerance) {
            return Ok((measured, shortfall));
        }
        let left = surface.descend(point, &mut curvature, tolerance)?;
        if before - point.height < 10.0 * tolerance {
            return Ok((measured, shortfall.min(left)));
        }
        restarts += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    fn axes(bounds: &[(f64, f64)]) -> Coordinates {
        let axis = |&(lower, upper)| Axis { origin: 0.0, scale: 1.0, lower, upper, below: None };
        Coordinates::new(bounds.iter().map(axis).collect())
    }

    fn at(parameters: &[f64]) -> Start {
        Start { parameters: parameters.to_vec(), ..Start::default() }
    }

    fn banana(x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let (bend, offset) = (x[1] - x[0] * x[0], 1.0 - x[0]);
        gradient.copy_from_slice(&[400.0 * x[0] * bend + 2.0 * offset, -200.0 * bend]);
        Ok(-3e6 - 100.0 * bend * bend - offset * offset)
    }

    #[test]
    fn follows_a_curved_ridge_under_a_large_constant() {
        let summit = climb(&mut banana, &axes(&[(-5.0, 5.0); 2]), at(&[-1.2, 1.0]), 1e-9, true).unwrap();
        assert!(summit.parameters.iter().all(|x| (x - 1.0).abs() < 1e-3), "{summit:?}");
    }

    #[test]
    fn stops_exactly_on_a_bound() {
        let coordinates = axes(&[(-5.0, 0.3), (-5.0, 5.0)]);
        let summit = climb(&mut banana, &coordinates, at(&[-1.2, 1.0]), 1e-9, true).unwrap();
        assert_eq!(summit.parameters[0], 0.3);
        assert!((summit.parameters[1] - 0.09).abs() < 1e-5 && summit.shortfall < 1e-8);
    }

    #[test]
    fn steps_back_from_rates_out_of_range() {
        let mut fenced = |x: &[f64], gradient: &mut [f64]| {
            gradient[0] = -(x[0] - 1.0) / (1.0 + (x[0] - 1.0).powi(2)).sqrt();
            let value = -(1.0 + (x[0] - 1.0).powi(2)).sqrt();
            if x[0] > 1.01 { Err(Error::OutOfRange(String::new())) } else { Ok(value) }
        };
        let summit = climb(&mut fenced, &axes(&[(-9.0, 9.0)]), at(&[-0.5]), 1e-12, true).unwrap();
        assert!((summit.parameters[0] - 1.0).abs() < 1e-5);
    }

    #[test]
    fn slides_along_a_fence() {
        let mut bowl = |x: &[f64], gradient: &mut [f64]| {
            gradient.copy_from_slice(&[-2.0 * (x[0] - 3.0), -2.0 * (x[1] - 2.0)]);
            let value = -(x[0] - 3.0).powi(2) - (x[1] - 2.0).powi(2);
            if x[0] + x[1] > 2.0 { Err(Error::OutOfRange(String::new())) } else { Ok(value) }
        };
        let mut coordinates = axes(&[(-9.0, 9.0); 2]);
        coordinates.fences.push(Fence { offset: 2.0, weights: DVector::from_element(2, -1.0) });
        for start in [[-2.0, 3.0], [4.0, 4.0]] {
            let summit = climb(&mut bowl, &coordinates, at(&start), 1e-9, true).unwrap();
            assert!((summit.parameters[0] - 1.5).abs() < 1e-3 && summit.shortfall < 1e-6, "{summit:?}");
        }
    }

    #[test]
    fn measures_both_sides_only_near_a_flat_direction() {
        for (bend, evaluations) in [(50.0, 2), (0.0, 6)] {
            let mut trough = |x: &[f64], gradient: &mut [f64]| {
                let (across, along) = (x[0] - x[1], x[0] + x[1]);
                gradient.copy_from_slice(&[-100.0 * across - bend * along, 100.0 * across - bend * along]);
                Ok(-50.0 * across * across - bend * along * along / 2.0)
            };
            let (curvature, known) = (Some(DMatrix::identity(2, 2)), Some((0.0, DVector::zeros(2))));
            let start = Start { curvature, known, ..at(&[0.0; 2]) };
            let summit = climb(&mut trough, &axes(&[(-9.0, 9.0); 2]), start, 1e-9, true).unwrap();
            assert_eq!(summit.evaluations, evaluations);
            assert!((summit.curvature[(0, 1)] - (bend - 100.0)).abs() < 1e-3);
        }
    }

    #[test]
    fn leaves_a_saddle() {
        let mut wells = |x: &[f64], gradient: &mut [f64]| {
            gradient[0] = -4.0 * x[0] * (x[0] * x[0] - 1.0);
            Ok(-(x[0] * x[0] - 1.0).powi(2))
        };
        let summit = climb(&mut wells, &axes(&[(-9.0, 9.0)]), at(&[0.0]), 1e-10, true).unwrap();
        assert!(summit.value > -1e-8);
    }
}
