//! The events that can befall a lineage of the tree, and their rates.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::flow::Survival;
use crate::process::{ConstantId, Layout, Process, RateId};
use crate::vector::{Real, Space, entries};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Transition,
    /// A split at a node of the tree.
    Speciation,
    /// A split along an edge, whose other daughter left no sample.
    UnseenSpeciation,
    PulseTransition,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub kind: Kind,
    pub from: usize,
    pub to: usize,
    /// The other daughter of a split.
    pub other: Option<usize>,
}

/// An event in one class, with its place in the list of all events.
#[derive(Debug, Clone, Copy)]
pub struct Move {
    pub number: usize,
    pub event: Event,
    /// A `ConstantId` at a pulse, and otherwise a `RateId`.
    source: usize,
}

/// The moves of one class, each kind by the state that it starts from.
pub struct Moves {
    pub along: Vec<Vec<Move>>,
    pub splits: Vec<Vec<Move>>,
    /// By pulse. Staying put is no move.
    pub pulses: Vec<Vec<Vec<Move>>>,
}

pub struct Events {
    /// Each event once, though several classes or pulses may have it.
    pub list: Vec<Event>,
    pub(super) classes: Vec<Moves>,
    /// By class: the number of each event that a likelihood counts, in its order.
    tallied: Vec<Vec<usize>>,
}

impl Events {
    pub fn new(layouts: &[Arc<Layout>]) -> Self {
        let (mut list, mut numbers) = (Vec::new(), BTreeMap::new());
        let mut class = |layout: &Arc<Layout>| {
            let mut by_state = |events: Vec<(Event, usize)>| {
                let mut moves = vec![Vec::new(); layout.states];
                for (event, source) in events {
                    let number = *numbers.entry(event).or_insert_with(|| {
                        list.push(event);
                        list.len() - 1
                    });
                    moves[event.from].push(Move { number, event, source });
                }
                moves
            };
            Moves {
                along: by_state(along(layout)),
                splits: by_state(splits(layout)),
                pulses: (0..layout.pulses.len()).map(|pulse| by_state(jumps(layout, pulse))).collect(),
            }
        };
        let classes = layouts.iter().map(&mut class).collect();
        let tallied = |layout: &Arc<Layout>| {
            along(layout).into_iter().chain(splits(layout)).map(|(event, _)| numbers[&event]).collect()
        };
        Self { list, classes, tallied: layouts.iter().map(tallied).collect() }
    }

    /// By event, the sum of the counts that a likelihood gives by class.
    pub fn totals(&self, counts: &[Vec<f64>]) -> Vec<f64> {
        let mut totals = vec![0.0; self.list.len()];
        for (&number, count) in self.tallied.iter().flatten().zip(counts.iter().flatten()) {
            totals[number] += count.max(0.0);
        }
        totals
    }
}

fn along(layout: &Layout) -> Vec<(Event, RateId)> {
    let transitions = layout.transitions.iter().map(|change| {
        (Event { kind: Kind::Transition, from: change.from, to: change.to, other: None }, change.rate)
    });
    // Either daughter can be the one that is seen.
    let unseen = layout.speciations.iter().flat_map(|split| {
        [(split.left, split.right), (split.right, split.left)].map(|(to, other)| {
            (Event { kind: Kind::UnseenSpeciation, from: split.parent, to, other: Some(other) }, split.rate)
        })
    });
    transitions.chain(unseen).collect()
}

fn splits(layout: &Layout) -> Vec<(Event, RateId)> {
    let splits = layout.speciations.iter().map(|split| {
        let (to, other) = (split.left.min(split.right), Some(split.left.max(split.right)));
        (Event { kind: Kind::Speciation, from: split.parent, to, other }, split.rate)
    });
    splits.collect()
}

fn jumps(layout: &Layout, pulse: usize) -> Vec<(Event, ConstantId)> {
    let jumps = layout.pulses[pulse].outcomes.iter().filter(|outcome| outcome.from != outcome.to);
    let kind = Kind::PulseTransition;
    jumps.map(|jump| (Event { kind, from: jump.from, to: jump.to, other: None }, jump.probability)).collect()
}

impl Move {
    /// For a move at a pulse.
    pub fn chance(&self, process: &Process) -> f64 {
        process.constants[self.source]
    }

    /// For a split: the weight of each order in which its states can go to two daughters.
    pub fn orders<R: Real>(&self, process: &Process, age: f64, daughters: [&[R]; 2]) -> [([usize; 2], R); 2] {
        let (first, second) = (self.event.to, self.event.other.unwrap_or(self.event.to));
        let rate = R::from(process.rate_at(self.source, age));
        [[first, second], [second, first]].map(|to| (to, rate * daughters[0][to[0]] * daughters[1][to[1]]))
    }
}

/// The rates of one class at one age.
pub struct Rates<'a, S: Space> {
    survival: &'a Survival<'a, S>,
    age: f64,
    by_id: Vec<f64>,
    /// By state.
    pub births: Vec<f64>,
    pub deaths: Vec<f64>,
    extinction: Vec<f64>,
}

impl<'a, S: Space> Rates<'a, S> {
    pub fn new(survival: &'a Survival<'a, S>) -> Self {
        let by_state = || vec![0.0; survival.structure.layout.states];
        let (births, deaths, extinction) = (by_state(), by_state(), by_state());
        let mut rates = Self { survival, age: 0.0, by_id: Vec::new(), births, deaths, extinction };
        rates.evaluate();
        rates
    }

    #[inline]
    pub fn go_to(&mut self, age: f64) {
        self.age = age;
        if !self.survival.is_steady() {
            self.evaluate();
        }
    }

    fn evaluate(&mut self) {
        let (process, layout) = (self.survival.process, &self.survival.structure.layout);
        self.by_id.clear();
        self.by_id.extend((0..layout.rates).map(|rate| process.rate_at(rate, self.age).max(0.0)));
        self.births.fill(0.0);
        layout.speciations.iter().for_each(|split| self.births[split.parent] += self.by_id[split.rate]);
        self.deaths.iter_mut().zip(&layout.deaths).for_each(|(death, &rate)| *death = self.by_id[rate]);
    }

    /// Works out the chances of leaving no sample, which `of` needs for unseen splits.
    pub fn find_extinction(&mut self) {
        let survival = self.survival.at(self.age);
        for (extinction, survival) in self.extinction.iter_mut().zip(entries(&survival)) {
            *extinction = (1.0 - survival.to_f64()).max(0.0);
        }
    }

    /// The rate of a move along an edge.
    #[inline]
    pub fn of(&self, change: &Move) -> f64 {
        self.by_id[change.source] * change.event.other.map_or(1.0, |unseen| self.extinction[unseen])
    }
}

/// The factor that brings the largest of some weights near 1, so that floats can hold their ratios.
pub fn leveller<R: Real>(weights: impl Iterator<Item = R>) -> R {
    let largest = weights.fold(R::from(0.0), |most, weight| if weight > most { weight } else { most });
    largest.scale().1
}
