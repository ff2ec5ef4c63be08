//! The order in which steps are taken. This is worked out once per tree, whatever the rates.
//!
//! Small subtrees are packed into *blocks* that fit in a cache, which are the work that threads share.
//! The blocks of a *stage* need only those of earlier stages. Within a block, steps go by age, so that
//! neighbours use the same cells, in *waves* of steps that the processor can overlap, since none needs
//! another.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::steps::{Action, Draft, Input, NONE, Step};
use crate::error::Result;
use crate::flow::Grid;
use crate::pacing::{Paced, filled};
use crate::process::Layout;
use crate::vector::MOST_PARTS;
use crate::workers::Workers;

/// The most tasks in a batch.
pub const BATCH: usize = 128;

/// A block may have a third more steps than this, and twice as many imports. Their numbers must fit a [`Port`].
const LARGEST_BLOCK: usize = 1 << 14;

/// An input of a task.
#[derive(Debug, Clone, Copy, Default)]
pub struct Port(u32);

impl Port {
    fn new(source: u32, task: usize, slot: usize) -> Self {
        Self(source << 16 | (task << 8 | slot) as u32)
    }

    /// The shared kind of a tip, or the task at the foot of an edge.
    #[inline(always)]
    pub fn source(self) -> usize {
        (self.0 >> 16) as usize
    }

    /// Within its batch.
    #[inline(always)]
    pub fn task(self) -> usize {
        (self.0 >> 8) as u8 as usize
    }

    /// Its place among the first inputs of the batch, and then the second.
    #[inline(always)]
    pub fn slot(self) -> usize {
        self.0 as u8 as usize
    }
}

/// Tasks with one action, in order of age, none of which needs another.
#[derive(Debug, Clone)]
pub struct Batch {
    pub tasks: Range<usize>,
    pub action: Action,
    /// The ports of shared tips, and those of edges from other tasks.
    pub tips: Range<usize>,
    pub edges: Range<usize>,
}

impl Batch {
    #[inline(always)]
    pub fn slots_per_side(&self) -> usize {
        self.tasks.len().next_multiple_of(MOST_PARTS)
    }
}

/// A step within its block is a *task*. The imports come first.
#[derive(Debug, Default)]
pub struct Block {
    pub class: usize,
    /// By task, with some to spare for the last bundle.
    pub ages: Vec<f64>,
    /// By task: the kind of its tip, or the message to import. Messages are the exports of all blocks, in order.
    pub subjects: Vec<u32>,
    /// By task: the node of the tree that it stands for, if any.
    pub nodes: Vec<u32>,
    pub ports: Vec<Port>,
    /// By port: the node at its foot, if any.
    pub port_nodes: Vec<u32>,
    pub imports: usize,
    pub batches: Vec<Batch>,
    /// In slots per side.
    pub largest_batch: usize,
    /// The tasks whose vectors are the messages that the block writes.
    pub exports: Vec<u32>,
    pub first_message: usize,
}

impl Block {
    pub fn tasks(&self) -> usize {
        self.nodes.len()
    }

    fn push(&mut self, age: f64, subject: u32, node: u32) {
        self.ages.push(age);
        self.subjects.push(subject);
        self.nodes.push(node);
    }
}

pub struct Schedule {
    pub blocks: Vec<Block>,
    pub stages: Vec<Range<usize>>,
    pub steps: usize,
    /// By class.
    pub grids: Vec<Grid>,
    /// The class and the message of each lineage that reaches the origin.
    pub roots: Vec<(usize, usize)>,
    pub origin: f64,
    pub last_node: usize,
    /// The tips that are sampled ancestors.
    pub ancestors: Vec<u32>,
}

