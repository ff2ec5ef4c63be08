//! Trees made from trees, and paths through them.

use std::collections::BTreeSet;
use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{NO_PARENT, Names, Times, Tree};
use crate::error::{Error, Result};

impl Tree {
    /// The youngest node that is at or above all of `nodes`, or `None` if there are none.
    pub fn common_ancestor(&self, nodes: &[usize]) -> Option<usize> {
        // The lowest number cannot be an ancestor of the others, so it is always the one to climb.
        let mut open: BTreeSet<usize> = nodes.iter().copied().collect();
        while open.len() > 1 {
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
        pairs.map(distance).collect()
    }

    pub fn clade(&self, root: usize) -> Self {
        let mut kept = vec![false; self.n_nodes()];
        kept[root] = true;
        for (node, parent) in self.edges().rev() {
            kept[node] |= kept[parent];
        }
        self.contract(&kept)
    }

    /// The tree that joins these tips, with no one-child nodes.
    pub fn keep_tips(&self, tips: &[usize]) -> Result<Self> {
        let mut branches = vec![0_u32; self.n_nodes()];
        tips.iter().for_each(|&tip| branches[tip] = 2);
        for (node, parent) in self.edges() {
            branches[parent] += u32::from(branches[node] > 0);
        }
        let kept: Vec<bool> = branches.iter().map(|&branches| branches > 1).collect();
        if !kept[self.n_tips()..].contains(&true) {
            return Err(Error::Input("Fewer than two tips would be left. A tree needs two.".into()));
        }
        Ok(self.contract(&kept))
    }

    /// Only the kept nodes, each joined to its nearest kept ancestor. The last must be above all the others.
    fn contract(&self, kept: &[bool]) -> Self {
        let nodes: Vec<usize> = (0..self.n_nodes()).filter(|&node| kept[node]).collect();
        // The new number of each kept node, and for the others that of the nearest kept ancestor.
        let mut numbers = vec![NO_PARENT; self.n_nodes()];
        nodes.iter().zip(0..).for_each(|(&node, number)| numbers[node] = number);
        for (node, parent) in self.edges().rev().filter(|&(node, _)| !kept[node]) {
            numbers[node] = numbers[parent];
        }
        let above =
            |&node: &usize| usize::try_from(self.parents()[node]).map_or(NO_PARENT, |parent| numbers[parent]);
        let pick = |values: &[f64]| nodes.iter().map(|&node| values[node]).collect::<Vec<f64>>();
        let root_edge = if kept[self.root()] { self.root_edge() } else { 0.0 };
        let times = match self.times() {
            Times::Ages { ages, .. } => Times::Ages { ages: pick(ages), root_edge },
            Times::Lengths(lengths) => {
                let mut lengths = lengths.clone();
                for (node, parent) in self.edges().rev().filter(|&(_, parent)| !kept[parent]) {
                    lengths[node] += lengths[parent];
                }
                lengths[nodes[nodes.len() - 1]] = root_edge;
                Times::Lengths(pick(&lengths))
            }
        };
        let names = nodes.iter().take_while(|&&node| node < self.n_tips()).map(|&tip| self.names().get(tip));
        let labels = self.labels().iter().filter(|&(node, _)| kept[node]);
        let labels = labels.map(|(node, label)| (numbers[node] as usize, label)).collect();
        Self::new(nodes.iter().map(above).collect(), times, Names::Given(names.collect()), labels)
    }

    /// Joins random pairs of each polytomy's children, by new nodes of the same age, until two are left.
    pub fn resolve_polytomies(&self, seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut by_parent: Vec<(u32, u32)> =
            self.edges().map(|(node, parent)| (parent as u32, node as u32)).collect();
        by_parent.sort_unstable();
        let is_ages = matches!(self.times(), Times::Ages { .. });
        let old_times = if is_ages { self.ages() } else { self.lengths() };
        let (mut parents, mut times) = (vec![NO_PARENT; self.n_tips()], old_times[..self.n_tips()].to_vec());
        let mut numbers: Vec<usize> = (0..self.n_nodes()).collect();
        let mut children = Vec::new();
        for family in by_parent.chunk_by(|one, other| one.0 == other.0) {
            let node = family[0].0 as usize;
            children.extend(family.iter().map(|&(_, child)| numbers[child as usize]));
            while children.len() > 2 {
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

/// Each node's position in preorder, and the number of nodes in its clade. Nodes must be numbered below
/// their parents, with the root last.
pub fn preorder(parents: &[usize]) -> (Vec<usize>, Vec<usize>) {
    let root = parents.len() - 1;
    let (mut sizes, mut positions) = (vec![1; root + 1], vec![0; root + 1]);
    for node in 0..root {
        positions[node] = sizes[parents[node]];
        sizes[parents[node]] += sizes[node];
    }
    for node in (0..root).rev() {
        positions[node] += positions[parents[node]];
    }
    (positions, sizes)
}
