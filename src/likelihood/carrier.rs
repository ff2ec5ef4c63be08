//! Carrying the inputs of a batch of tasks up their edges.
//!
//! Each factor of the flow gets its own short loop over the batch. The processor then overlaps many tasks,
//! where one task at a time would leave it waiting on a long chain of products. Whatever needs no look-up
//! is done in [`Bundle`]s, and the last of a batch is filled up with zeros.

use std::ops::Range;

use super::schedule::{BATCH, Batch, Block, Port};
use super::tape::Tape;
use crate::flow::{Flow, Spot, Walk};
use crate::vector::algebra::multiply;
use crate::vector::{Bundle, Packed, Room, Space, parts, parts_mut, vectorized};

/// A vector for each input of a batch, by [`Port::slot`].
pub struct Inputs<S: Space> {
    space: S,
    bundles: Vec<Packed<S>>,
}

impl<S: Space> Inputs<S> {
    pub fn new(space: S, block: &Block) -> Self {
        let slots = if Bundle::<S>::SIZE > 1 { 2 * BATCH } else { 2 * block.largest_batch };
        Self { space, bundles: Bundle(space).zeros(slots / Bundle::<S>::SIZE) }
    }

    /// The bundles of the first inputs, and those of the second.
    #[inline(always)]
    pub fn sides(&self, batch: &Batch) -> [&[Packed<S>]; 2] {
        let (size, second) = self.sizes(batch);
        [&self.bundles[..size], &self.bundles[second..][..size]]
    }

    #[inline(always)]
    pub fn sides_mut(&mut self, batch: &Batch) -> [&mut [Packed<S>]; 2] {
        let (size, second) = self.sizes(batch);
        let (left, right) = self.bundles.split_at_mut(second);
        [&mut left[..size], &mut right[..size]]
    }

    #[inline(always)]
    fn sizes(&self, batch: &Batch) -> (usize, usize) {
        let (size, lanes) = (Bundle::<S>::SIZE, self.space.lanes());
        (Bundle::<S>::needed(batch.tasks.len()) * lanes, batch.slots_per_side() / size * lanes)
    }

    #[inline(always)]
    pub fn slots(&self) -> &[S::Lanes] {
        parts::<S>(&self.bundles)
    }

    /// Small vectors have as many slots as a port can name, which spares each port a check of bounds.
    #[inline(always)]
    fn slots_mut(&mut self) -> &mut [S::Lanes] {
        let slots = parts_mut::<S>(&mut self.bundles);
        if Bundle::<S>::SIZE > 1 { &mut slots[..2 * BATCH] } else { slots }
    }

    /// The slots, ready to be written one by one.
    #[inline(always)]
    fn blank(&mut self, batch: &Batch) -> &mut [S::Lanes] {
        let space = self.space;
        for side in self.sides_mut(batch) {
            clear_last(space, side);
        }
        self.slots_mut()
    }

    #[inline(always)]
    pub fn at(&mut self, port: Port) -> &mut [S::Lanes] {
        self.space.vector_mut(parts_mut::<S>(&mut self.bundles), port.slot())
    }
}

/// Makes zeros of the last bundle, which vectors may not fill.
#[inline(always)]
pub fn clear_last<S: Space>(space: S, bundles: &mut [Packed<S>]) {
    if let Some(last) = bundles.last_mut().filter(|_| Bundle::<S>::SIZE > 1) {
        *last = Bundle(space).zero();
    }
}

pub struct Carrier<'a, S: Space> {
    pub flow: &'a Flow<'a, S>,
    pub block: &'a Block,
    pub batch: &'a Batch,
    /// The tasks of the batch that share a cell, and that cell.
    pub runs: Vec<(Range<usize>, usize)>,
    /// By task of the batch.
    pub cells: [u32; 2 * BATCH],
    /// By task: where a whole table has the transfer from the first cell to its own.
    rows: [u32; 2 * BATCH],
    /// By bundle: the rises, then the falls.
    pub matrices: Vec<Packed<S>>,
    /// At the start of the task's cell.
    pub entering: Inputs<S>,
    pub arrived: Inputs<S>,
    /// The edges that may need the direct action.
    near: [Port; 2 * BATCH],
    near_count: usize,
    pub walk: Walk<S::Lanes>,
    pub room: Room<S>,
}

