//! The tree as the sampler sees it: nodes in preorder, and each clade reduced to moments.
//!
//! A vector of moments starts with a header of `TERMS` numbers. Then, for each cell up to the age of
//! the clade, come the signed powers of the ends of its branches, once per sampling level; and, if
//! speciation varies, the powers of its speciation events.

use super::grid::{Grid, TERMS, add_scaled};

/// Places in the header: the number of speciation events, the total length, and 1 for the root's regime.
pub const BIRTHS: usize = 0;
pub const LENGTH: usize = 1;
pub const HOLDS_ROOT: usize = 2;

/// A point on the branch above `node`, or the root itself.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Place {
    pub node: usize,
    pub age: f64,
}

impl Place {
    /// Whether a walk from the root in preorder meets this place first.
    #[inline]
    pub fn precedes(&self, other: &Place) -> bool {
        self.node < other.node || (self.node == other.node && self.age > other.age)
    }
}

/// Nodes are in preorder: the root is 0, and the clade of a node runs from it to just before its end.
pub struct Topology {
    pub parents: Vec<usize>,
    pub ages: Vec<f64>,
    pub ends: Vec<usize>,
    first_child: Vec<usize>,
    children: Vec<usize>,
}

impl Topology {
    /// The root is its own parent.
    pub fn new(parents: Vec<usize>, ages: Vec<f64>) -> Self {
        let mut ends: Vec<usize> = (1..=parents.len()).collect();
        for node in (1..parents.len()).rev() {
            ends[parents[node]] = ends[parents[node]].max(ends[node]);
        }
        let (mut first_child, mut children) = (vec![0], Vec::new());
        for (node, &end) in ends.iter().enumerate() {
            let mut child = node + 1;
            while child < end {
                children.push(child);
                child = ends[child];
            }
            first_child.push(children.len());
        }
        Self { parents, ages, ends, first_child, children }
    }

    pub fn children(&self, node: usize) -> &[usize] {
        &self.children[self.first_child[node]..self.first_child[node + 1]]
    }

    pub fn length(&self, node: usize) -> f64 {
        self.ages[self.parents[node]] - self.ages[node]
    }

    pub fn root(&self) -> Place {
        Place { node: 0, age: self.ages[0] }
    }
}

/// Sampling fractions by branch. Survival is solved at a few `levels`, of which the first is the root's.
pub struct Sampling {
    pub levels: Vec<f64>,
    /// For each kind of branch, the weights that interpolate its fraction between the levels.
    pub weights: Vec<Vec<f64>>,
    pub kinds: Vec<usize>,
}

pub struct Branches {
    pub topology: Topology,
    pub sampling: Sampling,
    pub grid: Grid,
    pub varying: bool,
    /// For each node, the moments of its clade and of the young end of its branch. Tips need none.
    below: Vec<f64>,
    starts: Vec<usize>,
}

impl Branches {
    pub fn new(topology: Topology, sampling: Sampling, grid: Grid, varying: bool) -> Self {
        let mut branches = Self { topology, sampling, grid, varying, below: Vec::new(), starts: vec![0] };
        for (node, &age) in branches.topology.ages.iter().enumerate() {
            let size = if branches.topology.children(node).is_empty() { 0 } else { branches.size(age) };
            branches.starts.push(branches.starts[node] + size);
        }
        branches.below = vec![0.0; branches.starts[branches.topology.ages.len()]];
        let mut moments = Vec::new();
        for node in (0..branches.topology.ages.len()).rev() {
            if !branches.topology.children(node).is_empty() {
                branches.gather(node, &mut moments);
                branches.below[branches.starts[node]..][..moments.len()].copy_from_slice(&moments);
            }
        }
        branches
    }

    fn gather(&self, node: usize, moments: &mut Vec<f64>) {
        let (age, children) = (self.topology.ages[node], self.topology.children(node));
        self.reset(moments, age);
        for &child in children {
            self.add_clade(moments, 1.0, Place { node: child, age });
        }
        // The likelihood is conditioned on the first split, so that one does not count.
        let births = (children.len() - 1) as f64 - f64::from(node == 0);
        moments[BIRTHS] += births;
        if self.varying {
            let (cell, powers) = self.grid.powers(age);
            add_scaled(&mut moments[self.offset(cell, self.sampling.levels.len())..], births, &powers);
        }
        if node == 0 {
            moments[HOLDS_ROOT] = 1.0;
        } else {
            self.add_end(moments, -1.0, Place { node, age });
        }
    }

    /// Where a cell's numbers start for one sampling level. Speciation events follow the last level.
    #[inline]
    pub fn offset(&self, cell: usize, level: usize) -> usize {
        TERMS * (1 + cell * (self.sampling.levels.len() + usize::from(self.varying)) + level)
    }

    /// The length of a vector that reaches this age.
    pub fn size(&self, age: f64) -> usize {
        self.offset(self.grid.cell_of(age) + 1, 0)
    }

    pub fn reset(&self, moments: &mut Vec<f64>, age: f64) {
        moments.clear();
        moments.resize(self.size(age), 0.0);
    }

    /// Adds everything tipward of a place.
    pub fn add_clade(&self, moments: &mut [f64], sign: f64, place: Place) {
        add_scaled(moments, sign, &self.below[self.starts[place.node]..self.starts[place.node + 1]]);
        if place.node != 0 {
            self.add_end(moments, sign, place);
        }
    }

    fn add_end(&self, moments: &mut [f64], sign: f64, place: Place) {
        let (cell, powers) = self.grid.powers(place.age);
        moments[LENGTH] += sign * place.age;
        for (level, weight) in self.sampling.weights[self.sampling.kinds[place.node]].iter().enumerate() {
            add_scaled(&mut moments[self.offset(cell, level)..], sign * weight, &powers);
        }
    }
}
