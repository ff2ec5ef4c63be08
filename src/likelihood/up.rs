//! The pass up through one block, towards the root.

use super::evaluation::Class;
use super::nodes::{Fossil, Join, normalise};
use super::schedule::{Block, SHARED, Task};
use super::steps::Action;
use super::tape::Tape;
use crate::error::Result;
use crate::flow::{Arrival, Spot, Station, Walk};
use crate::vector::algebra::is_safe;
use crate::vector::{Space, vectorized};
use crate::workers::Workers;

/// The tasks of a block, with what the tape holds for them.
#[derive(Clone, Copy)]
pub struct Trail<'a, L> {
    pub tasks: &'a [Task],
    pub cells: &'a [u32],
    pub below: &'a [L],
    pub fallen: &'a [L],
}

impl<L> Trail<'_, L> {
    #[inline(always)]
    pub fn spot(&self, task: usize) -> Spot {
        Spot { age: self.tasks[task].age, cell: self.cells[task] as usize }
    }
}

/// Looks for an interruption often enough, but not so often that it costs anything.
#[inline(always)]
pub fn pace<S: Space>(station: &Station<S>, task: usize, workers: &Workers) -> Result<()> {
    if !(S::SMALL && station.has_matrices()) && task.is_multiple_of(16) { workers.check() } else { Ok(()) }
}

impl<S: Space> Class<'_, S> {
    /// Returns the sum of the exponents taken out, or nothing if some entry came near underflow.
    pub fn pass_up(&self, block: &Block, messages: &[S::Lanes], tape: &mut Tape<S>, workers: &Workers) -> Result<Option<i64>> {
        let (flow, space, tasks) = (&self.flow, self.flow.space, &block.tasks[..]);
        let (mut walk, mut room) = (Walk::default(), flow.survival.event_room());
        workers.check()?;
        vectorized!(space, {
            let size = tasks.len() * space.lanes();
            let (cells, factors) = (&mut tape.cells[..tasks.len()], &mut tape.factors[..tasks.len()]);
            let (below, fallen) = (&mut tape.below[..size], &mut tape.fallen[..size]);
            for (cell, task) in cells.iter_mut().zip(tasks) {
                *cell = flow.locate(task.age, task.bucket) as u32;
            }
            let (mut station, mut left, mut right) = (Station::new(flow), Arrival::new(space), Arrival::new(space));
            let (pairs, steady_rates) = (&flow.survival.structure.pairs[..], self.steady_rates.as_deref());
            let (mut exponent, mut smallest) = (0, space.of(1.0));
            for (index, task) in tasks.iter().enumerate() {
                let trail = Trail { tasks, cells, below, fallen };
                station.move_to(trail.spot(index));
                if task.action.arrivals() > 0 {
                    self.arrive(&station, task.inputs[0], trail, (&mut walk, false), &mut left);
                    flow.watch(&left.vector, &mut smallest);
                }
                if task.action == Action::Join {
                    self.arrive(&station, task.inputs[1], trail, (&mut walk, false), &mut right);
                    flow.watch(&right.vector, &mut smallest);
                    let rates = steady_rates.unwrap_or_else(#[inline(always)] || self.split_rates(station.spot, &mut room));
                    Join { space, pairs, rates, left: &left.vector, right: &right.vector }.apply(space.vector_mut(below, index));
                } else {
                    self.act(task, station.spot, &left.vector, messages, space.vector_mut(below, index));
                }
                let taken_out;
                (taken_out, factors[index]) = normalise(space, space.vector_mut(below, index));
                exponent += taken_out;
                station.leave(space.vector(below, index), space.vector_mut(fallen, index));
                pace(&station, index, workers)?;
            }
            Ok(is_safe(space, smallest).then_some(exponent))
        })
    }

    /// Carries an input up to the station. With `keep`, a walk is left ready for the way back.
    #[inline(always)]
    pub fn arrive(
        &self,
        station: &Station<S>,
        input: u32,
        trail: Trail<S::Lanes>,
        (walk, keep): (&mut Walk<S::Lanes>, bool),
        arrival: &mut Arrival<S>,
    ) {
        let (space, task) = (self.flow.space, input as usize);
        if input >= SHARED {
            station.tip((input - SHARED) as usize, arrival);
        } else if station.is_far(trail.cells[task] as usize) {
            station.transfer(trail.cells[task] as usize, space.vector(trail.fallen, task), arrival);
        } else {
            rarely(S::SMALL);
            let above = self.flow.walk((trail.spot(task), station.spot), space.vector(trail.below, task), keep, walk);
            arrival.vector.copy_from_slice(space.vector(above, 0));
        }
    }

    /// The rates of splits, where they vary with age.
    #[inline(always)]
    pub fn split_rates<'r>(&'r self, spot: Spot, room: &'r mut [S::Lanes]) -> &'r [S::Lanes] {
        self.flow.survival.event_rates(self.flow.epoch(spot.cell), spot.age, room)
    }

    pub fn fossil(&self, task: &Task, spot: Spot) -> Fossil<'_, S> {
        let place = (self.flow.epoch(spot.cell), spot.age);
        Fossil::new(self, task.inputs[1] as usize, place, task.action == Action::Ancestor)
    }

    /// Makes the vector of a task that is no split.
    #[inline(always)]
    fn act(&self, task: &Task, spot: Spot, arrived: &[S::Lanes], messages: &[S::Lanes], out: &mut [S::Lanes]) {
        match task.action {
            Action::Join | Action::Pass => out.copy_from_slice(arrived),
            Action::Import => out.copy_from_slice(self.flow.space.vector(messages, task.inputs[1] as usize)),
            Action::Tip => self.tips.living(task.inputs[1] as usize, out),
            Action::Fossil | Action::Ancestor => {
                rarely(true);
                self.fossil(task, spot).vector(out);
                if task.action == Action::Ancestor {
                    for lane in 0..out.len() {
                        out[lane] = out[lane] * arrived[lane];
                    }
                }
            }
        }
    }
}

/// Tells the compiler that a branch is seldom taken, so that it keeps its registers for the others.
#[inline(always)]
pub fn rarely(is_rare: bool) {
    #[cold]
    fn cold() {}
    if is_rare {
        cold();
    }
}
