//! Drawing trees: attempts are made until one is as the plan asks.

use std::collections::HashMap;
use std::sync::Arc;

use super::attempt::Attempt;
use super::census::{Census, Halt, Step};
use super::draw::{binomial, weighted};
use super::events::{Event, Kind, Pool};
use super::foundings::{Split, fresh_starts, splits};
use super::genealogy::{Genealogy, Undoing};
use super::plan::{self, Founding, Plan, Stop};
use super::record::Recorder;
use super::roster::Roster;
use super::schedule::Schedule;
use super::{Sample, Simulator};
use crate::error::{Error, Result};
use crate::flow::survival_curve;
use crate::process::Process;
use crate::tree::Tree;
use crate::workers::{Random, Workers};

/// One sampled tip, in the fixed point in which the expected number of them is kept without drift.
const ONE_TIP: f64 = (1u64 << 34) as f64;
/// A root state from which this many attempts in a row die out is drawn anew.
const DEATHS_PER_ROOT: u64 = 10_000;
/// Give up after this many attempts, once they have also cost this many events: about a second.
const FEWEST_ATTEMPTS: u64 = 200;
const MOST_WASTE: u64 = 100_000_000;
/// Go on this many times longer for a size that lies between those of two attempts, and so can be reached.
const PATIENCE_IF_BRACKETED: u64 = 20;
/// What an attempt, or a window of one, costs in events before its first.
const OVERHEAD: u64 = 40;

/// Why an attempt was thrown away.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Failure {
    DiedOut,
    TooSmall,
    TooLarge,
    NoFounder,
}

type Tried<T> = std::result::Result<T, Failure>;
type Outcome<T> = Result<Tried<T>>;

pub struct TreeSimulator {
    pub(super) schedule: Schedule,
    pub(super) plan: Plan,
    /// By pool.
    pub(super) sampling: Vec<f64>,
    /// Whether any lineage that has ended can be a tip.
    pub(super) keeps_ends: bool,
    steps: Vec<Step>,
    pub(super) undoings: Vec<Undoing>,
    /// By pool: what a lineage adds to the size that the census watches.
    worth: Vec<i64>,
    /// The size at which the census stops.
    target: i64,
    /// The ways of each founding, the root's first.
    splits: Vec<Arc<[Split]>>,
    /// By pool.
    root_weights: Vec<f64>,
    recorder: Recorder,
    roster: Option<Box<Roster>>,
}

