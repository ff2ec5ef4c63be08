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
use crate::pacing::Paced;
use crate::process::Layout;
use crate::workers::Workers;

/// An input from this number on is a shared kind of tip. One below it is a task of the same block.
pub const SHARED: u32 = 1 << 31;

/// How many steps of neighbouring ages go together, less those that have to wait for a child.
const WAVE: usize = 112;
/// The most tasks in a batch.
pub const BATCH: usize = 64;

/// A step within its block.
#[derive(Debug, Clone, Copy)]
pub struct Task {
    pub age: f64,
    /// After those that arrive comes the kind of a tip, or the message to import. Messages are the exports
    /// of all blocks, in order.
    pub inputs: [u32; 2],
    pub bucket: u16,
    pub action: Action,
}

/// The nodes of the tree that a task and its inputs stand for, where they do.
#[derive(Debug, Clone, Copy)]
pub struct Nodes {
    pub own: u32,
    pub inputs: [u32; 2],
}

/// Tasks with one action, none of which needs another.
#[derive(Debug, Clone)]
pub struct Batch {
    pub tasks: Range<usize>,
    pub action: Action,
    /// For each input that arrives: in how many of the tasks it is a shared tip. Those come first.
    pub shared: [usize; 2],
}

#[derive(Debug, Default)]
pub struct Block {
    pub class: usize,
    /// The imports come first.
    pub tasks: Vec<Task>,
    pub nodes: Vec<Nodes>,
    pub imports: usize,
    pub batches: Vec<Batch>,
    pub largest_batch: usize,
    /// The tasks whose vectors are the messages that the block writes.
    pub exports: Vec<u32>,
    pub first_message: usize,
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
        let batch_size = (2048 / layouts[0].states.pow(2)).clamp(4, BATCH);
        let mut builder = Builder {
            draft: &draft,
            original,
            is_export,
            places: vec![NONE; steps.len()],
            messages: 0,
            batch_size,
        };
        let (mut blocks, mut stages) = (Vec::new(), Vec::<Range<usize>>::new());
        for (level, members) in members {
            workers.check()?;
            match stages.get_mut(level as usize) {
                Some(stage) => stage.end += 1,
                None => stages.push(blocks.len()..blocks.len() + 1),
            }
            let class = steps[members[0] as usize].class as usize;
            blocks.push(builder.block(&members, class, &grids[class]));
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
                .filter(|step| step.action == Action::Ancestor)
                .map(|step| original[step.node as usize])
                .collect(),
        })
    }
}

fn block_size(steps: usize, states: usize) -> usize {
    // Larger blocks use each cell more often, and smaller ones share out more evenly among threads.
    let size = (if steps > 400_000 { 65_536 } else { 32_768 } / states.max(8)).max(64);
    if steps <= 3 * size { steps } else { size }
}

fn steps_into(step: &Step) -> impl Iterator<Item = usize> {
    step.inputs
        .into_iter()
        .filter_map(|input| if let Input::Step(step) = input { Some(step as usize) } else { None })
}

/// Returns the stage and the steps of each block, by stage, and whether each step's result leaves its block.
fn pack(steps: &[Step], block_size: usize) -> (Vec<(u32, Vec<u32>)>, Vec<bool>) {
    let piece_size = if block_size == steps.len() { block_size } else { block_size / 4 };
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
    let (mut block_of, mut is_export) = (vec![NONE; steps.len()], vec![false; steps.len()]);
    for (index, step) in steps.iter().enumerate().rev().paced() {
        let (stage, size) = pieces[index];
        if block_of[index] == NONE {
            let (block, filled) = open.entry((stage, step.class)).or_insert((NONE, block_size));
            if *filled + size as usize > block_size {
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
}

impl Builder<'_> {
    fn block(&mut self, members: &[u32], class: usize, grid: &Grid) -> Block {
        let (steps, original) = (&self.draft.steps, self.original);
        let task = |age: f64, inputs, action| Task { age, inputs, bucket: grid.bucket(age) as u16, action };
        let known = |node: u32| *original.get(node as usize).unwrap_or(&NONE);
        let order = self.sort(members, grid);
        let mut block = Block { class, first_message: self.messages, ..Block::default() };
        let inputs = members.iter().flat_map(|&member| steps_into(&steps[member as usize]));
        for input in inputs.filter(|&input| self.is_export[input]) {
            block.tasks.push(task(steps[input].age, [NONE, self.places[input]], Action::Import));
            block.nodes.push(Nodes { own: NONE, inputs: [NONE; 2] });
            self.places[input] = block.imports as u32;
            block.imports += 1;
        }
        block.tasks.reserve_exact(members.len());
        block.nodes.reserve_exact(members.len());
        for &key in &order {
            let index = key as u32 as usize;
            let step = &steps[index];
            let [first, second] = step.inputs.map(|input| match input {
                Input::None => (NONE, NONE),
                Input::Kind(kind) => (kind, NONE),
                Input::Shared(node) => (SHARED + self.draft.kinds[node as usize], node),
                Input::Step(step) => (self.places[step as usize], steps[step as usize].node),
            });
            self.places[index] = block.tasks.len() as u32;
            if self.is_export[index] {
                block.exports.push(self.places[index]);
                self.places[index] = self.messages as u32;
                self.messages += 1;
            }
            block.tasks.push(task(step.age, [first.0, second.0], step.action));
            block.nodes.push(Nodes { own: known(step.node), inputs: [known(first.1), known(second.1)] });
        }
        let mut start = 0;
        let runs = order.chunk_by(|a, b| a >> 34 == b >> 34).map(<[u64]>::len);
        for length in std::iter::once(block.imports).chain(runs).filter(|&length| length > 0) {
            let size = length.div_ceil(length.div_ceil(self.batch_size));
            block.largest_batch = block.largest_batch.max(size);
            for tasks in block.tasks[start..start + length].chunks(size) {
                let shared = [0, 1]
                    .map(|side| tasks.partition_point(|task| (SHARED..NONE).contains(&task.inputs[side])));
                block.batches.push(Batch {
                    tasks: start..start + tasks.len(),
                    action: tasks[0].action,
                    shared,
                });
                start += tasks.len();
            }
        }
        block
    }

    /// The steps in order, each in the low half of a key. Within a wave, steps of one shape go together.
    fn sort(&mut self, members: &[u32], grid: &Grid) -> Vec<u64> {
        let steps = &self.draft.steps;
        let by_age = |&member: &u32| (grid.bucket(steps[member as usize].age) as u64) << 32 | member as u64;
        let mut keys: Vec<u64> = members.iter().map(by_age).collect();
        keys.sort_unstable();
        // A child is no older than its parent and has a lower number, so it comes first.
        for (rank, key) in keys.iter_mut().enumerate() {
            let index = *key as u32 as usize;
            let inside = steps_into(&steps[index]).filter(|&input| !self.is_export[input]);
            let wave = inside.map(|input| self.places[input] + 1).fold((rank / WAVE) as u32, u32::max);
            let shape = 4 * steps[index].action as u64 + steps_into(&steps[index]).count() as u64;
            self.places[index] = wave;
            *key = (wave as u64) << 37 | shape << 32 | index as u64;
        }
        keys.sort_by_key(|key| key >> 32);
        keys
    }
}
