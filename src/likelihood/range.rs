//! Keeping an evaluation within the range of its numbers.
//!
//! It runs on floats. If some entry of some vector comes near underflow, it tries to show that this cannot
//! matter, and else runs again on [`Wide`](crate::vector::Wide) numbers.

use super::evaluation::{Evaluation, Outcome, Want};
use crate::error::{Error, Result};
use crate::vector::Kernel;

impl<'a> Evaluation<'a> {
    /// Runs what `kernel` makes of this evaluation, which gives nothing if its numbers leave their range.
    pub fn within_range<T, K>(self, kernel: impl Fn(Self) -> K) -> Result<T>
    where
        K: Kernel<Output = Result<Option<T>>>,
    {
        let (instructions, states) = (self.likelihood.instructions, self.likelihood.states());
        if let Some(output) = instructions.run(states, &kernel(self.clone()))? {
            return Ok(output);
        }
        // The likelihood is a polynomial in the floor, with no negative coefficient. So if a far higher
        // floor changes nothing, neither does the lower one, nor the underflow that it covers.
        // Marginals and histories need only the value: the floor's share of it is the chance that it alters them.
        let want = if self.want == Want::Marginals { Want::Value } else { self.want };
        let higher = instructions.run(states, &Self { floor: 1e-120, want, ..self.clone() })?;
        if let Some(higher) = higher.filter(|higher| higher.value.is_finite()) {
            let lower = Self { floor: 1e-130, expected: higher.numbers().collect(), ..self.clone() };
            if let Some(output) = instructions.run(states, &kernel(lower))? {
                return Ok(output);
            }
        }
        let overflow = || Error::OutOfRange("These rates are too extreme to give a likelihood.".into());
        kernel(self).run_wide(states)?.ok_or_else(overflow)
    }

    /// Whether the outcome is that under the higher floor, if there was one.
    pub fn expects(&self, outcome: &Outcome) -> bool {
        outcome.numbers().zip(&self.expected).all(|(a, b)| (a - b).abs() <= 1e-9 * (1.0 + b.abs()))
    }
}
