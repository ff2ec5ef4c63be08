//! The pass back through one block, away from the root.
//!
//! The derivative of the log-likelihood for a node's vector is the likelihood of all that lies outside the
//! node's clade. So the one pass gives both the gradient and the marginal states.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use super::evaluation::{Class, ClassGradient};
use super::nodes::Join;
use super::schedule::{Batch, Block, TIP_SLOTS};
use super::solution::Vectors;
use super::steps::{Action, NONE};
use super::up::{Pacer, Tape, make_room};
use crate::error::Result;
use crate::flow::{BATCH, Carried, Carrier, Crossing, Edge, Reversed};
use crate::vector::algebra::{dot, scale};
use crate::vector::{Real, Space, entries, vectorized};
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
    reversed: &'a Reversed<S::Lanes>,
    record: Record<'a, S>,
    pub bar: ClassGradient<S>,
    carrier: Carrier<'a, S>,
    slots_bar: Vec<S::Lanes>,
    below_bar: Vec<S::Lanes>,
    rates: Vec<S::Lanes>,
    rates_bar: Vec<S::Lanes>,
}

impl<'a, S: Space> Returner<'a, S> {
    pub fn new(class: &'a Class<'a, S>, reversed: &'a Reversed<S::Lanes>, record: Record<'a, S>) -> Self {
        let (flow, space) = (&class.flow, class.flow.space);
        Self {
            class,
            reversed,
            record,
            bar: class.blank_gradient(),
            carrier: Carrier::new(flow),
            slots_bar: Vec::new(),
            below_bar: space.zeros(BATCH),
            rates: flow.survival.event_room(),
            rates_bar: flow.survival.event_room(),
        }
    }

    /// Returns the derivatives for the block's imports.
    pub fn pass_back(
        &mut self,
        block: &Block,
        tape: &mut Tape<S>,
        messages_bar: &[S::Lanes],
        workers: &Workers,
    ) -> Result<Vec<S::Lanes>> {
        let (class, space) = (self.class, self.class.flow.space);
        let lanes = space.lanes();
        make_room(&mut self.slots_bar, block.slots() * lanes, space.zero());
        for (index, &slot) in block.exports.iter().enumerate() {
            let message_bar = space.vector(messages_bar, block.first_message + index);
            space.vector_mut(&mut self.slots_bar, slot as usize).copy_from_slice(message_bar);
        }
        let mut pacer = Pacer::new(workers);
        vectorized!(space, {
            for batch in block.batches.iter().rev() {
                let (edges, crossings) =
                    (&block.edges[batch.steps.clone()], &tape.crossings[batch.steps.clone()]);
                let vectors = batch.steps.start * lanes..batch.steps.end * lanes;
                let (below, fallen) = (&tape.below[vectors.clone()], &tape.fallen[vectors.clone()]);
                let above_bar = &self.slots_bar[block.first_step() * lanes..][vectors];
                let below_bar = &mut self.below_bar[..below.len()];
                let bar = (&mut self.bar.flow, matches!(self.record, Record::Gradient));
                self.carrier.carry_back(
                    &Carried { edges, crossings, below, fallen },
                    self.reversed,
                    (above_bar, below_bar),
                    bar,
                );
                if let Record::Marginals(marginals) = self.record {
                    class.record(marginals, &block.nodes[batch.steps.clone()], below, below_bar);
                }
                for (vector_bar, &factor) in
                    below_bar.chunks_exact_mut(lanes).zip(&tape.factors[batch.steps.clone()])
                {
                    scale(vector_bar, space.splat(factor));
                }
                class.raise_tips(block, batch, crossings, &mut tape.slots);
                self.act_back(block, batch, crossings, &tape.slots);
                if let Record::Marginals(marginals) = self.record {
                    self.record_tips(marginals, block, batch, crossings);
                } else if let Record::Vectors(vectors) = self.record {
                    let mut vectors = vectors.lock().unwrap_or_else(PoisonError::into_inner);
                    vectors.record(class, (block, batch), tape, &self.slots_bar);
                } else {
                    for (tip, slot_bar) in
                        block.tips[batch.tips.clone()].iter().zip(self.slots_bar.chunks_exact(lanes))
                    {
                        let (cell, age) = (crossings[tip.step as usize].from, edges[tip.step as usize].age);
                        class.flow.tip_back(
                            tip.kind as usize,
                            cell as usize,
                            age,
                            slot_bar,
                            &mut self.bar.flow,
                        );
                    }
                }
                pacer.after(space, batch)?;
            }
            Ok(self.slots_bar[TIP_SLOTS * lanes..block.first_step() * lanes].to_vec())
        })
    }

