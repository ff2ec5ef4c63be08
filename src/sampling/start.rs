//! Where a chain starts: on the highest of the modes that a few climbs find.
//!
//! Each chain climbs from starts of its own, so that chains still disagree where modes are hard to find.

use nalgebra::DMatrix;
use rand_distr::{Distribution, StandardNormal};

use super::chart::{Chart, power};
use super::{Posterior, Prior, State};
use crate::error::{Error, Result};
use crate::search::{Axis, Coordinates, Start, Summit, climb};
use crate::workers::Random;

/// What may be left to gain at a mode, which only has to be close.
const TOLERANCE: f64 = 0.01;
/// A flat direction is given this variance, on a logarithmic scale.
const WIDEST: f64 = 10.0;

/// Logarithmic in the distance from a bound.
fn axis(prior: &Prior) -> Axis {
    let bound = [prior.lower, prior.upper].into_iter().find(|bound| bound.is_finite());
    let (origin, scale) = bound.map_or((prior.origin, prior.spread), |bound| (bound, 1e-6 * prior.spread));
    Axis { origin, scale, lower: prior.lower, upper: prior.upper, below: None }
}

/// A mode of the density of the logarithms of the distances from the bounds, which never lies on a bound.
fn mode(posterior: &mut Posterior, coordinates: &Coordinates, start: &[f64], verify: bool) -> Result<Summit> {
    let mut density = |x: &[f64], gradient: &mut [f64]| {
        let mut value = posterior.at(x, gradient)?;
        for ((prior, x), slope) in posterior.priors.iter().zip(x).zip(gradient) {
            for gap in [x - prior.lower, x - prior.upper].into_iter().filter(|gap| gap.is_finite()) {
                value += gap.abs().ln();
                *slope += gap.recip();
            }
        }
        Ok(value)
    };
    climb(
        &mut density,
        coordinates,
        Start { parameters: start.to_vec(), ..Start::default() },
        TOLERANCE,
        verify,
    )
}

/// An untuned chain, with the chart of the normal approximation at its mode. For `pairs`, see [`Chart::around`].
pub fn start(
    mut posterior: Posterior,
    starts: &[Vec<f64>],
    pairs: &[(usize, usize)],
    random: &mut Random,
) -> Result<State> {
    let (priors, size) = (posterior.priors, posterior.priors.len());
    let coordinates = Coordinates::new(priors.iter().map(axis).collect());
    let modes = starts.iter().map(|start| mode(&mut posterior, &coordinates, start, false));
    let modes = modes.collect::<Result<Vec<_>>>()?.into_iter().filter(|mode| mode.value.is_finite());
    let nowhere = || {
        Error::Input(
            "The data are impossible, or the rates out of range, wherever the sampler tried to start. \
             Check the model and the priors, or give start=."
                .into(),
        )
    };
    let best = modes.max_by(|a, b| a.value.total_cmp(&b.value)).ok_or_else(nowhere)?;
    let best = mode(&mut posterior, &coordinates, &best.parameters, true)?;

    let identity = DMatrix::identity(size, size);
    let covariance =
        power(&best.curvature, 1.0).and_then(|upward| (upward + &identity / WIDEST).try_inverse());
    let jacobian = coordinates.jacobian(&best.parameters);
    let root = jacobian * covariance.and_then(DMatrix::cholesky).map_or(identity, |cholesky| cholesky.l());
    let covariance = &root * root.transpose();
    let chart = Chart::around(priors, pairs.iter().copied(), &best.parameters, &covariance, root)
        .ok_or_else(nowhere)?;

    // The library refuses a point without slope, which a mode may be. A mode may also lie against a wall.
    let mut position: Vec<f64> = StandardNormal.sample_iter(random).take(size).collect();
    let (mut parameters, mut gradient) = (best.parameters, vec![0.0; size]);
    for _ in 0..20 {
        position.iter_mut().for_each(|entry| *entry /= -2.0);
        chart.natural(&position, &mut parameters);
        match posterior.at(&parameters, &mut gradient) {
            Err(Error::OutOfRange(_)) => continue,
            outcome => return outcome.map(|_| State { parameters, chart, step_size: None }),
        }
    }
    Err(nowhere())
}
