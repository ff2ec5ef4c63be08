//! The pass up through one block, towards the root.

use super::evaluation::Class;
use super::nodes::{Fossil, Join, normalise};
use super::schedule::{Batch, Block, TIP_SLOTS};
use super::steps::Action;
use crate::error::Result;
use crate::flow::{BATCH, Carrier, Crossing};
use crate::vector::{Space, vectorized};
use crate::workers::Workers;

/// What the pass up leaves for the pass back. Without one to come, all but `slots` cover just one batch.
pub struct Tape<S: Space> {
    /// The vectors at the tops of edges.
    pub slots: Vec<S::Lanes>,
    pub crossings: Vec<Crossing>,
    /// The vectors at the nodes, and the factors that normalised them.
    pub below: Vec<S::Lanes>,
    pub factors: Vec<S::Real>,
    pub fallen: Vec<S::Lanes>,
}

impl<S: Space> Default for Tape<S> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            crossings: Vec::new(),
            below: Vec::new(),
            factors: Vec::new(),
            fallen: Vec::new(),
        }
    }
}

pub fn make_room<T: Copy>(list: &mut Vec<T>, length: usize, filler: T) {
    if list.len() < length {
        list.resize(length, filler);
    }
}

/// How many entries of vectors to get through between two looks for an interruption.
const WORK_BETWEEN_CHECKS: usize = 1 << 13;

/// Calls `Workers::check` often enough, but not so often that it costs anything.
pub struct Pacer<'a> {
    workers: &'a Workers<'a>,
    work: usize,
}

impl<'a> Pacer<'a> {
    pub fn new(workers: &'a Workers<'a>) -> Self {
        Self { workers, work: 0 }
    }

    #[inline(always)]
    pub fn after<S: Space>(&mut self, space: S, batch: &Batch) -> Result<()> {
        self.work += batch.steps.len() * space.width();
        if S::SMALL && self.work < WORK_BETWEEN_CHECKS {
            return Ok(());
        }
        self.work = 0;
        self.workers.check()
    }
}

