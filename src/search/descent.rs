//! Walking down minus the log-likelihood, in the search's coordinates.

use nalgebra::{DMatrix, DVector};

use super::{Coordinates, Objective, quadratic};
use crate::error::{Error, Result};

/// The longest move of one coordinate in one step. High rates are dear to evaluate, so it pays not to leap.
const REACH: f64 = 1.5;
/// The likelihood has small steps where its cells change, so heights this close, relatively, are level.
const ROUGHNESS: f64 = 1e-10;
pub const DIFFERENCE: f64 = 1e-4;
/// The least curvature assumed along a direction that was measured to be flat.
const FLAT: f64 = 1e-3;
/// A curvature is firm if every direction keeps this share of its diagonal, far above the error of one side.
const FIRM: f64 = 0.01;

#[derive(Debug, Clone)]
pub struct Point {
    pub position: DVector<f64>,
    /// Infinite where the data are impossible or the rates out of range.
    pub height: f64,
    pub slope: DVector<f64>,
}

pub struct Surface<'a, 'b> {
    objective: &'a mut Objective<'b>,
    coordinates: &'a Coordinates,
    pub evaluations: usize,
}

impl<'a, 'b> Surface<'a, 'b> {
    pub fn new(objective: &'a mut Objective<'b>, coordinates: &'a Coordinates) -> Self {
        Self { objective, coordinates, evaluations: 0 }
    }

    pub fn at(&mut self, position: DVector<f64>) -> Result<Point> {
        self.evaluations += 1;
        let natural = self.coordinates.natural(&position);
        let mut gradient = DVector::zeros(natural.len());
        let value = match (self.objective)(&natural, gradient.as_mut_slice()) {
            Err(Error::OutOfRange(_)) => f64::NEG_INFINITY,
            other => other?,
        };
        let slope = -self.coordinates.jacobian(&natural).tr_mul(&gradient);
        Ok(if value.is_finite() && slope.iter().all(|entry| entry.is_finite()) {
            Point { position, height: -value, slope }
        } else {
            Point { position, height: f64::INFINITY, slope: DVector::zeros(natural.len()) }
        })
    }

    /// The matrix of second derivatives, by differences of the slope over `offset`: on both sides if `central`.
    pub fn curvature(&mut self, point: &Point, offset: f64, central: bool) -> Result<DMatrix<f64>> {
        let size = point.position.len();
        let mut curvature = DMatrix::zeros(size, size);
        for axis in (0..size).filter(|_| point.height.is_finite()) {
            let ahead = self.beside(point, axis, offset)?;
            let behind = if central || ahead.is_none() { self.beside(point, axis, -offset)? } else { None };
            let (ahead, behind) = (ahead.as_ref().unwrap_or(point), behind.as_ref().unwrap_or(point));
            let span = ahead.position[axis] - behind.position[axis];
            if span > 0.0 {
                curvature.set_column(axis, &((&ahead.slope - &behind.slope) / span));
            }
        }
        Ok((&curvature + curvature.transpose()) / 2.0)
    }

    /// Good enough for standard errors. One side serves, unless a direction is so flat that its error could show.
    pub fn careful_curvature(&mut self, point: &Point) -> Result<DMatrix<f64>> {
        let (one_sided, free) = (self.curvature(point, DIFFERENCE / 10.0, false)?, self.free(point));
        let mut within = one_sided.select_rows(&free).select_columns(&free);
        within.set_diagonal(&within.map_diagonal(|entry| (1.0 - FIRM) * entry - FIRM));
        if within.cholesky().is_some() { Ok(one_sided) } else { self.curvature(point, DIFFERENCE, true) }
    }

    fn beside(&mut self, point: &Point, axis: usize, offset: f64) -> Result<Option<Point>> {
        let mut position = point.position.clone();
        position[axis] += offset;
        if !(self.coordinates.lower[axis]..=self.coordinates.upper[axis]).contains(&position[axis]) {
            return Ok(None);
        }
        Ok(Some(self.at(position)?).filter(|found| found.height.is_finite()))
    }

