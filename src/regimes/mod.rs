//! Rate regimes that start at random points of a tree: their exact likelihood, a reversible-jump
//! sampler over them, summaries of its draws, and a simulator.
//!
//! A regime's log-likelihood is linear in one function of age. So the part of the tree that it holds
//! is reduced to moments on a grid of ages (`Branches`), the function to polynomials on that grid
//! (`Model::solve`), and their dot product is all that a move of the sampler computes.

mod background;
mod branches;
mod configuration;
mod deep;
mod grid;
mod guide;
mod model;
mod moves;
mod sampler;
mod simulate;
mod summary;
mod survival;

pub use branches::{Branches, Place, Sampling, Topology};
pub use grid::Grid;
pub use model::{Condition, Model};
pub use sampler::{Draws, Event, loglik, sample};
pub use simulate::{History, Simulator};
pub use summary::{enclosing_events, summarise_rates};

use std::f64::consts::TAU;

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};

use crate::workers::Random;

/// The rates of one regime.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Rates {
    /// Speciation at the start of the regime.
    pub birth: f64,
    pub death: f64,
    /// Below 0 speciation decays at this rate; above 0 it rises towards twice its first value.
    pub trend: f64,
}

impl Rates {
    /// Speciation at a time `elapsed` after the start of the regime.
    pub fn birth_after(&self, elapsed: f64) -> f64 {
        if self.trend == 0.0 {
            return self.birth;
        }
        let decay = (-self.trend.abs() * elapsed).exp();
        self.birth * if self.trend < 0.0 { decay } else { 2.0 - decay }
    }

    /// Mean speciation over a `span` of time that begins `elapsed` after the start.
    pub fn mean_birth(&self, elapsed: f64, span: f64) -> f64 {
        let speed = self.trend.abs();
        if speed * span == 0.0 {
            return self.birth_after(elapsed);
        }
        let decay = (-speed * elapsed).exp() * -(-speed * span).exp_m1() / (speed * span);
        self.birth * if self.trend < 0.0 { decay } else { 2.0 - decay }
    }
}

/// The law of a new regime: exponential rates with these means, and a centred normal trend with this
/// standard deviation. A scale of 0 holds its parameter at 0.
#[derive(Debug, Clone, Copy)]
pub struct RatePrior {
    pub birth: f64,
    pub death: f64,
    pub trend: f64,
    /// The chance that a regime has a trend at all.
    pub varying: f64,
}

impl RatePrior {
    pub fn draw(&self, random: &mut Random) -> Rates {
        let varies = self.trend > 0.0 && (self.varying == 1.0 || random.random_bool(self.varying));
        Rates {
            birth: self.birth * random.sample::<f64, _>(Exp1),
            death: self.death * random.sample::<f64, _>(Exp1),
            trend: if varies { self.trend * random.sample::<f64, _>(StandardNormal) } else { 0.0 },
        }
    }

    pub fn log_density(&self, rates: &Rates) -> f64 {
        if rates.birth <= 0.0 || rates.death < 0.0 {
            return f64::NEG_INFINITY;
        }
        let exponential = |value: f64, mean: f64| if mean > 0.0 { -value / mean - mean.ln() } else { 0.0 };
        let trend = if self.trend == 0.0 {
            0.0
        } else if rates.trend == 0.0 {
            (1.0 - self.varying).ln()
        } else {
            self.varying.ln() + log_normal_density(rates.trend, self.trend)
        };
        exponential(rates.birth, self.birth) + exponential(rates.death, self.death) + trend
    }
}

fn log_normal_density(value: f64, spread: f64) -> f64 {
    -0.5 * (value / spread).powi(2) - (spread * TAU.sqrt()).ln()
}
