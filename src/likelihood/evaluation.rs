//! One evaluation: the flows, the pass up, the root, and the pass back.

use std::f64::consts::LN_2;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

use super::Likelihood;
use super::back::Record;
use super::one_state::Splits;
use super::passes::Passes;
use super::root::Origin;
use super::solution::Vectors;
use super::steady::SteadySplits;
use super::tips::Tips;
use crate::error::Result;
use crate::flow::{Accuracy, Flow, FlowGradient, Grid};
use crate::process::Process;
use crate::vector::algebra::add;
use crate::vector::{Kernel, Real, Space, Wide, entries, entries_mut};
use crate::workers::Workers;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Want {
    Value,
    Gradient,
    Marginals,
    Counts,
}

#[derive(Default)]
pub struct Outcome {
    pub value: f64,
    pub gradient: Option<Vec<Process>>,
    pub marginals: Option<Vec<f64>>,
    /// By class.
    pub counts: Vec<Vec<f64>>,
}

impl Outcome {
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        let gradient = self.gradient.iter().flatten().flat_map(numbers);
        [self.value].into_iter().chain(gradient).chain(self.counts.iter().flatten().copied())
    }

    /// Nothing if the gradient left the range of the space.
    fn with_gradient<S: Space>(self, gradient: Vec<Process>) -> Option<Self> {
        // At a rate of 0 the true slope can be past the largest float. Wide numbers then have the last word.
        let is_fine = |number: f64| number.is_finite() || S::Real::SMALLEST_SAFE == 0.0 && !number.is_nan();
        let are_fine = gradient.iter().flat_map(numbers).all(is_fine);
        are_fine.then_some(Self { gradient: Some(gradient), ..self })
    }
}

fn numbers(process: &Process) -> impl Iterator<Item = f64> {
    process.epochs.iter().flat_map(|epoch| &epoch.coefficients).chain(&process.constants).copied()
}

/// All that steps need to know of one process.
pub struct Class<'a, S: Space> {
    pub flow: Flow<'a, S>,
    pub tips: Tips<'a, S>,
    /// Under Mk, the rates of these are 1.
    pub splits: Option<SteadySplits<'a, S>>,
    /// By shared kind, its state if only one is possible.
    pub only_states: Vec<Option<usize>>,
}

pub struct ClassGradient<S: Space> {
    pub flow: FlowGradient<S>,
    pub tips: Vec<S::Lanes>,
}

impl<S: Space> Class<'_, S> {
    pub fn states(&self) -> usize {
        self.flow.survival.structure.layout.states
    }

    pub fn blank_gradient(&self) -> ClassGradient<S> {
        ClassGradient {
            flow: self.flow.blank_gradient(),
            tips: vec![self.flow.space.zero(); self.tips.listed().len()],
        }
    }

    fn widen(&self, vector: &[S::Lanes]) -> Vec<Wide> {
        entries(vector)[..self.states()].iter().map(|&entry| entry.into()).collect()
    }

    fn gradient(&self, mut bar: ClassGradient<S>, origin: Option<&Origin>) -> Process {
        let (space, survival) = (self.flow.space, &self.flow.survival);
        if let Some(origin) = origin {
            let mut survival_bar = space.zeros(1);
            narrow::<S>(&origin.survival_bar(), &mut survival_bar);
            survival.at_back(origin.age, &survival_bar, &mut bar.flow.survival);
        }
        add(&mut bar.tips, &self.flow.fill_back(&mut bar.flow));
        self.tips.listed_back(&bar.tips, &mut bar.flow.survival.constants);
        let mut gradient = self.flow.process_bar(bar.flow);
        origin.inspect(|origin| origin.add_rates_bar(&mut gradient));
        gradient
    }
}

fn narrow<S: Space>(vector: &[Wide], out: &mut [S::Lanes]) {
    entries_mut(out).iter_mut().zip(vector).for_each(|(out, &entry)| *out = S::Real::from_wide(entry));
}

#[derive(Clone)]
pub struct Evaluation<'a> {
    pub likelihood: &'a Likelihood,
    pub processes: &'a [Process],
    pub want: Want,
    /// As in [`Accuracy`].
    pub floor: f64,
    /// The numbers of the outcome under a higher floor, if any.
    pub expected: Vec<f64>,
    pub workers: &'a Workers<'a>,
}

impl Kernel for Evaluation<'_> {
    /// Nothing if the numbers left the range of the space.
    type Output = Result<Option<Outcome>>;

    fn run<S: Space>(&self, space: S) -> Self::Output {
        self.pass(space, None)
    }
}

impl<'a> Evaluation<'a> {
    pub fn new(
        likelihood: &'a Likelihood,
        processes: &'a [Process],
        want: Want,
        workers: &'a Workers,
    ) -> Self {
        Self { likelihood, processes, want, floor: 0.0, expected: Vec::new(), workers }
    }

    /// If `vectors` are given, the pass back fills them in place of the marginals.
    pub fn pass<S: Space>(&self, space: S, vectors: Option<&Mutex<Vectors<S>>>) -> Result<Option<Outcome>> {
        Ok(self.outcome(space, vectors)?.filter(|outcome| self.expects(outcome)))
    }

