//! What happens to vectors at a node: the join of two daughters, and the taking of a fossil.

use super::evaluation::{Class, ClassGradient};
use crate::flow::{PackedSplit, Structure};
use crate::vector::algebra::{add_scaled, dot};
use crate::vector::{Lanes, Space, entries, entries_mut};

/// The join of two daughters at a split. `rates` are as from [`crate::flow::Survival::event_rates`].
#[derive(Clone, Copy)]
pub struct Join<'a, S: Space> {
    space: S,
    pairs: &'a [(usize, usize)],
    packed: &'a [PackedSplit],
    rates: &'a [S::Lanes],
    left: &'a [S::Lanes],
    right: &'a [S::Lanes],
}

impl<'a, S: Space> Join<'a, S> {
    /// The join of one vector of each list, by splits that keep the state.
    #[inline(always)]
    pub fn at(space: S, rates: &'a [S::Lanes], daughters: [&'a [S::Lanes]; 2], index: usize) -> Self {
        let (left, right) = (space.vector(daughters[0], index), space.vector(daughters[1], index));
        Self { space, pairs: &[], packed: &[], rates, left, right }
    }

    /// The same with the splits that change it too.
    #[inline(always)]
    pub fn with_changes(self, structure: &'a Structure) -> Self {
        Self { pairs: &structure.pairs, packed: if S::SMALL { &[] } else { &structure.packed }, ..self }
    }

    /// The likelihood of both daughters, if they start in a pair of states in either order.
    #[inline(always)]
    fn either_way(self, (first, second): (usize, usize)) -> S::Real {
        let (left, right) = (entries(self.left), entries(self.right));
        (left[first] * right[second] + left[second] * right[first]) * 0.5.into()
    }

    #[inline(always)]
    pub fn apply(self, out: &mut [S::Lanes]) {
        let Self { space, pairs, packed, rates, left, right } = self;
        for lane in 0..space.lanes() {
            out[lane] = rates[lane] * left[lane] * right[lane];
        }
        for (index, &pair) in pairs.iter().enumerate() {
            add_scaled(out, space.vector(rates, 1 + index), space.splat(self.either_way(pair)));
        }
        for &PackedSplit { slot, parent, daughters } in packed {
            entries_mut(out)[parent] +=
                entries(space.vector(rates, 1 + slot))[parent] * self.either_way(daughters);
        }
    }

    /// Sets the derivatives for the daughters, and adds those for the rates.
    #[inline(always)]
    pub fn back(self, out_bar: &[S::Lanes], daughters_bar: [&mut [S::Lanes]; 2], rates_bar: &mut [S::Lanes]) {
        let [left_bar, right_bar] = daughters_bar;
        let Self { space, pairs, packed, rates, left, right } = self;
        for lane in 0..space.lanes() {
            let weighted = out_bar[lane] * rates[lane];
            left_bar[lane] = weighted * right[lane];
            right_bar[lane] = weighted * left[lane];
            rates_bar[lane] = (left[lane] * right[lane]).times_plus(out_bar[lane], rates_bar[lane]);
        }
        for (index, &pair) in pairs.iter().enumerate() {
            add_scaled(space.vector_mut(rates_bar, 1 + index), out_bar, space.splat(self.either_way(pair)));
            self.either_way_back(pair, dot(space.vector(rates, 1 + index), out_bar), [left_bar, right_bar]);
        }
        for &PackedSplit { slot, parent, daughters } in packed {
            let (bar, rate) = (entries(out_bar)[parent], entries(space.vector(rates, 1 + slot))[parent]);
            entries_mut(space.vector_mut(rates_bar, 1 + slot))[parent] += bar * self.either_way(daughters);
            self.either_way_back(daughters, bar * rate, [left_bar, right_bar]);
        }
    }

    #[inline(always)]
    fn either_way_back(
        self,
        (first, second): (usize, usize),
        bar: S::Real,
        [left_bar, right_bar]: [&mut [S::Lanes]; 2],
    ) {
        let (left, right, half) = (entries(self.left), entries(self.right), bar * 0.5.into());
        let (left_bar, right_bar) = (entries_mut(left_bar), entries_mut(right_bar));
        left_bar[first] += half * right[second];
        left_bar[second] += half * right[first];
        right_bar[first] += half * left[second];
        right_bar[second] += half * left[first];
    }
}

/// A fossil: `ψ (r + (1 - r) E)` if it left no sampled descendant, and `ψ (1 - r)` if it did.
pub struct Fossil<'a, S: Space> {
    class: &'a Class<'a, S>,
    kind: usize,
    place: (usize, f64),
    rate: Vec<S::Real>,
    removal: &'a [usize],
    /// The chance of leaving no sampled descendant. It is absent for an ancestor, which is known to leave one.
    extinction: Option<Vec<S::Lanes>>,
}

impl<'a, S: Space> Fossil<'a, S> {
    /// `place` is the epoch and the age.
    pub fn new(class: &'a Class<'a, S>, kind: usize, place: (usize, f64), is_ancestor: bool) -> Self {
        let survival = &class.flow.survival;
        let mut room = survival.event_room();
        let rates = entries(survival.event_rates(place.0, place.1, &mut room));
        Self {
            class,
            kind,
            place,
            rate: rates[rates.len() - survival.space.width()..].to_vec(),
            removal: survival.structure.layout.fossils.as_ref().map_or(&[], |fossils| &fossils.removal),
            extinction: if is_ancestor { None } else { class.flow.extinction(place.1) },
        }
    }

    /// The chance that sampling ends the lineage.
    fn removed(&self, state: usize) -> S::Real {
        let constants = &self.class.flow.survival.process.constants;
        self.removal.get(state).map_or(1.0, |&removal| constants[removal]).into()
    }

    /// The chance of what followed the sampling, and its slope in `removed`.
    fn sequel(&self, state: usize) -> (S::Real, S::Real) {
        let (one, removed) = (S::Real::from(1.0), self.removed(state));
        match &self.extinction {
            None => (one - removed, (-1.0).into()),
            Some(extinction) => {
                let extinction = entries(extinction)[state];
                (removed + (one - removed) * extinction, one - extinction)
            }
        }
    }

    fn taken(&self, state: usize) -> S::Real {
        self.rate[state] * self.sequel(state).0
    }

    pub fn vector(&self, out: &mut [S::Lanes]) {
        self.class.tips.shown(self.kind, &|state| self.taken(state), out);
    }

    pub fn back(&self, out_bar: &[S::Lanes], bar: &mut ClassGradient<S>) {
        let (flow, constants_bar) = (&self.class.flow, &mut bar.flow.survival.constants);
        let taken_bar =
            self.class.tips.shown_back(self.kind, &|state| self.taken(state), out_bar, constants_bar);
        let (mut rates_bar, mut extinction_bar) = (flow.survival.event_room(), flow.space.zeros(1));
        let first = entries(&rates_bar).len() - flow.space.width();
        for (state, (&taken_bar, &removal)) in taken_bar.iter().zip(self.removal).enumerate() {
            let (sequel, slope) = self.sequel(state);
            let sequel_bar = taken_bar * self.rate[state];
            entries_mut(&mut rates_bar)[first + state] = taken_bar * sequel;
            entries_mut(&mut extinction_bar)[state] = sequel_bar * (S::Real::from(1.0) - self.removed(state));
            constants_bar[removal] += sequel_bar * slope;
        }
        flow.survival.event_rates_back(self.place.0, self.place.1, &rates_bar, &mut bar.flow.survival);
        if self.extinction.is_some() {
            flow.extinction_back(self.place.1, &mut extinction_bar, &mut bar.flow);
        }
    }
}
