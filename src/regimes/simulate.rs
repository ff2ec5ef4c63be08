//! The whole process run forward, event by event, keeping what leaves a sampled descendant.

use rand::RngExt;
use rand_distr::Exp1;

use super::branches::Place;
use super::sampler::Event;
use super::{RatePrior, Rates};
use crate::error::{Error, Result};
use crate::workers::{Random, Workers};

/// Past this many events in all, a request is taken to be hopeless.
const EVENT_LIMIT: u64 = 400_000_000;

pub struct Simulator {
    pub age: f64,
    /// None draws the root's regime from the prior.
    pub root: Option<Rates>,
    pub prior: RatePrior,
    pub shift_rate: f64,
    pub sampling: f64,
}

/// A reconstructed tree, with each node before its parent, and the regimes on it, the root's last.
#[derive(Debug, Default)]
pub struct History {
    pub parents: Vec<i64>,
    pub ages: Vec<f64>,
    pub events: Vec<Event>,
}

/// What is left to do once the lineage in hand has ended.
enum Pending {
    /// Run the second daughter of a split.
    Daughter { age: f64, start: f64, rates: Rates },
    /// Join the first daughter's clade, if it has one, with the second's.
    Join { age: f64, first: Option<usize> },
    /// Put this shift on the branch above the clade, if there is one.
    Shift { age: f64, rates: Rates },
}

struct Run<'a> {
    simulator: &'a Simulator,
    random: Random,
    workers: &'a Workers<'a>,
    history: History,
    pending: Vec<Pending>,
    tips: usize,
    events: u64,
}

impl Simulator {
    fn run<'a>(&'a self, random: Random, workers: &'a Workers<'a>) -> Run<'a> {
        let history = History::default();
        Run { simulator: self, random, workers, history, pending: Vec::new(), tips: 0, events: 0 }
    }

    /// The first tree whose two root lineages both survive, and whose number of tips is in the band.
    pub fn tree(&self, [fewest, most]: [usize; 2], random: Random, workers: &Workers) -> Result<History> {
        let mut run = self.run(random, workers);
        loop {
            let rates = run.restart();
            let Some(left) = run.lineage(rates, most)? else { continue };
            let Some(right) = run.lineage(rates, most)? else { continue };
            if (fewest..=most).contains(&run.tips) {
                let node = run.join(left, right, self.age);
                run.history.events.push(Event { place: Place { node, age: self.age }, rates });
                return Ok(run.history);
            }
        }
    }

    /// How many of these single lineages leave no sampled descendant.
    pub fn extinctions(&self, lineages: usize, random: Random, workers: &Workers) -> Result<usize> {
        let mut run = self.run(random, workers);
        let mut extinct = 0;
        for _ in 0..lineages {
            let rates = run.restart();
            run.lineage(rates, 0)?;
            extinct += usize::from(run.tips == 0);
        }
        Ok(extinct)
    }
}

impl Run<'_> {
    fn restart(&mut self) -> Rates {
        self.history.parents.clear();
        self.history.ages.clear();
        self.history.events.clear();
        self.pending.clear();
        self.tips = 0;
        self.simulator.root.unwrap_or_else(|| self.simulator.prior.draw(&mut self.random))
    }

    fn add_node(&mut self, age: f64) -> usize {
        self.history.parents.push(-1);
        self.history.ages.push(age);
        self.history.ages.len() - 1
    }

    fn join(&mut self, left: usize, right: usize, age: f64) -> usize {
        let node = self.add_node(age);
        (self.history.parents[left], self.history.parents[right]) = (node as i64, node as i64);
        node
    }

    /// The clade of one lineage from the root, depth first. None if it dies out or passes `most` tips.
    fn lineage(&mut self, rates: Rates, most: usize) -> Result<Option<usize>> {
        let mut clade = self.descend(self.simulator.age, self.simulator.age, rates)?;
        while self.tips <= most {
            match self.pending.pop() {
                None => return Ok(clade),
                Some(Pending::Daughter { age, start, rates }) => {
                    self.pending.push(Pending::Join { age, first: clade });
                    clade = self.descend(age, start, rates)?;
                }
                Some(Pending::Join { age, first }) => {
                    clade = match (first, clade) {
                        (Some(left), Some(right)) => Some(self.join(left, right, age)),
                        _ => first.or(clade),
                    };
                }
                Some(Pending::Shift { age, rates }) => {
                    self.history.events.extend(clade.map(|node| Event { place: Place { node, age }, rates }));
                }
            }
        }
        Ok(None)
    }

    /// Follows first daughters until one dies or reaches the present, and returns its tip if sampled.
    fn descend(&mut self, mut age: f64, mut start: f64, mut rates: Rates) -> Result<Option<usize>> {
        let Simulator { prior, shift_rate, sampling, .. } = *self.simulator;
        loop {
            self.count_event()?;
            let birth_bound =
                if rates.trend > 0.0 { 2.0 * rates.birth } else { rates.birth_after(start - age) };
            let total = birth_bound + rates.death + shift_rate;
            age -= self.random.sample::<f64, _>(Exp1) / total;
            if age <= 0.0 {
                let sampled = self.random.random::<f64>() < sampling;
                self.tips += usize::from(sampled);
                return Ok(sampled.then(|| self.add_node(0.0)));
            }
            let choice = total * self.random.random::<f64>();
            if choice < rates.death {
                return Ok(None);
            } else if choice < rates.death + shift_rate {
                (start, rates) = (age, prior.draw(&mut self.random));
                self.pending.push(Pending::Shift { age, rates });
            } else if choice < rates.death + shift_rate + rates.birth_after(start - age) {
                self.pending.push(Pending::Daughter { age, start, rates });
            }
        }
    }

    fn count_event(&mut self) -> Result<()> {
        self.events += 1;
        if self.events > EVENT_LIMIT || self.pending.len() > 1 << 22 {
            return Err(Error::Input(format!(
                "no tree came of {} events: at these rates lineages die out, or trees miss the range of tips. \
                 Change the age, the rates or that range.",
                self.events - 1
            )));
        }
        if self.events.is_multiple_of(1 << 16) { self.workers.check() } else { Ok(()) }
    }
}
