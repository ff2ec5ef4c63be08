//! Carrying vectors along a batch of independent edges, and carrying their derivatives back.
//!
//! Each factor of the flow gets its own loop over the batch. The processor then overlaps many edges,
//! where one edge at a time would leave it waiting on a long chain of products.

use super::direct::Walk;
use super::{Edge, Flow, FlowGradient, Reversed};
use crate::vector::algebra::{add_outer, add_outer_at, add_scaled, multiply, multiply_at};
use crate::vector::{Lanes, Space, vectorized};

/// The most edges in a batch.
pub const BATCH: usize = 64;

/// The cells at the two ends of an edge.
#[derive(Debug, Clone, Copy, Default)]
pub struct Crossing {
    pub from: u32,
    pub to: u32,
}

/// A batch of edges with what the way up found, which the way back needs again.
pub struct Carried<'a, L> {
    pub edges: &'a [Edge],
    pub crossings: &'a [Crossing],
    /// The vectors at the feet of the edges.
    pub below: &'a [L],
    /// The same at the older ends of their cells.
    pub fallen: &'a [L],
}

/// Carries batches through one flow.
pub struct Carrier<'a, S: Space> {
    pub flow: &'a Flow<'a, S>,
    /// The edges that leave their cells, from the front, and the others, from the back.
    order: [u8; BATCH],
    leaving: usize,
    /// The vectors between the two transfers, after them, and the derivatives for both.
    stages: [Vec<S::Lanes>; 4],
    walk: Walk<S::Lanes>,
}

impl<'a, S: Space> Carrier<'a, S> {
    pub fn new(flow: &'a Flow<'a, S>) -> Self {
        let stages =
            std::array::from_fn(|_| flow.space.zeros(if flow.transfers.is_some() { BATCH } else { 1 }));
        Self { flow, order: [0; BATCH], leaving: 0, stages, walk: Walk::default() }
    }

    #[inline(always)]
    fn sort(&mut self, crossings: &[Crossing]) {
        let (mut front, mut back) = (0, crossings.len());
        let with_matrices = self.flow.transfers.is_some();
        for (index, crossing) in crossings.iter().enumerate() {
            // Writing to both ends spares a branch that no processor could predict.
            let leaves = usize::from(with_matrices & (crossing.from != crossing.to));
            self.order[front % BATCH] = index as u8;
            self.order[(back - 1) % BATCH] = index as u8;
            (front, back) = (front + leaves, back + leaves - 1);
        }
        self.leaving = front;
    }

    /// Fills the first two stages.
    #[inline(always)]
    fn transfer(&mut self, crossings: &[Crossing], fallen: &[S::Lanes]) {
        let (flow, space) = (self.flow, self.flow.space);
        let (transfers, table) = (flow.transfers.unwrap_or_default(), &flow.tables.transfers[..]);
        let [between, after, ..] = &mut self.stages;
        let (between, after) = (&mut between[..], &mut after[..]);
        for &index in &self.order[..self.leaving] {
            let (index, crossing) = (index as usize, crossings[index as usize]);
            let (first, second) = transfers.factors(crossing.from as usize + 1, crossing.to as usize);
            let between = space.vector_mut(between, index);
            multiply(space, space.matrix(table, first), space.vector(fallen, index), between);
            multiply(space, space.matrix(table, second), between, space.vector_mut(after, index));
        }
    }

    /// Sets `above` to the vectors at the tops of the edges. `fallen` is for [`Carried`].
    #[inline(always)]
    pub fn carry(
        &mut self,
        edges: &[Edge],
        crossings: &[Crossing],
        below: &[S::Lanes],
        fallen: &mut [S::Lanes],
        above: &mut [S::Lanes],
    ) {
        let (flow, space) = (self.flow, self.flow.space);
        let (cells, rise, fall) = (&flow.cells[..], &flow.tables.rise[..], &flow.tables.fall[..]);
        self.sort(crossings);
        for &index in &self.order[..self.leaving] {
            let (index, cell) = (index as usize, &cells[crossings[index as usize].from as usize]);
            let rest = (cell.end - edges[index].age) * cell.per_width;
            multiply_at(
                space,
                &fall[cell.fall.needed()],
                rest,
                space.vector(below, index),
                space.vector_mut(fallen, index),
            );
        }
        self.transfer(crossings, fallen);
        let after = &self.stages[1][..];
        for &index in &self.order[..self.leaving] {
            let (index, cell) = (index as usize, &cells[crossings[index as usize].to as usize]);
            let part = (edges[index].top - cell.start) * cell.per_width;
            multiply_at(
                space,
                &rise[cell.rise.needed()],
                part,
                space.vector(after, index),
                space.vector_mut(above, index),
            );
        }
        for &index in &self.order[self.leaving..edges.len()] {
            let index = index as usize;
            let value = space.vector_mut(above, index);
            value.copy_from_slice(space.vector(below, index));
            flow.walk::<false>(&edges[index], crossings[index], value, &mut self.walk);
        }
    }

