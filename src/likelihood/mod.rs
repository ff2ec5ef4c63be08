//! The likelihood of a tree and its tips under a process, its gradient, and the marginal states.
//!
//! A [`Likelihood`] is prepared once per tree. Each evaluation builds the flow, passes up the tree to the
//! root, and may pass back down.

mod back;
mod brownian;
mod carrier;
mod carrier_back;
mod equilibrium;
mod evaluation;
mod extrapolation;
mod nodes;
mod objective;
mod one_state;
mod passes;
mod range;
mod renumber;
mod root;
mod schedule;
mod solution;
mod steady;
mod steps;
mod tape;
mod tips;
mod up;

use std::sync::Arc;

pub use brownian::{Brownian, Lineage, Normal};
pub use extrapolation::Extrapolation;
pub use objective::{Objective, Part};
pub use root::{Condition, Root, Weights};
pub use solution::{Reader, Role, Solution};

use crate::error::{Error, Result};
use crate::flow::{Accuracy, Structure};
use crate::pacing::Paced;
use crate::process::{Layout, Process};
use crate::vector::InstructionSet;
use crate::workers::Workers;
use evaluation::{Evaluation, Outcome, Want};
use one_state::Splits;
use renumber::Renumbered;
use schedule::Schedule;
use tips::Kinds;

/// A tree, numbered as in [`crate::tree`], and what was seen at its tips.
#[derive(Debug, Clone, Copy)]
pub struct Observations<'a> {
    pub parents: &'a [i32],
    pub ages: &'a [f64],
    /// By tip. Tips of one kind show the same.
    pub kinds: &'a [u32],
    /// By kind and label: the likelihood of what the tip shows.
    pub weights: &'a [f64],
    /// By kind: whether the state was not revealed.
    pub unknown: &'a [bool],
    /// By tip. A fossil on an edge of no length is a sampled ancestor.
    pub fossil: Option<&'a [bool]>,
    /// Whether the tree shows every sampled ancestor.
    pub ancestors_recorded: bool,
    /// By node: which process holds at the node and on the edge above it.
    pub classes: Option<&'a [u32]>,
}

impl Observations<'_> {
    fn is_fossil(&self, node: usize) -> bool {
        self.fossil.is_some_and(|fossil| fossil.get(node) == Some(&true))
    }

    fn class(&self, node: usize) -> u32 {
        self.classes.map_or(0, |classes| classes[node])
    }

    fn check(&self, layouts: &[Arc<Layout>]) -> Result<()> {
        let (nodes, tips) = (self.parents.len(), self.kinds.len());
        let require = |holds: bool, rule: &str| if holds { Ok(()) } else { Err(Error::Input(rule.into())) };
        let same_shape = |pair: &[Arc<Layout>]| {
            let shape = |layout: &Layout| (layout.states, layout.labels, layout.is_mk());
            shape(&pair[0]) == shape(&pair[1])
        };
        require(
            !layouts.is_empty() && layouts.windows(2).all(same_shape),
            "All clades need the same states.",
        )?;
        require(
            (1..=nodes).contains(&tips) && self.ages.len() == nodes,
            "Each node needs a parent and an age.",
        )?;
        require(
            self.ages.iter().all(|age| (0.0..f64::INFINITY).contains(age)),
            "Ages must be finite and not negative.",
        )?;
        let is_ordered = |(node, &parent): (usize, &i32)| {
            (tips.max(node + 1)..nodes).contains(&(parent as usize))
                && self.ages[parent as usize] >= self.ages[node]
        };
        require(
            self.parents[..nodes - 1].iter().enumerate().paced().all(is_ordered),
            "Tips come first, and each node before its parent, which is no younger.",
        )?;
        require(
            self.weights.len() == self.unknown.len() * layouts[0].labels
                && self.kinds.iter().all(|&kind| (kind as usize) < self.unknown.len()),
            "Each kind of tip needs a likelihood for each label.",
        )?;
        require(
            self.weights.iter().all(|weight| (0.0..f64::INFINITY).contains(weight)),
            "The likelihoods of tips must be finite and not negative.",
        )?;
        require(self.fossil.is_none_or(|fossil| fossil.len() == tips), "Each tip is a fossil or not.")?;
        let is_known = |&class: &u32| (class as usize) < layouts.len();
        require(
            self.classes.is_none_or(|classes| classes.len() == nodes && classes.iter().all(is_known)),
            "Each node needs the class of one of the processes.",
        )
    }
}

