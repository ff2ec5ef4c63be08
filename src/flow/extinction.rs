//! The chance of leaving no sample, which a fossil tip takes.
//!
//! It is `1 - p`, but where that would lose digits it comes from the complement's own series.

use super::{Flow, FlowGradient};
use crate::vector::{Real, Space, entries, entries_mut};

fn loses_digits<R: Real>(survival: R) -> bool {
    survival > 0.99.into()
}

impl<S: Space> Flow<'_, S> {
    /// Nothing for a process without fossils.
    pub fn extinction(&self, age: f64) -> Option<Vec<S::Lanes>> {
        let (mut extinction, survival) = (self.complement.as_ref()?.at(age), self.survival.at(age));
        for (entry, &survival) in entries_mut(&mut extinction).iter_mut().zip(entries(&survival)) {
            if !loses_digits(survival) {
                *entry = S::Real::from(1.0) - survival;
            }
        }
        Some(extinction)
    }

    /// Uses up `extinction_bar`.
    pub fn extinction_back(&self, age: f64, extinction_bar: &mut [S::Lanes], bar: &mut FlowGradient<S>) {
        let Some((complement, complement_bar)) = self.complement.as_ref().zip(bar.complement.as_mut()) else {
            return;
        };
        let (survival, mut survival_bar) = (self.survival.at(age), self.space.zeros(1));
        for (state, entry_bar) in entries_mut(extinction_bar).iter_mut().enumerate() {
            if !loses_digits(entries(&survival)[state]) {
                entries_mut(&mut survival_bar)[state] =
                    std::mem::replace(entry_bar, 0.0.into()) * (-1.0).into();
            }
        }
        self.survival.at_back(age, &survival_bar, &mut bar.survival);
        complement.at_back(age, extinction_bar, complement_bar);
    }
}
