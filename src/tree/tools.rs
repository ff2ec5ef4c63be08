//! Trees made from trees, and paths through them.

use std::collections::BTreeSet;
use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{NO_PARENT, Names, Times, Tree};
use crate::error::{Error, Result};
use crate::pacing::{Paced, pace, sort_paced};

impl Tree {
    /// The youngest node that is at or above all of `nodes`, or `None` if there are none.
    pub fn common_ancestor(&self, nodes: &[usize]) -> Option<usize> {
        // The lowest number cannot be an ancestor of the others, so it is always the one to climb.
        let mut open = BTreeSet::new();
        open.extend(nodes.iter().copied().paced());
        for _ in (0..self.n_nodes()).paced() {
            if open.len() <= 1 {
                break;
            }
            let lowest = open.pop_first()?;
            open.insert(self.parents()[lowest] as usize);
        }
        open.pop_first()
    }

    /// The length of the path between each pair of nodes.
    pub fn distances(&self, pairs: impl Iterator<Item = (usize, usize)>) -> Vec<f64> {
        // A node shares a path with its parent if it holds over half its tips, so a climb takes few paths.
        let (counts, ages) = (self.tip_counts(), self.ages());
        let mut tops: Vec<u32> = (0..self.n_nodes() as u32).collect();
        for (node, parent) in self.edges().rev().filter(|&(node, parent)| 2 * counts[node] > counts[parent]) {
            tops[node] = tops[parent];
        }
        let distance = |(from, to): (usize, usize)| {
            let mut ends = [from, to];
            while tops[ends[0]] != tops[ends[1]] {
                let lower = &mut ends[usize::from(tops[ends[1]] < tops[ends[0]])];
                *lower = self.parents()[tops[*lower] as usize] as usize;
            }
            let ancestor = ages[ends[0].max(ends[1])];
            (ancestor - ages[from]) + (ancestor - ages[to])
        };
        pairs.paced().map(distance).collect()
    }

    pub fn clade(&self, root: usize) -> Self {
        let mut kept = vec![false; self.n_nodes()];
        kept[root] = true;
        for (node, parent) in self.edges().rev() {
            kept[node] |= kept[parent];
        }
        self.contract(&kept)
    }

    /// The tree that joins the tips that are flagged, with no one-child nodes.
    pub fn keep_tips(&self, flags: &[bool]) -> Result<Self> {
        let mut branches: Vec<u8> = flags.iter().map(|&is_kept| 2 * u8::from(is_kept)).collect();
        branches.resize(self.n_nodes(), 0);
        for (node, parent) in self.edges() {
            branches[parent] = branches[parent].saturating_add(u8::from(branches[node] > 0));
        }
        let kept: Vec<bool> = branches.into_iter().map(|branches| branches > 1).collect();
        if !kept[self.n_tips()..].contains(&true) {
            return Err(Error::Input("Fewer than two tips would be left. A tree needs two.".into()));
        }
        Ok(self.contract(&kept))
    }

    /// Only the kept nodes, each joined to its nearest kept ancestor. The last must be above all the others, and
    /// wherever two of their paths meet there must be one.
    fn contract(&self, kept: &[bool]) -> Self {
        let mut count = 0;
        let number = |&is_kept: &bool| {
            count += i32::from(is_kept);
            count - 1
        };
        let mut numbers: Vec<i32> = kept.iter().paced().map(number).collect();
        let root = numbers.partition_point(|&number| number < count - 1);
        let labels = self.labels().iter().filter(|&(node, _)| kept[node]);
        let labels = labels.map(|(node, label)| (numbers[node] as usize, label)).collect();
        let is_ages = matches!(self.times(), Times::Ages { .. });
        let old_times = if is_ages { self.ages() } else { self.lengths() };
        let mut times = Vec::with_capacity(count as usize);
        for node in (0..root).paced().filter(|&node| kept[node]) {
            let (mut above, mut length) = (self.parents()[node] as usize, old_times[node]);
            while !kept[above] {
                length += old_times[above];
                above = self.parents()[above] as usize;
                pace(above);
            }
            // Only numbers above this node are still needed, so the parents take the place of the others.
            numbers[times.len()] = numbers[above];
            times.push(if is_ages { old_times[node] } else { length });
        }
        let mut parents = numbers;
        parents.truncate(times.len());
        parents.push(NO_PARENT);
        parents.shrink_to_fit();
        let root_edge = if root == self.root() { self.root_edge() } else { 0.0 };
        times.push(if is_ages { old_times[root] } else { root_edge });
        let times = if is_ages { Times::Ages { ages: times, root_edge } } else { Times::Lengths(times) };
        Self::new(parents, times, Names::Given(self.names().kept(&kept[..self.n_tips()])), labels)
    }

    /// Joins random pairs of each polytomy's children, by new nodes of the same age, until two are left.
    pub fn resolve_polytomies(&self, seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut by_parent: Vec<(u32, u32)> =
            self.edges().map(|(node, parent)| (parent as u32, node as u32)).collect();
        sort_paced(&mut by_parent, Ord::cmp);
        let is_ages = matches!(self.times(), Times::Ages { .. });
        let old_times = if is_ages { self.ages() } else { self.lengths() };
        let (mut parents, mut times) = (vec![NO_PARENT; self.n_tips()], old_times[..self.n_tips()].to_vec());
        let mut numbers: Vec<usize> = (0..self.n_nodes()).paced().collect();
        let mut children = Vec::new();
        for family in by_parent.chunk_by(|one, other| one.0 == other.0).paced() {
            let node = family[0].0 as usize;
            children.extend(family.iter().map(|&(_, child)| numbers[child as usize]));
            while children.len() > 2 {
                pace(children.len());
                for _ in 0..2 {
                    let child = children.swap_remove(random.random_range(0..children.len()));
                    parents[child] = parents.len() as i32;
                }
                children.push(parents.len());
                parents.push(NO_PARENT);
                times.push(if is_ages { old_times[node] } else { 0.0 });
            }
            numbers[node] = parents.len();
            children.drain(..).for_each(|child| parents[child] = numbers[node] as i32);
            parents.push(NO_PARENT);
            times.push(old_times[node]);
        }
        let times = if is_ages {
            Times::Ages { ages: times, root_edge: self.root_edge() }
        } else {
            Times::Lengths(times)
        };
        let labels = self.labels().iter().map(|(node, label)| (numbers[node], label)).collect();
        Self::new(parents, times, Arc::clone(self.names()), labels)
    }
}