impl TreeSimulator {
    /// The processes are those of [`Plan::processes`].
    pub fn new(processes: Vec<Process>, mut plan: Plan, workers: &Workers) -> Result<Self> {
        let ages = if let Stop::Age(age) = plan.stop { 0.0..age } else { f64::NEG_INFINITY..0.0 };
        if plan.foundings.is_empty() {
            plan.foundings.push(Founding { age: ages.end, class: 0, daughters: [0, 0], is_cut: false });
        }
        // A little past the root, so as to hold the older side of a pulse of the same age.
        let curves =
            processes.iter().map(|process| survival_curve(process, ages.end * (1.0 + 1e-9), workers));
        let survival = if plan.reconstructed { curves.collect::<Result<_>>()? } else { Vec::new() };
        let sampling: Vec<f64> = processes.iter().flat_map(plan::sampling).collect();
        let (recorder, has_fossils) = (Recorder::new(&processes), plan::has_fossils(&processes));
        let cuts: Vec<f64> = plan.foundings.iter().map(|founding| founding.age).collect();
        let mut schedule = Schedule::new(processes, survival, ages, &cuts, workers)?;
        if !plan.ancestors {
            schedule.silence(Kind::Fossil);
        }
        let mut of_cuts = HashMap::new();
        let ways = |founding: &Founding| {
            if !founding.is_cut {
                return splits(&mut schedule, founding);
            }
            let ways = of_cuts.entry((founding.class, founding.daughters));
            Arc::clone(ways.or_insert_with(|| fresh_starts(&mut schedule, founding, &plan.root_weights)))
        };
        let splits: Vec<_> = plan.foundings.iter().map(ways).collect();

        let mut root_weights = vec![0.0; schedule.pools()];
        for split in splits[0].iter() {
            root_weights[split.from as usize] = plan.root_weights[split.from as usize % schedule.states];
        }
        if root_weights.iter().all(|&weight| weight == 0.0) {
            return Err(Error::Input(
                "The root cannot split into two lineages that leave a sample. Choose a `root_state` that can \
                 speciate, and check the birth rates and the sampling."
                    .into(),
            ));
        }

        // By tips, the size is the expected number of living samples. In the reconstructed process it is the
        // number of samples that the tree is by now sure to have.
        let (mut worth, target): (Vec<i64>, i64) = match (plan.stop, plan.largest(has_fossils)) {
            (Stop::Tips(tips), _) => (
                sampling.iter().map(|rho| (rho * ONE_TIP).ceil() as i64).collect(),
                tips as i64 * ONE_TIP as i64,
            ),
            (_, Some(largest)) if plan.reconstructed => (vec![1; sampling.len()], largest as i64 + 1),
            _ => (vec![0; sampling.len()], i64::MAX),
        };
        worth.push(0);
        let step = |&Event { kind, from, to }: &Event| {
            let fossil = plan.reconstructed && kind.is_fossil();
            let growth = to.iter().map(|&pool| worth[pool as usize]).sum::<i64>() - worth[from as usize];
            Step { to, growth: growth + i64::from(fossil) }
        };
        let steps: Vec<Step> = schedule.events.iter().map(step).collect();
        let roster = Roster::new(&schedule, &steps, &plan, &sampling);
        let undoings = schedule.events.iter().map(|&event| Undoing::new(event, plan.complete)).collect();
        let keeps_ends = has_fossils || plan.complete;
        Ok(Self {
            schedule,
            plan,
            sampling,
            keeps_ends,
            steps,
            undoings,
            worth,
            target,
            splits,
            root_weights,
            recorder,
            roster,
        })
    }

    fn by_roster(&self, roster: &Roster, root: Pool, tallies: bool, random: &mut Random) -> Tried<Genealogy> {
        let ways = &self.splits[0];
        let weights = ways.iter().map(|split| if split.from == root { split.weight } else { 0.0 });
        let split = ways[weighted(weights, random).expect("the root can split")].event;
        let size = self.worth[root as usize] + self.steps[split as usize].growth;
        let sample = |living: &[u64], random: &mut Random| self.sample(living.iter().copied(), random);
        let draw = if tallies { Roster::draw::<true> } else { Roster::draw::<false> };
        draw(roster, split, [size, self.target], &sample, random).ok_or(Failure::DiedOut)
    }

    fn by_census(
        &self,
        root: Pool,
        random: &mut Random,
        waste: &mut u64,
        workers: &Workers,
    ) -> Outcome<Genealogy> {
        let census =
            Census::new(&self.schedule, &self.steps, root, self.worth[root as usize], random.clone());
        let mut attempt = Attempt::new(self, census, workers);
        let grown = self.grow(&mut attempt, waste)?;
        *random = attempt.census.random.clone();
        *waste += attempt.events;
        grown.map_or_else(|failure| Ok(Err(failure)), |present| self.complete(&attempt, present, random))
    }

