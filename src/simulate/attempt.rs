//! One try at a tree: the history of the counts, and the tree that it holds.

use std::ops::Range;

use super::census::{Census, Entry, Halt};
use super::genealogy::{Builder, Genealogy, Tips};
use super::plan::{MAX_EVENTS, MAX_LINEAGES};
use super::trees::TreeSimulator;
use crate::error::{Error, Result};
use crate::tree::MAX_TIPS;
use crate::workers::{Random, Workers};

/// Events between two looks at the limits and at Ctrl-C.
const STRETCH: u64 = 1 << 16;
/// The log holds this many events, and this many for each living lineage, up to the most. Later ones are
/// drawn again when needed, so memory follows the living and not all that ever lived.
const LOG_SPARE: usize = 1 << 21;
const LOG_PER_LINEAGE: usize = 8;
const LOG_MOST: usize = 1 << 25;
/// A history that takes more events than this, and this many for each living lineage, is going nowhere.
const PATIENCE: u64 = 50_000_000;
const PATIENCE_PER_LINEAGE: u64 = 20_000;

enum Chapter<'a> {
    Logged(Range<usize>),
    Replayed {
        from: Box<Census<'a>>,
        events: usize,
    },
    /// Events with the number of times that each happened.
    Instant {
        age: f64,
        events: Vec<(u32, u64)>,
    },
}

pub struct Attempt<'a> {
    simulator: &'a TreeSimulator,
    workers: &'a Workers<'a>,
    pub census: Census<'a>,
    chapters: Vec<Chapter<'a>>,
    log: Vec<Entry>,
    /// The events that happened at a rate.
    pub events: u64,
    pub fossils: u64,
    deaths: u64,
    most_living: u64,
}

impl<'a> Attempt<'a> {
    pub fn new(simulator: &'a TreeSimulator, census: Census<'a>, workers: &'a Workers<'a>) -> Self {
        let (chapters, log) = (Vec::new(), Vec::with_capacity(1024));
        Self { simulator, workers, census, chapters, log, events: 0, fossils: 0, deaths: 0, most_living: 0 }
    }

    pub fn living(&self) -> u64 {
        self.census.counts().sum()
    }

    /// Notes events that the census was made to take at an instant.
    pub fn note_instant(&mut self, age: f64, events: Vec<(u32, u64)>) {
        events.iter().for_each(|&(event, times)| self.count_ends(event, times));
        self.chapters.push(Chapter::Instant { age, events });
    }

    /// Runs the census until its window ends, its size reaches `size`, or there have been `events` in all.
    pub fn advance(&mut self, size: i64, events: u64) -> Result<Halt> {
        loop {
            let (first, stretch) = (self.log.len(), STRETCH.min(events - self.events) as usize);
            let room = LOG_MOST.min(LOG_SPARE + LOG_PER_LINEAGE * self.most_living as usize);
            let replay = (first > room).then(|| Box::new(self.census.clone()));
            let halt = self.census.run(size, stretch, &mut self.log);
            let last = self.log.len();
            self.events += (last - first) as u64;
            if self.simulator.keeps_ends {
                (first..last).for_each(|entry| self.count_ends(self.log[entry].event, 1));
            }
            match (replay, self.chapters.last_mut()) {
                (Some(from), _) => {
                    self.log.truncate(first);
                    self.chapters.push(Chapter::Replayed { from, events: last - first });
                }
                (None, Some(Chapter::Logged(range))) => range.end = last,
                (None, _) => self.chapters.push(Chapter::Logged(first..last)),
            }
            if self.events / STRETCH != (self.events - (last - first) as u64) / STRETCH {
                self.check_limits()?;
            }
            if halt != Halt::EventsSpent || self.events == events {
                return Ok(halt);
            }
        }
    }

    /// The tips of the tree, if this many of the living are sampled.
    pub fn tips(&self, sampled: u64) -> u64 {
        let complete = self.simulator.plan.complete;
        self.fossils + if complete { self.living() + self.deaths } else { sampled }
    }

    /// `sampled` counts the living samples of each pool, and `present` is the age at which they are taken.
    pub fn build(&self, sampled: &[u64], present: f64, random: &mut Random) -> Result<Genealogy> {
        let plan = &self.simulator.plan;
        let living: Vec<u64> = self.census.counts().collect();
        let total = self.tips(sampled.iter().sum()) as usize;
        if total > MAX_TIPS {
            return Err(self.too_large());
        }
        let tips = Tips { living: &living, sampled, total };
        let mut builder = Builder::new(&self.simulator.undoings, &tips, present, plan.history);
        if plan.complete {
            builder.add_unsampled(random);
        }
        let mut replayed = Vec::new();
        for chapter in self.chapters.iter().rev() {
            let entries = match chapter {
                Chapter::Logged(range) => &self.log[range.clone()],
                Chapter::Replayed { from, events } => {
                    replayed.clear();
                    from.clone().run(i64::MAX, *events, &mut replayed);
                    &replayed
                }
                Chapter::Instant { age, events } => {
                    builder.undo_together(events, *age, random);
                    continue;
                }
            };
            for stretch in entries.rchunks(STRETCH as usize) {
                builder.undo(stretch, random);
                if stretch.len() == STRETCH as usize {
                    self.check_history(builder.changes())?;
                }
            }
        }
        Ok(builder.finish())
    }

    fn count_ends(&mut self, event: u32, times: u64) {
        let kind = self.simulator.schedule.events[event as usize].kind;
        self.fossils += times * u64::from(kind.is_fossil());
        self.deaths += times * u64::from(kind.is_death());
    }

    fn check_limits(&mut self) -> Result<()> {
        let living = self.living();
        self.most_living = self.most_living.max(living);
        let expected =
            self.census.counts().zip(&self.simulator.sampling).map(|(count, rho)| count as f64 * rho);
        let samples = if self.simulator.plan.reconstructed { living } else { expected.sum::<f64>() as u64 };
        if living > MAX_LINEAGES || self.tips(samples) > MAX_TIPS as u64 {
            return Err(self.too_large());
        }
        let counted = matches!(self.simulator.plan.stop, super::Stop::Events(_));
        let patience = PATIENCE + PATIENCE_PER_LINEAGE * self.most_living;
        if !counted && self.events > patience.min(MAX_EVENTS) {
            let advice = if self.simulator.plan.reconstructed {
                "Lower the transition rates."
            } else {
                "Lower the rates of transition or turnover, make sure that sampled states can speciate, or give \
                 `age` alone, which skips the lineages that die out."
            };
            return Err(Error::OutOfRange(format!(
                "The simulation is going nowhere: {living} lineages are alive after {} events. {advice}",
                self.events
            )));
        }
        self.workers.check()
    }

    fn check_history(&self, changes: usize) -> Result<()> {
        if changes > 2 * MAX_TIPS {
            let message = "The history would outgrow memory. Leave it out, or ask for a smaller tree.";
            return Err(Error::OutOfRange(message.into()));
        }
        self.workers.check()
    }

    fn too_large(&self) -> Error {
        Error::OutOfRange(format!(
            "The tree would outgrow memory: it passed {MAX_TIPS} tips or {MAX_LINEAGES} living lineages. Use a \
             smaller age or a lower net diversification, or stop it with `tips`."
        ))
    }
}
