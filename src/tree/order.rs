//! Orders of the nodes in which each clade is one run.
//!
//! Places are worked out in sweeps over the numbers. A walk along the tree would wait on memory at every step.

use std::hint::select_unpredictable;

use super::Tree;
use crate::pacing::{Paced, filled, sort_paced};

impl Tree {
    /// The number of nodes in each node's clade.
    pub fn clade_sizes(&self) -> Vec<u32> {
        self.summed(vec![1; self.n_nodes()])
    }

    /// The number of tips at or below each node.
    pub fn tip_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.n_nodes()];
        counts[..self.n_tips()].fill(1);
        self.summed(counts)
    }

    /// Each node's value, added to all those below it.
    fn summed(&self, mut values: Vec<u32>) -> Vec<u32> {
        self.edges().for_each(|(node, parent)| values[parent] += values[node]);
        values
    }

    /// Each node's position in preorder. Children go by their numbers.
    pub fn preorder(&self, sizes: &[u32]) -> Vec<u32> {
        // Until its children are placed, a node holds the end of the room that is left for them.
        let mut positions = vec![self.n_nodes() as u32; self.n_nodes()];
        for (node, parent) in self.edges().rev() {
            positions[node] = positions[parent];
            positions[parent] -= sizes[node];
        }
        positions.iter_mut().for_each(|first_child| *first_child -= 1);
        positions
    }

    /// The nodes as Newick lists them. Children go by their lowest tip, so a tree that was read keeps its order.
    /// Also, for each tip, the number of clades that begin with it.
    pub fn postorder(&self) -> (Vec<u32>, Vec<u32>) {
        let n_tips = self.n_tips();
        let mut clades = Vec::from_iter((n_tips..self.n_nodes()).paced().map(Clade::alone));
        let clade_of = |clades: &[Clade], node: usize| match node.checked_sub(n_tips) {
            Some(inner) => clades[inner],
            None => Clade::alone(node),
        };
        let mut has_polytomy = false;
        for (node, parent) in self.edges() {
            let (own, above) = (clade_of(&clades, node), &mut clades[parent - n_tips]);
            above.size += own.size;
            above.lowest = above.lowest.min(own.lowest);
            above.count += 1;
            has_polytomy |= above.count > 2;
        }
        let offsets = has_polytomy.then(|| self.offsets_among_siblings(|node| clade_of(&clades, node)));

        let (mut nodes, mut opens) = (filled(0, self.n_nodes()), filled(0, n_tips));
        nodes[self.root()] = self.root() as u32;
        clades.last_mut().into_iter().for_each(|root| root.count = 1);
        for (node, parent) in self.edges().rev() {
            let (own, above) = (clade_of(&clades, node), clades[parent - n_tips]);
            let is_first = own.lowest == above.lowest;
            let of_two = select_unpredictable(is_first, 0, above.size - 1 - own.size);
            let start = above.start + offsets.as_ref().map_or(of_two, |offsets| offsets[node]);
            let begun = select_unpredictable(is_first, above.count, 0);
            nodes[(start + own.size - 1) as usize] = node as u32;
            match node.checked_sub(n_tips) {
                Some(inner) => clades[inner] = Clade { start, count: begun + 1, ..own },
                None => opens[node] = begun,
            }
        }
        (nodes, opens)
    }

    /// For each node, how many nodes lie in the clades of the siblings that Newick lists before it.
    fn offsets_among_siblings(&self, clade_of: impl Fn(usize) -> Clade) -> Vec<u32> {
        let key = |(node, parent): (usize, usize)| (parent as u32, clade_of(node).lowest, node as u32);
        let mut children: Vec<_> = self.edges().map(key).collect();
        sort_paced(&mut children, Ord::cmp);
        let mut offsets = vec![0; children.len()];
        for family in children.chunk_by(|one, other| one.0 == other.0).paced() {
            let mut offset = 0;
            for &(.., node) in family {
                offsets[node as usize] = offset;
                offset += clade_of(node as usize).size;
            }
        }
        offsets
    }
}

/// All that `postorder` knows of an internal node, in one place, so that each edge costs one fetch.
#[derive(Clone, Copy)]
struct Clade {
    size: u32,
    /// Its lowest tip.
    lowest: u32,
    /// The position of its first node.
    start: u32,
    /// On the way up, its children. On the way down, the clades that begin where it does, itself included.
    count: u32,
}

impl Clade {
    fn alone(node: usize) -> Self {
        Self { size: 1, lowest: node as u32, start: 0, count: 0 }
    }
}
