//! The pass back through one block, away from the root.
//!
//! The derivative of the log-likelihood for a node's vector is the likelihood of all that lies outside the
//! node's clade. So the one pass gives both the gradient and the marginal states.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use super::carrier::{Carrier, Ports, spot};
use super::evaluation::{Class, ClassGradient};
use super::nodes::Join;
use super::schedule::{Block, SHARED};
use super::solution::Vectors;
use super::steps::{Action, NONE};
use super::tape::{Tape, make_room};
use crate::error::Result;
use crate::vector::algebra::{add, dot, multiply_transposed, scale};
use crate::vector::{Real, Room, Space, entries, vectorized};
use crate::workers::Workers;

/// The bits of a float for each node and state. Threads write to different nodes.
pub type Marginals = [AtomicU64];

/// What the pass back is for.
#[derive(Clone, Copy)]
pub enum Record<'a, S: Space> {
    Gradient,
    Marginals(&'a Marginals),
    Vectors(&'a Mutex<Vectors<S>>),
}

/// Passes back through blocks of one class, and gathers their derivatives.
pub struct Returner<'a, S: Space> {
    class: &'a Class<'a, S>,
    record: Record<'a, S>,
    pub bar: ClassGradient<S>,
    /// By task: the derivative for its fallen vector, or for that at its node if it was taken from there.
    tasks_bar: Vec<S::Lanes>,
    /// By task of a batch: the derivative for the vector that it made.
    made_bar: Vec<S::Lanes>,
    rates: Vec<S::Lanes>,
    rates_bar: Vec<S::Lanes>,
}

impl<'a, S: Space> Returner<'a, S> {
    pub fn new(class: &'a Class<'a, S>, record: Record<'a, S>) -> Self {
        let (bar, rates) = (class.blank_gradient(), class.flow.survival.event_room());
        Self {
            class,
            record,
            bar,
            tasks_bar: Vec::new(),
            made_bar: Vec::new(),
            rates_bar: rates.clone(),
            rates,
        }
    }

    /// Returns the derivatives for the block's imports.
    pub fn pass_back(
        &mut self,
        block: &Block,
        tape: &Tape<S>,
        messages_bar: &[S::Lanes],
        workers: &Workers,
    ) -> Result<Vec<S::Lanes>> {
        let (class, space) = (self.class, self.class.flow.space);
        make_room(&mut self.tasks_bar, block.tasks.len() * space.lanes(), space.zero());
        make_room(&mut self.made_bar, block.largest_batch * space.lanes(), space.zero());
        for (index, &task) in block.exports.iter().enumerate() {
            let message_bar = space.vector(messages_bar, block.first_message + index);
            space.vector_mut(&mut self.tasks_bar, task as usize).copy_from_slice(message_bar);
        }
        let mut carrier = Carrier::new(&class.flow, &block.tasks, block.largest_batch);
        let (mut ports_bar, mut imports_bar) =
            (Ports::new(space, block.largest_batch), space.zeros(block.imports));
        tape.fetch(space, &block.tasks);
        vectorized!(space, {
            for whole in block.batches.iter().rev() {
                let batch = &whole.tasks;
                class.pace(batch, workers)?;
                carrier.gather(whole, tape);
                carrier.recall(batch.start, tape);
                self.fall_back((block, batch, tape), &carrier.matrices);
                self.act_back(
                    (block, batch, tape),
                    (&carrier.ports.arrived, &mut ports_bar.arrived),
                    &mut imports_bar,
                );
                if let Record::Vectors(vectors) = self.record {
                    self.record_edges(
                        vectors,
                        (block, batch, tape),
                        &carrier.ports.arrived,
                        &ports_bar.arrived,
                    );
                }
                let bar = (&mut self.bar.flow, matches!(self.record, Record::Gradient));
                carrier.carry_back((whole, tape), (&mut ports_bar, &mut self.tasks_bar), bar);
                if let Record::Marginals(marginals) = self.record {
                    self.record_tips(marginals, (block, batch, tape), &mut carrier, &mut ports_bar);
                }
            }
            Ok(imports_bar)
        })
    }

    /// Fills `made_bar`.
    #[inline(always)]
    fn fall_back(&mut self, (block, batch, tape): Place<S>, matrices: &[S::Lanes]) {
        let (space, tasks_bar, made_bar) =
            (self.class.flow.space, &self.tasks_bar[..], &mut self.made_bar[..]);
        for (index, task) in batch.clone().enumerate() {
            let (task_bar, below_bar) = (space.vector(tasks_bar, task), space.vector_mut(made_bar, index));
            if tape.is_direct[task] {
                below_bar.copy_from_slice(task_bar);
            } else {
                multiply_transposed(space, space.matrix(matrices, 2 * index + 1), task_bar, below_bar);
            }
            if let Record::Marginals(marginals) = self.record {
                self.class.record(
                    marginals,
                    block.nodes[task].own,
                    space.vector(&tape.below, task),
                    below_bar,
                );
            }
            scale(below_bar, space.splat(tape.factors[task]));
        }
    }

