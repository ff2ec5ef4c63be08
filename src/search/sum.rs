//! The function that a search maximises: a sum of likelihoods, each reading some of the parameters.
//!
//! One mechanism so serves joint fits of clades, and models nested by ties.

use std::sync::Arc;

use crate::error::Result;
use crate::likelihood::Part;
use crate::workers::Workers;

pub struct Term {
    pub likelihood: Arc<dyn Part>,
    /// For each parameter of the likelihood, its place among the search's parameters and then the constants.
    pub slots: Vec<usize>,
}

pub struct Sum {
    pub terms: Vec<Term>,
    pub constants: Vec<f64>,
}

impl Sum {
    /// Fills in the gradient, if one is given.
    pub fn value(&self, x: &[f64], mut gradient: Option<&mut [f64]>, workers: &Workers) -> Result<f64> {
        workers.check()?;
        let read = |&slot: &usize| x.get(slot).copied().unwrap_or_else(|| self.constants[slot - x.len()]);
        if let Some(gradient) = gradient.as_deref_mut() {
            gradient.fill(0.0);
        }
        let mut total = 0.0;
        for Term { likelihood, slots } in &self.terms {
            let own: Vec<f64> = slots.iter().map(read).collect();
            let value = match gradient.as_deref_mut() {
                None => likelihood.value(&own, workers)?,
                Some(gradient) => {
                    let (value, slopes) = likelihood.value_and_gradient(&own, workers)?;
                    for (&slot, slope) in slots.iter().zip(slopes).filter(|(slot, _)| **slot < x.len()) {
                        gradient[slot] += slope;
                    }
                    value
                }
            };
            if !value.is_finite() {
                return Ok(f64::NEG_INFINITY);
            }
            total += value;
        }
        Ok(total)
    }
}
