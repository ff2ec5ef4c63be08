//! Crossing a pulse, which is a matrix of chances.

use super::Survival;
use crate::process::Pulse;
use crate::vector::{Space, entries, entries_mut};

impl<S: Space> Survival<'_, S> {
    /// Takes a vector from the younger side of a pulse to the older.
    pub fn cross(&self, pulse: usize, younger: &[S::Lanes], older: &mut [S::Lanes]) {
        older.fill(self.space.zero());
        for outcome in &self.pulse(pulse).outcomes {
            entries_mut(older)[outcome.from] +=
                self.tables.constants[outcome.probability] * entries(younger)[outcome.to];
        }
    }

    /// Turns the derivative for the older side into that for the younger.
    pub fn cross_back(
        &self,
        pulse: usize,
        younger: &[S::Lanes],
        value_bar: &mut [S::Lanes],
        constants_bar: &mut [S::Real],
    ) {
        let older_bar = entries(value_bar).to_vec();
        value_bar.fill(self.space.zero());
        for outcome in &self.pulse(pulse).outcomes {
            constants_bar[outcome.probability] += older_bar[outcome.from] * entries(younger)[outcome.to];
            entries_mut(value_bar)[outcome.to] +=
                older_bar[outcome.from] * self.tables.constants[outcome.probability];
        }
    }

    /// A complement also gains the lineages that the pulse kills.
    pub(super) fn add_killed(&self, pulse: usize, older: &mut [S::Lanes]) {
        if !self.structure.is_complement {
            return;
        }
        let mut killed = vec![1.0; self.structure.layout.states];
        for outcome in &self.pulse(pulse).outcomes {
            killed[outcome.from] -= self.process.constants[outcome.probability];
        }
        // Chances that are meant to sum to 1 may miss it by rounding.
        for (entry, killed) in entries_mut(older).iter_mut().zip(killed) {
            *entry += if killed > 4.0 * f64::EPSILON { killed } else { 0.0 }.into();
        }
    }

    pub(super) fn add_killed_back(
        &self,
        pulse: usize,
        older_bar: &[S::Lanes],
        constants_bar: &mut [S::Real],
    ) {
        for outcome in self.pulse(pulse).outcomes.iter().filter(|_| self.structure.is_complement) {
            constants_bar[outcome.probability] += entries(older_bar)[outcome.from] * (-1.0).into();
        }
    }

    fn pulse(&self, pulse: usize) -> &Pulse {
        &self.structure.layout.pulses[pulse]
    }
}