pub struct Likelihood {
    /// By class.
    structures: Vec<Structure>,
    kinds: Kinds,
    schedule: Schedule,
    splits: Option<Splits>,
    root: Root,
    nodes: usize,
    pub accuracy: Accuracy,
    pub instructions: InstructionSet,
}

impl Likelihood {
    /// `layouts` has one entry per class.
    pub fn new(
        observations: Observations,
        layouts: &[Arc<Layout>],
        mut root: Root,
        workers: &Workers,
    ) -> Result<Self> {
        observations.check(layouts)?;
        let nodes = observations.parents.len();
        root.settle(&layouts[0], observations.ages[nodes - 1])?;
        let renumbered = Renumbered::new(&observations);
        let observations = renumbered.of(observations);
        workers.check()?;
        let kinds = Kinds::new(&observations, &layouts[0]);
        let draft = steps::Draft::new(&observations, layouts, &kinds, &root)?;
        workers.check()?;
        let structure =
            |layout: &Arc<Layout>| Structure::new(layout.clone(), observations.ancestors_recorded);
        Ok(Self {
            structures: layouts.iter().map(structure).collect(),
            splits: Splits::new(&draft, layouts, &kinds),
            schedule: Schedule::new(draft, layouts, &renumbered.original, workers)?,
            kinds,
            root,
            nodes,
            accuracy: Accuracy::default(),
            instructions: InstructionSet::fastest(),
        })
    }

    pub fn states(&self) -> usize {
        self.structures[0].layout.states
    }

    /// The oldest age at which rates are needed.
    pub fn horizon(&self) -> f64 {
        self.schedule.origin
    }

    /// The log-likelihood, which is minus infinity for impossible data.
    pub fn value(&self, processes: &[Process], workers: &Workers) -> Result<f64> {
        Ok(self.evaluate(processes, Want::Value, workers)?.value)
    }

    /// The gradient is 0 where the data are impossible.
    pub fn value_and_gradient(
        &self,
        processes: &[Process],
        workers: &Workers,
    ) -> Result<(f64, Vec<Process>)> {
        let Outcome { value, gradient, .. } = self.evaluate(processes, Want::Gradient, workers)?;
        Ok((value, gradient.unwrap_or_else(|| processes.iter().map(Process::zeroed).collect())))
    }

    /// By node and state, the chance of that state just before the node, given all the data. The root's
    /// weights are held fixed. Nodes beyond the oldest age that counts get zeros.
    pub fn marginals(&self, processes: &[Process], workers: &Workers) -> Result<Vec<f64>> {
        self.evaluate(processes, Want::Marginals, workers)?.marginals.ok_or_else(impossible)
    }

    /// By class, the expected counts of its events on the whole tree, in the order of `Survival::tally`.
    /// Nothing if the pass back cannot tell all events apart.
    pub fn counts(&self, processes: &[Process], workers: &Workers) -> Result<Option<Vec<Vec<f64>>>> {
        if !self.structures.iter().all(Structure::can_tally) {
            return Ok(None);
        }
        let Outcome { value, counts, .. } = self.evaluate(processes, Want::Counts, workers)?;
        if value.is_finite() { Ok(Some(counts)) } else { Err(impossible()) }
    }

    fn evaluate(&self, processes: &[Process], want: Want, workers: &Workers) -> Result<Outcome> {
        Evaluation::new(self, processes, want, workers).within_range(|evaluation| evaluation)
    }
}

fn impossible() -> Error {
    Error::Input("The data are impossible under this process, so no state is likely.".into())
}