impl<'a, S: Space> Carrier<'a, S> {
    pub fn new(flow: &'a Flow<'a, S>, block: &'a Block) -> Self {
        let space = flow.space;
        let bundles = if flow.view().has_matrices { Bundle::<S>::needed(block.largest_batch) } else { 0 };
        Self {
            flow,
            block,
            batch: &block.batches[0],
            runs: Vec::new(),
            cells: [0; 2 * BATCH],
            rows: [0; 2 * BATCH],
            matrices: Bundle(space).zeros(2 * bundles * space.width()),
            entering: Inputs::new(space, block),
            arrived: Inputs::new(space, block),
            near: [Port::default(); 2 * BATCH],
            near_count: 0,
            walk: Walk::default(),
            room: Room::new(space, 1),
        }
    }

    /// Where a task of the batch is.
    #[inline(always)]
    pub fn spot(&self, task: usize) -> Spot {
        Spot { age: self.block.ages[self.batch.tasks.start + task], cell: self.cells[task] as usize }
    }

    #[inline(always)]
    pub fn subject(&self, task: usize) -> usize {
        self.block.subjects[self.batch.tasks.start + task] as usize
    }

    /// The two ends of an edge.
    #[inline(always)]
    pub fn ends(&self, port: Port, tape: &Tape<S>) -> (Spot, Spot) {
        let foot = Spot { age: self.block.ages[port.source()], cell: tape.cells[port.source()] as usize };
        (foot, self.spot(port.task()))
    }

    #[inline(always)]
    pub fn bundles(&self) -> usize {
        Bundle::<S>::needed(self.batch.tasks.len())
    }