    /// Takes the counts from the root to the present, and returns the age of the present on their clock.
    fn grow(&self, attempt: &mut Attempt, waste: &mut u64) -> Outcome<f64> {
        let mut foundings = self.plan.foundings.iter().zip(&self.splits).peekable();
        let events = if let Stop::Events(events) = self.plan.stop { events } else { u64::MAX };
        for (index, window) in self.schedule.windows.iter().enumerate() {
            *waste += OVERHEAD;
            while let Some((founding, splits)) = foundings.next_if(|(founding, _)| founding.age >= window.old)
            {
                let counts: Vec<u64> = attempt.census.counts().collect();
                let weights = splits.iter().map(|split| split.weight * counts[split.from as usize] as f64);
                let Some(chosen) = weighted(weights, &mut attempt.census.random) else {
                    return Ok(Err(Failure::NoFounder));
                };
                attempt.census.impose(splits[chosen].event, 1);
                let age = if founding.is_cut { founding.age } else { attempt.census.age };
                attempt.note_instant(age, vec![(splits[chosen].event, 1)]);
            }
            if !window.pulse.is_empty() {
                let events = attempt.census.pulse(index);
                attempt.note_instant(attempt.census.age, events);
            }
            attempt.census.enter(index);
            match (attempt.advance(self.target, events)?, self.plan.stop) {
                (Halt::WindowEnded, Stop::Age(_)) if attempt.living() > 0 => {}
                (Halt::WindowEnded, Stop::Age(_)) => break,
                (Halt::WindowEnded, _) => return Ok(Err(Failure::DiedOut)),
                (_, Stop::Age(_)) => return Ok(Err(Failure::TooLarge)),
                _ => return Ok(attempt.census.age_of_next_event().ok_or(Failure::DiedOut)),
            }
        }
        Ok(if foundings.peek().is_some() { Err(Failure::NoFounder) } else { Ok(0.0) })
    }

    /// How many of each pool's living lineages are sampled.
    fn sample(&self, living: impl Iterator<Item = u64> + Clone, random: &mut Random) -> Option<Vec<u64>> {
        let pools = living.zip(&self.sampling);
        if self.plan.reconstructed {
            return pools.map(|(count, &rho)| (count == 0 || rho > 0.0).then_some(count)).collect();
        }
        let mut sampled = vec![0; self.sampling.len()];
        let mut draw = |sampled: &mut [u64]| {
            let draws = sampled.iter_mut().zip(pools.clone());
            draws.for_each(|(sampled, (count, &rho))| *sampled = binomial(count, rho, random));
        };
        let Stop::Tips(tips) = self.plan.stop else {
            draw(&mut sampled);
            return Some(sampled);
        };
        // The mean is within two of `tips`, so about one draw in 2.5 standard deviations hits it.
        let variance: f64 = pools.clone().map(|(count, rho)| count as f64 * rho * (1.0 - rho)).sum();
        let hit = (0..1 + (100.0 * variance.sqrt()) as u64).any(|_| {
            draw(&mut sampled);
            sampled.iter().sum::<u64>() == tips
        });
        hit.then_some(sampled)
    }

    fn complete(&self, attempt: &Attempt, present: f64, random: &mut Random) -> Outcome<Genealogy> {
        let Some(sampled) = self.sample(attempt.census.counts(), random) else {
            return Ok(Err(Failure::DiedOut));
        };
        let living: u64 = sampled.iter().sum();
        let samples = living + attempt.fossils;
        let smallest: u64 = self.plan.sizes.iter().map(|size| size.start()).sum();
        if samples < 2 {
            return Ok(Err(Failure::DiedOut));
        }
        // Death comes before size: the first keeps the root's state for the next attempt, and the second does not.
        let may_have_died = !self.plan.reconstructed && matches!(self.plan.stop, Stop::Age(_));
        let misfit = match self.plan.living {
            Some(wanted) if living > wanted => Some(Failure::TooLarge),
            Some(wanted) if living < wanted => Some(Failure::TooSmall),
            _ => (samples < smallest).then_some(Failure::TooSmall),
        };
        if let Some(failure) = misfit.filter(|_| !may_have_died) {
            return Ok(Err(failure));
        }
        let tree = attempt.build(&sampled, present, random)?;
        if may_have_died && !self.both_sides_are_sampled(&tree) {
            return Ok(Err(Failure::DiedOut));
        }
        Ok(misfit.or_else(|| self.misfit_by_class(&tree)).map_or(Ok(tree), Err))
    }

    fn both_sides_are_sampled(&self, tree: &Genealogy) -> bool {
        let root = tree.parents.len() - 1;
        let mut sampled_daughters = vec![0u8; root + 1];
        sampled_daughters[..=root / 2].fill(1);
        tree.unsampled.iter().for_each(|&tip| sampled_daughters[tip as usize] = 0);
        for (node, &parent) in tree.parents[..root].iter().enumerate() {
            sampled_daughters[parent as usize] += sampled_daughters[node].min(1);
        }
        sampled_daughters[root] == 2 && tree.ages[root] == self.schedule.windows[0].old
    }

