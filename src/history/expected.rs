//! Expectations along each branch: time in each state, mean rates, and counts of events.

use super::events::{Moves, Rates, leveller};
use super::{Branch, Daughters, Events, Lineages, quadrature};
use crate::error::Result;
use crate::flow::{Course, Point};
use crate::likelihood::{Reader, Solution};
use crate::vector::algebra::{add_product, scale};
use crate::vector::{Real, Space, entries, vectorized};
use crate::workers::Workers;

/// The means of speciation, of extinction, and of the squares of both and of their difference.
type Moments = [f64; 5];
/// The [`Moments`] along a branch and at its foot, the expected changes of state on it, and the chances of
/// any and of none. A change at the split above a branch is not its own.
type Row = [f64; 13];
/// Totals are summed in this many parts at most, in a fixed order, so that threads change no digit.
const MOST_PARTS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Counts {
    None,
    Total,
    /// A split at a node counts for the branch that ends in it.
    ByBranch,
}

/// What to work out.
pub struct Expected<'a> {
    pub lineages: Lineages<'a>,
    pub events: &'a Events,
    pub counts: Counts,
    /// By node: whether its branch is wanted. By default all are.
    pub members: Option<&'a [bool]>,
    /// In order: the ages at which to sum the rates of the lineages.
    pub ages: &'a [f64],
    /// How many nodes, from the first, need their marginal states too.
    pub feet: usize,
}

/// The rows of nodes that are not wanted, or lie beyond the origin, hold zeros.
pub struct Expectations {
    /// By node and state: the share of the branch that was spent in the state.
    pub shares: Vec<f64>,
    pub feet: Vec<f64>,
    /// By node, a [`Row`].
    pub branches: Vec<f64>,
    /// By event, or by node and event.
    pub counts: Vec<f64>,
    /// By age: the number of lineages, and the sums of their rates of speciation and of extinction.
    pub through_time: Vec<[f64; 3]>,
}

impl Reader for Expected<'_> {
    type Output = Expectations;

    fn needs_above(&self) -> bool {
        self.counts != Counts::None
    }

    fn needs_outside(&self) -> bool {
        true
    }

    fn read<S: Space>(&self, solution: &Solution<S>, workers: &Workers) -> Result<Expectations> {
        let (nodes, states) = (self.lineages.ages.len(), solution.flows[0].survival.structure.layout.states);
        let size = nodes.div_ceil(MOST_PARTS).max(64);
        let (events, rows) = match self.counts {
            Counts::None => (1, nodes.div_ceil(size)),
            Counts::Total => (self.events.list.len().max(1), nodes.div_ceil(size)),
            Counts::ByBranch => (self.events.list.len().max(1), nodes),
        };
        let (mut shares, mut counts) = (vec![0.0; nodes * states], vec![0.0; rows * events]);
        let mut branches = vec![Row::default(); nodes];
        let daughters = self.needs_above().then(|| self.lineages.daughters(&solution.vectors.roles));
        let stride = if self.counts == Counts::ByBranch { events } else { 0 };
        let mut feet = vec![0.0; self.feet * states];
        let parts = feet.chunks_mut(size * states).chain(std::iter::repeat_with(Default::default));
        let parts = shares.chunks_mut(size * states).zip(parts).zip(branches.chunks_mut(size));
        let parts = parts.zip(counts.chunks_mut((size * stride).max(events))).enumerate();
        let sums = workers.map(parts, |(part, (((shares, feet), branches), counts))| {
            let mut integrators: Vec<_> = solution.flows.iter().map(|_| None).collect();
            let mut through_time = vec![[0.0; 3]; self.ages.len()];
            for (row, (shares, columns)) in shares.chunks_mut(states).zip(branches).enumerate() {
                let node = part * size + row;
                let is_wanted = self.members.is_none_or(|members| members[node]);
                let Some(branch) = self.lineages.branch(solution, node).filter(|_| is_wanted) else {
                    continue;
                };
                let new = || Integrator::new(solution, &self.events.classes[branch.class], branch.class);
                let integrator = integrators[branch.class].get_or_insert_with(new);
                integrator.follow(node, branch);
                integrator.marginals(node, shares);
                if node < self.feet {
                    feet[row * states..][..states].copy_from_slice(shares);
                }
                *columns = integrator.average(branch, shares);
                integrator.sum_rates(branch, self.ages, &mut through_time);
                if let Some(daughters) = &daughters {
                    let counts = &mut counts[row * stride..][..events];
                    integrator.count_along(counts);
                    integrator.count_splits(node, branch, daughters[node], counts);
                }
                workers.check()?;
            }
            Ok(through_time.into_flattened())
        })?;
        if self.counts != Counts::ByBranch {
            counts = column_sums(&counts, events);
        }
        counts.truncate(if self.needs_above() && !self.events.list.is_empty() { counts.len() } else { 0 });
        let through_time = column_sums(&sums.concat(), 3 * self.ages.len()).as_chunks().0.to_vec();
        Ok(Expectations { shares, feet, branches: branches.into_flattened(), counts, through_time })
    }
}

