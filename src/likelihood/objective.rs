//! The log-likelihood as a function of a model's free parameters.

use std::sync::Arc;

use super::Likelihood;
use crate::error::Result;
use crate::process::{Formula, Process};
use crate::workers::Workers;

/// A term of a log-likelihood that a search can climb.
pub trait Part: Send + Sync {
    fn value(&self, parameters: &[f64], workers: &Workers) -> Result<f64>;
    fn value_and_gradient(&self, parameters: &[f64], workers: &Workers) -> Result<(f64, Vec<f64>)>;
}

pub struct Objective {
    pub formula: Arc<Formula>,
    pub likelihood: Likelihood,
}

impl Objective {
    /// How many free parameters there are.
    pub fn parameters(&self) -> usize {
        self.formula.parameters()
    }

    pub fn processes(&self, parameters: &[f64]) -> Result<Vec<Process>> {
        self.formula.processes(parameters, self.likelihood.horizon())
    }

    pub fn marginals(&self, parameters: &[f64], workers: &Workers) -> Result<Vec<f64>> {
        self.likelihood.marginals(&self.processes(parameters)?, workers)
    }
}

impl Part for Objective {
    fn value(&self, parameters: &[f64], workers: &Workers) -> Result<f64> {
        self.likelihood.value(&self.processes(parameters)?, workers)
    }

    fn value_and_gradient(&self, parameters: &[f64], workers: &Workers) -> Result<(f64, Vec<f64>)> {
        let (value, gradient) = self.likelihood.value_and_gradient(&self.processes(parameters)?, workers)?;
        Ok((value, self.formula.gradient(parameters, self.likelihood.horizon(), &gradient)?))
    }
}
