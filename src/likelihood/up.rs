//! The pass up through one block, towards the root.

use std::ops::Range;

use super::carrier::{Carrier, clear_last};
use super::evaluation::Class;
use super::nodes::{Fossil, Join};
use super::schedule::Block;
use super::steps::Action;
use super::tape::Tape;
use crate::error::Result;
use crate::flow::Spot;
use crate::vector::algebra::{magnitudes, multiply, scale};
use crate::vector::{Bundle, Lanes, Pack, Packed, Real, Room, Space, entries, parts, parts_mut, vectorized};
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
        let (flow, bundle) = (&self.flow, Bundle(self.flow.space));
        let (mut carrier, mut room) = (Carrier::new(flow, block), flow.survival.event_room());
        let mut made = bundle.zeros(Bundle::<S>::needed(block.largest_batch));
        tape.is_direct.clear();
        tape.is_direct.resize(block.tasks(), false);
        block.exports.iter().for_each(|&task| tape.is_direct[task as usize] = true);
        vectorized!(bundle, {
            let mut exponents = bundle.zero();
            for batch in &block.batches {
                self.pace(&batch.tasks, workers)?;
                carrier.gather(batch, tape);
                carrier.walk(tape);
                let is_raised = carrier.raise();
                for arrived in &carrier.arrived.sides(batch)[..batch.action.arrivals()] {
                    if !is_raised && !flow.keeps_bundles(arrived) {
                        return Ok(None);
                    }
                }
                let made = &mut made[..carrier.bundles() * bundle.lanes()];
                self.act(&carrier, (messages, &mut room), made);
                exponents += self.fall(&carrier, made, (batch.tasks.start, tape));
            }
            Ok(Some(exponents.total().to_f64() as i64 / S::PER_LANES as i64))
        })
    }

    /// Brings the largest entry of each vector near 1, and takes it to the end of its cell. Returns the
    /// sums of the exponents taken out.
    #[inline(always)]
    fn fall(
        &self,
        carrier: &Carrier<S>,
        made: &[Packed<S>],
        (first, tape): (usize, &mut Tape<S>),
    ) -> Packed<S> {
        let (bundle, count, size) = (Bundle(self.flow.space), carrier.bundles(), Bundle::<S>::SIZE);
        let (tasks, vectors) =
            (first..first + count * size, first * bundle.lanes()..(first + count * size) * bundle.lanes());
        let (below, fallen) = (&mut tape.below[vectors.clone()], &mut tape.fallen[vectors]);
        let (cells, factors) = (&mut tape.cells[tasks.clone()], &mut tape.factors[tasks]);
        let (mut exponents, mut room) = (bundle.zero(), Room::<_>::new(bundle, 1));
        let (made, matrices) = (&made[..count * bundle.lanes()], &carrier.matrices[..]);
        for index in 0..count {
            let made = bundle.vector(made, index);
            let (exponent, factor) = Pack::<S::Lanes>::scales(magnitudes(made));
            exponents += exponent;
            cells[index * size..][..size].copy_from_slice(&carrier.cells[index * size..][..size]);
            for (part, out) in factors[index * size..][..size].iter_mut().enumerate() {
                *out = entries(&[factor])[part * S::PER_LANES];
            }
            // The product need not wait for the factor.
            if !matrices.is_empty() {
                multiply(bundle, bundle.matrix(matrices, 2 * index + 1), made, &mut room);
                scale(&mut room, factor);
                bundle.write(&room, fallen, index);
            }
            room.copy_from_slice(made);
            scale(&mut room, factor);
            bundle.write(&room, below, index);
        }
        exponents
    }

    /// Looks for an interruption often enough, but not so often that it costs anything.
    #[inline(always)]
    pub fn pace(&self, batch: &Range<usize>, workers: &Workers) -> Result<()> {
        if S::SMALL && self.flow.view().has_matrices && batch.start > 0 { Ok(()) } else { workers.check() }
    }

    /// The rates of splits at an age.
    #[inline(always)]
    pub fn split_rates<'r>(&'r self, spot: Spot, room: &'r mut [S::Lanes]) -> &'r [S::Lanes] {
        self.flow.survival.event_rates(self.flow.epoch(spot.cell), spot.age, room)
    }

    /// That of a task of the batch.
    pub fn fossil(&self, carrier: &Carrier<S>, task: usize) -> Fossil<'_, S> {
        let spot = carrier.spot(task);
        let place = (self.flow.epoch(spot.cell), spot.age);
        Fossil::new(self, carrier.subject(task), place, carrier.batch.action == Action::Ancestor)
    }

    /// Makes the vectors of a batch from those that arrived.
    #[inline(always)]
    fn act(
        &self,
        carrier: &Carrier<S>,
        (messages, room): (&[S::Lanes], &mut [S::Lanes]),
        made: &mut [Packed<S>],
    ) {
        let (space, pairs) = (self.flow.space, &self.flow.survival.structure.pairs[..]);
        let arrived = carrier.arrived.sides(carrier.batch);
        if let Some(splits) = self.splits.as_ref().filter(|_| carrier.batch.action == Action::Join) {
            return splits.apply(arrived, made);
        }
        clear_last(space, made);
        let (arrived, made) = (arrived.map(parts::<S>), parts_mut::<S>(made));
        for index in 0..carrier.batch.tasks.len() {
            let (out, lineage) = (space.vector_mut(made, index), space.vector(arrived[0], index));
            match carrier.batch.action {
                Action::Join => {
                    Join::at(space, pairs, self.split_rates(carrier.spot(index), room), arrived, index)
                        .apply(out)
                }
                Action::Pass => out.copy_from_slice(lineage),
                Action::Import => out.copy_from_slice(space.vector(messages, carrier.subject(index))),
                Action::Tip => self.tips.living(carrier.subject(index), out),
                Action::Fossil | Action::Ancestor => {
                    self.fossil(carrier, index).vector(out);
                    if carrier.batch.action == Action::Ancestor {
                        for (out, &lineage) in out.iter_mut().zip(lineage) {
                            *out = *out * lineage;
                        }
                    }
                }
            }
        }
    }
}