fn column_sums(table: &[f64], columns: usize) -> Vec<f64> {
    (0..columns).map(|column| table.iter().skip(column).step_by(columns).sum()).collect()
}

/// Integrates along the branches of one class.
struct Integrator<'a, S: Space> {
    solution: &'a Solution<'a, S>,
    moves: &'a Moves,
    course: Course<'a, S>,
    rates: Rates<'a, S>,
    /// By state, its chance at a point or its share of a branch.
    chances: Vec<S::Lanes>,
    weighted: Vec<S::Lanes>,
}

impl<'a, S: Space> Integrator<'a, S> {
    fn new(solution: &'a Solution<'a, S>, moves: &'a Moves, class: usize) -> Self {
        let (flow, space) = (&solution.flows[class], solution.space);
        let (course, rates) = (Course::new(flow), Rates::new(&flow.survival));
        Self { solution, moves, course, rates, chances: space.zeros(1), weighted: space.zeros(1) }
    }

    fn below(&self, node: usize) -> &'a [S::Lanes] {
        self.solution.space.vector(&self.solution.vectors.below, node)
    }

    fn follow(&mut self, node: usize, branch: Branch) {
        let Solution { space, vectors, .. } = self.solution;
        self.course.climb((branch.age, branch.top), self.below(node));
        self.course.descend(self.below(node), space.vector(&vectors.outside, node));
    }

    fn marginals(&self, node: usize, chances: &mut [f64]) {
        let joint = entries(self.below(node)).iter().zip(entries(self.course.foot()));
        chances.iter_mut().zip(joint).for_each(|(chance, (&a, &b))| *chance = (a * b).to_f64());
    }

    /// Turns the chances of the states at the foot into their shares of the branch too.
    fn average(&mut self, branch: Branch, shares: &mut [f64]) -> Row {
        let (space, survival) = (self.solution.space, &self.course.flow.survival);
        let (length, is_steady) = (branch.top - branch.age, survival.is_steady());
        let (mut moments, mut changes) = (Moments::default(), [0.0; 2]);
        self.chances.fill(space.zero());
        vectorized!(space, {
            for piece in 0..self.course.pieces() {
                if let Some(pulse) = self.course.pulse(piece) {
                    let (inside, unchanged) = (self.course.inside(piece), self.course.unchanged(piece));
                    for (sum, younger) in changes.iter_mut().zip([inside.to_vec(), unchanged.to_vec()]) {
                        self.jumps(piece, pulse, &younger, &mut |_, chance| *sum += chance);
                    }
                    continue;
                }
                let (start, end) = self.course.ages(piece);
                for &(position, weight) in quadrature::rule(self.course.terms(piece)) {
                    let Point { inside, outside } = self.course.point(piece, position);
                    self.weighted.copy_from_slice(outside);
                    scale(&mut self.weighted, space.of(weight * ((end - start) / length)));
                    add_product(&mut self.chances, &self.weighted, inside);
                    if !is_steady {
                        let joint = entries(&self.weighted).iter().zip(entries(inside));
                        let chances: Vec<f64> = joint.map(|(&a, &b)| (a * b).to_f64()).collect();
                        self.rates.go_to(self.course.age(piece, position));
                        add_moments(&self.rates, &chances, &mut moments);
                    }
                    for (sum, density) in changes.iter_mut().zip(self.course.changes(piece, position)) {
                        *sum += weight * density;
                    }
                }
            }
        });
        let mut at_foot = Moments::default();
        self.rates.go_to(branch.age);
        add_moments(&self.rates, shares, &mut at_foot);
        if length > 0.0 {
            shares.iter_mut().zip(entries(&self.chances)).for_each(|(share, sum)| *share = sum.to_f64());
        }
        if is_steady || length == 0.0 {
            add_moments(&self.rates, shares, &mut moments);
        }
        let ([a, b, c, d, e], [f, g, h, i, j]) = (moments, at_foot);
        [a, b, c, d, e, f, g, h, i, j, changes[0].max(0.0), changes[1].clamp(0.0, 1.0), self.course.no_change]
    }

    /// Gives `each` the number and the chance of every move at a pulse.
    fn jumps(&mut self, piece: usize, pulse: usize, younger: &[S::Lanes], each: &mut dyn FnMut(usize, f64)) {
        let process = self.course.flow.survival.process;
        let older = entries(self.course.point(piece, 0.0).outside);
        for jump in self.moves.pulses[pulse].iter().flatten() {
            let joint = older[jump.event.from] * entries(younger)[jump.event.to];
            each(jump.number, (joint * jump.chance(process).into()).to_f64());
        }
    }

    /// A branch is alive at the age of its top but not at that of its foot, unless that is the present.
    fn sum_rates(&mut self, branch: Branch, ages: &[f64], sums: &mut [[f64; 3]]) {
        if ages.is_empty() || branch.top == branch.age {
            return;
        }
        for piece in 0..self.course.pieces() {
            let (start, end) = self.course.ages(piece);
            let first = if start == 0.0 { 0 } else { ages.partition_point(|&age| age <= start) };
            for (&age, sum) in ages.iter().zip(&mut *sums).skip(first).take_while(|(age, _)| **age <= end) {
                let Point { inside, outside } = self.course.point(piece, (age - start) / (end - start));
                self.rates.go_to(age);
                sum[0] += 1.0;
                for (state, (birth, death)) in self.rates.births.iter().zip(&self.rates.deaths).enumerate() {
                    let chance = (entries(inside)[state] * entries(outside)[state]).to_f64();
                    (sum[1], sum[2]) = (sum[1] + chance * birth, sum[2] + chance * death);
                }
            }
        }
    }

    fn count_along(&mut self, counts: &mut [f64]) {
        for piece in 0..self.course.pieces() {
            if let Some(pulse) = self.course.pulse(piece) {
                let younger = self.course.inside(piece).to_vec();
                self.jumps(piece, pulse, &younger, &mut |number, chance| counts[number] += chance);
                continue;
            }
            let (start, end) = self.course.ages(piece);
            // The chance of extinction is a series too, which may need more terms than the vectors do.
            for &(position, weight) in quadrature::rule(self.course.terms(piece) + 2) {
                self.rates.go_to(self.course.age(piece, position));
                self.rates.find_extinction();
                let Point { inside, outside } = self.course.point(piece, position);
                for (moves, &outside) in self.moves.along.iter().zip(entries(outside)) {
                    let outside = outside * (weight * (end - start)).into();
                    for change in moves {
                        let joint = outside * entries(inside)[change.event.to];
                        counts[change.number] += (joint * self.rates.of(change).into()).to_f64();
                    }
                }
            }
        }
    }

    fn count_splits(&self, node: usize, branch: Branch, daughters: Daughters, counts: &mut [f64]) {
        if daughters.count < 2 {
            return;
        }
        let Solution { space, vectors, .. } = self.solution;
        let above = daughters.last_two.map(|node| entries(space.vector(&vectors.above, node as usize)));
        let process = self.course.flow.survival.process;
        let joint = entries(self.below(node)).iter().zip(entries(self.course.foot()));
        for (splits, (&inside, &outside)) in self.moves.splits.iter().zip(joint) {
            let count = (inside * outside).to_f64() * f64::from(daughters.count - 1);
            let weights = splits.iter().map(|split| {
                let [(_, one_way), (_, other_way)] = split.orders(process, branch.age, above);
                one_way + other_way
            });
            let factor = leveller(weights.clone());
            let weights = weights.map(|weight| (weight * factor).to_f64());
            let total: f64 = weights.clone().sum();
            for (split, weight) in splits.iter().zip(weights).filter(|&(_, weight)| weight > 0.0) {
                counts[split.number] += count * weight / total;
            }
        }
    }
}

fn add_moments<S: Space>(rates: &Rates<S>, chances: &[f64], moments: &mut Moments) {
    for ((&birth, &death), chance) in rates.births.iter().zip(&rates.deaths).zip(chances) {
        let values = [birth, death, birth * birth, death * death, (birth - death) * (birth - death)];
        moments.iter_mut().zip(values).for_each(|(moment, value)| *moment += chance * value);
    }
}
