//! The pass back through one block, away from the root.
//!
//! The derivative of the log-likelihood for a node's vector is the likelihood of all that lies outside the
//! node's clade. So the one pass gives both the gradient and the marginal states.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use super::carrier::{Carrier, Inputs, clear_last};
use super::carrier_back::InputsBar;
use super::evaluation::{Class, ClassGradient};
use super::nodes::Join;
use super::schedule::{Batch, Block};
use super::solution::Vectors;
use super::steps::{Action, NONE};
use super::tape::{Tape, make_room};
use crate::error::Result;
use crate::vector::algebra::{dot, multiply_transposed, scale};
use crate::vector::{
    Bundle, MOST_PARTS, Pack, Packed, Real, Room, Space, entries, parts, parts_mut, prefetch, vectorized,
};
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
    made_bar: Vec<Packed<S>>,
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
        make_room(&mut self.tasks_bar, (block.tasks() + MOST_PARTS) * space.lanes(), space.zero());
        make_room(
            &mut self.made_bar,
            Bundle::<S>::needed(block.largest_batch) * space.lanes(),
            Bundle(space).zero(),
        );
        for (index, &task) in block.exports.iter().enumerate() {
            let message_bar = space.vector(messages_bar, block.first_message + index);
            space.vector_mut(&mut self.tasks_bar, task as usize).copy_from_slice(message_bar);
        }
        let (mut carrier, mut inputs_bar) = (Carrier::new(&class.flow, block), InputsBar::new(space, block));
        let mut imports_bar = space.zeros(block.imports);
        tape.fetch(space, block);
        vectorized!(space, {
            for batch in block.batches.iter().rev() {
                class.pace(&batch.tasks, workers)?;
                self.prepare_records(block, batch);
                carrier.gather(batch, tape);
                carrier.recall(tape);
                carrier.raise();
                self.fall_back(&carrier, tape);
                self.act_back(&carrier, &mut inputs_bar.arrived, &mut imports_bar);
                if let Record::Vectors(vectors) = self.record {
                    self.record_edges(vectors, (&carrier, tape), &inputs_bar.arrived);
                }
                let bar = (&mut self.bar.flow, matches!(self.record, Record::Gradient));
                carrier.carry_back(tape, (&mut inputs_bar, &mut self.tasks_bar), bar);
                if let Record::Marginals(marginals) = self.record {
                    self.record_tips(marginals, &mut carrier, &mut inputs_bar);
                }
            }
            Ok(imports_bar)
        })
    }

    /// The nodes of a batch lie all over the tables that record them.
    #[inline(always)]
    fn prepare_records(&self, block: &Block, batch: &Batch) {
        match self.record {
            Record::Gradient => {}
            Record::Marginals(marginals) => {
                for nodes in [&block.nodes[batch.tasks.clone()], &block.port_nodes[batch.tips.clone()]] {
                    nodes.iter().for_each(|&node| prefetch(marginals, node as usize * self.class.states()));
                }
            }
            Record::Vectors(vectors) => {
                let vectors = vectors.lock().unwrap_or_else(PoisonError::into_inner);
                for &node in &block.port_nodes[batch.tips.start..batch.edges.end] {
                    vectors.prepare(self.class.flow.space, node as usize);
                }
            }
        }
    }

    /// Fills `made_bar`, and leaves in `tasks_bar` only the derivatives for fallen vectors of this batch.
    #[inline(always)]
    fn fall_back(&mut self, carrier: &Carrier<S>, tape: &Tape<S>) {
        let (space, size, batch) = (self.class.flow.space, Bundle::<S>::SIZE, &carrier.batch.tasks);
        let (bundle, count, matrices) = (Bundle(space), carrier.bundles(), &carrier.matrices[..]);
        let (tasks_bar, made_bar) =
            (&mut self.tasks_bar[batch.start * space.lanes()..], &mut self.made_bar[..count * space.lanes()]);
        let (factors, is_direct) =
            (&tape.factors[batch.start..][..count * size], &tape.is_direct[batch.clone()]);
        tasks_bar[batch.len() * space.lanes()..][..size - 1].fill(space.zero());
        let mut room = Room::<_>::new(bundle, 1);
        for index in 0..if matrices.is_empty() { 0 } else { count } {
            let (below_bar, mut factor) = (bundle.vector_mut(made_bar, index), [space.zero(); MOST_PARTS]);
            for (part, factor) in factor[..size].iter_mut().enumerate() {
                *factor = space.splat(factors[index * size + part]);
            }
            bundle.read(tasks_bar, index, &mut room);
            multiply_transposed(bundle, bundle.matrix(matrices, 2 * index + 1), &room, below_bar);
            scale(below_bar, Pack::pack(&factor));
        }
        if matrices.is_empty() {
            clear_last(space, made_bar);
        }
        let made_bar = parts_mut::<S>(made_bar);
        for index in 0..if is_direct.iter().fold(false, |any, &one| any | one) { batch.len() } else { 0 } {
            if is_direct[index] {
                let (task_bar, below_bar) =
                    (space.vector_mut(tasks_bar, index), space.vector_mut(made_bar, index));
                below_bar.copy_from_slice(task_bar);
                scale(below_bar, space.splat(factors[index]));
                task_bar.fill(space.zero());
            }
        }
        if let Record::Marginals(marginals) = self.record {
            for (index, task) in batch.clone().enumerate() {
                let (inside, outside) = (space.vector(&tape.below, task), space.vector(made_bar, index));
                self.class.record(marginals, carrier.block.nodes[task], inside, outside);
            }
        }
    }

    #[inline(always)]
    fn act_back(&mut self, carrier: &Carrier<S>, arrived_bar: &mut Inputs<S>, imports_bar: &mut [S::Lanes]) {
        let (class, space, survival) = (self.class, self.class.flow.space, &self.class.flow.survival);
        let (rates_bar, bar, [left_bar, right_bar]) =
            (&mut self.rates_bar[..], &mut self.bar, arrived_bar.sides_mut(carrier.batch));
        let (batch, arrived) = (carrier.batch, carrier.arrived.sides(carrier.batch));
        if let Some(splits) = class.splits.as_ref().filter(|_| batch.action == Action::Join) {
            splits.back((arrived, &self.made_bar), [left_bar, right_bar], rates_bar);
            if !survival.structure.layout.is_mk() {
                survival.event_rates_back(0, 0.0, rates_bar, &mut bar.flow.survival);
            }
            rates_bar.fill(space.zero());
        } else {
            left_bar.fill(Bundle(space).zero());
            right_bar.fill(Bundle(space).zero());
            let (left_bar, right_bar) = (parts_mut::<S>(left_bar), parts_mut::<S>(right_bar));
            let (arrived, made_bar) = (arrived.map(parts::<S>), parts_mut::<S>(&mut self.made_bar));
            for index in 0..batch.tasks.len() {
                let (out_bar, spot) = (space.vector_mut(made_bar, index), carrier.spot(index));
                let lineage_bar = space.vector_mut(left_bar, index);
                match batch.action {
                    Action::Join => {
                        let rates = class.split_rates(spot, &mut self.rates);
                        Join::at(space, rates, arrived, index).with_changes(survival.structure).back(
                            out_bar,
                            [lineage_bar, space.vector_mut(right_bar, index)],
                            rates_bar,
                        );
                        survival.event_rates_back(
                            class.flow.epoch(spot.cell),
                            spot.age,
                            rates_bar,
                            &mut bar.flow.survival,
                        );
                        rates_bar.fill(space.zero());
                    }
                    Action::Pass => lineage_bar.copy_from_slice(out_bar),
                    Action::Import => {
                        space.vector_mut(imports_bar, batch.tasks.start + index).copy_from_slice(out_bar)
                    }
                    Action::Tip => class.tips.living_back(
                        carrier.subject(index),
                        out_bar,
                        &mut bar.tips,
                        &mut bar.flow.survival.constants,
                    ),
                    Action::Fossil => class.fossil(carrier, index).back(out_bar, bar),
                    Action::Ancestor => {
                        let fossil = class.fossil(carrier, index);
                        fossil.vector(lineage_bar);
                        for (lane, &lineage) in space.vector(arrived[0], index).iter().enumerate() {
                            lineage_bar[lane] = lineage_bar[lane] * out_bar[lane];
                            out_bar[lane] = out_bar[lane] * lineage;
                        }
                        fossil.back(out_bar, bar);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn record_edges(
        &self,
        vectors: &Mutex<Vectors<S>>,
        (carrier, tape): (&Carrier<S>, &Tape<S>),
        arrived_bar: &Inputs<S>,
    ) {
        let (class, space, Carrier { block, batch, .. }) = (self.class, self.class.flow.space, carrier);
        let mut vectors = vectors.lock().unwrap_or_else(PoisonError::into_inner);
        for (ports, sources) in [(&batch.tips, class.tips.listed()), (&batch.edges, &tape.below)] {
            for index in ports.clone().filter(|&index| block.port_nodes[index] != NONE) {
                let (port, node) = (block.ports[index], block.port_nodes[index] as usize);
                let above = space.vector(carrier.arrived.slots(), port.slot());
                let outside = space.vector(arrived_bar.slots(), port.slot());
                let found = [space.vector(sources, port.source()), above, outside];
                vectors.record(class, (node, block.class), carrier.spot(port.task()).age, found);
            }
        }
    }

    /// A shared tip has no task of its own.
    #[inline(always)]
    fn record_tips(
        &mut self,
        marginals: &Marginals,
        carrier: &mut Carrier<S>,
        inputs_bar: &mut InputsBar<S>,
    ) {
        let (class, nodes) = (self.class, &carrier.block.port_nodes[carrier.batch.tips.clone()]);
        for (&port, &node) in carrier.tips().iter().zip(nodes) {
            if let Some(state) = class.only_states[port.source()] {
                marginals[node as usize * class.states() + state].store(1f64.to_bits(), Ordering::Relaxed);
            } else {
                let tip = class.flow.space.vector(class.tips.listed(), port.source());
                class.record(
                    marginals,
                    node,
                    tip,
                    carrier.tip_bar(port, tip, inputs_bar, &mut self.bar.flow),
                );
            }
        }
    }
}

impl<S: Space> Class<'_, S> {
    #[inline(always)]
    fn record(&self, marginals: &Marginals, node: u32, inside: &[S::Lanes], outside: &[S::Lanes]) {
        if node == NONE {
            return;
        }
        // The sum is the factor that normalised `inside`, which can be past the largest float.
        let share = S::Real::from(1.0) / dot(inside, outside);
        let row = &marginals[node as usize * self.states()..][..self.states()];
        for (state, entry) in row.iter().enumerate().take(self.flow.space.width()) {
            let joint = (entries(inside)[state] * entries(outside)[state] * share).to_f64();
            entry.store(if joint < 0.0 { 0 } else { joint.to_bits() }, Ordering::Relaxed);
        }
    }
}