    fn outcome<S: Space>(&self, space: S, vectors: Option<&Mutex<Vectors<S>>>) -> Result<Option<Outcome>> {
        let Likelihood { schedule, structures, .. } = self.likelihood;
        if let (Some(splits), Want::Value | Want::Gradient) = (&self.likelihood.splits, self.want) {
            return self.of_splits(space, splits);
        }
        let classes = self
            .workers
            .map(0..structures.len(), |class| self.class(space, class, &schedule.grids[class]))?;
        if !classes.iter().all(|class| class.flow.is_in_range()) {
            return Ok(None);
        }
        let mut passes = Passes::new(space, schedule, &classes, self.workers);
        let Some(exponent) = passes.up(self.want != Want::Value)? else { return Ok(None) };

        let mut value = exponent as f64 * LN_2;
        let mut origins: Vec<Option<Origin>> = classes.iter().map(|_| None).collect();
        let mut messages_bar = vec![space.zero(); passes.messages.len()];
        for &(number, message) in &schedule.roots {
            let class = &classes[number];
            let origin = || self.origin(class, number);
            let vector = class.widen(space.vector(&passes.messages, message));
            let (term, vector_bar) = origins[number].get_or_insert_with(origin).add(&vector, self.want);
            narrow::<S>(&vector_bar, space.vector_mut(&mut messages_bar, message));
            value += term;
        }
        let mut outcome = Outcome { value, ..Outcome::default() };
        if self.want == Want::Value || !value.is_finite() {
            return Ok((value < f64::INFINITY).then_some(outcome));
        }

        if let Some(vectors) = vectors {
            passes.back(messages_bar, Record::Vectors(vectors))?;
            return Ok(Some(outcome));
        }
        if self.want == Want::Marginals {
            let states = self.likelihood.states();
            // The system gives these zeros without a pass to write them.
            let table: Vec<_> =
                vec![0; self.likelihood.nodes * states].into_iter().map(AtomicU64::new).collect();
            passes.back(messages_bar, Record::Marginals(&table))?;
            let mut table: Vec<_> = table.into_iter().map(|bits| f64::from_bits(bits.into_inner())).collect();
            for node in schedule.last_node + 1..self.likelihood.nodes {
                table.copy_within((node - 1) * states..node * states, node * states);
            }
            let is_finite = table.iter().fold(true, |all, entry| all & entry.is_finite());
            outcome.marginals = Some(table);
            return Ok(is_finite.then_some(outcome));
        }
        let bars = passes.back(messages_bar, Record::Gradient)?;
        if self.want == Want::Counts {
            for (class, mut bar) in classes.iter().zip(bars) {
                class.flow.fill_back(&mut bar.flow);
                outcome.counts.push(class.flow.survival.tally(&bar.flow.survival));
            }
            return Ok(outcome.counts.iter().flatten().all(|count| count.is_finite()).then_some(outcome));
        }
        let gradient = self.workers.map(bars.into_iter().enumerate(), |(class, bar)| {
            Ok(classes[class].gradient(bar, origins[class].as_ref()))
        })?;
        Ok(outcome.with_gradient::<S>(gradient))
    }

    fn of_splits<S: Space>(&self, space: S, splits: &Splits) -> Result<Option<Outcome>> {
        let (class, process) = (self.class(space, 0, &splits.grid)?, &self.processes[0]);
        if self.floor > 0.0 || !class.flow.is_in_range() {
            return Ok(None);
        }
        let (mut origin, mut bar) =
            (self.origin(&class, 0), (self.want == Want::Gradient).then(|| class.blank_gradient()));
        let mut value = origin.add(&[Wide::ONE], self.want).0 + splits.lineages(&class, bar.as_mut());
        let mut gradient = bar.filter(|_| value.is_finite()).map(|bar| class.gradient(bar, Some(&origin)));
        value += splits.births(space, process, gradient.as_mut());
        let outcome = Outcome { value, ..Outcome::default() };
        Ok(match gradient.filter(|_| value.is_finite()) {
            Some(gradient) => outcome.with_gradient::<S>(vec![gradient]),
            None => (value < f64::INFINITY).then_some(outcome),
        })
    }

    fn origin<S: Space>(&self, class: &Class<S>, number: usize) -> Origin<'_> {
        let Likelihood { root, schedule, .. } = self.likelihood;
        Origin::new(
            root,
            &self.processes[number],
            schedule.origin,
            class.widen(&class.flow.survival.at(schedule.origin)),
        )
    }

    fn class<S: Space>(&self, space: S, number: usize, grid: &Grid) -> Result<Class<'_, S>> {
        let Likelihood { structures, kinds, accuracy, .. } = self.likelihood;
        let (structure, process) = (&structures[number], &self.processes[number]);
        let tips = Tips::new(space, kinds, &structure.layout, &process.constants);
        let accuracy = Accuracy { floor: self.floor, ..*accuracy };
        let flow = Flow::new(space, (structure, process), grid, tips.shared(), accuracy, self.workers)?;
        let mut room = flow.survival.event_room();
        let steady_rates = if structure.layout.is_mk() {
            Some(vec![space.of(1.0); space.lanes()])
        } else {
            flow.survival.is_steady().then(|| flow.survival.event_rates(0, 0.0, &mut room).to_vec())
        };
        let splits = steady_rates
            .filter(|_| structure.packed.is_empty())
            .and_then(|rates| SteadySplits::new(space, &structure.pairs, &rates));
        let recorded = if self.want == Want::Marginals { kinds.shared } else { 0 };
        let only_states = (0..recorded).map(|kind| tips.only_state(kind)).collect();
        Ok(Class { flow, tips, splits, only_states })
    }
}
