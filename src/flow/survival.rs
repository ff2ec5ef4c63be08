//! The chance `p` that a lineage leaves a sampled descendant, and with it the generator `A`.
//!
//! Both are held as polynomials on segments of age, each as wide as the tolerance allows. For a structure that
//! is a complement, `1 - p` stands in place of `p`.

use std::ops::Range;

use super::Accuracy;
use super::series::{Generator, Series};
use super::structure::{Slot, Structure};
use crate::error::{Error, Result};
use crate::process::Process;
use crate::vector::algebra::{add_scaled, evaluate, evaluate_back, largest_magnitude};
use crate::vector::{Lanes, Real, Space, entries, entries_mut, vectorized};
use crate::workers::Workers;

pub const DEGREE: usize = 16;
/// The most that the norm of `A` may integrate to over a segment. More would cost digits in the series.
const LARGEST_STEP: f64 = 2.5;
/// The same where states are points on a grid. That has digits to spare, and smooth vectors need few terms.
const LARGEST_STEP_ON_GRID: f64 = 7.5;
/// The limit on the fastest rate times the age of the tree, to which time and memory are proportional.
pub const RATE_TIMES_AGE_LIMIT: f64 = 2e5;
/// The limit on the numbers that one table may hold.
pub const TABLE_LIMIT: usize = 1 << 26;

#[derive(Debug, Clone)]
pub struct Segment {
    pub start: f64,
    pub end: f64,
    pub epoch: usize,
    /// A pulse is a segment of no width, whose one term is `p` on its younger side.
    pub pulse: Option<usize>,
    pub terms: Range<usize>,
    /// In units of the segment's width.
    pub generator: Generator,
    /// A bound on the norm of the generator.
    pub norm: f64,
}

/// The numbers of a [`Survival`], or the derivatives for them.
#[derive(Clone)]
pub struct SurvivalTables<S: Space> {
    /// By epoch, a polynomial of slots.
    pub rates: Vec<S::Lanes>,
    pub terms: Vec<S::Lanes>,
    pub generators: Vec<S::Lanes>,
    pub constants: Vec<S::Real>,
}

pub struct Survival<'a, S: Space> {
    pub space: S,
    pub structure: &'a Structure,
    pub process: &'a Process,
    /// Where each epoch's rates are.
    pub epochs: Vec<Range<usize>>,
    pub segments: Vec<Segment>,
    pub tables: SurvivalTables<S>,
}

/// What a [`Survival`] is solved for.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'s, S: Space> {
    Flow,
    /// Without the generators, which take most of the room.
    Curve,
    ComplementOf(&'s Survival<'s, S>),
}

impl<'a, S: Space> Survival<'a, S> {
    pub(super) fn solve(
        space: S,
        (structure, process): (&'a Structure, &'a Process),
        horizon: f64,
        accuracy: Accuracy,
        purpose: Purpose<S>,
        workers: &Workers,
    ) -> Result<Self> {
        let constants = process.constants.iter().map(|&constant| constant.into()).collect();
        let room = || Vec::with_capacity(16 * (DEGREE + space.width()) * space.lanes().min(4));
        let tables = SurvivalTables { rates: Vec::new(), terms: room(), generators: room(), constants };
        let mut survival =
            Self { space, structure, process, epochs: Vec::new(), segments: Vec::with_capacity(32), tables };
        survival.arrange_rates(horizon)?;
        vectorized!(space, { survival.integrate(horizon, accuracy, purpose, workers) })?;
        Ok(survival)
    }