    #[inline(always)]
    fn act_back(&mut self, block: &Block, batch: &Batch, crossings: &[Crossing], slots: &[S::Lanes]) {
        let (class, space, survival) = (self.class, self.class.flow.space, &self.class.flow.survival);
        let places = crossings.iter().zip(&block.edges[batch.steps.clone()]);
        let steps =
            self.below_bar.chunks_exact(space.lanes()).zip(&block.inputs[batch.steps.clone()]).zip(places);
        let (slots_bar, rates_bar) = (&mut self.slots_bar[..], &mut self.rates_bar[..]);
        match batch.action {
            Action::Join => {
                let (pairs, is_steady) = (&survival.structure.pairs[..], class.steady_rates.is_some());
                for ((out_bar, &[left, right]), (&crossing, edge)) in steps {
                    let inputs = [left as usize, right as usize];
                    let (left, right) = (space.vector(slots, inputs[0]), space.vector(slots, inputs[1]));
                    let rates = class.split_rates(crossing, edge.age, &mut self.rates);
                    Join { space, pairs, rates, left, right }.back(out_bar, (slots_bar, inputs), rates_bar);
                    if !is_steady {
                        let epoch = class.flow.epoch(crossing.from as usize);
                        survival.event_rates_back(epoch, edge.age, rates_bar, &mut self.bar.flow.survival);
                        rates_bar.fill(space.zero());
                    }
                }
                if is_steady && !survival.structure.layout.is_mk() {
                    survival.event_rates_back(0, 0.0, rates_bar, &mut self.bar.flow.survival);
                    rates_bar.fill(space.zero());
                }
            }
            Action::Pass => {
                for ((out_bar, &[child, _]), _) in steps {
                    space.vector_mut(slots_bar, child as usize).copy_from_slice(out_bar);
                }
            }
            Action::Tip => {
                let ClassGradient { flow, tips } = &mut self.bar;
                for ((out_bar, &[_, kind]), _) in steps {
                    class.tips.living_back(kind as usize, out_bar, tips, &mut flow.survival.constants);
                }
            }
            Action::Fossil | Action::Ancestor => {
                for ((out_bar, &[child, kind]), (&crossing, edge)) in steps {
                    let fossil = class.fossil(batch.action, kind, crossing, edge.age);
                    let mut fossil_bar = out_bar.to_vec();
                    if batch.action == Action::Ancestor {
                        let lineage_bar = space.vector_mut(slots_bar, child as usize);
                        fossil.vector(lineage_bar);
                        for (lane, &lineage) in space.vector(slots, child as usize).iter().enumerate() {
                            lineage_bar[lane] = lineage_bar[lane] * out_bar[lane];
                            fossil_bar[lane] = lineage * out_bar[lane];
                        }
                    }
                    fossil.back(&fossil_bar, &mut self.bar);
                }
            }
        }
    }

    /// Shared tips took no step, so those that may be in several states are carried back here.
    #[inline(always)]
    fn record_tips(&mut self, marginals: &Marginals, block: &Block, batch: &Batch, crossings: &[Crossing]) {
        let (class, space) = (self.class, self.class.flow.space);
        let (mut nodes, mut edges, mut cells) = (Vec::new(), Vec::new(), Vec::new());
        let (mut below, mut above_bar) = (Vec::new(), Vec::new());
        for (slot, index) in batch.tips.clone().enumerate() {
            let (tip, node) = (block.tips[index], block.tip_nodes[index]);
            if let Some(state) = class.only_states[tip.kind as usize] {
                marginals[node as usize * class.states() + state].store(1f64.to_bits(), Ordering::Relaxed);
                continue;
            }
            let parent = block.edges[batch.steps.start + tip.step as usize];
            nodes.push(node);
            edges.push(Edge { age: 0.0, top: parent.age, bucket: 0, top_bucket: parent.bucket });
            cells.push(Crossing { from: 0, to: crossings[tip.step as usize].from });
            below.extend_from_slice(space.vector(class.tips.listed(), tip.kind as usize));
            above_bar.extend_from_slice(space.vector(&self.slots_bar, slot));
        }
        for first in (0..nodes.len()).step_by(BATCH) {
            let part = first..nodes.len().min(first + BATCH);
            let vectors = part.start * space.lanes()..part.end * space.lanes();
            let below = &below[vectors.clone()];
            let carried = Carried {
                edges: &edges[part.clone()],
                crossings: &cells[part.clone()],
                below,
                fallen: below,
            };
            let bars = (&above_bar[vectors], &mut self.below_bar[..]);
            self.carrier.carry_back(&carried, self.reversed, bars, (&mut self.bar.flow, false));
            class.record(marginals, &nodes[part], below, &self.below_bar);
        }
    }
}

impl<S: Space> Class<'_, S> {
    #[inline(always)]
    fn record(&self, marginals: &Marginals, nodes: &[u32], below: &[S::Lanes], below_bar: &[S::Lanes]) {
        let (space, states) = (self.flow.space, self.states());
        for (index, &node) in nodes.iter().enumerate().filter(|&(_, &node)| node != NONE) {
            let (inside, outside) = (space.vector(below, index), space.vector(below_bar, index));
            // The sum is 1 but for rounding.
            let share = 1.0 / dot(inside, outside).to_f64();
            let row = &marginals[node as usize * states..][..states];
            for ((entry, &inside), &outside) in row.iter().zip(entries(inside)).zip(entries(outside)) {
                entry.store(((inside * outside).to_f64() * share).to_bits(), Ordering::Relaxed);
            }
        }
    }
}
