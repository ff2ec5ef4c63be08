//! The pass back through one block, away from the root.
//!
//! The derivative of the log-likelihood for a node's vector is the likelihood of all that lies outside the
//! node's clade. So the one pass gives both the gradient and the marginal states.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use super::evaluation::{Class, ClassGradient};
use super::nodes::Join;
use super::schedule::{Block, SHARED, Task};
use super::solution::Vectors;
use super::steps::{Action, NONE};
use super::tape::{Tape, make_room};
use super::up::{Trail, pace, rarely};
use crate::error::Result;
use crate::flow::{Arrival, Spot, Station, Walk};
use crate::vector::algebra::{dot, scale};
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
    vectors_bar: Vec<S::Lanes>,
    has_fallen: Vec<bool>,
    walks: [Walk<S::Lanes>; 2],
    /// Room for vectors that are handed to functions which are not inlined.
    spare: Vec<S::Lanes>,
}

impl<'a, S: Space> Returner<'a, S> {
    pub fn new(class: &'a Class<'a, S>, record: Record<'a, S>) -> Self {
        let (bar, spare) = (class.blank_gradient(), class.flow.space.zeros(2));
        Self { class, record, bar, vectors_bar: Vec::new(), has_fallen: Vec::new(), walks: Default::default(), spare }
    }

    /// Returns the derivatives for the block's imports.
    pub fn pass_back(&mut self, block: &Block, tape: &Tape<S>, messages_bar: &[S::Lanes], workers: &Workers) -> Result<Vec<S::Lanes>> {
        let (class, space, tasks) = (self.class, self.class.flow.space, &block.tasks[..]);
        make_room(&mut self.vectors_bar, tasks.len() * space.lanes(), space.zero());
        make_room(&mut self.has_fallen, tasks.len(), false);
        for (index, &task) in block.exports.iter().enumerate() {
            let message_bar = space.vector(messages_bar, block.first_message + index);
            space.vector_mut(&mut self.vectors_bar, task as usize).copy_from_slice(message_bar);
            self.has_fallen[task as usize] = false;
        }
        workers.check()?;
        // Each copy of the loop leaves out the work of the other.
        match self.record {
            Record::Gradient => vectorized!(space, { self.take_tasks::<true>(block, tape, workers) })?,
            _ => vectorized!(space, { self.take_tasks::<false>(block, tape, workers) })?,
        }
        Ok(self.vectors_bar[..block.imports * class.flow.space.lanes()].to_vec())
    }