    fn misfit_by_class(&self, tree: &Genealogy) -> Option<Failure> {
        if self.plan.sizes.is_empty() {
            return None;
        }
        let class =
            |tip: usize| (tree.pools[tip] as usize / self.schedule.states).min(self.plan.sizes.len() - 1);
        let mut samples = vec![0; self.plan.sizes.len()];
        (0..=tree.parents.len() / 2).for_each(|tip| samples[class(tip)] += 1);
        tree.unsampled.iter().for_each(|&tip| samples[class(tip as usize)] -= 1);
        let (count, size) =
            samples.iter().zip(&self.plan.sizes).find(|(count, size)| !size.contains(count))?;
        Some(if count < size.start() { Failure::TooSmall } else { Failure::TooLarge })
    }

    fn give_up(&self, failures: [u64; 4]) -> Error {
        let [died, small, large, unfounded] = failures;
        let attempts: u64 = failures.iter().sum();
        Error::OutOfRange(if died == attempts && matches!(self.plan.stop, Stop::Age(_)) {
            format!(
                "The process nearly always dies out: none of {attempts} attempts left a sample on both sides of \
                 the root. Raise birth or sampling, lower death, or ask for the reconstructed tree alone, which \
                 is drawn given that it survives."
            )
        } else if died == attempts {
            format!(
                "The process nearly always dies out, or stops growing: none of {attempts} attempts reached the \
                 size asked for. Raise birth, lower death, ask for less, or give `age` alone, which draws the \
                 tree given that it survives."
            )
        } else if unfounded > small + large {
            format!(
                "In {unfounded} of {attempts} attempts no lineage was there to found a named clade at its age. \
                 Check that each clade's parent can speciate, and that the clade is sampled."
            )
        } else {
            format!(
                "None of {attempts} attempts had the size asked for: {small} were too small and {large} too \
                 large. Allow a wider range of sizes, or change the age or the rates."
            )
        })
    }
}

impl Simulator for TreeSimulator {
    fn events(&self) -> &[Event] {
        &self.schedule.events
    }

    fn is_reconstructed(&self) -> bool {
        self.plan.reconstructed
    }

    fn draw(&self, mut random: Random, tallies: bool, workers: &Workers) -> Result<Sample> {
        let (mut failures, mut waste, mut root, mut deaths) = ([0; 4], 0, 0, 0);
        loop {
            // Survival is a condition on the root's state, as in the likelihood, and must not reweigh it.
            if deaths % DEATHS_PER_ROOT == 0 {
                root = weighted(self.root_weights.iter().copied(), &mut random).expect("a root can split");
            }
            let outcome = match &self.roster {
                Some(roster) => self.by_roster(roster, root as Pool, tallies, &mut random),
                None => self.by_census(root as Pool, &mut random, &mut waste, workers)?,
            };
            let attempts = failures.iter().sum::<u64>() + 1;
            match outcome {
                Ok(Genealogy { parents, ages, pools, unsampled, tallies, changes }) => {
                    let tips = parents.len().div_ceil(2);
                    let records = self.recorder.record(&pools[..tips], &mut random);
                    let tree = Arc::new(Tree::from_ages(tips, parents, ages));
                    return Ok(Sample { tree, pools, records, unsampled, tallies, changes, attempts });
                }
                Err(failure) => {
                    failures[failure as usize] += 1;
                    deaths = if failure == Failure::DiedOut { deaths + 1 } else { 0 };
                }
            }
            waste += OVERHEAD;
            let is_bracketed =
                failures[Failure::TooSmall as usize].min(failures[Failure::TooLarge as usize]) > 0;
            let patience = if is_bracketed { PATIENCE_IF_BRACKETED } else { 1 };
            if attempts >= patience * FEWEST_ATTEMPTS && waste > patience * MOST_WASTE {
                return Err(self.give_up(failures));
            }
            workers.check()?;
        }
    }
}
