//! The regimes on a tree, nested in one another. No operation here visits the tree itself.

use std::ops::{Index, IndexMut, Range};

use super::Rates;
use super::branches::{Branches, Place};
use super::grid::{add_scaled, dot};

pub const ROOT: usize = 0;

#[derive(Debug, Default)]
pub struct Regime {
    pub place: Place,
    pub rates: Rates,
    pub parent: usize,
    /// The moments of its clade, less those of the clades of its children.
    pub region: Vec<f64>,
    pub profile: Vec<f64>,
    /// Scratch for the profile under a proposal.
    pub proposed: Vec<f64>,
    /// The regimes that start within this one, in preorder.
    children: Vec<(Place, usize)>,
}

impl Regime {
    pub fn loglik(&self) -> f64 {
        dot(&self.profile, &self.region)
    }

    pub fn proposed_loglik(&self) -> f64 {
        dot(&self.proposed, &self.region)
    }

    pub fn adopt_proposal(&mut self, rates: Rates) {
        self.rates = rates;
        std::mem::swap(&mut self.profile, &mut self.proposed);
    }
}

/// Regimes are numbered by slot. A free slot keeps its buffers, so a running chain seldom allocates.
pub struct Configuration<'a> {
    branches: &'a Branches,
    slots: Vec<Regime>,
    /// The slots in use, with the root's first, and then the free ones.
    order: Vec<usize>,
    in_use: usize,
}

impl<'a> Configuration<'a> {
    pub fn new(branches: &'a Branches) -> Self {
        let mut root = Regime { place: branches.topology.root(), ..Regime::default() };
        branches.reset(&mut root.region, root.place.age);
        branches.add_clade(&mut root.region, 1.0, root.place);
        Self { branches, slots: vec![root, Regime::default()], order: vec![ROOT, 1], in_use: 1 }
    }

    pub fn shifts(&self) -> usize {
        self.in_use - 1
    }

    pub fn regimes(&self) -> &[usize] {
        &self.order[..self.in_use]
    }

    /// The slot in which to prepare a new regime.
    pub fn spare(&self) -> usize {
        self.order[self.in_use]
    }

    /// Counts the spare slot among the regimes.
    pub fn keep_spare(&mut self) {
        self.in_use += 1;
        if self.in_use == self.slots.len() {
            self.order.push(self.in_use);
            self.slots.push(Regime::default());
        }
    }

    /// Frees the slot at this position in `regimes`.
    pub fn release(&mut self, position: usize) {
        self.in_use -= 1;
        self.order.swap(position, self.in_use);
    }

    /// The children of a regime that lie tipward of a place in it.
    fn children_below(&self, slot: usize, place: Place) -> Range<usize> {
        let (children, end) = (&self[slot].children, self.branches.topology.ends[place.node]);
        let first = children.partition_point(|(child, _)| child.precedes(&place));
        first..first + children[first..].iter().take_while(|(child, _)| child.node < end).count()
    }

    /// The regime in force at a place.
    pub fn enclosing(&self, place: Place) -> usize {
        let mut slot = ROOT;
        loop {
            let children = &self[slot].children;
            match children[..children.partition_point(|(child, _)| child.precedes(&place))].last() {
                Some(&(child, inner)) if place.node < self.branches.topology.ends[child.node] => slot = inner,
                _ => return slot,
            }
        }
    }

    /// Gives a detached slot the place, parent and region of a shift there. Nothing else changes.
    pub fn carve(&mut self, slot: usize, place: Place) {
        let parent = self.enclosing(place);
        let mut region = std::mem::take(&mut self[slot].region);
        self.branches.reset(&mut region, place.age);
        self.branches.add_clade(&mut region, 1.0, place);
        for &(child, _) in &self[parent].children[self.children_below(parent, place)] {
            self.branches.add_clade(&mut region, -1.0, child);
        }
        let regime = &mut self[slot];
        (regime.place, regime.parent, regime.region) = (place, parent, region);
    }

    /// Gives a carved slot the rates and profile of another, if that profile serves at its place.
    pub fn share_profile(&mut self, from: usize, to: usize) -> bool {
        let [from, to] = self.slots.get_disjoint_mut([from, to]).expect("the slots differ");
        let serves = !self.branches.varying && from.profile.len() >= to.region.len();
        if serves {
            to.rates = from.rates;
            to.profile.clone_from(&from.profile);
        }
        serves
    }

    /// What the log-likelihood gains by a regime, against leaving its region to its parent.
    pub fn gain(&self, slot: usize) -> f64 {
        let regime = &self[slot];
        regime.loglik() - dot(&self[regime.parent].profile, &regime.region)
    }

    /// Hands a carved slot its region, and the regimes within it.
    pub fn attach(&mut self, slot: usize) {
        let below = self.children_below(self[slot].parent, self[slot].place);
        let (regime, parent) = self.with_parent(slot);
        add_scaled(&mut parent.region, -1.0, &regime.region);
        regime.children.clear();
        regime.children.extend(parent.children.splice(below, [(regime.place, slot)]));
        self.reparent(slot, slot);
    }

    /// The reverse of `attach`, which leaves the slot as `carve` would.
    pub fn detach(&mut self, slot: usize) {
        let (regime, parent) = self.with_parent(slot);
        add_scaled(&mut parent.region, 1.0, &regime.region);
        let first = parent.children.partition_point(|(child, _)| child.precedes(&regime.place));
        parent.children.splice(first..=first, regime.children.iter().copied());
        self.reparent(slot, self[slot].parent);
    }

    fn with_parent(&mut self, slot: usize) -> (&mut Regime, &mut Regime) {
        let parent = self[slot].parent;
        self.slots.get_disjoint_mut([slot, parent]).expect("a shift has a parent").into()
    }

    fn reparent(&mut self, slot: usize, parent: usize) {
        for position in 0..self[slot].children.len() {
            let child = self[slot].children[position].1;
            self[child].parent = parent;
        }
    }
}

impl Index<usize> for Configuration<'_> {
    type Output = Regime;

    fn index(&self, slot: usize) -> &Regime {
        &self.slots[slot]
    }
}

impl IndexMut<usize> for Configuration<'_> {
    fn index_mut(&mut self, slot: usize) -> &mut Regime {
        &mut self.slots[slot]
    }
}
