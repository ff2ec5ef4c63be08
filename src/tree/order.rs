//! Orders of the nodes in which each clade is one run.
//!
//! Places are worked out in sweeps over the numbers. A walk along the tree would wait on memory at every step.

use super::Tree;
use crate::pacing::{Paced, sort_paced};

impl Tree {
    /// The number of nodes in each node's clade.
    pub fn clade_sizes(&self) -> Vec<u32> {
        self.gathered(vec![1; self.n_nodes()], |sum, size| sum + size)
    }

    /// The number of tips at or below each node.
    pub fn tip_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.n_nodes()];
        counts[..self.n_tips()].fill(1);
        self.gathered(counts, |sum, count| sum + count)
    }

    /// Each node's value, joined with all those below it.
    fn gathered(&self, mut values: Vec<u32>, join: impl Fn(u32, u32) -> u32) -> Vec<u32> {
        self.edges().for_each(|(node, parent)| values[parent] = join(values[parent], values[node]));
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
    /// Also each node's level, as from `levels`.
    pub fn postorder(&self) -> (Vec<u32>, Vec<u32>) {
        // Each node's size gives way to its level, which spares memory.
        let mut sizes = self.clade_sizes();
        let mut starts = self.offsets_among_siblings(&sizes);
        let mut nodes = vec![0; self.n_nodes()];
        (nodes[self.root()], sizes[self.root()]) = (self.root() as u32, 0);
        for (node, parent) in self.edges().rev() {
            starts[node] += starts[parent];
            nodes[(starts[node] + sizes[node] - 1) as usize] = node as u32;
            sizes[node] = sizes[parent] + 1;
        }
        (nodes, sizes)
    }

    /// For each node, how many nodes lie in the clades of the siblings that Newick lists before it.
    fn offsets_among_siblings(&self, sizes: &[u32]) -> Vec<u32> {
        // Each node holds its lowest tip until its turn comes, which is after that of its children.
        let mut values = self.gathered((0..self.n_nodes() as u32).collect(), u32::min);
        if self.has_polytomy() {
            let key = |(node, parent): (usize, usize)| (parent as u32, values[node], node as u32);
            let mut children: Vec<_> = self.edges().map(key).collect();
            sort_paced(&mut children, Ord::cmp);
            for family in children.chunk_by(|one, other| one.0 == other.0).paced() {
                let mut offset = 0;
                for &(.., node) in family {
                    values[node as usize] = offset;
                    offset += sizes[node as usize];
                }
            }
        } else {
            self.edges().for_each(|(node, parent)| {
                values[node] = u32::from(values[node] != values[parent]) * (sizes[parent] - 1 - sizes[node]);
            });
        }
        values[self.root()] = 0;
        values
    }

    fn has_polytomy(&self) -> bool {
        let mut children = vec![0_u8; self.n_nodes()];
        self.edges().any(|(_, parent)| {
            children[parent] += 1;
            children[parent] > 2
        })
    }
}