impl Schedule {
    /// `original` gives the number by which each node of the draft is known outside.
    pub fn new(draft: Draft, layouts: &[Arc<Layout>], original: &[u32], workers: &Workers) -> Result<Self> {
        let steps = &draft.steps;
        let grid = |class: usize| {
            Grid::new(
                steps
                    .iter()
                    .paced()
                    .filter(|step| step.class as usize == class)
                    .map(|step| (step.age, step.top)),
            )
        };
        let grids: Vec<Grid> = (0..layouts.len()).map(grid).collect();
        let (members, is_export) = pack(steps, block_size(steps.len(), layouts[0].states));
        // The matrices of a batch should stay in the fastest cache.
        let batch_size = (1024 / layouts[0].states.next_power_of_two().pow(2))
            .clamp(4, BATCH)
            .next_multiple_of(MOST_PARTS);
        let mut builder = Builder {
            draft: &draft,
            original,
            is_export,
            places: filled(NONE, steps.len()),
            messages: 0,
            batch_size,
            ports: Default::default(),
        };
        let (mut blocks, mut stages) = (Vec::new(), Vec::<Range<usize>>::new());
        for (level, members) in members {
            workers.check()?;
            match stages.get_mut(level as usize) {
                Some(stage) => stage.end += 1,
                None => stages.push(blocks.len()..blocks.len() + 1),
            }
            let class = steps[members[0] as usize].class as usize;
            blocks.push(builder.block(&members, class));
        }
        let root =
            |&step: &u32| (steps[step as usize].class as usize, builder.places[step as usize] as usize);
        let roots = draft.roots.iter().map(root).collect();
        Ok(Self {
            blocks,
            stages,
            steps: steps.len(),
            grids,
            roots,
            origin: draft.origin,
            last_node: draft.last_node,
            ancestors: steps
                .iter()
                .paced()
                .filter(|step| step.action == Action::Ancestor)
                .map(|step| original[step.node as usize])
                .collect(),
        })
    }
}

fn block_size(steps: usize, states: usize) -> usize {
    // Larger blocks use each cell more often, and smaller ones share out more evenly among threads.
    let largest = (LARGEST_BLOCK * 4 / states.max(4)).max(64);
    let count = (steps - steps / 5).div_ceil(largest);
    steps.div_ceil(count.next_multiple_of(count.next_power_of_two().min(8)))
}

fn steps_into(step: &Step) -> impl Iterator<Item = usize> {
    step.inputs
        .into_iter()
        .filter_map(|input| if let Input::Step(step) = input { Some(step as usize) } else { None })
}

/// Returns the stage and the steps of each block, by stage, and whether each step's result leaves its block.
fn pack(steps: &[Step], block_size: usize) -> (Vec<(u32, Vec<u32>)>, Vec<bool>) {
    let piece_size = if block_size == steps.len() { block_size } else { (block_size / 16).max(16) };
    // A piece is a connected part of one stage and class. Here is each step's stage, and its piece's size.
    let mut pieces: Vec<(u32, u32)> = Vec::with_capacity(steps.len());
    for step in steps.iter().paced() {
        let stage_after = |input: usize| pieces[input].0 + u32::from(steps[input].class != step.class);
        let stage = steps_into(step).map(stage_after).max().unwrap_or(0);
        let joined = steps_into(step).filter(|&input| pieces[input].0 == stage);
        let size = 1 + joined.map(|input| pieces[input].1).sum::<u32>();
        pieces.push(if size as usize > piece_size { (stage + 1, 1) } else { (stage, size) });
    }
    let (mut blocks, mut open) = (Vec::<(u32, Vec<u32>)>::new(), BTreeMap::new());
    let (mut block_of, mut is_export) = (filled(NONE, steps.len()), filled(false, steps.len()));
    for (index, step) in steps.iter().enumerate().rev().paced() {
        let (stage, size) = pieces[index];
        if block_of[index] == NONE {
            let (block, filled) = open.entry((stage, step.class)).or_insert((NONE, block_size));
            if *filled >= block_size {
                (*block, *filled) = (blocks.len() as u32, 0);
                blocks.push((stage, Vec::new()));
            }
            *filled += size as usize;
            (block_of[index], is_export[index]) = (*block, true);
        }
        blocks[block_of[index] as usize].1.push(index as u32);
        for input in steps_into(step).filter(|&input| pieces[input].0 == stage) {
            block_of[input] = block_of[index];
        }
    }
    blocks.iter_mut().for_each(|(_, members)| members.reverse());
    blocks.sort_by_key(|&(stage, _)| stage);
    (blocks, is_export)
}

struct Builder<'a> {
    draft: &'a Draft,
    original: &'a [u32],
    is_export: Vec<bool>,
    /// By step: its wave while its block is sorted, then its task, or its message if it has one.
    places: Vec<u32>,
    messages: usize,
    batch_size: usize,
    /// Those of the tips and those of the edges of one batch, each with its node.
    ports: [Vec<(Port, u32)>; 2],
}

