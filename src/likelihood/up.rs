//! The pass up through one block, towards the root.

use std::ops::Range;

use super::carrier::{Carrier, spot};
use super::evaluation::Class;
use super::nodes::{Fossil, Join, normalise};
use super::schedule::{Block, Task};
use super::steps::Action;
use super::tape::Tape;
use crate::error::Result;
use crate::flow::Spot;
use crate::vector::algebra::{multiply, scale};
use crate::vector::{Space, vectorized};
use crate::workers::Workers;

impl<S: Space> Class<'_, S> {
    /// Returns the sum of the exponents taken out, or nothing if some entry came near underflow.
    pub fn pass_up(
        &self,
        block: &Block,
        messages: &[S::Lanes],
        tape: &mut Tape<S>,
        workers: &Workers,
    ) -> Result<Option<i64>> {
        let (flow, space) = (&self.flow, self.flow.space);
        let (mut carrier, mut room) =
            (Carrier::new(flow, &block.tasks, block.largest_batch), flow.survival.event_room());
        tape.is_direct.clear();
        tape.is_direct.resize(block.tasks.len(), false);
        block.exports.iter().for_each(|&task| tape.is_direct[task as usize] = true);
        vectorized!(space, {
            let (locator, lanes) = (flow.locator(), space.lanes());
            let mut exponent = 0;
            for batch in &block.batches {
                for (cell, task) in
                    tape.cells[batch.tasks.clone()].iter_mut().zip(&block.tasks[batch.tasks.clone()])
                {
                    *cell = locator.cell(task.age, task.bucket) as u32;
                }
                carrier.gather(batch, tape);
                let batch = &batch.tasks;
                self.pace(batch, workers)?;
                carrier.walk(batch.start, tape);
                let arrived = &carrier.ports.arrived[..2 * batch.len() * lanes];
                if !flow.keeps(arrived) {
                    return Ok(None);
                }
                let (tasks, cells, vectors) = (
                    &block.tasks[batch.clone()],
                    &tape.cells[batch.clone()],
                    batch.start * lanes..batch.end * lanes,
                );
                let (below, fallen) = (&mut tape.below[vectors.clone()], &mut tape.fallen[vectors]);
                self.act((tasks, cells), arrived, (messages, &mut room), below);
                let (matrices, factors) = (&carrier.matrices[..], &mut tape.factors[batch.clone()]);
                for (index, factor) in factors.iter_mut().enumerate() {
                    let (below, fallen) = (space.vector_mut(below, index), space.vector_mut(fallen, index));
                    // The product need not wait for the factor.
                    if !matrices.is_empty() {
                        multiply(space, space.matrix(matrices, 2 * index + 1), below, fallen);
                    }
                    let taken_out;
                    (taken_out, *factor) = normalise(space, below);
                    scale(fallen, space.splat(*factor));
                    exponent += taken_out;
                }
            }
            Ok(Some(exponent))
        })
    }

    /// Looks for an interruption often enough, but not so often that it costs anything.
    #[inline(always)]
    pub fn pace(&self, batch: &Range<usize>, workers: &Workers) -> Result<()> {
        if S::SMALL && self.flow.view().has_matrices && batch.start > 0 { Ok(()) } else { workers.check() }
    }

    /// The rates of splits at an age.
    #[inline(always)]
    pub fn split_rates<'r>(&'r self, spot: Spot, room: &'r mut [S::Lanes]) -> &'r [S::Lanes] {
        match &self.steady_rates {
            Some(rates) => rates,
            None => self.flow.survival.event_rates(self.flow.epoch(spot.cell), spot.age, room),
        }
    }

    /// The rates of splits, if they are the same at all ages and keep the state.
    #[inline(always)]
    pub fn plain_rates(&self) -> Option<&[S::Lanes]> {
        let rates = self.steady_rates.as_deref().filter(|_| self.flow.survival.structure.pairs.is_empty())?;
        Some(self.flow.space.vector(rates, 0))
    }

    pub fn fossil(&self, task: &Task, spot: Spot) -> Fossil<'_, S> {
        let place = (self.flow.epoch(spot.cell), spot.age);
        Fossil::new(self, task.inputs[1] as usize, place, task.action == Action::Ancestor)
    }

    /// Makes the vectors of a batch from those that arrived.
    #[inline(always)]
    fn act(
        &self,
        (tasks, cells): (&[Task], &[u32]),
        arrived: &[S::Lanes],
        (messages, room): (&[S::Lanes], &mut [S::Lanes]),
        below: &mut [S::Lanes],
    ) {
        let (space, pairs) = (self.flow.space, &self.flow.survival.structure.pairs[..]);
        if let Some(rates) = self.plain_rates().filter(|_| tasks[0].action == Action::Join) {
            for index in 0..tasks.len() {
                Join::at(space, &[], rates, arrived, index).apply(space.vector_mut(below, index));
            }
            return;
        }
        for (index, task) in tasks.iter().enumerate() {
            let (out, lineage) = (space.vector_mut(below, index), space.vector(arrived, 2 * index));
            match task.action {
                Action::Join => {
                    Join::at(space, pairs, self.split_rates(spot(tasks, cells, index), room), arrived, index)
                        .apply(out)
                }
                Action::Pass => out.copy_from_slice(lineage),
                Action::Import => out.copy_from_slice(space.vector(messages, task.inputs[1] as usize)),
                Action::Tip => self.tips.living(task.inputs[1] as usize, out),
                Action::Fossil | Action::Ancestor => {
                    self.fossil(task, spot(tasks, cells, index)).vector(out);
                    if task.action == Action::Ancestor {
                        for (out, &lineage) in out.iter_mut().zip(lineage) {
                            *out = *out * lineage;
                        }
                    }
                }
            }
        }
    }
}