impl<S: Space> Class<'_, S> {
    /// Returns the sum of the exponents taken out, or nothing if some entry came near underflow.
    pub fn pass_up(
        &self,
        block: &Block,
        messages: &[S::Lanes],
        (tape, keep): (&mut Tape<S>, bool),
        workers: &Workers,
    ) -> Result<Option<i64>> {
        let (flow, space) = (&self.flow, self.flow.space);
        let (lanes, kept) =
            (space.lanes(), if keep { block.edges.len() } else { BATCH.min(block.edges.len()) });
        make_room(&mut tape.slots, block.slots() * lanes, space.zero());
        make_room(&mut tape.crossings, kept, Crossing::default());
        make_room(&mut tape.below, kept * lanes, space.zero());
        make_room(&mut tape.factors, kept, 1.0.into());
        make_room(&mut tape.fallen, kept * lanes, space.zero());
        for (index, &message) in block.imports.iter().enumerate() {
            space
                .vector_mut(&mut tape.slots, TIP_SLOTS + index)
                .copy_from_slice(space.vector(messages, message as usize));
        }
        let (mut carrier, mut room, mut pacer) =
            (Carrier::new(flow), flow.survival.event_room(), Pacer::new(workers));
        vectorized!(space, {
            let mut exponent = 0;
            for batch in &block.batches {
                let (edges, first) =
                    (&block.edges[batch.steps.clone()], if keep { batch.steps.start } else { 0 });
                let vectors = first * lanes..(first + edges.len()) * lanes;
                let crossings = &mut tape.crossings[first..first + edges.len()];
                for (crossing, edge) in crossings.iter_mut().zip(edges) {
                    let (from, to) =
                        (flow.locate(edge.age, edge.bucket), flow.locate(edge.top, edge.top_bucket));
                    *crossing = Crossing { from: from as u32, to: to as u32 };
                }
                self.raise_tips(block, batch, crossings, &mut tape.slots);
                let below = &mut tape.below[vectors.clone()];
                self.act(block, batch, crossings, (&tape.slots, &mut room), below);
                for (vector, factor) in below.chunks_exact_mut(lanes).zip(&mut tape.factors[first..]) {
                    let taken_out;
                    (taken_out, *factor) = normalise(space, vector);
                    exponent += taken_out;
                }
                let (tips, rest) = tape.slots.split_at_mut(TIP_SLOTS * lanes);
                let above = &mut rest[(block.imports.len() + batch.steps.start) * lanes..][..below.len()];
                carrier.carry(edges, crossings, below, &mut tape.fallen[vectors], above);
                if !(flow.keeps(above) && flow.keeps(&tips[..batch.tips.len() * lanes])) {
                    return Ok(None);
                }
                pacer.after(space, batch)?;
            }
            Ok(Some(exponent))
        })
    }

    /// Fills the slots of a batch's shared tips.
    #[inline(always)]
    pub fn raise_tips(&self, block: &Block, batch: &Batch, crossings: &[Crossing], slots: &mut [S::Lanes]) {
        let edges = &block.edges[batch.steps.clone()];
        for (tip, slot) in
            block.tips[batch.tips.clone()].iter().zip(slots.chunks_exact_mut(self.flow.space.lanes()))
        {
            let step = tip.step as usize;
            self.flow.tip(tip.kind as usize, crossings[step].from as usize, edges[step].age, slot);
        }
    }

    /// The rates of splits at an age.
    #[inline(always)]
    pub fn split_rates<'r>(
        &'r self,
        crossing: Crossing,
        age: f64,
        room: &'r mut [S::Lanes],
    ) -> &'r [S::Lanes] {
        match &self.steady_rates {
            Some(rates) => rates,
            None => self.flow.survival.event_rates(self.flow.epoch(crossing.from as usize), age, room),
        }
    }

    pub fn fossil(&self, action: Action, kind: u32, crossing: Crossing, age: f64) -> Fossil<'_, S> {
        Fossil::new(
            self,
            kind as usize,
            (self.flow.epoch(crossing.from as usize), age),
            action == Action::Ancestor,
        )
    }

    /// Makes the vectors at the nodes of a batch.
    #[inline(always)]
    fn act(
        &self,
        block: &Block,
        batch: &Batch,
        crossings: &[Crossing],
        (slots, room): (&[S::Lanes], &mut [S::Lanes]),
        below: &mut [S::Lanes],
    ) {
        let (space, pairs) = (self.flow.space, &self.flow.survival.structure.pairs[..]);
        let places = crossings.iter().zip(&block.edges[batch.steps.clone()]);
        let steps = below.chunks_exact_mut(space.lanes()).zip(&block.inputs[batch.steps.clone()]).zip(places);
        match batch.action {
            Action::Join => {
                for ((out, &[left, right]), (&crossing, edge)) in steps {
                    let (left, right) =
                        (space.vector(slots, left as usize), space.vector(slots, right as usize));
                    Join { space, pairs, rates: self.split_rates(crossing, edge.age, room), left, right }
                        .apply(out);
                }
            }
            Action::Pass => {
                for ((out, &[child, _]), _) in steps {
                    out.copy_from_slice(space.vector(slots, child as usize));
                }
            }
            Action::Tip => {
                for ((out, &[_, kind]), _) in steps {
                    self.tips.living(kind as usize, out);
                }
            }
            Action::Fossil | Action::Ancestor => {
                for ((out, &[child, kind]), (&crossing, edge)) in steps {
                    self.fossil(batch.action, kind, crossing, edge.age).vector(out);
                    if batch.action == Action::Ancestor {
                        for (out, &lineage) in out.iter_mut().zip(space.vector(slots, child as usize)) {
                            *out = *out * lineage;
                        }
                    }
                }
            }
        }
    }
}