    #[inline(always)]
    pub fn series(&self) -> Series<'a, S> {
        Series { space: self.space, pattern: &self.structure.pattern }
    }

    #[inline(always)]
    pub fn slot<'l>(&self, slots: &'l [S::Lanes], slot: Slot) -> &'l [S::Lanes] {
        self.space.vector(slots, self.structure.index(self.space, slot))
    }

    /// How many coefficients the rates of an epoch have.
    #[inline(always)]
    pub fn powers(&self, epoch: usize) -> usize {
        self.process.epochs[epoch].coefficients.len().checked_div(self.structure.layout.rates).unwrap_or(1)
    }

    /// Whether the rates are the same at all ages.
    pub fn is_steady(&self) -> bool {
        self.epochs.len() == 1 && self.powers(0) == 1
    }

    #[inline(always)]
    pub fn position_in_epoch(&self, epoch: usize, age: f64) -> f64 {
        (age - self.process.epochs[epoch].start) / self.process.epochs[epoch].width
    }

    /// The slots at an age, from that of `Slot::Birth` on. They are worked out in `room` if they vary.
    #[inline(always)]
    pub fn event_rates<'r>(&'r self, epoch: usize, age: f64, room: &'r mut [S::Lanes]) -> &'r [S::Lanes] {
        let first = self.structure.index(self.space, Slot::Birth) * self.space.lanes();
        let (rates, size) = (&self.tables.rates[self.epochs[epoch].clone()], first + room.len());
        let mut end = rates.len();
        if end == size {
            return &rates[first..];
        }
        let at = self.space.of(self.position_in_epoch(epoch, age));
        room.copy_from_slice(&rates[end - room.len()..]);
        while end > size {
            end -= size;
            for (sum, &coefficient) in room.iter_mut().zip(&rates[end - size + first..end]) {
                *sum = sum.times_plus(at, coefficient);
            }
        }
        room
    }

    #[inline(always)]
    pub fn event_rates_back(
        &self,
        epoch: usize,
        age: f64,
        rates_bar: &[S::Lanes],
        bar: &mut SurvivalTables<S>,
    ) {
        let first = self.structure.index(self.space, Slot::Birth) * self.space.lanes();
        let mut rest = &mut bar.rates[self.epochs[epoch].clone()];
        let mut power = 1.0;
        loop {
            let slots;
            (slots, rest) = rest.split_at_mut(first + rates_bar.len());
            add_scaled(&mut slots[first..], rates_bar, self.space.of(power));
            if rest.is_empty() {
                return;
            }
            power *= self.position_in_epoch(epoch, age);
        }
    }

    /// Room for the result of `event_rates`: births, each pair of daughters, and fossils.
    pub fn event_room(&self) -> Vec<S::Lanes> {
        self.space.zeros(self.structure.pair_slots + 2)
    }

    fn locate(&self, age: f64) -> (&Segment, S::Lanes) {
        let older = self.segments.partition_point(|segment| segment.end <= age);
        let segment = &self.segments[older.min(self.segments.len() - 1)];
        (segment, self.space.of((age - segment.start) / (segment.end - segment.start)))
    }

    pub fn at(&self, age: f64) -> Vec<S::Lanes> {
        let (segment, position) = self.locate(age);
        let mut survival = self.space.zeros(1);
        evaluate(&self.tables.terms[segment.terms.clone()], position, &mut survival);
        survival
    }

    pub fn at_back(&self, age: f64, survival_bar: &[S::Lanes], bar: &mut SurvivalTables<S>) {
        let (segment, position) = self.locate(age);
        evaluate_back(&mut bar.terms[segment.terms.clone()], position, survival_bar);
    }

    fn arrange_rates(&mut self, horizon: f64) -> Result<()> {
        let (space, structure) = (self.space, self.structure);
        let size = structure.size(space);
        let epochs = &self.process.epochs[..=self.process.epoch_at(horizon)];
        let mut work = 0.0;
        for (index, epoch) in epochs.iter().enumerate() {
            let start = self.tables.rates.len();
            check_size::<S>(start)?;
            self.tables.rates.resize(start + self.powers(index) * size, space.zero());
            for power in 0..self.powers(index) {
                let slots = entries_mut(&mut self.tables.rates[start + power * size..]);
                let rates = &epoch.coefficients[power * structure.layout.rates..];
                for &(place, rate, weight) in &structure.terms {
                    slots[structure.entry(space, place)] += (weight * rates[rate]).into();
                }
            }
            self.epochs.push(start..self.tables.rates.len());
            let end = epochs.get(index + 1).map_or(horizon, |next| next.start);
            work += largest_magnitude(space.vector(&self.tables.rates[start..], 0)).to_f64()
                * (end - epoch.start);
        }
        check_work(work)
    }

    #[inline(always)]
    fn integrate(
        &mut self,
        horizon: f64,
        accuracy: Accuracy,
        purpose: Purpose<S>,
        workers: &Workers,
    ) -> Result<()> {
        let (space, layout) = (self.space, &*self.structure.layout);
        let mut survival = space.zeros(1);
        if !layout.is_mk() {
            for (entry, &sampling) in entries_mut(&mut survival).iter_mut().zip(&layout.sampling) {
                let sampling = self.process.constants[sampling];
                *entry = if self.structure.is_complement { 1.0 - sampling } else { sampling }.into();
            }
        }
        let mut step = self.new_step();
        let mut sum = space.zeros(1);
        let fastest = largest_magnitude(&self.tables.rates[self.epochs[0].clone()]).to_f64();
        let largest_step = if accuracy.negligible > 0.0 { LARGEST_STEP_ON_GRID } else { LARGEST_STEP };
        let mut width = (1.0 / fastest).min(horizon);
        let (mut start, mut epoch, mut pulse, mut failures, mut work) = (0.0, 0, 0, 0, 0.0);
        let mut band_powers = usize::MAX;
        while start < horizon {
            let next_pulse = layout.pulses.get(pulse).map_or(horizon, |pulse| pulse.age);
            let next_epoch = self.process.epochs.get(epoch + 1).map_or(horizon, |epoch| epoch.start);
            if next_epoch <= start {
                epoch += 1;
                continue;
            }
            let mut segment = Segment {
                start,
                end: start,
                epoch,
                pulse: None,
                terms: 0..0,
                generator: Generator::default(),
                norm: 0.0,
            };
            let first_term = self.tables.terms.len();
            if next_pulse <= start {
                self.tables.terms.extend_from_slice(&survival);
                self.cross(pulse, &self.tables.terms[first_term..], &mut survival);
                self.add_killed(pulse, &mut survival);
                self.segments.push(Segment {
                    pulse: Some(pulse),
                    terms: first_term..self.tables.terms.len(),
                    ..segment
                });
                pulse += 1;
                continue;
            }
            if let Purpose::ComplementOf(original) = purpose {
                original.overrule(start, &mut survival);
            }
            let knot = next_pulse.min(next_epoch).min(horizon);
            let steps_left = ((knot - start) / width).ceil();
            segment.end = if steps_left <= 1.0 { knot } else { start + (knot - start) / steps_left };
            // Where a narrower step does not help, a state is more transitions away than there are terms.
            let degree = if layout.is_mk() { 1 } else { DEGREE + 4 * (failures as usize).saturating_sub(2) };
            self.expand(&segment, (degree.max(self.powers(epoch)), band_powers), &survival, &mut step);
            let needed = self.band_powers_needed(epoch, &step, accuracy);
            if std::mem::replace(&mut band_powers, needed.saturating_add(1)) < needed {
                continue;
            }
            evaluate(&step.terms, space.of(1.0), &mut sum);
            segment.generator = Generator { start: self.tables.generators.len(), ..step.shape };
            segment.norm = self.append_generator(&step);
            if let Purpose::Curve = purpose {
                self.tables.generators.clear();
            }
            let excess = self.excess(&step.terms, &sum, accuracy);
            let growth = (0.9 * excess.powf(-1.0 / DEGREE as f64))
                .min(0.95 * largest_step / segment.norm)
                .clamp(0.2, 8.0);
            let proposed = (segment.end - start) * if growth.is_nan() { 0.2 } else { growth };
            if excess <= 1.0 && segment.norm <= largest_step && segment.end > start {
                // A segment that a knot cut short says little about the next.
                width = if growth > 1.0 { proposed.max(width) } else { proposed };
                self.tables.terms.extend_from_slice(&step.terms);
                survival.copy_from_slice(&sum);
                (start, failures, work) = (segment.end, 0, work + segment.norm);
                self.segments.push(Segment { terms: first_term..self.tables.terms.len(), ..segment });
            } else {
                self.tables.generators.truncate(segment.generator.start);
                (width, failures) = (proposed, failures + 1);
                if failures > 100 + layout.states as u32 / 4 {
                    return check_work(f64::INFINITY);
                }
            }
            if self.segments.len() % 64 == 63 {
                workers.check()?;
                check_work(work / 4.0)?;
                check_size::<S>(self.tables.generators.len().max(self.tables.terms.len()))?;
            }
        }
        Ok(())
    }

    /// The last terms over what the tolerance allows, in the state where that is largest.
    #[inline(always)]
    fn excess(&self, terms: &[S::Lanes], sum: &[S::Lanes], accuracy: Accuracy) -> f64 {
        let width = self.space.width();
        let last = entries(&terms[terms.len() - 2 * self.space.lanes()..]);
        let floor = largest_magnitude(sum).to_f64() * accuracy.negligible;
        let mut excess: f64 = 1e-300;
        for (state, &sum) in entries(sum)[..self.structure.layout.states].iter().enumerate() {
            let factor = sum.scale().1;
            let relative = |value: S::Real| (value * factor).to_f64().abs();
            let error = relative(last[width + state]).max(0.2 * relative(last[state]));
            if error != 0.0 {
                let ratio = error / (relative(sum) + relative(floor.into()));
                excess = if ratio.is_nan() { f64::INFINITY } else { excess.max(ratio) };
            }
        }
        excess / accuracy.tolerance
    }
}

fn check_work(rate_times_age: f64) -> Result<()> {
    if rate_times_age <= RATE_TIMES_AGE_LIMIT {
        return Ok(());
    }
    Err(Error::OutOfRange(format!(
        "The fastest rate times the age of the tree is past the limit of {RATE_TIMES_AGE_LIMIT}. \
         Check that the rates are in the time unit of the tree."
    )))
}

pub fn check_size<S: Space>(lanes: usize) -> Result<()> {
    if lanes * S::Lanes::WIDTH <= TABLE_LIMIT {
        return Ok(());
    }
    Err(Error::OutOfRange(
        "These rates need more memory than the limit allows. Use fewer states or epochs, or a wider \
         step for a continuous trait, or check that the rates are in the time unit of the tree."
            .into(),
    ))
}
