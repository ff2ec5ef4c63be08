//! Priors, and the posterior density that they make with a likelihood.

use crate::error::{Error, Result};
use crate::search::Objective;

/// A density on an open interval. Its logarithm is a weighted sum of a few functions of the parameter, which
/// covers the uniform, exponential, gamma, beta, normal and log-normal families.
#[derive(Debug, Clone, Copy, Default)]
pub struct Prior {
    pub lower: f64,
    pub upper: f64,
    /// A typical distance between two of the parameter's values.
    pub spread: f64,
    /// What `linear` and `square` are measured from.
    pub origin: f64,
    pub linear: f64,
    pub square: f64,
    pub log: f64,
    pub log_square: f64,
    /// The weight of `log(1 - x)`.
    pub log_complement: f64,
}

impl Prior {
    /// The log density, up to a constant, and its slope.
    pub fn at(&self, x: f64) -> (f64, f64) {
        let offset = x - self.origin;
        let mut value = (self.linear + self.square * offset) * offset;
        let mut slope = self.linear + 2.0 * self.square * offset;
        if self.log != 0.0 || self.log_square != 0.0 {
            value += (self.log + self.log_square * x.ln()) * x.ln();
            slope += (self.log + 2.0 * self.log_square * x.ln()) / x;
        }
        if self.log_complement != 0.0 {
            value += self.log_complement * (-x).ln_1p();
            slope -= self.log_complement / (1.0 - x);
        }
        (value, slope)
    }
}

pub struct Posterior<'a, 'b> {
    pub likelihood: &'a mut Objective<'b>,
    pub priors: &'a [Prior],
}

impl Posterior<'_, '_> {
    /// The log density, up to a constant. Where there is none, the error is `OutOfRange`.
    pub fn at(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        if !self.priors.iter().zip(x).all(|(prior, &x)| prior.lower < x && x < prior.upper) {
            return Err(Error::OutOfRange("a parameter is outside its prior".into()));
        }
        let mut total = (self.likelihood)(x, gradient)?;
        for ((prior, &x), entry) in self.priors.iter().zip(x).zip(&mut *gradient) {
            let (value, slope) = prior.at(x);
            total += value;
            *entry += slope;
        }
        if total.is_finite() && gradient.iter().all(|entry| entry.is_finite()) {
            Ok(total)
        } else {
            Err(Error::OutOfRange("the data are impossible".into()))
        }
    }
}
