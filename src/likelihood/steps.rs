//! Turning a tree into steps. A step carries at most two vectors up to its age, and makes one of them.

use std::sync::Arc;

use super::tips::Kinds;
use super::{Condition, Observations, Root};
use crate::error::{Error, Result};
use crate::pacing::{Paced, filled};
use crate::process::Layout;

/// Marks the absence of a node or a step.
pub const NONE: u32 = u32::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// A split with two daughters.
    Join,
    /// A node with one child.
    Pass,
    /// A living tip, or any tip under Mk.
    Tip,
    /// A fossil that left no sampled descendant.
    Fossil,
    /// A fossil on the lineage of its one input.
    Ancestor,
    /// A copy of a step that was taken in another block.
    Import,
}

impl Action {
    /// How many vectors are carried up to the step.
    #[inline(always)]
    pub fn arrivals(self) -> usize {
        match self {
            Self::Join => 2,
            Self::Pass | Self::Ancestor => 1,
            Self::Tip | Self::Fossil | Self::Import => 0,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Input {
    None,
    Step(u32),
    /// A tip of a shared kind, by its node. The flow gives its vector at any age, so it takes no step.
    Shared(u32),
    /// What a tip that takes a step shows.
    Kind(u32),
}

#[derive(Debug, Clone, Copy)]
pub struct Step {
    pub age: f64,
    /// The age of the step that takes this one as an input.
    pub top: f64,
    pub inputs: [Input; 2],
    /// None for all but the last of the steps that a polytomy takes.
    pub node: u32,
    pub class: u32,
    pub action: Action,
}

/// Steps, each after its inputs.
pub struct Draft {
    pub steps: Vec<Step>,
    /// The steps that end at `origin`: one, unless the tree is cut there.
    pub roots: Vec<u32>,
    pub origin: f64,
    /// The nodes after this one lie on an edge above the root, which is ignored.
    pub last_node: usize,
    /// By tip.
    pub kinds: Vec<u32>,
}

/// The children of each inner node, as linked lists.
struct Children {
    first: Vec<u32>,
    next: Vec<u32>,
    tips: usize,
}

impl Children {
    fn new(parents: &[i32], tips: usize) -> Result<Self> {
        let (mut first, mut next) = (filled(NONE, parents.len() - tips), filled(NONE, parents.len()));
        for (node, &parent) in parents[..parents.len() - 1].iter().enumerate().rev().paced() {
            next[node] = std::mem::replace(&mut first[parent as usize - tips], node as u32);
        }
        if first.contains(&NONE) {
            return Err(Error::Input("Each node that is not a tip needs a child.".into()));
        }
        Ok(Self { first, next, tips })
    }

    fn of(&self, node: usize) -> impl Iterator<Item = usize> {
        let listed = |child: u32| (child != NONE).then_some(child as usize);
        let first = node.checked_sub(self.tips).and_then(|inner| listed(self.first[inner]));
        std::iter::successors(first, move |&child| listed(self.next[child]))
    }
}

struct Drafter<'a> {
    observations: &'a Observations<'a>,
    shared: u32,
    draft: Draft,
    /// By inner node, its last step.
    last_steps: Vec<u32>,
}

impl Draft {
    pub fn new(
        observations: &Observations,
        layouts: &[Arc<Layout>],
        kinds: &Kinds,
        root: &Root,
    ) -> Result<Self> {
        let Observations { parents, ages, .. } = *observations;
        let tips = observations.kinds.len();
        let children = Children::new(parents, tips)?;
        let mut last_node = parents.len() - 1;
        let ignores_stem =
            root.condition != Condition::Stem && root.oldest_age.is_none() && !layouts[0].is_mk();
        while ignores_stem && children.of(last_node).count() == 1 {
            last_node -= 1;
        }
        let origin = root.oldest_age.or(root.stem_age).unwrap_or(ages[last_node]);
        let numbers = observations.kinds.iter().paced().map(|&kind| kinds.numbers[kind as usize]).collect();
        let draft =
            Self { steps: Vec::with_capacity(tips), roots: Vec::new(), origin, last_node, kinds: numbers };
        let last_steps = filled(NONE, parents.len() - tips);
        let mut drafter = Drafter { observations, shared: kinds.shared as u32, draft, last_steps };
        let is_cut = |node: usize| root.oldest_age.is_some_and(|oldest| ages[node] >= oldest);
        let has_one_likelihood: Vec<_> =
            layouts.iter().map(|layout| !layout.changes_at_speciation()).collect();
        let (mut daughters, mut ancestors) = (Vec::new(), Vec::new());
        for node in (0..=last_node).paced().filter(|&node| !is_cut(node)) {
            let is_root = node == last_node || is_cut(parents[node] as usize);
            if node < tips && !is_root {
                continue;
            }
            let top = if is_root { origin } else { ages[parents[node] as usize] };
            let step = if node < tips {
                drafter.tip(node, top)
            } else {
                drafter.sort_children(node, children.of(node), &mut daughters, &mut ancestors);
                if daughters.len() > 2 && !has_one_likelihood[observations.class(node) as usize] {
                    return Err(polytomy_error(daughters.len(), ages[node]));
                }
                drafter.inner(node, top, &mut daughters, &ancestors)
            };
            if is_root {
                let step = drafter.pass_to_top(step);
                drafter.draft.roots.push(step);
            }
        }
        if drafter.draft.roots.is_empty() {
            return Err(Error::Input(format!(
                "No tip is younger than the oldest age that counts, {origin}."
            )));
        }
        Ok(drafter.draft)
    }
}

impl Drafter<'_> {
    /// Adds a step at a node's age, along an edge of no length.
    fn push(&mut self, node: usize, action: Action, inputs: [Input; 2]) -> u32 {
        let (age, class) = (self.observations.ages[node], self.observations.class(node));
        self.draft.steps.push(Step { age, top: age, inputs, node: NONE, class, action });
        self.draft.steps.len() as u32 - 1
    }

    /// Makes the latest step the one that leaves a node.
    fn finish(&mut self, node: usize, top: f64) -> u32 {
        let last = self.draft.steps.len() - 1;
        (self.draft.steps[last].node, self.draft.steps[last].top) = (node as u32, top);
        last as u32
    }

    /// Adds a step at the top of an edge, for a taker that has another process, or none.
    fn pass_to_top(&mut self, step: u32) -> u32 {
        let below = self.draft.steps[step as usize];
        let inputs = [Input::Step(step), Input::None];
        self.draft.steps.push(Step { age: below.top, inputs, node: NONE, action: Action::Pass, ..below });
        self.draft.steps.len() as u32 - 1
    }

    fn tip(&mut self, node: usize, top: f64) -> u32 {
        let action = if self.observations.is_fossil(node) { Action::Fossil } else { Action::Tip };
        self.push(node, action, [Input::None, Input::Kind(self.draft.kinds[node])]);
        self.finish(node, top)
    }

    fn sort_children(
        &mut self,
        node: usize,
        children: impl Iterator<Item = usize>,
        daughters: &mut Vec<Input>,
        ancestors: &mut Vec<usize>,
    ) {
        let observations = self.observations;
        let (age, tips) = (observations.ages[node], observations.kinds.len());
        daughters.clear();
        ancestors.clear();
        for child in children {
            let is_fossil = observations.is_fossil(child);
            let same_class = observations.class(child) == observations.class(node);
            let step = if child >= tips {
                self.last_steps[child - tips]
            } else if is_fossil && observations.ages[child] == age {
                ancestors.push(child);
                continue;
            } else if same_class
                && !is_fossil
                && self.draft.kinds[child] < self.shared
                && observations.ages[child] == 0.0
            {
                daughters.push(Input::Shared(child as u32));
                continue;
            } else {
                self.tip(child, age)
            };
            daughters.push(Input::Step(if same_class { step } else { self.pass_to_top(step) }));
        }
        // With nothing below them, one of the fossils ends the lineage.
        if let Some(last) = ancestors.pop_if(|_| daughters.is_empty()) {
            let step = self.tip(last, age);
            self.draft.steps[step as usize].class = observations.class(node);
            daughters.push(Input::Step(step));
        }
    }

    fn inner(&mut self, node: usize, top: f64, daughters: &mut Vec<Input>, ancestors: &[usize]) -> u32 {
        if daughters.len() == 1 && ancestors.is_empty() {
            self.push(node, Action::Pass, [daughters[0], Input::None]);
        }
        // Joining in rounds keeps the steps of a polytomy independent of each other.
        let mut next = 0;
        while next + 1 < daughters.len() {
            let step = self.push(node, Action::Join, [daughters[next], daughters[next + 1]]);
            daughters.push(Input::Step(step));
            next += 2;
        }
        let mut lineage = daughters[next];
        for &ancestor in ancestors {
            let step = self.push(node, Action::Ancestor, [lineage, Input::Kind(self.draft.kinds[ancestor])]);
            self.draft.steps[step as usize].node = ancestor as u32;
            lineage = Input::Step(step);
        }
        if !ancestors.is_empty() {
            self.push(node, Action::Pass, [lineage, Input::None]);
        }
        let step = self.finish(node, top);
        self.last_steps[node - self.observations.kinds.len()] = step;
        step
    }
}

fn polytomy_error(daughters: usize, age: f64) -> Error {
    Error::Input(format!(
        "The node at age {age:.6} has {daughters} daughters. With change at speciation a polytomy has no single \
         likelihood, since the order of its splits matters. Resolve it with tree.resolve_polytomies(seed=...), \
         and compare a few seeds."
    ))
}
