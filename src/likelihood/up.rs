//! The pass up through one block, towards the root.

use std::ops::Range;

use super::carrier::{Carrier, clear_last};
use super::evaluation::Class;
use super::nodes::{Fossil, Join};
use super::schedule::Block;
use super::steady::SteadySplits;
use super::steps::Action;
use super::tape::Tape;
use crate::error::Result;
use crate::flow::{Accuracy, Spot};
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
        let (has_matrices, Accuracy { negligible, floor, .. }) = (flow.view().has_matrices, flow.accuracy);
        let is_simple = S::SMALL && has_matrices && negligible == 0.0 && floor == 0.0;
        vectorized!(bundle, {
            let mut exponents = bundle.zero();
            for batch in &block.batches {
                self.pace(&batch.tasks, workers)?;
                carrier.gather(batch, tape);
                carrier.walk(tape);
                let (is_raised, arrived) = (carrier.raise(), carrier.arrived.sides(batch));
                let births = self.splits.as_ref().and_then(SteadySplits::births);
                if let Some(births) = births.filter(|_| is_simple && batch.action == Action::Join) {
                    // The commonest batch is worth doing in a single loop.
                    let mut smallest = [bundle.of(1.0); 2];
                    exponents += self.fall(
                        &carrier,
                        tape,
                        true,
                        #[inline(always)]
                        |index, out| {
                            smallest[0] = smallest[0].smaller_unless_zero(arrived[0][index]);
                            smallest[1] = smallest[1].smaller_unless_zero(arrived[1][index]);
                            Join::at(bundle, births, arrived, index).apply(out);
                        },
                    );
                    if !flow.keeps_bundles(&smallest) {
                        return Ok(None);
                    }
                    continue;
                }
                for arrived in &arrived[..batch.action.arrivals()] {
                    if !is_raised && !flow.keeps_bundles(arrived) {
                        return Ok(None);
                    }
                }
                let made = &mut made[..carrier.bundles() * bundle.lanes()];
                self.act(&carrier, (messages, &mut room), made);
                exponents += self.fall(
                    &carrier,
                    tape,
                    has_matrices,
                    #[inline(always)]
                    |index, out| out.copy_from_slice(bundle.vector(made, index)),
                );
            }
            Ok(Some(exponents.total().to_f64() as i64 / S::PER_LANES as i64))
        })
    }

    /// Brings the largest entry of each vector that `make` gives near 1, and takes it to the end of its cell.
    /// Returns the sums of the exponents taken out.
    #[inline(always)]
    fn fall(
        &self,
        carrier: &Carrier<S>,
        tape: &mut Tape<S>,
        has_matrices: bool,
        mut make: impl FnMut(usize, &mut [Packed<S>]),
    ) -> Packed<S> {
        let (bundle, count, size) = (Bundle(self.flow.space), carrier.bundles(), Bundle::<S>::SIZE);
        let (first, tasks) = (carrier.batch.tasks.start, count * size);
        let below = &mut tape.below[first * bundle.lanes()..][..tasks * bundle.lanes()];
        let fallen = &mut tape.fallen[first * bundle.lanes()..][..tasks * bundle.lanes()];
        let factors = &mut tape.factors[first..][..tasks];
        let matrices = &carrier.matrices[..if has_matrices { 2 * count * bundle.square() } else { 0 }];
        let (mut made, mut room) = (Room::<_>::new(bundle, 1), Room::<_>::new(bundle, 1));
        let mut exponents = bundle.zero();
        tape.cells[first..][..tasks].copy_from_slice(&carrier.cells[..tasks]);
        for index in 0..count {
            make(index, &mut made);
            let (exponent, factor) = Pack::<S::Lanes>::scales(magnitudes(&made));
            exponents += exponent;
            for (part, out) in factors[index * size..][..size].iter_mut().enumerate() {
                *out = entries(&[factor])[part * S::PER_LANES];
            }
            // The product need not wait for the factor.
            if has_matrices {
                multiply(bundle, bundle.matrix(matrices, 2 * index + 1), &made, &mut room);
                scale(&mut room, factor);
                bundle.write(&room, fallen, index);
            }
            scale(&mut made, factor);
            bundle.write(&made, below, index);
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
        let (space, structure) = (self.flow.space, self.flow.survival.structure);
        let arrived = carrier.arrived.sides(carrier.batch);
        if let Some(splits) = self.splits.as_ref().filter(|_| carrier.batch.action == Action::Join) {
            return splits.apply(arrived, made);
        }
        clear_last(space, made);
        let (arrived, made) = (arrived.map(parts::<S>), parts_mut::<S>(made));
        for index in 0..carrier.batch.tasks.len() {
            let (out, lineage) = (space.vector_mut(made, index), space.vector(arrived[0], index));
            match carrier.batch.action {
                Action::Join => Join::at(space, self.split_rates(carrier.spot(index), room), arrived, index)
                    .with_changes(structure)
                    .apply(out),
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
