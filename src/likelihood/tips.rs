//! The vectors with which tips start.

use super::Observations;
use crate::pacing::Paced;
use crate::process::Layout;
use crate::vector::algebra::add;
use crate::vector::{Space, entries, entries_mut};

/// Up to this many kinds, each one's vector is worked out once and looked up.
const MOST_LISTED: usize = 64;

/// What tips show, renumbered so that the shared kinds come first.
pub struct Kinds {
    /// The new number of each kind.
    pub numbers: Vec<u32>,
    /// How many kinds are so common at age 0 that the flow carries each up once, for all its tips.
    pub shared: usize,
    listed: usize,
    weights: Vec<f64>,
    unknown: Vec<bool>,
}

impl Kinds {
    pub fn new(observations: &Observations, layout: &Layout) -> Self {
        let Observations { parents, ages, kinds, weights, unknown, .. } = *observations;
        let mut uses = vec![(0usize, 0.0); unknown.len()];
        for (tip, &kind) in kinds.iter().enumerate().paced().filter(|&(tip, _)| ages[tip] == 0.0) {
            let (count, length) = &mut uses[kind as usize];
            *count += 1;
            *length += ages.get(parents[tip] as usize).unwrap_or(&0.0);
        }
        // With many states, carrying a kind to the root costs as much as edges of that length in all.
        let least_length = if layout.states <= 8 { 0.0 } else { ages[ages.len() - 1] };
        let repays = |kind: usize| uses[kind].0 > 1 && uses[kind].1 >= least_length;
        let mut order: Vec<usize> = (0..unknown.len()).collect();
        order.sort_by_key(|&kind| std::cmp::Reverse(if repays(kind) { uses[kind].0 } else { 0 }));
        let shared =
            order.iter().take((2 * layout.states + 4).min(MOST_LISTED)).filter(|&&kind| repays(kind)).count();
        let mut numbers = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&kind, number)| numbers[kind] = number);
        Self {
            numbers,
            shared,
            listed: if order.len() <= MOST_LISTED { order.len() } else { shared },
            weights: order
                .iter()
                .flat_map(|kind| &weights[kind * layout.labels..][..layout.labels])
                .copied()
                .collect(),
            unknown: order.iter().map(|&kind| unknown[kind]).collect(),
        }
    }
}

/// The vectors of the kinds of tips under one process.
pub struct Tips<'a, S: Space> {
    space: S,
    kinds: &'a Kinds,
    layout: &'a Layout,
    constants: &'a [f64],
    /// The vectors of living tips of the listed kinds.
    listed: Vec<S::Lanes>,
}

impl<'a, S: Space> Tips<'a, S> {
    pub fn new(space: S, kinds: &'a Kinds, layout: &'a Layout, constants: &'a [f64]) -> Self {
        let mut tips = Self { space, kinds, layout, constants, listed: Vec::new() };
        let mut listed = space.zeros(kinds.listed);
        for (kind, vector) in listed.chunks_exact_mut(space.lanes()).enumerate() {
            tips.shown(kind, &|state| tips.sampling(state), vector);
        }
        tips.listed = listed;
        tips
    }

    pub fn listed(&self) -> &[S::Lanes] {
        &self.listed
    }

    pub fn shared(&self) -> &[S::Lanes] {
        &self.listed[..self.kinds.shared * self.space.lanes()]
    }

    fn sampling(&self, state: usize) -> S::Real {
        self.constants[self.layout.sampling[state]].into()
    }

    /// The chance of being revealed, or of not being so, as the kind has it, and its slope in the former.
    fn reveal(&self, kind: usize, state: usize) -> (f64, f64) {
        match &self.layout.reveal {
            None => (1.0, 0.0),
            Some(reveal) if self.kinds.unknown[kind] => (1.0 - self.constants[reveal[state]], -1.0),
            Some(reveal) => (self.constants[reveal[state]], 1.0),
        }
    }

    fn weights(&self, kind: usize) -> &[f64] {
        &self.kinds.weights[kind * self.layout.labels..][..self.layout.labels]
    }

    /// By state: the chance of being taken as a sample, `taken`, and then showing what this kind shows.
    pub fn shown(&self, kind: usize, taken: &dyn Fn(usize) -> S::Real, out: &mut [S::Lanes]) {
        out.fill(self.space.zero());
        let (weights, out) = (self.weights(kind), entries_mut(out));
        for record in &self.layout.records {
            out[record.from] += (weights[record.to] * self.constants[record.probability]).into();
        }
        for (state, entry) in out[..self.layout.states].iter_mut().enumerate() {
            *entry = *entry * self.reveal(kind, state).0.into() * taken(state);
        }
    }

    /// Adds the derivatives for the constants, and returns those for `taken`.
    pub fn shown_back(
        &self,
        kind: usize,
        taken: &dyn Fn(usize) -> S::Real,
        out_bar: &[S::Lanes],
        constants_bar: &mut [S::Real],
    ) -> Vec<S::Real> {
        let (weights, out_bar) = (self.weights(kind), entries(out_bar));
        let mut taken_bar = vec![0.0.into(); self.layout.states];
        for record in &self.layout.records {
            let (state, chance) = (record.from, S::Real::from(self.constants[record.probability]));
            let (weighted_bar, (reveal, slope)) =
                (out_bar[state] * weights[record.to].into(), self.reveal(kind, state));
            taken_bar[state] += weighted_bar * chance * reveal.into();
            constants_bar[record.probability] += weighted_bar * taken(state) * reveal.into();
            if let Some(reveal) = &self.layout.reveal {
                constants_bar[reveal[state]] += weighted_bar * taken(state) * chance * slope.into();
            }
        }
        taken_bar
    }

    #[inline(always)]
    pub fn living(&self, kind: usize, out: &mut [S::Lanes]) {
        if kind < self.kinds.listed {
            out.copy_from_slice(self.space.vector(&self.listed, kind));
        } else {
            self.shown(kind, &|state| self.sampling(state), out);
        }
    }

    /// The derivatives for listed kinds gather in `listed_bar`, which `listed_back` then takes.
    #[inline(always)]
    pub fn living_back(
        &self,
        kind: usize,
        out_bar: &[S::Lanes],
        listed_bar: &mut [S::Lanes],
        constants_bar: &mut [S::Real],
    ) {
        if kind < self.kinds.listed {
            add(self.space.vector_mut(listed_bar, kind), out_bar);
        } else {
            self.sampled_back(kind, out_bar, constants_bar);
        }
    }

    pub fn listed_back(&self, listed_bar: &[S::Lanes], constants_bar: &mut [S::Real]) {
        for (kind, out_bar) in listed_bar.chunks_exact(self.space.lanes()).enumerate() {
            self.sampled_back(kind, out_bar, constants_bar);
        }
    }

    fn sampled_back(&self, kind: usize, out_bar: &[S::Lanes], constants_bar: &mut [S::Real]) {
        let sampling_bar = self.shown_back(kind, &|state| self.sampling(state), out_bar, constants_bar);
        for (&sampling, entry) in self.layout.sampling.iter().zip(sampling_bar) {
            constants_bar[sampling] += entry;
        }
    }

    /// The state of a listed kind, if only one is possible.
    pub fn only_state(&self, kind: usize) -> Option<usize> {
        let vector = entries(self.space.vector(&self.listed, kind));
        let mut possible = (0..self.layout.states).filter(|&state| vector[state] != 0.0.into());
        possible.next().filter(|_| possible.next().is_none())
    }
}