    /// Moves `point` downhill, improving `curvature` on the way, and returns what seems left to gain.
    pub fn descend(
        &mut self,
        point: &mut Point,
        curvature: &mut DMatrix<f64>,
        tolerance: f64,
    ) -> Result<f64> {
        let (mut reach, mut stalls) = (REACH, 0);
        for _ in 0..200 + 30 * point.position.len() {
            if self.shortfall(point, curvature) < tolerance {
                break;
            }
            let step = self.step(point, curvature, reach);
            let Some(next) = self.along(point, &step)? else { break };
            let moved = &next.position - &point.position;
            reach = if moved.amax() < 0.9 * step.amax() { 2.0 * moved.amax() } else { 3.0 * reach };
            reach = reach.clamp(0.01, REACH);
            quadratic::learn(curvature, &moved, &next.slope - &point.slope);
            // Against a step in a rough likelihood, ever shorter moves would creep on to the last iteration.
            let is_stalled =
                moved.amax() < 0.01 * step.amax() && point.height - next.height < 0.01 * tolerance;
            stalls = if is_stalled { stalls + 1 } else { 0 };
            *point = next;
            if stalls == 3 {
                break;
            }
        }
        Ok(self.shortfall(point, curvature))
    }

    fn step(&self, point: &Point, curvature: &DMatrix<f64>, reach: f64) -> DVector<f64> {
        self.coordinates.step(&point.position, &point.slope, curvature, reach)
    }

    pub fn shortfall(&self, point: &Point, curvature: &DMatrix<f64>) -> f64 {
        let step = self.step(point, curvature, REACH);
        -step.dot(&(&point.slope + curvature * &step / 2.0))
    }

    fn moved(&mut self, point: &Point, step: &DVector<f64>, share: f64) -> Result<Point> {
        // A step to a bound must land on it, whatever the rounding.
        let (lower, upper) = (&self.coordinates.lower, &self.coordinates.upper);
        let position =
            (&point.position + share * step).zip_zip_map(lower, upper, |z, lower, upper| match z {
                _ if z < lower + 1e-12 => lower,
                _ if z > upper - 1e-12 => upper,
                _ => z,
            });
        self.at(self.coordinates.inside(position))
    }

    /// A lower point in the direction of `step`, if one can be found.
    fn along(&mut self, point: &Point, step: &DVector<f64>) -> Result<Option<Point>> {
        let fall = -point.slope.dot(step);
        let mut share = 1.0;
        for _ in 0..20 {
            let trial = self.moved(point, step, share)?;
            let (rise, end) = (trial.height - point.height, trial.slope.dot(step));
            let level = rise <= ROUGHNESS * point.height.abs() && end < 0.9 * fall;
            if rise <= -1e-4 * share * fall || level {
                let room = REACH / step.amax();
                if share < 1.0 || end > -0.8 * fall || room < 2.0 {
                    return Ok(Some(trial));
                }
                // The ground still falls as steeply, so the step was far too short.
                let further = self.moved(point, step, room.min(6.0))?;
                return Ok(Some(if further.height < trial.height { further } else { trial }));
            }
            share *= (share * fall / (2.0 * (rise + share * fall))).clamp(0.15, 0.5);
        }
        Ok(None)
    }

    /// The coordinates that no bound holds.
    fn free(&self, point: &Point) -> Vec<usize> {
        let (lower, upper) = (&self.coordinates.lower, &self.coordinates.upper);
        let held = |i: usize| {
            (point.position[i] <= lower[i] && point.slope[i] >= 0.0)
                || (point.position[i] >= upper[i] && point.slope[i] <= 0.0)
        };
        (0..point.position.len()).filter(|&i| !held(i)).collect()
    }

    /// A convex model from a measured curvature. A summit on a bound may curve any way across that bound, which
    /// must not distort the model within it.
    pub fn positive_where_free(&self, point: &Point, measured: &DMatrix<f64>) -> DMatrix<f64> {
        let free = self.free(point);
        let kept = |i: usize, j: usize| i == j || (free.contains(&i) && free.contains(&j));
        quadratic::positive(
            &measured.map_with_location(|i, j, entry| if kept(i, j) { entry } else { 0.0 }),
            FLAT,
        )
    }

    /// Moves `point` along a direction in which the ground curves down, if that gains anything.
    pub fn leave_saddle(&mut self, point: &mut Point, measured: &DMatrix<f64>) -> Result<bool> {
        let free = self.free(point);
        if free.is_empty() {
            return Ok(false);
        }
        let eigen = measured.select_rows(&free).select_columns(&free).symmetric_eigen();
        let (least, value) = eigen.eigenvalues.argmin();
        if value > -10.0 * FLAT {
            return Ok(false);
        }
        let mut direction = DVector::zeros(point.position.len());
        free.iter().zip(eigen.eigenvectors.column(least)).for_each(|(&i, &entry)| direction[i] = entry);
        for share in [0.5, -0.5, 0.1, -0.1, 0.02, -0.02] {
            let trial = self.moved(point, &direction, share)?;
            if trial.height < point.height - ROUGHNESS * point.height.abs() {
                *point = trial;
                return Ok(true);
            }
        }
        Ok(false)
    }
}