    #[inline(always)]
    fn take_tasks<const GRADIENT: bool>(&mut self, block: &Block, tape: &Tape<S>, workers: &Workers) -> Result<()> {
        let (class, space, tasks) = (self.class, self.class.flow.space, &block.tasks[..]);
        let (survival, size) = (&class.flow.survival, tasks.len() * space.lanes());
        let trail = Trail { tasks, cells: &tape.cells[..tasks.len()], below: &tape.below[..size], fallen: &tape.fallen[..size] };
        let (mut station, mut out_bar) = (Station::new(&class.flow), Room::<S>::new(space, 1));
        let (mut left, mut right) = (Arrival::new(space), Arrival::new(space));
        let (mut left_bar, mut right_bar) = (Arrival::new(space), Arrival::new(space));
        let (mut room, mut rates_bar) = (survival.event_room(), survival.event_room());
        let (pairs, steady_rates) = (&survival.structure.pairs[..], class.steady_rates.as_deref());
        for (index, task) in tasks.iter().enumerate().rev() {
            let (spot, below) = (trail.spot(index), space.vector(trail.below, index));
            station.move_to(spot);
            if GRADIENT {
                station.start_back();
            }
            if self.has_fallen[index] {
                station.leave_back(below, space.vector(&self.vectors_bar, index), &mut out_bar);
            } else {
                out_bar.copy_from_slice(space.vector(&self.vectors_bar, index));
            }
            if !GRADIENT && let Record::Marginals(marginals) = self.record {
                class.record(marginals, block.nodes[index].own, below, &out_bar);
            }
            scale(&mut out_bar, space.splat(tape.factors[index]));
            if task.action.arrivals() > 0 {
                class.arrive(&station, task.inputs[0], trail, (&mut self.walks[0], true), &mut left);
            }
            if task.action == Action::Join {
                class.arrive(&station, task.inputs[1], trail, (&mut self.walks[1], true), &mut right);
                let rates = steady_rates.unwrap_or_else(#[inline(always)] || class.split_rates(spot, &mut room));
                let join = Join { space, pairs, rates, left: &left.vector, right: &right.vector };
                join.back(&out_bar, [&mut left_bar.vector, &mut right_bar.vector], &mut rates_bar);
                if GRADIENT && steady_rates.is_none() {
                    survival.event_rates_back(class.flow.epoch(spot.cell), spot.age, &rates_bar, &mut self.bar.flow.survival);
                    rates_bar.fill(space.zero());
                }
                self.arrive_back::<GRADIENT>(&mut station, (block, index, 1), trail, (&right, &mut right_bar));
            } else {
                self.act_back((index, task), spot, &out_bar, (&left.vector, &mut left_bar.vector));
            }
            if task.action.arrivals() > 0 {
                self.arrive_back::<GRADIENT>(&mut station, (block, index, 0), trail, (&left, &mut left_bar));
            }
            if GRADIENT {
                station.finish_back(&mut self.bar.flow);
            }
            pace(&station, index, workers)?;
        }
        if GRADIENT && steady_rates.is_some() && !survival.structure.layout.is_mk() {
            survival.event_rates_back(0, 0.0, &rates_bar, &mut self.bar.flow.survival);
        }
        Ok(())
    }

    #[inline(always)]
    fn act_back(
        &mut self,
        (index, task): (usize, &Task),
        spot: Spot,
        out_bar: &[S::Lanes],
        (arrived, arrived_bar): (&[S::Lanes], &mut [S::Lanes]),
    ) {
        let (class, space) = (self.class, self.class.flow.space);
        let (own_bar, own) = self.spare[..2 * space.lanes()].split_at_mut(space.lanes());
        own_bar.copy_from_slice(out_bar);
        match task.action {
            Action::Join | Action::Pass => arrived_bar.copy_from_slice(out_bar),
            Action::Import => space.vector_mut(&mut self.vectors_bar, index).copy_from_slice(out_bar),
            Action::Tip => {
                let ClassGradient { flow, tips } = &mut self.bar;
                class.tips.living_back(task.inputs[1] as usize, own_bar, tips, &mut flow.survival.constants);
            }
            Action::Fossil | Action::Ancestor => {
                rarely(true);
                let fossil = class.fossil(task, spot);
                if task.action == Action::Ancestor {
                    fossil.vector(own);
                    for lane in 0..space.lanes() {
                        arrived_bar[lane] = own[lane] * out_bar[lane];
                        own_bar[lane] = arrived[lane] * out_bar[lane];
                    }
                }
                fossil.back(own_bar, &mut self.bar);
            }
        }
    }

    /// Takes the derivative for one input of a task down its edge.
    #[inline(always)]
    fn arrive_back<const GRADIENT: bool>(
        &mut self,
        station: &mut Station<S>,
        (block, index, side): (&Block, usize, usize),
        trail: Trail<S::Lanes>,
        (arrival, arrival_bar): (&Arrival<S>, &mut Arrival<S>),
    ) {
        let (class, space, input) = (self.class, self.class.flow.space, trail.tasks[index].inputs[side]);
        let (task, kind) = (input as usize, input.wrapping_sub(SHARED) as usize);
        if !GRADIENT && let Record::Vectors(vectors) = self.record && block.nodes[index].inputs[side] != NONE {
            let below = if input < SHARED { space.vector(trail.below, task) } else { space.vector(class.tips.listed(), kind) };
            let (above, outside) = self.spare[..2 * space.lanes()].split_at_mut(space.lanes());
            above.copy_from_slice(&arrival.vector);
            outside.copy_from_slice(&arrival_bar.vector);
            let node = (block.nodes[index].inputs[side] as usize, block.class);
            let mut vectors = vectors.lock().unwrap_or_else(PoisonError::into_inner);
            vectors.record(class, node, station.spot.age, [below, above, outside]);
        }
        if input < SHARED {
            let (from, vector_bar) = (trail.cells[task] as usize, space.vector_mut(&mut self.vectors_bar, task));
            self.has_fallen[task] = station.is_far(from);
            if station.is_far(from) {
                let fallen = (space.vector(trail.fallen, task), vector_bar);
                station.transfer_back(from, fallen, (arrival, arrival_bar), GRADIENT.then_some(&mut self.bar.flow));
            } else {
                rarely(S::SMALL);
                vector_bar.copy_from_slice(&arrival_bar.vector);
                class.flow.walk_back(vector_bar, &mut self.walks[side], &mut self.bar.flow);
            }
        } else if GRADIENT {
            station.tip_back(kind, (arrival, arrival_bar), &mut self.bar.flow);
        } else if let Record::Marginals(marginals) = self.record {
            // A shared tip has no task of its own.
            let (node, tip) = (block.nodes[index].inputs[side], space.vector(class.tips.listed(), kind));
            if let Some(state) = class.only_states[kind] {
                return marginals[node as usize * class.states() + state].store(1f64.to_bits(), Ordering::Relaxed);
            }
            let tip_bar = space.vector_mut(&mut self.spare, 0);
            if station.has_matrices() {
                station.tip_to_present((arrival, arrival_bar), tip_bar);
            } else {
                tip_bar.copy_from_slice(&arrival_bar.vector);
                class.flow.walk((Spot::default(), station.spot), tip, true, &mut self.walks[side]);
                class.flow.walk_back(tip_bar, &mut self.walks[side], &mut self.bar.flow);
            }
            class.record(marginals, node, tip, tip_bar);
        }
    }
}

impl<S: Space> Class<'_, S> {
    #[inline(always)]
    fn record(&self, marginals: &Marginals, node: u32, inside: &[S::Lanes], outside: &[S::Lanes]) {
        if node == NONE {
            return;
        }
        // The sum is 1 but for rounding.
        let share = 1.0 / dot(inside, outside).to_f64();
        let row = &marginals[node as usize * self.states()..][..self.states()];
        for state in 0..self.flow.space.width().min(row.len()) {
            let joint = entries(inside)[state] * entries(outside)[state];
            row[state].store((joint.to_f64() * share).to_bits(), Ordering::Relaxed);
        }
    }
}
