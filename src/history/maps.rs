//! Stochastic maps: whole histories of the state, drawn given all the data.
//!
//! From age `s` down to age `t` a lineage stays in state `i` with the chance `exp(∫ A_ii) D_i(t) / D_i(s)`.
//! The age of its next change is where that falls to a uniform number. Nothing is rejected, so a change
//! that the data force into a tiny edge costs no more than any other.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rand::RngExt;

use super::events::{Move, Moves, Rates, leveller};
use super::{Branch, Daughters, Events, Lineages};
use crate::error::{Error, Result};
use crate::flow::{Course, Stays};
use crate::likelihood::{Reader, Solution};
use crate::simulate::draw::weighted;
use crate::vector::algebra::evaluate;
use crate::vector::{Real, Space, entries, prefetch};
use crate::workers::{Random, Workers, random_stream};

/// The state of a node beyond the origin.
pub const NO_STATE: i16 = -1;
/// The limit on the changes in all the maps of one call.
const MOST_CHANGES: usize = 20_000_000;
/// How many pieces and changes to get through between two looks for an interruption.
const WORK_BETWEEN_CHECKS: usize = 1 << 10;
/// Parents lie all over the tree, so each is asked for this many nodes early.
const FETCHED_AHEAD: usize = 16;

/// A change of state on the edge above a node, or at the split where that edge starts.
#[derive(Debug, Clone, Copy)]
pub struct Change {
    pub age: f64,
    pub node: u32,
    pub event: u32,
    pub to: i16,
}

pub struct Map {
    /// By node, its state just before any split.
    pub states: Vec<i16>,
    /// Those of one edge come oldest first.
    pub changes: Vec<Change>,
}

pub struct Mapper<'a> {
    pub lineages: Lineages<'a>,
    pub events: &'a Events,
    pub seed: u64,
    /// The number of a map is that of its random stream.
    pub numbers: Range<u64>,
}

impl Reader for Mapper<'_> {
    type Output = Vec<Map>;

    fn needs_above(&self) -> bool {
        true
    }

    fn needs_outside(&self) -> bool {
        false
    }

    fn read<S: Space>(&self, solution: &Solution<S>, workers: &Workers) -> Result<Vec<Map>> {
        let layouts = || solution.flows.iter().map(|flow| &flow.survival.structure.layout);
        if layouts().any(|layout| layout.states > i16::MAX as usize) {
            return Err(Error::Input(format!("A map can have at most {} states.", i16::MAX)));
        }
        let at_splits = layouts().any(|layout| layout.changes_at_speciation());
        let shared = Shared {
            mapper: self,
            solution,
            stays: solution.flows.iter().map(Stays::new).collect(),
            daughters: at_splits.then(|| self.lineages.daughters(&solution.vectors.roles)),
            changes: AtomicUsize::new(0),
            workers,
        };
        workers.map(self.numbers.clone(), |number| shared.draw(random_stream(self.seed, number)))
    }
}

/// What all the maps of one solution share.
struct Shared<'a, S: Space> {
    mapper: &'a Mapper<'a>,
    solution: &'a Solution<'a, S>,
    stays: Vec<Stays<'a, S>>,
    /// Present if speciation can change the state.
    daughters: Option<Vec<Daughters>>,
    changes: AtomicUsize,
    workers: &'a Workers<'a>,
}

/// One map in the making.
struct Draft<'a> {
    random: Random,
    changes: Vec<Change>,
    /// The work since the last check, and how many of the changes that one counted.
    work: usize,
    counted: usize,
    all_changes: &'a AtomicUsize,
    workers: &'a Workers<'a>,
}

impl Draft<'_> {
    /// Above 0, so that a state in which the data are impossible is always left.
    fn uniform(&mut self) -> f64 {
        1.0 - self.random.random::<f64>()
    }

    fn choose<T, R: Real>(&mut self, mut choices: impl Iterator<Item = (T, R)> + Clone) -> Option<T> {
        let weights = choices.clone().map(|(_, weight)| weight);
        let factor = leveller(weights.clone());
        let index = weighted(weights.map(|weight| (weight * factor).to_f64().max(0.0)), &mut self.random)?;
        choices.nth(index).map(|(choice, _)| choice)
    }

    fn note(&mut self, node: usize, age: f64, change: &Move, to: usize) {
        if to != change.event.from {
            self.changes.push(Change { age, node: node as u32, event: change.number as u32, to: to as i16 });
        }
    }

    #[inline]
    fn pace(&mut self) -> Result<()> {
        self.work += 1;
        if self.work < WORK_BETWEEN_CHECKS { Ok(()) } else { self.check() }
    }

    fn check(&mut self) -> Result<()> {
        let added = self.changes.len() - self.counted;
        (self.work, self.counted) = (0, self.changes.len());
        if self.all_changes.fetch_add(added, Ordering::Relaxed) + added > MOST_CHANGES {
            return Err(Error::Input(format!(
                "These maps have more than {MOST_CHANGES} changes of state in all. Draw fewer at a time, or \
                 use the expected counts."
            )));
        }
        self.workers.check()
    }
}