    /// Sets `below_bar` from `above_bar`. With `gradient`, `bar` gets the derivatives for the flow.
    pub fn carry_back(
        &mut self,
        carried: &Carried<S::Lanes>,
        reversed: &Reversed<S::Lanes>,
        (above_bar, below_bar): (&[S::Lanes], &mut [S::Lanes]),
        (bar, gradient): (&mut FlowGradient<S>, bool),
    ) {
        let (flow, space) = (self.flow, self.flow.space);
        let &Carried { edges, crossings, below, fallen } = carried;
        let (cells, transfers) = (&flow.cells[..], flow.transfers.unwrap_or_default());
        vectorized!(space, {
            self.sort(crossings);
            if gradient {
                self.transfer(crossings, fallen);
            }
            let [between, after, after_bar, fallen_bar] = &mut self.stages;
            let (between, after, after_bar, fallen_bar) =
                (&between[..], &after[..], &mut after_bar[..], &mut fallen_bar[..]);
            let (rise, rise_bar) = (&reversed.rise[..], &mut bar.cells.rise[..]);
            for &index in &self.order[..self.leaving] {
                let (index, cell) = (index as usize, &cells[crossings[index as usize].to as usize]);
                let (part, above_bar) =
                    ((edges[index].top - cell.start) * cell.per_width, space.vector(above_bar, index));
                multiply_at(
                    space,
                    &rise[cell.rise.needed()],
                    part,
                    above_bar,
                    space.vector_mut(after_bar, index),
                );
                if gradient {
                    add_outer_at(
                        space,
                        &mut rise_bar[cell.rise.needed()],
                        part,
                        above_bar,
                        space.vector(after, index),
                    );
                }
            }
            let (table, table_bar) = (&reversed.transfers[..], &mut bar.cells.transfers[..]);
            for &index in &self.order[..self.leaving] {
                let (index, crossing) = (index as usize, crossings[index as usize]);
                let (first, second) = transfers.factors(crossing.from as usize + 1, crossing.to as usize);
                let (after_bar, between_bar) =
                    (space.vector(after_bar, index), space.vector_mut(below_bar, index));
                multiply(space, space.matrix(table, second), after_bar, between_bar);
                multiply(space, space.matrix(table, first), between_bar, space.vector_mut(fallen_bar, index));
                if gradient {
                    add_outer(
                        space,
                        space.matrix_mut(table_bar, second),
                        after_bar,
                        space.vector(between, index),
                    );
                    add_outer(
                        space,
                        space.matrix_mut(table_bar, first),
                        between_bar,
                        space.vector(fallen, index),
                    );
                }
            }
            let (fall, fall_bar) = (&reversed.fall[..], &mut bar.cells.fall[..]);
            for &index in &self.order[..self.leaving] {
                let (index, cell) = (index as usize, &cells[crossings[index as usize].from as usize]);
                let (rest, fallen_bar) =
                    ((cell.end - edges[index].age) * cell.per_width, space.vector(fallen_bar, index));
                multiply_at(
                    space,
                    &fall[cell.fall.needed()],
                    rest,
                    fallen_bar,
                    space.vector_mut(below_bar, index),
                );
                if gradient {
                    add_outer_at(
                        space,
                        &mut fall_bar[cell.fall.needed()],
                        rest,
                        space.vector(below, index),
                        fallen_bar,
                    );
                }
            }
            for &index in &self.order[self.leaving..edges.len()] {
                let index = index as usize;
                let value = space.vector_mut(below_bar, index);
                value.copy_from_slice(space.vector(below, index));
                flow.walk::<true>(&edges[index], crossings[index], value, &mut self.walk);
                value.copy_from_slice(space.vector(above_bar, index));
                flow.walk_back(value, &mut self.walk, bar);
            }
        });
    }
}

impl<S: Space> Flow<'_, S> {
    /// The vector of a shared kind of tip, carried from the present up to an age in `cell`.
    #[inline(always)]
    pub fn tip(&self, kind: usize, cell: usize, age: f64, out: &mut [S::Lanes]) {
        let (space, cell) = (self.space, &self.cells[cell]);
        let (terms, size) = (&self.tables.tips[cell.tips.needed()], self.kinds * space.lanes());
        let part = space.of((age - cell.start) * cell.per_width);
        for (lane, out) in out[..space.lanes()].iter_mut().enumerate() {
            let mut index = terms.len() - size + kind * space.lanes() + lane;
            let mut sum = space.zero();
            while let Some(&term) = terms.get(index) {
                sum = sum.times_plus(part, term);
                index = index.wrapping_sub(size);
            }
            *out = sum;
        }
    }

    #[inline(always)]
    pub fn tip_back(
        &self,
        kind: usize,
        cell: usize,
        age: f64,
        out_bar: &[S::Lanes],
        bar: &mut FlowGradient<S>,
    ) {
        let (space, cell) = (self.space, &self.cells[cell]);
        let (terms_bar, lanes) = (&mut bar.cells.tips[cell.tips.needed()], space.lanes());
        let part = space.of((age - cell.start) * cell.per_width);
        let (mut first, mut power) = (kind * lanes, space.of(1.0));
        while let Some(term_bar) = terms_bar.get_mut(first..first + lanes) {
            add_scaled(term_bar, &out_bar[..lanes], power);
            (first, power) = (first + self.kinds * lanes, power * part);
        }
    }
}
