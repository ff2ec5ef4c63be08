//! Taking the blocks of a schedule in order, on several threads.

use super::back::{Record, Returner};
use super::evaluation::{Class, ClassGradient};
use super::schedule::Schedule;
use super::tape::Tape;
use crate::error::Result;
use crate::vector::Space;
use crate::vector::algebra::add;
use crate::workers::Workers;

/// Up to this many entries, with one vector per step, tapes are kept for the pass back. Past it, each block
/// is done again.
const MOST_KEPT: usize = 9 << 19;
/// The gradient is summed in this many parts at most, in a fixed order, so that threads change no digit.
const MOST_PARTS: usize = 8;

pub struct Passes<'a, S: Space> {
    space: S,
    schedule: &'a Schedule,
    classes: &'a [Class<'a, S>],
    workers: &'a Workers<'a>,
    pub messages: Vec<S::Lanes>,
    /// By block.
    tapes: Vec<Option<Box<Tape<S>>>>,
}

impl<'a, S: Space> Passes<'a, S> {
    pub fn new(
        space: S,
        schedule: &'a Schedule,
        classes: &'a [Class<'a, S>],
        workers: &'a Workers<'a>,
    ) -> Self {
        Self { space, schedule, classes, workers, messages: Vec::new(), tapes: Vec::new() }
    }

    fn record(&self, block: usize) -> Result<(Option<i64>, Box<Tape<S>>)> {
        let block = &self.schedule.blocks[block];
        let mut tape = Tape::new(self.space, block.tasks());
        let exponent = self.classes[block.class].pass_up(block, &self.messages, &mut tape, self.workers)?;
        Ok((exponent, tape))
    }

    /// Fills the messages. Returns the sum of the exponents taken out, unless some entry neared underflow.
    pub fn up(&mut self, will_return: bool) -> Result<Option<i64>> {
        let (space, schedule) = (self.space, self.schedule);
        let keep = will_return && schedule.steps * space.width() <= MOST_KEPT;
        let mut total = 0;
        for stage in &schedule.stages {
            let results = self.workers.map(stage.clone(), |block| {
                let (exponent, tape) = self.record(block)?;
                let exports = schedule.blocks[block].exports.iter();
                let exports: Vec<_> =
                    exports.flat_map(|&task| space.vector(&tape.below, task as usize)).copied().collect();
                if keep {
                    return Ok((exponent, exports, Some(tape)));
                }
                tape.release();
                Ok((exponent, exports, None))
            })?;
            for (exponent, exports, tape) in results {
                let Some(exponent) = exponent else { return Ok(None) };
                total += exponent;
                self.messages.extend(exports);
                self.tapes.push(tape);
            }
        }
        Ok(Some(total))
    }

    /// Returns the derivatives for each class.
    pub fn back(
        mut self,
        mut messages_bar: Vec<S::Lanes>,
        record: Record<'a, S>,
    ) -> Result<Vec<ClassGradient<S>>> {
        let Self { space, schedule, classes, workers, .. } = self;
        let count = match record {
            Record::Gradient => (schedule.blocks.len() / 3).next_power_of_two().min(MOST_PARTS),
            _ => workers.threads(),
        };
        let mut parts: Vec<Vec<Option<Returner<S>>>> =
            (0..count).map(|_| classes.iter().map(|_| None).collect()).collect();
        for stage in schedule.stages.iter().rev() {
            let mut shares: Vec<Vec<_>> = (0..count.min(stage.len())).map(|_| Vec::new()).collect();
            for (index, block) in stage.clone().enumerate() {
                shares[index % count].push((block, self.tapes[block].take()));
            }
            let results = workers.map(parts.iter_mut().zip(shares), |(returners, share)| {
                let mut imports_bar = Vec::new();
                for (number, tape) in share {
                    let tape = tape.map_or_else(|| self.record(number).map(|(_, tape)| tape), Ok)?;
                    let block = &schedule.blocks[number];
                    let returner = returners[block.class]
                        .get_or_insert_with(|| Returner::new(&classes[block.class], record));
                    imports_bar.push((block, returner.pass_back(block, &tape, &messages_bar, workers)?));
                    tape.release();
                }
                Ok(imports_bar)
            })?;
            for (block, imports_bar) in results.into_iter().flatten() {
                for (&message, import_bar) in
                    block.subjects.iter().zip(imports_bar.chunks_exact(space.lanes()))
                {
                    space.vector_mut(&mut messages_bar, message as usize).copy_from_slice(import_bar);
                }
            }
        }
        if !matches!(record, Record::Gradient) {
            return Ok(Vec::new());
        }
        let absorb = |mut sum: ClassGradient<S>, term: ClassGradient<S>| {
            sum.flow.absorb(space, term.flow);
            add(&mut sum.tips, &term.tips);
            sum
        };
        let sum = |(number, class): (usize, &Class<S>)| {
            let bars = parts.iter_mut().filter_map(|returners| Some(returners[number].take()?.bar));
            bars.reduce(absorb).unwrap_or_else(|| class.blank_gradient())
        };
        Ok(classes.iter().enumerate().map(sum).collect())
    }
}
