//! The derivatives for the numbers of a process that those for its survival imply.

use super::survival::{Survival, SurvivalTables};
use super::{Flow, FlowGradient};
use crate::process::Process;
use crate::vector::algebra::add;
use crate::vector::{Real, Space, entries, vectorized};

impl<S: Space> SurvivalTables<S> {
    #[inline(always)]
    pub fn absorb(&mut self, other: &Self) {
        add(&mut self.rates, &other.rates);
        add(&mut self.terms, &other.terms);
        add(&mut self.generators, &other.generators);
        for (sum, &term) in self.constants.iter_mut().zip(&other.constants) {
            *sum += term;
        }
    }
}

impl<S: Space> Flow<'_, S> {
    /// After `fill_back`.
    pub fn process_bar(&self, mut bar: FlowGradient<S>) -> Process {
        let mut gradient = self.survival.process.zeroed();
        if let Some((complement, complement_bar)) = self.complement.as_ref().zip(bar.complement) {
            complement.back(complement_bar, Some((&self.survival, &mut bar.survival)), &mut gradient);
        }
        self.survival.back(bar.survival, None, &mut gradient);
        gradient
    }
}

impl<S: Space> Survival<'_, S> {
    pub fn blank_gradient(&self) -> SurvivalTables<S> {
        let blank = |table: &Vec<S::Lanes>| vec![self.space.zero(); table.len()];
        SurvivalTables {
            rates: blank(&self.tables.rates),
            terms: blank(&self.tables.terms),
            generators: blank(&self.tables.generators),
            constants: vec![0.0.into(); self.tables.constants.len()],
        }
    }

    /// Runs the solution backwards, and adds to `gradient`. A complement also adds to its original's derivatives.
    fn back(
        &self,
        mut bar: SurvivalTables<S>,
        mut original: Option<(&Self, &mut SurvivalTables<S>)>,
        gradient: &mut Process,
    ) {
        let (space, layout) = (self.space, &*self.structure.layout);
        let mut survival_bar = space.zeros(1);
        let (mut step, mut step_bar) = (self.new_step(), self.new_step());
        vectorized!(space, {
            for segment in self.segments.iter().rev() {
                let terms = &self.tables.terms[segment.terms.clone()];
                if let Some(pulse) = segment.pulse {
                    self.add_killed_back(pulse, &survival_bar, &mut bar.constants);
                    self.cross_back(pulse, terms, &mut survival_bar, &mut bar.constants);
                } else {
                    let bands = segment.generator.bands.checked_div(self.series().band_size()).unwrap_or(0);
                    self.expand(
                        segment,
                        (terms.len() / space.lanes() - 1, bands),
                        space.vector(terms, 0),
                        &mut step,
                    );
                    self.expand_back(segment, (&step, &mut step_bar), &mut survival_bar, &mut bar);
                    if let Some((original, original_bar)) = &mut original {
                        original.overrule_back(segment.start, &mut survival_bar, original_bar);
                    }
                }
            }
        });
        if !layout.is_mk() {
            let sign = S::Real::from(if self.structure.is_complement { -1.0 } else { 1.0 });
            for (&entry, &sampling) in entries(&survival_bar).iter().zip(&layout.sampling) {
                bar.constants[sampling] += sign * entry;
            }
        }
        for (sum, constant) in gradient.constants.iter_mut().zip(&bar.constants) {
            *sum += constant.to_f64();
        }
        for (epoch, range) in gradient.epochs.iter_mut().zip(&self.epochs) {
            for (power, slots) in bar.rates[range.clone()].chunks(self.structure.size(space)).enumerate() {
                for &(place, rate, weight) in &self.structure.terms {
                    let slot_bar = entries(slots)[self.structure.entry(space, place)].to_f64();
                    epoch.coefficients[power * layout.rates + rate] += weight * slot_bar;
                }
            }
        }
    }
}
