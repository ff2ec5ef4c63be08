//! What happened along the edges of a tree, given all the data: on average, and in random histories.
//!
//! Both read the vectors of the likelihood's two passes, and follow the flow along each edge. So they hold
//! under the full process, with the lineages that left no sample.

mod events;
mod expected;
mod maps;
mod quadrature;

pub use events::{Event, Events, Kind};
pub use expected::{Counts, Expectations, Expected};
pub use maps::{Change, Map, Mapper, NO_STATE};

use crate::likelihood::{Role, Solution};
use crate::vector::Space;

/// The tree that a likelihood was prepared for.
#[derive(Debug, Clone, Copy)]
pub struct Lineages<'a> {
    pub parents: &'a [i32],
    pub ages: &'a [f64],
}

/// The edge above a node, as far as it counts.
#[derive(Clone, Copy)]
struct Branch {
    class: usize,
    /// Nothing if the edge starts at the origin.
    parent: Option<usize>,
    age: f64,
    top: f64,
}

/// The daughters of a node: the children that are not sampled ancestors.
#[derive(Clone, Copy, Default)]
struct Daughters {
    count: u32,
    /// Where speciation changes the state, there are no more than these.
    last_two: [u32; 2],
}

impl Lineages<'_> {
    /// Nothing for a node beyond the origin.
    #[inline]
    fn branch<S: Space>(&self, solution: &Solution<S>, node: usize) -> Option<Branch> {
        let roles = &solution.vectors.roles;
        let parent = usize::try_from(self.parents[node]).ok().filter(|&parent| roles[parent].is_some());
        let top = parent.map_or(solution.origin, |parent| self.ages[parent]);
        Some(Branch { class: roles[node]?.class as usize, parent, age: self.ages[node], top })
    }

    fn daughters(&self, roles: &[Option<Role>]) -> Vec<Daughters> {
        let mut daughters = vec![Daughters::default(); roles.len()];
        for (node, (&parent, role)) in self.parents[..roles.len() - 1].iter().zip(roles).enumerate() {
            if role.is_some_and(|role| !role.is_ancestor) {
                let Daughters { count, last_two } = &mut daughters[parent as usize];
                (*count, *last_two) = (*count + 1, [last_two[1], node as u32]);
            }
        }
        daughters
    }
}