    #[inline(always)]
    pub fn tips(&self) -> &'a [Port] {
        &self.block.ports[self.batch.tips.clone()]
    }

    #[inline(always)]
    pub fn edges(&self) -> &'a [Port] {
        &self.block.ports[self.batch.edges.clone()]
    }

    #[inline(always)]
    pub fn near(&self) -> &[Port] {
        &self.near[..self.near_count]
    }

    /// Takes up a batch, and brings each input to its task, but for those that take the direct action.
    #[inline(always)]
    pub fn gather(&mut self, batch: &'a Batch, tape: &Tape<S>) {
        self.batch = batch;
        self.evaluate();
        if self.matrices.is_empty() {
            return self.gather_tips();
        }
        self.enter_tips();
        match self.flow.view().transfers.is_whole() {
            true => self.enter::<true>(tape),
            false => self.enter::<false>(tape),
        }
        self.rise();
    }

    /// Finds the cells of the tasks, and their matrices.
    #[inline(never)]
    fn evaluate(&mut self) {
        vectorized!(self.flow.space, {
            let (view, size, count) = (self.flow.view(), Bundle::<S>::SIZE, self.batch.tasks.len());
            let (ages, all) = (&self.block.ages[self.batch.tasks.start..], &mut self.matrices[..]);
            let (mut task, mut guess) = (0, self.runs.first().map_or(0, |&(_, cell)| cell));
            self.runs.clear();
            while task < count {
                let (first, cell) = (task, view.locator.cell_from(ages[task], guess));
                let matrices = view.matrices(cell);
                let is_inside = |task: usize| (task < count) & (ages[task] < matrices.end());
                let last = loop {
                    let next = (task / size + 1) * size;
                    self.cells[task % BATCH..][..2 * size].fill(cell as u32);
                    self.rows[task % BATCH..][..2 * size].fill(view.transfers.between(0, cell) as u32);
                    if !is_inside(next) {
                        if view.has_matrices {
                            matrices.evaluate::<1>(ages, task, all);
                        }
                        break next - size;
                    }
                    if view.has_matrices {
                        matrices.evaluate::<2>(ages, task, all);
                    }
                    task = next + size;
                    if !is_inside(task) {
                        break next;
                    }
                };
                task = last + (0..size).map(|part| usize::from(is_inside(last + part))).sum::<usize>();
                self.runs.push((first..task, cell));
                guess = cell + 1;
            }
        });
    }

    #[inline(never)]
    fn gather_tips(&mut self) {
        let (view, space, edges) = (self.flow.view(), self.flow.space, self.edges());
        self.near[..edges.len()].copy_from_slice(edges);
        self.near_count = edges.len();
        vectorized!(space, {
            self.arrived.blank(self.batch);
            for &port in self.tips() {
                view.tip(port.source(), self.spot(port.task()), self.arrived.at(port));
            }
        });
    }

    #[inline(never)]
    fn enter_tips(&mut self) {
        vectorized!(self.flow.space, {
            let (view, ports, cells) = (self.flow.view(), self.tips(), &self.cells);
            let entering = self.entering.blank(self.batch);
            for port in ports {
                let tip = view.entering_tip(port.source(), cells[port.task()] as usize);
                view.space.vector_mut(entering, port.slot()).copy_from_slice(tip);
            }
        });
    }

    #[inline(never)]
    fn enter<const WHOLE: bool>(&mut self, tape: &Tape<S>) {
        vectorized!(self.flow.space, {
            let (view, ports, cells, near) = (self.flow.view(), self.edges(), &self.cells, &mut self.near);
            let (space, feet, entering) = (view.space, &tape.cells[..], self.entering.slots_mut());
            let (fallen, mut between) =
                (&tape.fallen[..feet.len() * space.lanes()], Room::<S>::new(space, 1));
            let mut near_count = 0;
            for &port in ports {
                let (from, to) = (feet[port.source()] as usize, cells[port.task()] as usize);
                let (fallen, entering) =
                    (space.vector(fallen, port.source()), space.vector_mut(entering, port.slot()));
                if WHOLE {
                    multiply(space, view.transfer(self.rows[port.task()] as usize - from), fallen, entering);
                } else {
                    let (first, second) = view.transfers.route(from, to);
                    multiply(space, view.transfer(first), fallen, &mut between);
                    multiply(space, view.transfer(second), &between, entering);
                }
                // Writing in any case spares a branch that no processor could predict.
                near[near_count % (2 * BATCH)] = port;
                near_count += usize::from(from == to);
            }
            self.near_count = near_count;
        });
    }

    #[inline(never)]
    fn rise(&mut self) {
        vectorized!(self.flow.space, {
            let (bundle, count) = (Bundle(self.flow.space), self.bundles());
            let (entering, [left, right]) =
                (self.entering.sides(self.batch), self.arrived.sides_mut(self.batch));
            let matrices = &self.matrices[..2 * count * bundle.square()];
            for index in 0..count {
                let rise = bundle.matrix(matrices, 2 * index);
                multiply(bundle, rise, bundle.vector(entering[0], index), bundle.vector_mut(left, index));
                multiply(bundle, rise, bundle.vector(entering[1], index), bundle.vector_mut(right, index));
            }
        });
    }

    /// After `gather`: takes the direct action where it is needed, and notes the result on the tape.
    #[inline(always)]
    pub fn walk(&mut self, tape: &mut Tape<S>) {
        let (view, space) = (self.flow.view(), self.flow.space);
        for index in 0..self.near_count {
            let (port, foot) = (self.near[index], self.near[index].source());
            let (cell, fallen) = (self.cells[port.task()] as usize, space.vector(&tape.fallen, foot));
            if !view.has_matrices || !view.kept_digits(cell, fallen, self.arrived.at(port), &mut self.room) {
                let walked = self.flow.walk(
                    self.ends(port, tape),
                    space.vector(&tape.below, foot),
                    false,
                    &mut self.walk,
                );
                self.arrived.at(port).copy_from_slice(space.vector(walked, 0));
                space.vector_mut(&mut tape.fallen, foot).copy_from_slice(space.vector(walked, 0));
                tape.is_direct[foot] = true;
            }
        }
    }

    /// Adds the floor to all that arrived, and tells whether there is one.
    #[inline(always)]
    pub fn raise(&mut self) -> bool {
        let floor = self.flow.accuracy.floor;
        for port in if floor > 0.0 { self.batch.tips.start..self.batch.edges.end } else { 0..0 } {
            for lanes in self.arrived.at(self.block.ports[port]) {
                *lanes += self.flow.space.of(floor);
            }
        }
        floor > 0.0
    }

    /// After `gather`, on the way back: looks up what `walk` found, and forgets the other near edges.
    #[inline(always)]
    pub fn recall(&mut self, tape: &Tape<S>) {
        for index in 0..std::mem::take(&mut self.near_count) {
            let port = self.near[index];
            if tape.is_direct[port.source()] {
                self.arrived.at(port).copy_from_slice(self.flow.space.vector(&tape.fallen, port.source()));
                self.near[self.near_count] = port;
                self.near_count += 1;
            }
        }
    }
}
