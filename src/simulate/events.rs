//! What can befall a lineage, in the whole process and in the reconstructed one.
//!
//! The reconstructed process follows only the lineages that will leave a sample. With p the chance of
//! that, each rate is multiplied by the chance of a sample after the event, and divided by p before it.

use super::bounds::Bounds;
use crate::process::{Process, RateId};

/// A state within a clade class: `class * states + state`.
pub type Pool = u32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Speciation,
    /// A split of which only one daughter leaves a sample, and does so from another state.
    UnseenSpeciation,
    Transition,
    Extinction,
    /// A fossil whose lineage goes on.
    Fossil,
    /// A fossil whose lineage is removed or, in the reconstructed process, leaves no further sample.
    LastFossil,
    PulseTransition,
    PulseExtinction,
}

impl Kind {
    pub fn is_fossil(self) -> bool {
        matches!(self, Self::Fossil | Self::LastFossil)
    }

    pub fn is_death(self) -> bool {
        matches!(self, Self::Extinction | Self::PulseExtinction)
    }
}

/// One lineage leaves the pool `from`, and one enters each pool of `to` that is not the nowhere pool.
#[derive(Debug, Clone, Copy)]
pub struct Event {
    pub kind: Kind,
    pub from: Pool,
    pub to: [Pool; 2],
}

/// An event's rate: `share * rate * Π p[surviving] * (1 - spared * p[vanishing]) / p[dividing]`.
#[derive(Debug, Clone, Copy)]
pub struct Hazard {
    pub rate: RateId,
    pub share: f64,
    surviving: [Option<usize>; 2],
    vanishing: Option<(usize, f64)>,
    dividing: Option<usize>,
}

impl Hazard {
    fn plain(rate: RateId, share: f64) -> Self {
        Self { rate, share, surviving: [None; 2], vanishing: None, dividing: None }
    }

    /// The hazard of going from `from` to `to`, given a sample. Where they share a state, p cancels.
    fn conditioned(rate: RateId, from: usize, mut to: [Option<usize>; 2]) -> Self {
        let same = to.iter_mut().find(|state| **state == Some(from)).and_then(Option::take);
        Self { surviving: to, dividing: same.is_none().then_some(from), ..Self::plain(rate, 1.0) }
    }

    /// Survival comes divided by `scale`, since it may be too small for a float.
    pub fn bounds(&self, rate: Bounds, survival: impl Fn(usize) -> Bounds, scale: f64) -> Bounds {
        let mut bounds = rate * Bounds::exactly(self.share);
        if let Some(state) = self.dividing {
            let before = survival(state);
            if before.lower == 0.0 {
                return Bounds::exactly(0.0);
            }
            bounds = bounds * before.reciprocal();
        }
        if let Some((state, spared)) = self.vanishing {
            bounds = bounds * (survival(state) * Bounds::exactly(spared * scale)).complement();
        }
        let surviving = self.surviving.iter().flatten();
        let power = surviving.clone().count() as i32 - i32::from(self.dividing.is_some());
        if bounds.upper > 0.0 {
            bounds = bounds * Bounds::exactly(scale.powi(power));
        }
        surviving.fold(bounds, |bounds, &state| bounds * survival(state))
    }
}

/// The events of one class that happen at a rate, in order of their state. `first` is the class's first pool.
pub fn list(process: &Process, reconstructed: bool, first: Pool, nowhere: Pool) -> Vec<(Event, Hazard)> {
    let layout = &process.layout;
    let mut events = Vec::new();
    let mut add = |kind, from: usize, to: [Option<usize>; 2], hazard| {
        let to = to.map(|state| state.map_or(nowhere, |state| first + state as Pool));
        events.push((Event { kind, from: first + from as Pool, to }, hazard));
    };
    let hazard = |rate, from, to| {
        if reconstructed { Hazard::conditioned(rate, from, to) } else { Hazard::plain(rate, 1.0) }
    };
    for split in &layout.speciations {
        let to = [Some(split.left), Some(split.right)];
        add(Kind::Speciation, split.parent, to, hazard(split.rate, split.parent, to));
        for (seen, unseen) in [(split.left, split.right), (split.right, split.left)] {
            if reconstructed && seen != split.parent {
                let to = [Some(seen), None];
                let hazard =
                    Hazard { vanishing: Some((unseen, 1.0)), ..hazard(split.rate, split.parent, to) };
                add(Kind::UnseenSpeciation, split.parent, to, hazard);
            }
        }
    }
    for change in &layout.transitions {
        let to = [Some(change.to), None];
        add(Kind::Transition, change.from, to, hazard(change.rate, change.from, to));
    }
    for (state, &rate) in layout.deaths.iter().enumerate().filter(|_| !reconstructed) {
        add(Kind::Extinction, state, [None; 2], Hazard::plain(rate, 1.0));
    }
    if let Some(fossils) = &layout.fossils {
        for (state, (&rate, &removal)) in fossils.rate.iter().zip(&fossils.removal).enumerate() {
            let spared = 1.0 - process.constants[removal];
            add(Kind::Fossil, state, [Some(state), None], Hazard::plain(rate, spared));
            let last = if reconstructed {
                Hazard { vanishing: Some((state, spared)), ..hazard(rate, state, [None; 2]) }
            } else {
                Hazard::plain(rate, 1.0 - spared)
            };
            add(Kind::LastFossil, state, [None; 2], last);
        }
    }
    events.sort_by_key(|(event, _)| event.from);
    events
}
