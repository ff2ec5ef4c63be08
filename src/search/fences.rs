//! Linear limits that are not bounds on one parameter, as when a rate is a difference of others.
//!
//! The likelihood does not exist beyond a fence, and its summit may lie on one. So steps slide along it.

use nalgebra::{DMatrix, DVector};

use super::{Coordinates, quadratic};

/// How far inside a fence a point is put, relative to the terms of the sum, so that rounding cannot cross it.
const MARGIN: f64 = 1e-10;

/// `offset + weights · parameters` must not be negative.
#[derive(Debug, Clone)]
pub struct Fence {
    pub offset: f64,
    pub weights: DVector<f64>,
}

impl Fence {
    /// The room that is left inside the margin, and the margin.
    fn room(&self, natural: &[f64]) -> (f64, f64) {
        let terms = self.weights.iter().zip(natural).map(|(weight, value)| weight * value);
        let margin = MARGIN * terms.clone().fold(self.offset.abs(), |sum, term| sum + term.abs());
        (self.offset + terms.sum::<f64>() - margin, margin)
    }
}

impl Coordinates {
    /// A position near this one, within the bounds, that crosses no fence, if a few Newton steps find one.
    pub fn inside(&self, mut position: DVector<f64>) -> DVector<f64> {
        for _ in 0..if self.fences.is_empty() { 0 } else { 30 } {
            let natural = self.natural(&position);
            if self
                .fences
                .iter()
                .map(|fence| fence.room(&natural))
                .all(|(room, margin)| room >= -margin / 2.0)
            {
                break;
            }
            let size = position.len();
            let step = self.step(&position, &DVector::zeros(size), &DMatrix::identity(size, size), 1.0);
            position = self.confine(position + step);
        }
        position
    }

    /// The step that minimises a quadratic model, within `reach`, the bounds and, to first order, the fences.
    pub fn step(
        &self,
        position: &DVector<f64>,
        slope: &DVector<f64>,
        curvature: &DMatrix<f64>,
        reach: f64,
    ) -> DVector<f64> {
        let lower = (&self.lower - position).map(|room| room.max(-reach));
        let upper = (&self.upper - position).map(|room| room.min(reach));
        let mut step = quadratic::lowest(slope, curvature, &lower, &upper);
        if self.fences.is_empty() {
            return step;
        }
        // A fence that the step would cross becomes a very stiff spring.
        let natural = self.natural(position);
        let (jacobian, stiffness) = (self.jacobian(&natural), 1e8 * (curvature.amax() + slope.amax()));
        let (mut slope, mut curvature) = (slope.clone(), curvature.clone());
        let mut open: Vec<_> = self
            .fences
            .iter()
            .map(|fence| (fence.room(&natural).0, jacobian.tr_mul(&fence.weights)))
            .collect();
        open.retain(|(_, normal)| normal.amax() > 0.0);
        while let Some(crossed) = open.iter().position(|(room, normal)| room + normal.dot(&step) < 0.0) {
            let (room, normal) = open.swap_remove(crossed);
            let spring = stiffness / normal.norm_squared();
            slope.axpy(spring * room, &normal, 1.0);
            curvature.ger(spring, &normal, &normal, 1.0);
            step = quadratic::lowest(&slope, &curvature, &lower, &upper);
        }
        step
    }
}
