//! A process cut into windows of age, with a lookup table of each state's events in each window.
//!
//! Events are proposed at a bound on their rate and then thinned, which is exact. Tables are made when a
//! lineage first needs them, and all replicates share them.

use std::ops::Range;
use std::sync::OnceLock;

use rand::RngExt;

use super::bounds::{Bounds, Polynomials};
use super::draw::Alias;
use super::events::{self, Event, Hazard, Kind, Pool};
use crate::error::{Error, Result};
use crate::flow::SurvivalPiece;
use crate::process::Process;
use crate::workers::{Random, Workers};

/// Within a window, survival varies by at most this factor, so that most proposals need no arithmetic.
const SURVIVAL_SPREAD: f64 = 1.25;
/// Where a state's survival falls to 0, the rate of leaving it has no bound, and windows shrink towards that
/// age. They stop at this share of the tree's age, which is about what a float can tell apart. A lineage
/// that is still in the state, as about this share are, voids its attempt.
const NARROWEST_WINDOW: f64 = 1e-13;
const MAX_TABLES: usize = 1 << 23;

/// The events of one pool in one window.
#[derive(Debug)]
pub struct Menu {
    /// The sum of the upper bounds.
    pub total: f64,
    pub choices: Alias,
    /// From event `first` on. Empty if every proposal stands.
    bounds: Vec<Bounds>,
    first: usize,
}

/// A pulse as it acts on one pool: the events that it can bring, each with its chance.
#[derive(Debug)]
pub struct Fates {
    pub pool: Pool,
    pub chances: Vec<(u32, f64)>,
}

#[derive(Debug)]
pub struct Window {
    pub young: f64,
    pub old: f64,
    /// What a pulse at `old` does.
    pub pulse: Vec<Fates>,
    menus: Vec<OnceLock<Menu>>,
}

#[derive(Debug)]
pub struct Schedule {
    /// By class.
    pub processes: Vec<Process>,
    /// By class, for the reconstructed process. Otherwise empty.
    survival: Vec<Vec<SurvivalPiece>>,
    pub states: usize,
    /// Those that happen at a rate, in order of pool; then those that happen at an instant.
    pub events: Vec<Event>,
    hazards: Vec<Hazard>,
    /// Oldest first.
    pub windows: Vec<Window>,
}

impl Schedule {
    /// Covers `ages`, cut at each of `cuts` too. A pulse at the oldest age is included.
    pub fn new(
        processes: Vec<Process>,
        survival: Vec<Vec<SurvivalPiece>>,
        ages: Range<f64>,
        cuts: &[f64],
        workers: &Workers,
    ) -> Result<Self> {
        let states = processes[0].layout.states;
        let nowhere = (states * processes.len()) as Pool;
        let (events, hazards) = (processes.iter().zip((0..).step_by(states)))
            .flat_map(|(process, first)| events::list(process, !survival.is_empty(), first, nowhere))
            .unzip();
        let mut schedule = Self { processes, survival, states, events, hazards, windows: Vec::new() };
        let mut edges = schedule.breaks();
        edges.extend(cuts);
        edges.retain(|&age| ages.start < age && age < ages.end);
        edges.push(ages.start);
        edges.sort_by(f64::total_cmp);
        edges.dedup();

        let mut old = ages.end;
        while let Some(&young) = edges.last() {
            let width = old - young;
            if width > NARROWEST_WINDOW * ages.end && !schedule.survival_is_level(young, old) {
                edges.push(young + 0.5 * width);
                continue;
            }
            if schedule.windows.len() * schedule.pools() > MAX_TABLES {
                return Err(Error::OutOfRange(
                    "The rates, or the chance of leaving a sample, change too often over this age to be \
                     simulated. Use a smaller age, fewer states or a coarser curve."
                        .into(),
                ));
            }
            workers.check()?;
            let menus = std::iter::repeat_with(OnceLock::new).take(schedule.pools()).collect();
            let pulse = schedule.pulse_at(young, old);
            schedule.windows.push(Window { young, old, pulse, menus });
            old = young;
            edges.pop();
        }
        Ok(schedule)
    }

    /// Also the number of the nowhere pool.
    pub fn pools(&self) -> usize {
        self.states * self.processes.len()
    }

    /// Gives all events of a kind the rate 0. Call it before any menu is made.
    pub fn silence(&mut self, kind: Kind) {
        let timed = self.events.iter().zip(&mut self.hazards);
        timed.filter(|(event, _)| event.kind == kind).for_each(|(_, hazard)| hazard.share = 0.0);
    }

    pub fn add_event(&mut self, event: Event) -> u32 {
        self.events.push(event);
        self.events.len() as u32 - 1
    }

    /// The logarithm of the chance that a lineage leaves a sample, on the older side of any pulse at `age`.
    /// It is 0 for the whole process, which is not conditioned.
    pub fn log_survival(&self, pool: Pool, age: f64) -> f64 {
        let (class, state) = (pool as usize / self.states, pool as usize % self.states);
        self.survival_piece(class, age)
            .map_or(0.0, |(piece, exponent)| piece.at(state, age).ln() + exponent * std::f64::consts::LN_2)
    }

    #[inline]
    pub fn menu(&self, window: usize, pool: Pool) -> &Menu {
        let window = &self.windows[window];
        window.menus[pool as usize].get_or_init(|| self.make_menu(window, pool))
    }