impl<S: Space> Shared<'_, S> {
    fn draw(&self, random: Random) -> Result<Map> {
        let (lineages, Solution { space, vectors, flows, .. }) = (self.mapper.lineages, self.solution);
        let (all_changes, workers) = (&self.changes, self.workers);
        let mut draft = Draft { random, changes: Vec::new(), work: 0, counted: 0, all_changes, workers };
        let mut walkers: Vec<_> = flows.iter().map(|_| None).collect();
        // Until a node is reached, its entry is the state that a split gave its edge, if that is known.
        let mut states = vec![NO_STATE; lineages.ages.len()];
        // By node, what `Stays` gives for its state at its age, which is where its daughters start.
        let mut levels = vec![(0.0, 0); states.len()];
        for node in (0..states.len()).rev() {
            let coming = lineages.parents[node.saturating_sub(FETCHED_AHEAD)] as usize;
            prefetch(&vectors.roles, coming);
            prefetch(lineages.ages, coming);
            prefetch(&states, coming);
            prefetch(&levels, coming);
            let Some(branch) = lineages.branch(self.solution, node) else { continue };
            let mut state = match branch.parent {
                _ if states[node] != NO_STATE => states[node] as usize,
                Some(parent) => states[parent] as usize,
                None => draft.choose(vectors.starts[&node].iter().copied().enumerate()).unwrap_or(0),
            };
            let level = |state, age| self.stays[branch.class].at(state, age);
            let is_alike = |&parent: &usize| {
                states[parent] as usize == state
                    && vectors.roles[parent].is_some_and(|role| role.class as usize == branch.class)
            };
            let top = branch
                .parent
                .filter(is_alike)
                .map_or_else(|| level(state, branch.top), |parent| levels[parent]);
            let (mut foot, uniform) = (level(state, branch.age), draft.uniform());
            if branch.top > branch.age
                && !(top.1 == foot.1 && self.surely_stays(node, state, top.0 - foot.0, uniform))
            {
                let walker = walkers[branch.class].get_or_insert_with(|| Walker::new(self, branch.class));
                walker.course.climb((branch.age, branch.top), space.vector(&vectors.below, node));
                state = walker.descend(node, (state, uniform), &mut draft)?;
                foot = level(state, branch.age);
            }
            // Memory that is never written costs nothing, and half of all nodes are tips.
            if branch.age > 0.0 {
                levels[node] = foot;
            }
            states[node] = state as i16;
            if let Some(daughters) = self.daughters.as_ref().map(|all| all[node]).filter(|d| d.count == 2) {
                self.split(branch, state, daughters.last_two, &mut states, &mut draft);
            }
            draft.pace()?;
        }
        draft.check()?;
        Ok(Map { states, changes: draft.changes })
    }

    /// Most edges keep their state, which the vectors at their two ends are enough to tell.
    #[inline]
    fn surely_stays(&self, node: usize, state: usize, integral: f64, uniform: f64) -> bool {
        let Solution { space, vectors, .. } = self.solution;
        let entry = |table| entries(space.vector(table, node))[state];
        let stays =
            |factor: f64| entry(&vectors.above) * uniform.into() < entry(&vectors.below) * factor.into();
        // The cubic is never above the exponential, and most often settles it.
        stays(1.0 + integral * (1.0 + integral * (0.5 + integral / 6.0))) || stays(integral.min(700.0).exp())
    }

    fn split(
        &self,
        branch: Branch,
        state: usize,
        daughters: [u32; 2],
        states: &mut [i16],
        draft: &mut Draft,
    ) {
        let Solution { space, vectors, flows, .. } = self.solution;
        let above = daughters.map(|node| entries(space.vector(&vectors.above, node as usize)));
        let process = flows[branch.class].survival.process;
        let choices = self.mapper.events.classes[branch.class].splits[state].iter().flat_map(|split| {
            split.orders(process, branch.age, above).map(|(order, weight)| ((split, order), weight))
        });
        let Some((split, order)) = draft.choose(choices) else { return };
        for (daughter, state) in daughters.into_iter().zip(order) {
            states[daughter as usize] = state as i16;
            draft.note(daughter as usize, branch.age, split, state);
        }
    }
}

/// Draws the changes along the edges of one class.
struct Walker<'a, S: Space> {
    moves: &'a Moves,
    course: Course<'a, S>,
    rates: Rates<'a, S>,
    diagonal: Vec<S::Lanes>,
    inside: Vec<S::Lanes>,
    stay: Stay,
}

impl<'a, S: Space> Walker<'a, S> {
    fn new(shared: &'a Shared<'a, S>, class: usize) -> Self {
        let flow = &shared.solution.flows[class];
        Self {
            moves: &shared.mapper.events.classes[class],
            course: Course::new(flow),
            rates: Rates::new(&flow.survival),
            diagonal: Vec::new(),
            inside: flow.space.zeros(1),
            stay: Stay::default(),
        }
    }