    #[inline(always)]
    fn act_back(
        &mut self,
        (block, batch, tape): Place<S>,
        (arrived, arrived_bar): (&[S::Lanes], &mut [S::Lanes]),
        imports_bar: &mut [S::Lanes],
    ) {
        let (class, space, survival) = (self.class, self.class.flow.space, &self.class.flow.survival);
        let (tasks, cells, lanes) = (&block.tasks[batch.clone()], &tape.cells[batch.clone()], space.lanes());
        let (made_bar, rates_bar, bar) = (&mut self.made_bar[..], &mut self.rates_bar[..], &mut self.bar);
        let is_join = tasks[0].action == Action::Join;
        if let Some(rates) = class.plain_rates().filter(|_| is_join) {
            let mut births_bar = Room::<S>::new(space, 1);
            for index in 0..tasks.len() {
                let daughters_bar = &mut arrived_bar[2 * index * lanes..][..2 * lanes];
                Join::at(space, &[], rates, arrived, index).back(
                    space.vector(made_bar, index),
                    daughters_bar,
                    &mut births_bar,
                );
            }
            add(rates_bar, &births_bar);
        } else {
            for (index, task) in tasks.iter().enumerate() {
                let (out_bar, spot) = (space.vector_mut(made_bar, index), spot(tasks, cells, index));
                let inputs_bar = &mut arrived_bar[2 * index * lanes..][..2 * lanes];
                inputs_bar.fill(space.zero());
                match task.action {
                    Action::Join => {
                        let rates = class.split_rates(spot, &mut self.rates);
                        Join::at(space, &survival.structure.pairs, rates, arrived, index)
                            .back(out_bar, inputs_bar, rates_bar);
                        if class.steady_rates.is_none() {
                            survival.event_rates_back(
                                class.flow.epoch(spot.cell),
                                spot.age,
                                rates_bar,
                                &mut bar.flow.survival,
                            );
                            rates_bar.fill(space.zero());
                        }
                    }
                    Action::Pass => inputs_bar[..lanes].copy_from_slice(out_bar),
                    Action::Import => {
                        space.vector_mut(imports_bar, batch.start + index).copy_from_slice(out_bar)
                    }
                    Action::Tip => class.tips.living_back(
                        task.inputs[1] as usize,
                        out_bar,
                        &mut bar.tips,
                        &mut bar.flow.survival.constants,
                    ),
                    Action::Fossil => class.fossil(task, spot).back(out_bar, bar),
                    Action::Ancestor => {
                        let fossil = class.fossil(task, spot);
                        fossil.vector(&mut inputs_bar[..lanes]);
                        for (lane, &lineage) in space.vector(arrived, 2 * index).iter().enumerate() {
                            inputs_bar[lane] = inputs_bar[lane] * out_bar[lane];
                            out_bar[lane] = out_bar[lane] * lineage;
                        }
                        fossil.back(out_bar, bar);
                    }
                }
            }
        }
        if is_join && class.steady_rates.is_some() && !survival.structure.layout.is_mk() {
            survival.event_rates_back(0, 0.0, rates_bar, &mut bar.flow.survival);
            rates_bar.fill(space.zero());
        }
    }

    fn record_edges(
        &self,
        vectors: &Mutex<Vectors<S>>,
        (block, batch, tape): Place<S>,
        arrived: &[S::Lanes],
        arrived_bar: &[S::Lanes],
    ) {
        let (class, space) = (self.class, self.class.flow.space);
        let mut vectors = vectors.lock().unwrap_or_else(PoisonError::into_inner);
        for port in 0..2 * batch.len() {
            let (task, node) =
                (&block.tasks[batch.start + port / 2], block.nodes[batch.start + port / 2].inputs[port % 2]);
            if node != NONE {
                let below = match task.inputs[port % 2] {
                    input @ SHARED.. => space.vector(class.tips.listed(), (input - SHARED) as usize),
                    input => space.vector(&tape.below, input as usize),
                };
                let found = [below, space.vector(arrived, port), space.vector(arrived_bar, port)];
                vectors.record(class, (node as usize, block.class), task.age, found);
            }
        }
    }

    /// A shared tip has no task of its own.
    #[inline(always)]
    fn record_tips(
        &mut self,
        marginals: &Marginals,
        (block, batch, tape): Place<S>,
        carrier: &mut Carrier<S>,
        ports_bar: &mut Ports<S::Lanes>,
    ) {
        let (class, space) = (self.class, self.class.flow.space);
        for side in 0..block.tasks[batch.start].action.arrivals() {
            for (index, task) in batch.clone().enumerate() {
                let Some(kind) = block.tasks[task].inputs[side].checked_sub(SHARED) else { continue };
                let (node, tip) =
                    (block.nodes[task].inputs[side], space.vector(class.tips.listed(), kind as usize));
                if let Some(state) = class.only_states[kind as usize] {
                    marginals[node as usize * class.states() + state]
                        .store(1f64.to_bits(), Ordering::Relaxed);
                } else {
                    let top = (2 * index + side, spot(&block.tasks, &tape.cells, task));
                    class.record(
                        marginals,
                        node,
                        tip,
                        carrier.tip_bar(top, tip, ports_bar, &mut self.bar.flow),
                    );
                }
            }
        }
    }
}

/// A batch in its block.
type Place<'p, S> = (&'p Block, &'p Range<usize>, &'p Tape<S>);

impl<S: Space> Class<'_, S> {
    #[inline(always)]
    fn record(&self, marginals: &Marginals, node: u32, inside: &[S::Lanes], outside: &[S::Lanes]) {
        if node == NONE {
            return;
        }
        // The sum is 1 but for rounding.
        let share = 1.0 / dot(inside, outside).to_f64();
        let row = &marginals[node as usize * self.states()..][..self.states()];
        for (state, entry) in row.iter().enumerate().take(self.flow.space.width()) {
            let joint = (entries(inside)[state] * entries(outside)[state]).to_f64() * share;
            entry.store(if joint < 0.0 { 0 } else { joint.to_bits() }, Ordering::Relaxed);
        }
    }
}
