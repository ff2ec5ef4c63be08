//! The order in which steps are taken. This is worked out once per tree, whatever the rates.
//!
//! Small subtrees are packed into *blocks* that fit in a cache, which are the work that threads share.
//! The blocks of a *stage* need only those of earlier stages. Within a block, steps go by age, so that
//! neighbours use the same cells, in *batches* whose steps do not depend on each other.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::steps::{Action, Draft, Input, NONE, Step};
use crate::flow::{BATCH, Edge, Grid};
use crate::process::Layout;

/// A block's vectors are these, for the shared tips of one batch, then its imports, then one per step.
pub const TIP_SLOTS: usize = 2 * BATCH;

/// How many steps of neighbouring ages go together, less those that have to wait for a child.
const WAVE: usize = BATCH - 8;

#[derive(Debug, Clone)]
pub struct Batch {
    pub action: Action,
    pub steps: Range<usize>,
    pub tips: Range<usize>,
}

/// A shared tip that is an input of a step.
#[derive(Debug, Clone, Copy)]
pub struct SharedTip {
    /// The step's place in its batch.
    pub step: u8,
    pub kind: u8,
}

#[derive(Debug, Default)]
pub struct Block {
    pub class: usize,
    pub batches: Vec<Batch>,
    /// By step.
    pub edges: Vec<Edge>,
    /// By step: the slots of its inputs. The second is a kind where the action needs one.
    pub inputs: Vec<[u32; 2]>,
    /// By step.
    pub nodes: Vec<u32>,
    pub tips: Vec<SharedTip>,
    pub tip_nodes: Vec<u32>,
    /// The messages that the block reads. Messages are the exports of all blocks, in order.
    pub imports: Vec<u32>,
    /// The slots that hold the messages which the block writes.
    pub exports: Vec<u32>,
    pub first_message: usize,
}

impl Block {
    pub fn first_step(&self) -> usize {
        TIP_SLOTS + self.imports.len()
    }

    pub fn slots(&self) -> usize {
        self.first_step() + self.edges.len()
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
}

impl Schedule {
    pub fn new(draft: Draft, layouts: &[Arc<Layout>]) -> Self {
        let steps = &draft.steps;
        let grid = |class: usize| {
            Grid::new(
                steps.iter().filter(|step| step.class as usize == class).map(|step| (step.age, step.top)),
            )
        };
        let grids: Vec<Grid> = (0..layouts.len()).map(grid).collect();
        let (members, is_export) = pack(steps, block_size(steps.len(), layouts[0].states));
        let mut builder = Builder { draft: &draft, is_export, places: vec![NONE; steps.len()], messages: 0 };
        let (mut blocks, mut stages) = (Vec::new(), Vec::<Range<usize>>::new());
        for (level, members) in members {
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
        Self {
            blocks,
            stages,
            steps: steps.len(),
            grids,
            roots,
            origin: draft.origin,
            last_node: draft.last_node,
        }
    }
}

fn block_size(steps: usize, states: usize) -> usize {
    let size = (32_768 / states.max(8)).max(BATCH);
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
    for step in steps {
        let stage_after = |input: usize| pieces[input].0 + u32::from(steps[input].class != step.class);
        let stage = steps_into(step).map(stage_after).max().unwrap_or(0);
        let joined = steps_into(step).filter(|&input| pieces[input].0 == stage);
        let size = 1 + joined.map(|input| pieces[input].1).sum::<u32>();
        pieces.push(if size as usize > piece_size { (stage + 1, 1) } else { (stage, size) });
    }
    let (mut blocks, mut open) = (Vec::<(u32, Vec<u32>)>::new(), BTreeMap::new());
    let (mut block_of, mut is_export) = (vec![NONE; steps.len()], vec![false; steps.len()]);
    for (index, step) in steps.iter().enumerate().rev() {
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
    is_export: Vec<bool>,
    /// By step: its wave while its block is sorted, then its slot, or its message if it has one.
    places: Vec<u32>,
    messages: usize,
}

impl Builder<'_> {
    fn block(&mut self, members: &[u32], class: usize, grid: &Grid) -> Block {
        let steps = &self.draft.steps;
        let inputs = members.iter().flat_map(|&member| steps_into(&steps[member as usize]));
        let first_step = TIP_SLOTS + inputs.filter(|&input| self.is_export[input]).count();
        let mut block = Block { class, first_message: self.messages, ..Block::default() };
        block.edges.reserve_exact(members.len());
        block.inputs.reserve_exact(members.len());
        block.nodes.reserve_exact(members.len());
        let order = self.sort(members, grid);
        for wave in order.chunk_by(|a, b| a >> 32 == b >> 32) {
            for batch in wave.chunks(wave.len().div_ceil(wave.len().div_ceil(BATCH))) {
                let (first, first_tip) = (block.edges.len(), block.tips.len());
                for (place, &key) in batch.iter().enumerate() {
                    let (index, slot) = (key as u32 as usize, (first_step + first + place) as u32);
                    let step = &steps[index];
                    let inputs = step.inputs.map(|input| self.slot(input, place, first_tip, &mut block));
                    block.inputs.push(inputs);
                    block.edges.push(grid.edge(step.age, step.top));
                    block.nodes.push(step.node);
                    self.places[index] = slot;
                    if self.is_export[index] {
                        block.exports.push(slot);
                        self.places[index] = self.messages as u32;
                        self.messages += 1;
                    }
                }
                let action = steps[batch[0] as u32 as usize].action;
                block.batches.push(Batch {
                    action,
                    steps: first..block.edges.len(),
                    tips: first_tip..block.tips.len(),
                });
            }
        }
        block
    }

    /// The steps in order, each in the low half of a key whose high half is its wave and its action.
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
            self.places[index] = wave;
            *key = (wave as u64) << 35 | (steps[index].action as u64) << 32 | index as u64;
        }
        keys.sort_by_key(|key| key >> 32);
        keys
    }

    fn slot(&self, input: Input, place: usize, first_tip: usize, block: &mut Block) -> u32 {
        match input {
            Input::None => NONE,
            Input::Kind(kind) => kind,
            Input::Shared(node) => {
                block.tips.push(SharedTip { step: place as u8, kind: self.draft.kinds[node as usize] as u8 });
                block.tip_nodes.push(node);
                (block.tips.len() - 1 - first_tip) as u32
            }
            Input::Step(step) if self.is_export[step as usize] => {
                block.imports.push(self.places[step as usize]);
                block.first_step() as u32 - 1
            }
            Input::Step(step) => self.places[step as usize],
        }
    }
}