    /// Takes a state from the top of the edge last climbed to its foot.
    fn descend(
        &mut self,
        node: usize,
        (mut state, mut uniform): (usize, f64),
        draft: &mut Draft,
    ) -> Result<usize> {
        let width = self.course.flow.space.width();
        for piece in (0..self.course.pieces()).rev() {
            if let Some(pulse) = self.course.pulse(piece) {
                state = self.jump(node, (piece, pulse), state, draft);
                continue;
            }
            self.course.diagonal(piece, &mut self.diagonal);
            let mut position = 1.0;
            while position > 0.0 {
                draft.pace()?;
                let of_state = |series| entries(series).iter().copied().skip(state).step_by(width);
                self.stay.start(of_state(&self.diagonal), of_state(self.course.inside(piece)), position);
                let throughout = self.stay.chance(0.0).0;
                if uniform <= throughout {
                    uniform /= throughout;
                    break;
                }
                position = self.stay.falls_to(uniform, throughout);
                (state, uniform) = (self.change(node, (piece, position), state, draft), draft.uniform());
            }
        }
        Ok(state)
    }

    fn change(
        &mut self,
        node: usize,
        (piece, position): (usize, f64),
        state: usize,
        draft: &mut Draft,
    ) -> usize {
        let (flow, age) = (self.course.flow, self.course.age(piece, position));
        evaluate(self.course.inside(piece), flow.space.of(position), &mut self.inside);
        self.rates.go_to(age);
        if flow.survival.structure.pair_slots > 0 {
            self.rates.find_extinction();
        }
        let changes = self.moves.along[state].iter().filter(|change| change.event.to != state);
        let weight = |change: &Move| entries(&self.inside)[change.event.to] * self.rates.of(change).into();
        let Some(change) = draft.choose(changes.map(|change| (change, weight(change)))) else { return state };
        draft.note(node, age, change, change.event.to);
        change.event.to
    }

    fn jump(&self, node: usize, (piece, pulse): (usize, usize), state: usize, draft: &mut Draft) -> usize {
        let process = self.course.flow.survival.process;
        let younger = entries(self.course.inside(piece));
        let outcomes = process.layout.pulses[pulse].outcomes.iter().filter(|outcome| outcome.from == state);
        let choices =
            outcomes.map(|way| (way.to, younger[way.to] * process.constants[way.probability].into()));
        let to = draft.choose(choices).unwrap_or(state);
        if let Some(jump) = self.moves.pulses[pulse][state].iter().find(|jump| jump.event.to == to) {
            draft.note(node, self.course.ages(piece).0, jump, to);
        }
        to
    }
}

/// The chance of staying in one state, from a position in a piece down to a lower one.
#[derive(Default)]
struct Stay {
    /// The series of `∫ A_ii` and of `D_i`, which are 0 and 1 at the start.
    integral: Vec<f64>,
    inside: Vec<f64>,
    start: f64,
}

impl Stay {
    fn start<R: Real>(
        &mut self,
        rate: impl Iterator<Item = R>,
        inside: impl Iterator<Item = R> + Clone,
        start: f64,
    ) {
        self.start = start;
        self.integral.clear();
        self.integral.push(0.0);
        self.integral.extend(rate.zip(1..).map(|(rate, power)| rate.to_f64() / f64::from(power)));
        self.integral[0] = -value_and_slope(&self.integral, start).0;
        let factor = leveller(inside.clone());
        self.inside.clear();
        self.inside.extend(inside.map(|term| (term * factor).to_f64()));
        let share = 1.0 / value_and_slope(&self.inside, start).0;
        self.inside.iter_mut().for_each(|term| *term *= share);
    }

    /// The chance, which rises with the position, and its slope.
    fn chance(&self, position: f64) -> (f64, f64) {
        let (integral, rate) = value_and_slope(&self.integral, position);
        let (inside, slope) = value_and_slope(&self.inside, position);
        let factor = (-integral).exp();
        (factor * inside, factor * (slope - rate * inside))
    }

    /// Newton's method, kept within a bracket. `lowest` is the chance at position 0.
    fn falls_to(&self, target: f64, lowest: f64) -> f64 {
        if !lowest.is_finite() {
            return 0.0;
        }
        let (mut low, mut high) = (0.0, self.start);
        let mut position = high * (target - lowest) / (1.0 - lowest);
        for _ in 0..100 {
            let (chance, slope) = self.chance(position);
            *(if chance < target { &mut low } else { &mut high }) = position;
            let next = position - (chance - target) / slope;
            let is_inside = low < next && next <= high;
            if is_inside && (next - position).abs() <= 1e-6 * position {
                return next;
            }
            position = if is_inside { next } else { (low + high) / 2.0 };
        }
        position
    }
}

fn value_and_slope(series: &[f64], at: f64) -> (f64, f64) {
    series.iter().rfold((0.0, 0.0), |(value, slope), term| (value * at + term, slope * at + value))
}
