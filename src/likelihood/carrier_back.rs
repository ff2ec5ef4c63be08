//! Carrying the derivatives for the inputs of a batch back down their edges.

use super::carrier::{Carrier, Inputs};
use super::schedule::{Block, Port};
use super::tape::Tape;
use crate::flow::{FlowGradient, Powers, Spot};
use crate::vector::algebra::{add_outer, multiply, multiply_transposed, outer_sum};
use crate::vector::{Bundle, Room, Space, vectorized};

/// The derivatives for the inputs of a batch.
pub struct InputsBar<S: Space> {
    pub arrived: Inputs<S>,
    entering: Inputs<S>,
    powers: Vec<Powers<S>>,
}

impl<S: Space> InputsBar<S> {
    pub fn new(space: S, block: &Block) -> Self {
        let powers = vec![[[Bundle(space).zero(); 2]; 2]; Bundle::<S>::needed(block.largest_batch)];
        Self { arrived: Inputs::new(space, block), entering: Inputs::new(space, block), powers }
    }
}

impl<S: Space> Carrier<'_, S> {
    /// Takes the derivatives for the inputs down to their tasks in `tasks_bar`. With `gradient`, `bar` gets
    /// those for the flow, and the matrices are used up.
    pub fn carry_back(
        &mut self,
        tape: &Tape<S>,
        (inputs_bar, tasks_bar): (&mut InputsBar<S>, &mut [S::Lanes]),
        (bar, gradient): (&mut FlowGradient<S>, bool),
    ) {
        let (space, view) = (self.flow.space, self.flow.view());
        for index in 0..self.near().len() {
            let port = self.near()[index];
            let (arrived_bar, foot_bar) =
                (inputs_bar.arrived.at(port), space.vector_mut(tasks_bar, port.source()));
            foot_bar.copy_from_slice(arrived_bar);
            arrived_bar.fill(space.zero());
            self.flow.walk(
                self.ends(port, tape),
                space.vector(&tape.below, port.source()),
                true,
                &mut self.walk,
            );
            self.flow.walk_back(foot_bar, &mut self.walk, bar);
        }
        if self.matrices.is_empty() {
            return vectorized!(space, {
                for &port in self.tips().iter().filter(|_| gradient) {
                    view.tip_back(port.source(), self.spot(port.task()), inputs_bar.arrived.at(port), bar);
                }
            });
        }
        self.rise_back(inputs_bar);
        let bars = (inputs_bar.entering.slots(), &mut *tasks_bar);
        match view.transfers.is_whole() {
            true => self.enter_back::<true>(tape, bars, (bar, gradient)),
            false => self.enter_back::<false>(tape, bars, (bar, gradient)),
        }
        if gradient {
            let first = self.batch.tasks.start * space.lanes();
            self.evaluate_back(inputs_bar, (&tape.below[first..], &tasks_bar[first..]), bar);
        }
    }

    #[inline(never)]
    fn rise_back(&self, inputs_bar: &mut InputsBar<S>) {
        vectorized!(self.flow.space, {
            let (bundle, count) = (Bundle(self.flow.space), self.bundles());
            let (arrived, [left, right]) =
                (inputs_bar.arrived.sides(self.batch), inputs_bar.entering.sides_mut(self.batch));
            let matrices = &self.matrices[..2 * count * bundle.square()];
            for index in 0..count {
                let rise = bundle.matrix(matrices, 2 * index);
                multiply_transposed(
                    bundle,
                    rise,
                    bundle.vector(arrived[0], index),
                    bundle.vector_mut(left, index),
                );
                multiply_transposed(
                    bundle,
                    rise,
                    bundle.vector(arrived[1], index),
                    bundle.vector_mut(right, index),
                );
            }
        });
    }

    #[inline(never)]
    fn enter_back<const WHOLE: bool>(
        &self,
        tape: &Tape<S>,
        (entering_bar, tasks_bar): (&[S::Lanes], &mut [S::Lanes]),
        (bar, gradient): (&mut FlowGradient<S>, bool),
    ) {
        vectorized!(self.flow.space, {
            let (view, space, cells) = (self.flow.view(), self.flow.space, &self.cells);
            let (tips_bar, table_bar) = (&mut bar.tip_sums[..], &mut bar.cells.transfers[..]);
            for (turn, port) in if gradient { self.tips() } else { &[] }.iter().enumerate() {
                let entering_bar = space.vector(entering_bar, port.slot());
                view.entering_tip_back(
                    (port.source(), cells[port.task()] as usize, turn),
                    entering_bar,
                    tips_bar,
                );
            }
            let tasks = tape.is_direct.len();
            let (is_direct, feet, fallen) =
                (&tape.is_direct[..], &tape.cells[..tasks], &tape.fallen[..tasks * space.lanes()]);
            let tasks_bar = &mut tasks_bar[..tasks * space.lanes()];
            let (mut between, mut between_bar) = (Room::<S>::new(space, 1), Room::<S>::new(space, 1));
            for port in self.edges().iter().filter(|port| !is_direct[port.source()]) {
                let (from, to) = (feet[port.source()] as usize, cells[port.task()] as usize);
                let (fallen, fallen_bar) =
                    (space.vector(fallen, port.source()), space.vector_mut(tasks_bar, port.source()));
                between_bar.copy_from_slice(space.vector(entering_bar, port.slot()));
                let (first, second) = if WHOLE {
                    (view.transfers.between(from, to), 0)
                } else {
                    view.transfers.route(from, to)
                };
                if !WHOLE {
                    let entering_bar = space.vector(entering_bar, port.slot());
                    multiply_transposed(space, view.transfer(second), entering_bar, &mut between_bar);
                    if gradient {
                        multiply(space, view.transfer(first), fallen, &mut between);
                        add_outer(space, space.matrix_mut(table_bar, second), entering_bar, &between);
                    }
                }
                multiply_transposed(space, view.transfer(first), &between_bar, fallen_bar);
                if gradient {
                    add_outer(space, space.matrix_mut(table_bar, first), &between_bar, fallen);
                }
            }
        });
    }

    #[inline(never)]
    fn evaluate_back(
        &mut self,
        inputs_bar: &mut InputsBar<S>,
        (below, fallen_bar): (&[S::Lanes], &[S::Lanes]),
        bar: &mut FlowGradient<S>,
    ) {
        vectorized!(self.flow.space, {
            let (view, bundle, count) = (self.flow.view(), Bundle(self.flow.space), self.bundles());
            let (entering, arrived_bar) =
                (self.entering.sides(self.batch), inputs_bar.arrived.sides(self.batch));
            let matrices_bar = &mut self.matrices[..2 * count * bundle.square()];
            let (mut row, mut column) = (Room::<_>::new(bundle, 1), Room::<_>::new(bundle, 1));
            for index in 0..count {
                let rise_bar = bundle.matrix_mut(matrices_bar, 2 * index);
                let sides = [0, 1].map(|side| {
                    [bundle.vector(arrived_bar[side], index), bundle.vector(entering[side], index)]
                });
                outer_sum(bundle, sides, rise_bar);
                bundle.read(fallen_bar, index, &mut column);
                bundle.read(below, index, &mut row);
                outer_sum(bundle, [[&column, &row]], bundle.matrix_mut(matrices_bar, 2 * index + 1));
            }
            let ages = &self.block.ages[self.batch.tasks.start..];
            for (tasks, cell) in &self.runs {
                view.matrices(*cell).back(
                    (ages, tasks.clone()),
                    (matrices_bar, &mut inputs_bar.powers),
                    &mut bar.cells.matrices,
                );
            }
        });
    }

    /// After `carry_back`: the derivative for a shared tip, whose vector is `tip`, at the present.
    #[inline(always)]
    pub fn tip_bar<'p>(
        &mut self,
        port: Port,
        tip: &[S::Lanes],
        inputs_bar: &'p mut InputsBar<S>,
        bar: &mut FlowGradient<S>,
    ) -> &'p [S::Lanes] {
        let top = self.spot(port.task());
        let (entering_bar, arrived_bar) = (inputs_bar.entering.at(port), inputs_bar.arrived.at(port));
        if self.matrices.is_empty() {
            self.flow.walk((Spot::default(), top), tip, true, &mut self.walk);
            self.flow.walk_back(arrived_bar, &mut self.walk, bar);
            return arrived_bar;
        }
        self.flow.view().back_to_present(top.cell, entering_bar, [&mut self.room, arrived_bar]);
        entering_bar
    }
}
