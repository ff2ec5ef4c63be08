//! A trait that evolves on a given tree (Mk), one edge at a time from the root.

use std::sync::Arc;

use rand::{Rng, RngExt};
use rand_distr::Exp1;

use super::draw::weighted;
use super::events::{Event, Kind, Pool};
use super::genealogy::{Change, Tally};
use super::record::Recorder;
use super::schedule::Schedule;
use super::{Sample, Simulator};
use crate::error::{Error, Result};
use crate::process::Process;
use crate::tree::Tree;
use crate::workers::{Random, Workers};

/// A trait that changes more often than this on each edge is noise, and would take hours to draw.
const MAX_CHANGES_PER_EDGE: u64 = 10_000;
/// Changes that are allowed on any tree, however small.
const SPARE_CHANGES: u64 = 30_000_000;
const STEPS_BETWEEN_CHECKS: u64 = 1 << 16;

pub struct TraitSimulator {
    schedule: Schedule,
    recorder: Recorder,
    tree: Arc<Tree>,
    /// The class of the edge above each node. Empty if there is one class.
    classes: Vec<u32>,
    root_weights: Vec<f64>,
    /// Each lineage that crosses this age starts afresh there, as the root does.
    oldest_age: f64,
    history: bool,
}

/// One replicate under way.
struct Walk<'a> {
    schedule: &'a Schedule,
    workers: &'a Workers<'a>,
    random: Random,
    tallies: Vec<Tally>,
    changes: Option<Vec<Change>>,
    steps: u64,
    most_steps: u64,
}

impl TraitSimulator {
    pub fn new(
        processes: Vec<Process>,
        tree: Arc<Tree>,
        classes: Vec<u32>,
        root_weights: Vec<f64>,
        oldest_age: f64,
        history: bool,
        workers: &Workers,
    ) -> Result<Self> {
        let recorder = Recorder::new(&processes);
        let schedule =
            Schedule::new(processes, Vec::new(), 0.0..tree.root_age().min(oldest_age), &[], workers)?;
        Ok(Self { schedule, recorder, tree, classes, root_weights, oldest_age, history })
    }

    fn first_state(&self, random: &mut Random) -> Result<Pool> {
        let state = weighted(self.root_weights.iter().copied(), random).map(|state| state as Pool);
        state.ok_or_else(|| Error::Input("The weights of the root's states are all 0.".into()))
    }

    fn pool(&self, node: usize, state: Pool) -> Pool {
        let states = self.schedule.states as Pool;
        self.classes.get(node).map_or(state, |class| class * states + state % states)
    }
}

impl Simulator for TraitSimulator {
    fn events(&self) -> &[Event] {
        &self.schedule.events
    }

    fn draw(&self, mut random: Random, _tallies: bool, workers: &Workers) -> Result<Sample> {
        let (tree, ages) = (&self.tree, self.tree.ages());
        let mut pools = vec![0; tree.n_nodes()];
        pools[tree.root()] = self.pool(tree.root(), self.first_state(&mut random)?);
        let mut walk = Walk {
            schedule: &self.schedule,
            workers,
            random,
            tallies: vec![Tally::default(); self.events().len()],
            changes: self.history.then(Vec::new),
            steps: 0,
            most_steps: SPARE_CHANGES,
        };
        for (node, parent) in tree.edges().rev() {
            let is_cut = ages[parent] >= self.oldest_age;
            let state = if is_cut { self.first_state(&mut walk.random)? } else { pools[parent] };
            let start = ages[parent].min(self.oldest_age);
            pools[node] = walk.edge(node as u32, self.pool(node, state), start, ages[node])?;
        }
        let Walk { mut random, tallies, mut changes, .. } = walk;
        changes.iter_mut().for_each(|changes| changes.sort_by(|a, b| b.age.total_cmp(&a.age)));
        let records = self.recorder.record(&pools[..tree.n_tips()], &mut random);
        Ok(Sample {
            tree: tree.clone(),
            pools,
            records,
            unsampled: Vec::new(),
            tallies,
            changes,
            attempts: 1,
        })
    }
}

impl Walk<'_> {
    /// The pool in which a lineage ends the edge above `node`.
    #[inline]
    fn edge(&mut self, node: u32, mut pool: Pool, mut age: f64, end: f64) -> Result<Pool> {
        let schedule = self.schedule;
        self.most_steps += MAX_CHANGES_PER_EDGE;
        let mut index = schedule.windows.partition_point(|window| window.young >= age);
        while age > end {
            let window = &schedule.windows[index];
            if let Some(fates) = window.pulse.iter().find(|fates| age == window.old && fates.pool == pool) {
                let mut left = self.random.random::<f64>();
                let fate = fates.chances.iter().find(|&&(_, chance)| {
                    left -= chance;
                    left < 0.0
                });
                pool = fate.map_or(pool, |&(event, _)| self.apply(event, node, age));
            }
            let stop = window.young.max(end);
            loop {
                self.count_step()?;
                let menu = schedule.menu(index, pool);
                let hazard = self.random.sample::<f64, _>(Exp1);
                if hazard >= menu.total * (age - stop) {
                    break;
                }
                age -= hazard / menu.total;
                let event = menu.choices.choose(self.random.next_u64());
                if schedule.stands(index, menu, event, age, &mut self.random) {
                    pool = self.apply(event, node, age);
                }
            }
            (age, index) = (stop, index + 1);
        }
        Ok(pool)
    }

    fn apply(&mut self, event: u32, node: u32, age: f64) -> Pool {
        let Event { kind, from, to: [to, _] } = self.schedule.events[event as usize];
        // The tree is given, so nothing dies. What a pulse's row lacks of 1 is rounding.
        if kind == Kind::PulseExtinction {
            return from;
        }
        let tally = &mut self.tallies[event as usize];
        *tally = Tally { total: tally.total + 1, in_tree: tally.in_tree + 1 };
        self.changes.iter_mut().for_each(|changes| changes.push(Change { node, age, event, to }));
        to
    }

    #[inline]
    fn count_step(&mut self) -> Result<()> {
        self.steps += 1;
        if !self.steps.is_multiple_of(STEPS_BETWEEN_CHECKS) {
            return Ok(());
        }
        let too_long = self.changes.as_ref().is_some_and(|changes| changes.len() as u64 > 4 * SPARE_CHANGES);
        if self.steps > self.most_steps || too_long {
            return Err(Error::OutOfRange(
                "The trait changes too often on this tree to be simulated. Check that the transition rates \
                 are in the tree's unit of time, or lower them."
                    .into(),
            ));
        }
        self.workers.check()
    }
}
