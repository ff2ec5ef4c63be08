//! Metropolis moves to points that are drawn afresh from the chart.
//!
//! Where the chart makes the posterior nearly normal, most such leaps are taken. Each needs only a value, so a
//! few of them give a new draw for a third of the cost of a trajectory. They are slow to leave a tail that the
//! chart does not know of, so a chain never relies on them alone.

use rand_distr::{ChiSquared, Distribution, Exp1, StandardNormal};

use super::{Chart, Posterior};
use crate::error::{Error, Result};
use crate::workers::Random;

/// Proposals follow Student's distribution, with these degrees of freedom for each parameter.
const FREEDOM: f64 = 2.5;
const LEAST_FREEDOM: f64 = 10.0;

pub struct Leaper<'a> {
    chart: &'a Chart,
    freedom: f64,
    pub parameters: Vec<f64>,
    /// The log density of the parameters, up to a constant.
    pub density: f64,
    /// The logarithm of the posterior's density over the proposal's.
    weight: f64,
}

impl<'a> Leaper<'a> {
    pub fn new(chart: &'a Chart, parameters: Vec<f64>, density: f64) -> Self {
        let freedom = LEAST_FREEDOM.max(FREEDOM * parameters.len() as f64);
        let mut leaper = Self { chart, freedom, parameters, density, weight: 0.0 };
        leaper.weight = leaper.weight_at(&leaper.parameters, density);
        leaper
    }

    fn weight_at(&self, x: &[f64], density: f64) -> f64 {
        let spread = (self.chart.position(x).norm_squared() / self.freedom).ln_1p();
        density + self.chart.log_volume(x) + (self.freedom + x.len() as f64) / 2.0 * spread
    }

    /// Tries one leap, and returns the chance that it had.
    pub fn leap(&mut self, posterior: &mut Posterior, random: &mut Random) -> Result<f64> {
        let scale = (self.freedom / chi_squared(self.freedom, random)).sqrt();
        let normals = StandardNormal.sample_iter(&mut *random).take(self.parameters.len());
        let position: Vec<f64> = normals.map(|normal: f64| scale * normal).collect();
        let mut x = vec![0.0; position.len()];
        self.chart.natural(&position, &mut x);
        let density = match posterior.value(&x) {
            Err(Error::OutOfRange(_)) => return Ok(0.0),
            other => other?,
        };
        let (weight, slack): (f64, f64) = (self.weight_at(&x, density), Exp1.sample(random));
        if !weight.is_finite() {
            return Ok(0.0);
        }
        let gain = weight - self.weight;
        if gain > -slack {
            (self.parameters, self.density, self.weight) = (x, density, weight);
        }
        Ok(gain.min(0.0).exp())
    }

    /// That with which a trajectory would start from here.
    pub fn energy(&self, random: &mut Random) -> f64 {
        let kinetic = chi_squared(self.parameters.len() as f64, random) / 2.0;
        kinetic - self.density - self.chart.log_volume(&self.parameters)
    }
}

fn chi_squared(freedom: f64, random: &mut Random) -> f64 {
    ChiSquared::new(freedom).expect("there is a parameter").sample(random)
}
