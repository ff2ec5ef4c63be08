//! The chance of leaving no sample, which a fossil tip takes.
//!
//! It is `1 - p`, but where that would lose digits it comes from the complement's own series. That series in
//! turn starts each segment from `1 - p` wherever it can, since near 1 its errors would grow with the clade.

use super::survival::{Survival, SurvivalTables};
use super::{Flow, FlowGradient};
use crate::vector::{Space, entries, entries_mut};

impl<S: Space> Survival<'_, S> {
    /// The states in which `1 - p` keeps its digits at an age, each with its `p`.
    fn far_from_sure(&self, age: f64) -> Vec<(usize, S::Real)> {
        let survival = self.at(age);
        let states = entries(&survival).iter().copied().enumerate().take(self.structure.layout.states);
        states.filter(|&(_, survival)| survival <= 0.99.into()).collect()
    }

    /// Puts `1 - p` in place of the complement's value, in those states.
    pub(super) fn overrule(&self, age: f64, extinction: &mut [S::Lanes]) {
        for (state, survival) in self.far_from_sure(age) {
            entries_mut(extinction)[state] = S::Real::from(1.0) - survival;
        }
    }

    /// Leaves in `extinction_bar` the derivative for the complement's value.
    pub(super) fn overrule_back(
        &self,
        age: f64,
        extinction_bar: &mut [S::Lanes],
        bar: &mut SurvivalTables<S>,
    ) {
        let mut survival_bar = self.space.zeros(1);
        for (state, _) in self.far_from_sure(age) {
            let entry_bar = std::mem::replace(&mut entries_mut(extinction_bar)[state], 0.0.into());
            entries_mut(&mut survival_bar)[state] = entry_bar * (-1.0).into();
        }
        self.at_back(age, &survival_bar, bar);
    }
}

impl<S: Space> Flow<'_, S> {
    /// Nothing for a process without fossils.
    pub fn extinction(&self, age: f64) -> Option<Vec<S::Lanes>> {
        let mut extinction = self.complement.as_ref()?.at(age);
        self.survival.overrule(age, &mut extinction);
        Some(extinction)
    }

    /// Uses up `extinction_bar`.
    pub fn extinction_back(&self, age: f64, extinction_bar: &mut [S::Lanes], bar: &mut FlowGradient<S>) {
        if let Some((complement, complement_bar)) = self.complement.as_ref().zip(bar.complement.as_mut()) {
            self.survival.overrule_back(age, extinction_bar, &mut bar.survival);
            complement.at_back(age, extinction_bar, complement_bar);
        }
    }
}
