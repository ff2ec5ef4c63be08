//! Rooted trees as flat arrays. Nothing here recurses.
//!
//! Tips come first, and a node's number is below its parent's, so the root is last. A loop upwards over the
//! numbers therefore meets children before parents, and a loop downwards meets parents first.

mod build;
mod decimal;
mod faults;
mod file;
mod matching;
mod names;
mod newick;
mod order;
mod table;
mod text;
mod tools;
mod write;

use std::sync::{Arc, OnceLock};

pub use build::Draft;
pub use file::TreeFile;
pub use matching::{NameIndex, near_matches};
pub use names::{Distinct, Labels, Names, PackedNames};
pub use table::{Column, Table, join_table, split_table};
pub use text::decode;
pub use write::{Annotation, Values};

use crate::pacing::Paced;

/// The root's entry in `parents`.
pub const NO_PARENT: i32 = -1;
pub const MAX_TIPS: usize = 50_000_000;
/// Leaves room for one-child nodes.
pub const MAX_NODES: usize = 4 * MAX_TIPS;

/// Everything about a tree but its times, shared by trees that differ only in those.
#[derive(Debug)]
struct Shape {
    parents: Vec<i32>,
    names: Arc<Names>,
    labels: Labels,
}

/// Where the nodes lie in time. A tree keeps the form that it was given, and derives the other on first use.
#[derive(Debug, Clone, PartialEq)]
pub enum Times {
    /// The length of the edge above each node. The youngest tip is then at age 0.
    Lengths(Vec<f64>),
    Ages {
        ages: Vec<f64>,
        root_edge: f64,
    },
}

#[derive(Debug)]
pub struct Tree {
    shape: Arc<Shape>,
    times: Times,
    derived: OnceLock<Vec<f64>>,
}

impl Tree {
    /// A tree with tips named `t1`, `t2`, ..., at no cost. The caller vouches for the numbering and the ages;
    /// `Draft` checks those that come from a user.
    pub fn from_ages(n_tips: usize, parents: Vec<i32>, ages: Vec<f64>) -> Self {
        let times = Times::Ages { ages, root_edge: 0.0 };
        Self::new(parents, times, Names::Numbered(n_tips), Labels::default())
    }

    fn new(parents: Vec<i32>, times: Times, names: impl Into<Arc<Names>>, labels: Labels) -> Self {
        debug_assert_eq!(parents.last(), Some(&NO_PARENT));
        let shape = Arc::new(Shape { parents, names: names.into(), labels });
        Self { shape, times, derived: OnceLock::new() }
    }

    /// The same tree with its tips at other ages, and its internal nodes older by `shift`.
    pub fn with_tip_ages(&self, tip_ages: &[f64], shift: f64) -> Self {
        let inner = self.ages()[self.n_tips()..].iter().map(|age| age + shift);
        let ages: Vec<f64> = tip_ages.iter().copied().chain(inner).paced().collect();
        let times = Times::Ages { ages, root_edge: self.root_edge() };
        Self { shape: Arc::clone(&self.shape), times, derived: OnceLock::new() }
    }

    pub fn n_tips(&self) -> usize {
        self.shape.names.len()
    }

    pub fn n_nodes(&self) -> usize {
        self.shape.parents.len()
    }

    pub fn root(&self) -> usize {
        self.n_nodes() - 1
    }

    pub fn parents(&self) -> &[i32] {
        &self.shape.parents
    }

    pub fn names(&self) -> &Arc<Names> {
        &self.shape.names
    }

    pub fn labels(&self) -> &Labels {
        &self.shape.labels
    }

    pub fn times(&self) -> &Times {
        &self.times
    }

    /// Every node but the root, with its parent, children first.
    pub fn edges(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> + '_ {
        self.parents()[..self.root()].iter().map(|&parent| parent as usize).enumerate().paced()
    }

    pub fn ages(&self) -> &[f64] {
        match &self.times {
            Times::Ages { ages, .. } => ages,
            Times::Lengths(lengths) => self.derived(|| {
                let mut ages = vec![0.0; self.n_nodes()];
                let mut deepest = 0.0_f64;
                for (node, parent) in self.edges().rev() {
                    ages[node] = ages[parent] + lengths[node];
                    deepest = deepest.max(ages[node]);
                }
                ages.iter_mut().for_each(|depth| *depth = deepest - *depth);
                ages
            }),
        }
    }

    /// The length of the edge above each node. The root's is the root edge, or 0.
    pub fn lengths(&self) -> &[f64] {
        match &self.times {
            Times::Lengths(lengths) => lengths,
            Times::Ages { ages, root_edge } => self.derived(|| {
                self.edges().map(|(node, parent)| ages[parent] - ages[node]).chain([*root_edge]).collect()
            }),
        }
    }

    /// One of `lengths`, without deriving them all.
    #[inline]
    fn length(&self, node: usize) -> f64 {
        match &self.times {
            Times::Lengths(lengths) => lengths[node],
            Times::Ages { root_edge, .. } if node == self.root() => *root_edge,
            Times::Ages { ages, .. } => ages[self.parents()[node] as usize] - ages[node],
        }
    }

    fn derived(&self, derive: impl FnOnce() -> Vec<f64>) -> &[f64] {
        kept_in(&self.derived, derive).as_slice()
    }

    pub fn root_age(&self) -> f64 {
        self.ages()[self.root()]
    }

    pub fn root_edge(&self) -> f64 {
        match &self.times {
            Times::Lengths(lengths) => lengths[self.root()],
            Times::Ages { root_edge, .. } => *root_edge,
        }
    }

    /// The number of edges between each node and the root.
    pub fn levels(&self) -> Vec<u32> {
        let mut levels = vec![0; self.n_nodes()];
        for (node, parent) in self.edges().rev() {
            levels[node] = levels[parent] + 1;
        }
        levels
    }
}

/// The cell's value, made if need be. No lock is held meanwhile, which a fork or a wait for Python would hang on.
fn kept_in<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let value = make();
        cell.get_or_init(|| value)
    })
}