    /// Whether a proposed event happens.
    #[inline(always)]
    pub fn stands(&self, window: usize, menu: &Menu, event: u32, age: f64, random: &mut Random) -> bool {
        if menu.bounds.is_empty() {
            return true;
        }
        let bounds = &menu.bounds[event as usize - menu.first];
        let height = random.random::<f64>() * bounds.upper;
        height < bounds.lower || height < self.rate_at(&self.windows[window], event as usize, age)
    }

    /// The rate of each event that has one.
    pub fn rates_at(&self, window: usize, age: f64) -> impl Iterator<Item = f64> {
        (0..self.hazards.len()).map(move |event| self.rate_at(&self.windows[window], event, age))
    }

    #[inline(never)]
    fn rate_at(&self, window: &Window, event: usize, age: f64) -> f64 {
        self.hazard(window, event, |polynomials, column| Bounds::exactly(polynomials.at(column, age))).upper
    }

    /// An event's rate, given a way to read the polynomials of its window.
    fn hazard(&self, window: &Window, event: usize, read: impl Fn(&Polynomials, usize) -> Bounds) -> Bounds {
        let class = self.events[event].from as usize / self.states;
        let (process, hazard) = (&self.processes[class], &self.hazards[event]);
        let epoch = &process.epochs[process.epoch_at(window.young)];
        let (columns, coefficients) = (process.layout.rates, &epoch.coefficients);
        let rate =
            read(&Polynomials { start: epoch.start, width: epoch.width, columns, coefficients }, hazard.rate);
        match self.survival_piece(class, window.young) {
            Some((piece, exponent)) => hazard.bounds(rate, |state| read(&piece, state), exponent.exp2()),
            None => hazard.bounds(rate, |_| Bounds::exactly(1.0), 1.0),
        }
    }

    #[cold]
    fn make_menu(&self, window: &Window, pool: Pool) -> Menu {
        let timed = &self.events[..self.hazards.len()];
        let first = timed.partition_point(|event| event.from < pool);
        let mut bounds: Vec<Bounds> = (first..timed.partition_point(|event| event.from <= pool))
            .map(|event| {
                self.hazard(window, event, |read, column| read.between(column, window.young, window.old))
            })
            .collect();
        let uppers = bounds.iter().map(|bounds| bounds.upper);
        let (total, choices) = (uppers.clone().sum(), Alias::new((first as u32..).zip(uppers)));
        if bounds.iter().all(|bounds| bounds.lower == bounds.upper) {
            bounds = Vec::new();
        }
        Menu { total, choices, bounds, first }
    }

    /// The polynomials of survival at `age`, and the power of two by which to multiply them.
    fn survival_piece(&self, class: usize, age: f64) -> Option<(Polynomials<'_>, f64)> {
        let pieces = self.survival.get(class)?;
        let piece = &pieces[pieces.partition_point(|piece| piece.start <= age).saturating_sub(1)];
        let (start, width, coefficients) = (piece.start, piece.width, &piece.coefficients);
        Some((Polynomials { start, width, columns: self.states, coefficients }, piece.exponent as f64))
    }

    fn survival_is_level(&self, young: f64, old: f64) -> bool {
        let mut pieces = (0..self.processes.len()).filter_map(|class| self.survival_piece(class, young));
        pieces.all(|(piece, _)| {
            let mut bounds = (0..self.states).map(|state| piece.between(state, young, old));
            bounds.all(|bounds| bounds.upper <= SURVIVAL_SPREAD * bounds.lower)
        })
    }

    /// The ages at which a polynomial ends.
    fn breaks(&self) -> Vec<f64> {
        let mut ages: Vec<f64> = self.survival.iter().flatten().map(|piece| piece.start).collect();
        for process in &self.processes {
            ages.extend(process.epochs.iter().map(|epoch| epoch.start));
            ages.extend(process.layout.pulses.iter().map(|pulse| pulse.age));
        }
        ages.retain(|&age| age > 0.0);
        ages
    }

    /// The fates that a pulse at `old` holds for each pool. In the reconstructed process no lineage dies, and
    /// each goes where it is likely to leave a sample.
    fn pulse_at(&mut self, young: f64, old: f64) -> Vec<Fates> {
        let nowhere = self.pools() as Pool;
        let mut all = Vec::new();
        for (class, Process { layout, constants, .. }) in self.processes.iter().enumerate() {
            let Some(pulse) = layout.pulses.iter().find(|pulse| pulse.age == old) else { continue };
            let ahead = self.survival_piece(class, young).map(|(piece, _)| piece);
            let pool = |state: usize| (class * self.states + state) as Pool;
            let mut rows = vec![Vec::new(); self.states];
            for outcome in &pulse.outcomes {
                let survival = ahead.map_or(1.0, |piece| piece.at(outcome.to, old));
                rows[outcome.from].push((pool(outcome.to), constants[outcome.probability] * survival));
            }
            let is_reconstructed = ahead.is_some();
            for (from, row) in (pool(0)..).zip(rows) {
                let total: f64 = row.iter().map(|(_, weight)| weight).sum();
                let whole = if is_reconstructed && total > 0.0 { total } else { 1.0 };
                let mut chances = Vec::new();
                for (to, weight) in row.into_iter().chain([(nowhere, whole - total)]) {
                    if to != from && weight > 0.0 {
                        let kind = if to == nowhere { Kind::PulseExtinction } else { Kind::PulseTransition };
                        chances.push((self.events.len() as u32, weight / whole));
                        self.events.push(Event { kind, from, to: [to, nowhere] });
                    }
                }
                all.push(Fates { pool: from, chances });
            }
        }
        all
    }
}