impl Builder<'_> {
    fn block(&mut self, members: &[u32], class: usize) -> Block {
        let steps = &self.draft.steps;
        let order = self.sort(members);
        let mut block = Block { class, first_message: self.messages, ..Block::default() };
        let inputs = members.iter().flat_map(|&member| steps_into(&steps[member as usize]));
        let mut imports: Vec<_> = inputs.filter(|&input| self.is_export[input]).collect();
        imports.sort_by(|&a, &b| steps[a].age.total_cmp(&steps[b].age));
        block.imports = imports.len();
        let tasks = imports.len() + members.len();
        block.ages.reserve_exact(tasks + MOST_PARTS);
        block.subjects.reserve_exact(tasks);
        block.nodes.reserve_exact(tasks);
        block.ports.reserve_exact(2 * members.len());
        block.port_nodes.reserve_exact(2 * members.len());
        for inputs in imports.chunks(self.batch_size) {
            let tasks = block.tasks()..block.tasks() + inputs.len();
            block.batches.push(Batch { tasks, action: Action::Import, tips: 0..0, edges: 0..0 });
            for &input in inputs {
                let message = std::mem::replace(&mut self.places[input], block.tasks() as u32);
                block.push(steps[input].age, message, NONE);
            }
        }
        for wave in order.chunk_by(|a, b| a.0 == b.0) {
            for members in wave.chunks(wave.len().div_ceil(wave.len().div_ceil(self.batch_size))) {
                self.batch(members.iter().map(|&(_, index)| index as usize), &mut block);
            }
        }
        block.largest_batch = block.batches.iter().map(Batch::slots_per_side).max().unwrap_or(0);
        block.ages.extend([0.0; MOST_PARTS]);
        block
    }

    fn batch(&mut self, members: impl ExactSizeIterator<Item = usize>, block: &mut Block) {
        let (steps, original) = (&self.draft.steps, self.original);
        let known = |node: u32| *original.get(node as usize).unwrap_or(&NONE);
        let tasks = block.tasks()..block.tasks() + members.len();
        let mut batch = Batch { tasks, action: Action::Pass, tips: 0..0, edges: 0..0 };
        self.ports.iter_mut().for_each(Vec::clear);
        for (task, index) in members.enumerate() {
            let (step, mut subject) = (&steps[index], NONE);
            for (side, input) in step.inputs.into_iter().enumerate() {
                let (list, source, node) = match input {
                    Input::Shared(node) => (0, self.draft.kinds[node as usize], node),
                    Input::Step(step) => (1, self.places[step as usize], steps[step as usize].node),
                    Input::None => continue,
                    Input::Kind(kind) => {
                        subject = kind;
                        continue;
                    }
                };
                let slot = side * batch.slots_per_side() + task;
                self.ports[list].push((Port::new(source, task, slot), known(node)));
            }
            self.places[index] = block.tasks() as u32;
            if self.is_export[index] {
                block.exports.push(self.places[index]);
                self.places[index] = self.messages as u32;
                self.messages += 1;
            }
            block.push(step.age, subject, known(step.node));
            batch.action = step.action;
        }
        [batch.tips, batch.edges] = self.ports.each_ref().map(|ports| {
            block.ports.extend(ports.iter().map(|&(port, _)| port));
            block.port_nodes.extend(ports.iter().map(|&(_, node)| node));
            block.ports.len() - ports.len()..block.ports.len()
        });
        block.batches.push(batch);
    }

    /// The steps in order, each after a key that tells its wave and its action.
    fn sort(&mut self, members: &[u32]) -> Vec<(u32, u32)> {
        let steps = &self.draft.steps;
        // A child is no older than its parent and has a lower number, so it comes first.
        let mut by_age: Vec<_> =
            members.iter().map(|&member| ((steps[member as usize].age + 0.0).to_bits(), member)).collect();
        by_age.sort_unstable();
        let (mut sizes, mut open) = (vec![0; members.len() + 1], 0);
        let mut order = Vec::with_capacity(members.len());
        for (_, member) in by_age {
            let step = &steps[member as usize];
            let inside = steps_into(step).filter(|&input| !self.is_export[input]);
            let wave = inside.map(|input| self.places[input] + 1).fold(open, u32::max);
            self.places[member as usize] = wave;
            sizes[wave as usize] += 1;
            while sizes[open as usize] >= self.batch_size {
                open += 1;
            }
            order.push((wave << 3 | step.action as u32, member));
        }
        order.sort_by_key(|&(key, _)| key);
        order
    }
}
