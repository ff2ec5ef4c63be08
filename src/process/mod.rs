//! A process: states, the events that befall a lineage, and their rates through time.
//!
//! The [`Layout`] says which events exist and is the same for all parameter values. It refers by index
//! to the numbers, which a [`Process`] holds. A gradient has the same shape as the numbers, so it is a
//! `Process` too. Age runs from the present, 0, into the past.

mod chebyshev;
mod formula;
mod integral;
pub mod table;
mod timeline;

use std::sync::Arc;

pub use formula::{Formula, Output, Template};
pub use integral::Integral;

/// An index into the rates of an [`Epoch`]. Events may share one.
pub type RateId = usize;
/// An index into [`Process::constants`].
pub type ConstantId = usize;

/// A split into two unordered daughters. Each is listed once, with its whole rate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Speciation {
    pub parent: usize,
    pub left: usize,
    pub right: usize,
    pub rate: RateId,
}

/// A change of state along a lineage, forward in time. Each ordered pair is listed at most once.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Transition {
    pub from: usize,
    pub to: usize,
    pub rate: RateId,
}

/// An entry of a sparse matrix of probabilities.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Chance {
    pub from: usize,
    pub to: usize,
    pub probability: ConstantId,
}

/// An instant that each lineage survives and moves, or does not. A node of the same age comes before it.
#[derive(Debug, Clone, PartialEq)]
pub struct Pulse {
    /// Above 0.
    pub age: f64,
    /// The chance of surviving and ending in `to`, staying put included. What a row lacks of 1 dies.
    pub outcomes: Vec<Chance>,
}

/// Sampling through time.
#[derive(Debug, Clone, PartialEq)]
pub struct Fossils {
    /// By state.
    pub rate: Vec<RateId>,
    /// By state: the chance that sampling ends the lineage.
    pub removal: Vec<ConstantId>,
}

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Layout {
    pub states: usize,
    /// How many rates an epoch holds.
    pub rates: usize,
    /// Empty for a trait that evolves on a given tree (Mk), whose nodes are plain products.
    pub speciations: Vec<Speciation>,
    /// By state. Empty under Mk.
    pub deaths: Vec<RateId>,
    pub transitions: Vec<Transition>,
    /// In order of age.
    pub pulses: Vec<Pulse>,
    pub fossils: Option<Fossils>,
    /// By state: the chance that a living lineage is sampled.
    pub sampling: Vec<ConstantId>,
    /// By state: the chance that a sample's state is known.
    pub reveal: Option<Vec<ConstantId>>,
    /// How many labels a sample can show.
    pub labels: usize,
    /// The chance that state `from` is recorded as label `to`: 1 for its own, unless some are miscoded.
    pub records: Vec<Chance>,
}

impl Layout {
    pub fn is_mk(&self) -> bool {
        self.speciations.is_empty()
    }

    pub fn changes_at_speciation(&self) -> bool {
        self.speciations.iter().any(|split| split.left != split.parent || split.right != split.parent)
    }
}

/// The ages `start <= age < end`, over which each rate is one polynomial in `(age - start) / width`.
#[derive(Debug, Clone, PartialEq)]
pub struct Epoch {
    pub start: f64,
    /// Finite and above 0. An epoch ends where the next starts; the last goes on for ever.
    pub width: f64,
    /// `coefficients[power * layout.rates + rate]`, with one power or more.
    pub coefficients: Vec<f64>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Process {
    pub layout: Arc<Layout>,
    /// In order of age, the first from 0.
    pub epochs: Vec<Epoch>,
    pub constants: Vec<f64>,
}

impl Process {
    /// The same shape filled with zeros, in which to sum a gradient.
    pub fn zeroed(&self) -> Self {
        let mut zero = self.clone();
        zero.epochs.iter_mut().for_each(|epoch| epoch.coefficients.fill(0.0));
        zero.constants.fill(0.0);
        zero
    }

    /// The number of the epoch that holds `age`.
    pub fn epoch_at(&self, age: f64) -> usize {
        self.epochs.partition_point(|epoch| epoch.start <= age).saturating_sub(1)
    }

    pub fn rate_at(&self, rate: RateId, age: f64) -> f64 {
        let epoch = &self.epochs[self.epoch_at(age)];
        let position = (age - epoch.start) / epoch.width;
        let powers = epoch.coefficients.chunks_exact(self.layout.rates);
        powers.rev().fold(0.0, |sum, power| sum * position + power[rate])
    }

    /// In a gradient: adds what follows from the derivative for `rate_at(rate, age)`.
    pub fn add_rate_bar(&mut self, rate: RateId, age: f64, mut rate_bar: f64) {
        let epoch = self.epoch_at(age);
        let Epoch { start, width, coefficients } = &mut self.epochs[epoch];
        for power in coefficients.chunks_exact_mut(self.layout.rates) {
            power[rate] += rate_bar;
            rate_bar *= (age - *start) / *width;
        }
    }
}
