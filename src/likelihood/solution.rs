//! The vectors of both passes, by node, for those who want to know what happened along the edges.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::evaluation::{Class, Evaluation, Want};
use super::{Likelihood, impossible};
use crate::error::Result;
use crate::flow::Flow;
use crate::process::Process;
use crate::vector::algebra::dot;
use crate::vector::{Kernel, Real, Space, entries, prefetch};
use crate::workers::Workers;

/// A computation on a [`Solution`]. It says which vectors it needs, since each kind takes much memory.
pub trait Reader: Sync {
    type Output;
    fn needs_above(&self) -> bool;
    fn needs_outside(&self) -> bool;
    fn read<S: Space>(&self, solution: &Solution<S>, workers: &Workers) -> Result<Self::Output>;
}

/// How a node takes part in the likelihood.
#[derive(Debug, Clone, Copy)]
pub struct Role {
    pub class: u32,
    /// Whether it is a fossil on its parent's own lineage, and so no daughter.
    pub is_ancestor: bool,
}

/// Vectors by node.
pub struct Vectors<S: Space> {
    /// Nothing for a node beyond the origin.
    pub roles: Vec<Option<Role>>,
    /// The likelihood of the node's clade, but for a factor.
    pub below: Vec<S::Lanes>,
    /// The same, with the same factor, at the top of its edge.
    pub above: Vec<S::Lanes>,
    /// The likelihood of all outside the clade, at the top of its edge.
    pub outside: Vec<S::Lanes>,
    /// By node whose edge reaches the origin: the chance of each state there.
    pub starts: BTreeMap<usize, Vec<f64>>,
    origin: f64,
}

impl<S: Space> Vectors<S> {
    #[inline(always)]
    pub(super) fn prepare(&self, space: S, node: usize) {
        prefetch(&self.roles, node);
        for table in [&self.below, &self.above, &self.outside] {
            if !table.is_empty() {
                prefetch(table, node * space.lanes());
            }
        }
    }

    /// Takes the vectors below a node, and above and outside it at `top`.
    #[inline(always)]
    pub(super) fn record(
        &mut self,
        class: &Class<S>,
        (node, number): (usize, usize),
        top: f64,
        vectors: [&[S::Lanes]; 3],
    ) {
        self.roles[node] = Some(Role { class: number as u32, is_ancestor: false });
        let (space, [below, above, outside]) = (class.flow.space, vectors);
        space.vector_mut(&mut self.below, node).copy_from_slice(below);
        if !self.above.is_empty() {
            space.vector_mut(&mut self.above, node).copy_from_slice(above);
        }
        if !self.outside.is_empty() {
            space.vector_mut(&mut self.outside, node).copy_from_slice(outside);
        }
        if top >= self.origin {
            let total = dot(above, outside).to_f64();
            let joint = entries(above).iter().zip(entries(outside)).take(class.states());
            self.starts.insert(node, joint.map(|(&a, &b)| (a * b).to_f64() / total).collect());
        }
    }
}

pub struct Solution<'a, S: Space> {
    pub space: S,
    pub vectors: Vectors<S>,
    /// By class, a flow that takes the direct action on every edge.
    pub flows: Vec<Flow<'a, S>>,
    /// The oldest age that counts.
    pub origin: f64,
}

impl Likelihood {
    pub fn nodes(&self) -> usize {
        self.nodes
    }

    /// Takes both passes, with the root's weights held fixed, and hands their vectors to `reader`.
    pub fn read<R: Reader>(&self, processes: &[Process], reader: &R, workers: &Workers) -> Result<R::Output> {
        Evaluation::new(self, processes, Want::Marginals, workers)
            .within_range(|evaluation| Reading { evaluation, reader })
    }
}

struct Reading<'a, R> {
    evaluation: Evaluation<'a>,
    reader: &'a R,
}

impl<R: Reader> Kernel for Reading<'_, R> {
    /// Nothing if the numbers left the range of the space.
    type Output = Result<Option<R::Output>>;

    fn run<S: Space>(&self, space: S) -> Self::Output {
        let Evaluation { likelihood, processes, workers, .. } = self.evaluation;
        let Likelihood { nodes, structures, schedule, accuracy, .. } = likelihood;
        let table = |needed: bool| space.zeros(if needed { *nodes } else { 0 });
        let vectors = Mutex::new(Vectors {
            roles: vec![None; *nodes],
            below: table(true),
            above: table(self.reader.needs_above()),
            outside: table(self.reader.needs_outside()),
            starts: BTreeMap::new(),
            origin: schedule.origin,
        });
        let Some(outcome) = self.evaluation.pass(space, Some(&vectors))? else { return Ok(None) };
        if !outcome.value.is_finite() {
            return Err(impossible());
        }
        let flows =
            workers.map(structures.iter().zip(processes).zip(&schedule.grids), |(process, grid)| {
                let mut grid = grid.clone();
                grid.allows_matrices = false;
                Flow::new(space, process, &grid, &[], accuracy.on_each(grid.edges), workers)
            })?;
        let mut vectors = vectors.into_inner().unwrap_or_else(PoisonError::into_inner);
        for &ancestor in &schedule.ancestors {
            vectors.roles[ancestor as usize].iter_mut().for_each(|role| role.is_ancestor = true);
        }
        self.reader.read(&Solution { space, vectors, flows, origin: schedule.origin }, workers).map(Some)
    }
}
