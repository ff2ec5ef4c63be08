//! Carrying the inputs of a batch of tasks up their edges, and their derivatives back down.
//!
//! Each factor of the flow gets its own short loop over the batch. The processor then overlaps many tasks,
//! where one task at a time would leave it waiting on a long chain of products.

use super::schedule::{BATCH, Batch, SHARED, Task};
use super::tape::Tape;
use crate::flow::{Flow, FlowGradient, Spot, Walk};
use crate::vector::algebra::{add_outer, multiply, multiply_transposed};
use crate::vector::{Room, Space, vectorized};

/// Each task of a batch has two *ports*, one per input. These lists have a vector per port.
pub struct Ports<L> {
    /// Between the two transfers.
    between: Vec<L>,
    /// At the start of the task's cell.
    entering: Vec<L>,
    pub arrived: Vec<L>,
}

impl<L> Ports<L> {
    pub fn new<S: Space<Lanes = L>>(space: S, batch: usize) -> Self {
        Self {
            between: space.zeros(2 * batch),
            entering: space.zeros(2 * batch),
            arrived: space.zeros(2 * batch),
        }
    }
}

pub struct Carrier<'a, S: Space> {
    flow: &'a Flow<'a, S>,
    tasks: &'a [Task],
    /// By task of the batch: the rise, then the fall.
    pub matrices: Vec<S::Lanes>,
    pub ports: Ports<S::Lanes>,
    /// The ports whose edges may need the direct action.
    near: [u8; 2 * BATCH],
    near_count: usize,
    walk: Walk<S::Lanes>,
}

#[inline(always)]
pub fn spot(tasks: &[Task], cells: &[u32], task: usize) -> Spot {
    Spot { age: tasks[task].age, cell: cells[task] as usize }
}

impl<'a, S: Space> Carrier<'a, S> {
    /// `batch` is the most tasks that a batch has.
    pub fn new(flow: &'a Flow<'a, S>, tasks: &'a [Task], batch: usize) -> Self {
        let space = flow.space;
        let matrices = space.zeros(if flow.view().has_matrices { 2 * batch * space.width() } else { 0 });
        Self {
            flow,
            tasks,
            matrices,
            ports: Ports::new(space, batch),
            near: [0; 2 * BATCH],
            near_count: 0,
            walk: Walk::default(),
        }
    }

    /// Brings each input to its port, but for those that take the direct action.
    #[inline(always)]
    pub fn gather(&mut self, batch: &Batch, tape: &Tape<S>) {
        self.near_count = 0;
        if self.matrices.is_empty() {
            return self.gather_tips(batch, tape);
        }
        self.evaluate(batch, tape);
        if batch.action.arrivals() > 0 {
            self.enter(batch, tape);
        }
    }

    #[inline(never)]
    fn gather_tips(&mut self, batch: &Batch, tape: &Tape<S>) {
        let (view, space) = (self.flow.view(), self.flow.space);
        let (tasks, cells) = (&self.tasks[batch.tasks.clone()], &tape.cells[batch.tasks.clone()]);
        vectorized!(space, {
            for side in 0..batch.action.arrivals() {
                for (index, task) in tasks[..batch.shared[side]].iter().enumerate() {
                    let arrived = space.vector_mut(&mut self.ports.arrived, 2 * index + side);
                    view.tip((task.inputs[side] - SHARED) as usize, spot(tasks, cells, index), arrived);
                }
                for index in batch.shared[side]..tasks.len() {
                    self.near[self.near_count] = (2 * index + side) as u8;
                    self.near_count += 1;
                }
            }
        });
    }

    #[inline(never)]
    fn evaluate(&mut self, batch: &Batch, tape: &Tape<S>) {
        vectorized!(self.flow.space, {
            let (view, tasks, cells) =
                (self.flow.view(), &self.tasks[batch.tasks.clone()], &tape.cells[batch.tasks.clone()]);
            let mut rest = &mut self.matrices[..];
            for index in 0..tasks.len() {
                let both;
                (both, rest) = rest.split_at_mut(2 * view.space.square());
                view.matrices(spot(tasks, cells, index), both);
            }
        });
    }

    #[inline(never)]
    fn enter(&mut self, batch: &Batch, tape: &Tape<S>) {
        vectorized!(self.flow.space, {
            let (view, tasks, cells) =
                (self.flow.view(), &self.tasks[batch.tasks.clone()], &tape.cells[batch.tasks.clone()]);
            let (space, fallen, mut near_count) = (view.space, &tape.fallen[..], 0);
            let Ports { between, entering, arrived } = &mut self.ports;
            let size = 2 * tasks.len() * space.lanes();
            let (between, entering, arrived) =
                (&mut between[..size], &mut entering[..size], &mut arrived[..size]);
            for side in 0..batch.action.arrivals().min(2) {
                for index in 0..batch.shared[side].min(tasks.len()) {
                    let tip = view
                        .entering_tip((tasks[index].inputs[side] - SHARED) as usize, cells[index] as usize);
                    space.vector_mut(entering, 2 * index + side).copy_from_slice(tip);
                }
                for index in batch.shared[side]..tasks.len() {
                    let (foot, port) = (tasks[index].inputs[side] as usize, 2 * index + side);
                    let (from, to) = (tape.cells[foot] as usize, cells[index] as usize);
                    let (between, entering) =
                        (space.vector_mut(between, port), space.vector_mut(entering, port));
                    view.transfer(view.route(from, to), space.vector(fallen, foot), between, entering);
                    // Writing in any case spares a branch that no processor could predict.
                    self.near[near_count % (2 * BATCH)] = port as u8;
                    near_count += usize::from(from == to);
                }
            }
            self.near_count = near_count;
            let matrices = &self.matrices[..2 * tasks.len() * space.square()];
            for index in 0..tasks.len() {
                let rise = space.matrix(matrices, 2 * index);
                multiply(
                    space,
                    rise,
                    space.vector(entering, 2 * index),
                    space.vector_mut(arrived, 2 * index),
                );
                multiply(
                    space,
                    rise,
                    space.vector(entering, 2 * index + 1),
                    space.vector_mut(arrived, 2 * index + 1),
                );
            }
        });
    }

    /// The task at the foot of a port's edge, and the two ends of the edge.
    #[inline(always)]
    fn edge(&self, first: usize, port: usize, tape: &Tape<S>) -> (usize, (Spot, Spot)) {
        let foot = self.tasks[first + port / 2].inputs[port % 2] as usize;
        (foot, (spot(self.tasks, &tape.cells, foot), spot(self.tasks, &tape.cells, first + port / 2)))
    }

    /// After `gather`: takes the direct action where it is needed, and notes the result on the tape.
    #[inline(always)]
    pub fn walk(&mut self, first: usize, tape: &mut Tape<S>) {
        let (view, space) = (self.flow.view(), self.flow.space);
        for index in 0..self.near_count {
            let port = self.near[index] as usize;
            let (foot, ends) = self.edge(first, port, tape);
            let (fallen, arrived) =
                (space.vector_mut(&mut tape.fallen, foot), space.vector_mut(&mut self.ports.arrived, port));
            if !view.has_matrices
                || !view.kept_digits(
                    ends.0.cell,
                    fallen,
                    arrived,
                    space.vector_mut(&mut self.ports.between, port),
                )
            {
                arrived.copy_from_slice(
                    space.vector(
                        self.flow.walk(ends, space.vector(&tape.below, foot), false, &mut self.walk),
                        0,
                    ),
                );
                fallen.copy_from_slice(arrived);
                tape.is_direct[foot] = true;
            }
        }
    }

    /// After `gather`, on the way back: looks up what `walk` found, and forgets the other near edges.
    #[inline(always)]
    pub fn recall(&mut self, first: usize, tape: &Tape<S>) {
        let space = self.flow.space;
        for index in 0..std::mem::take(&mut self.near_count) {
            let (port, (foot, _)) = (self.near[index], self.edge(first, self.near[index] as usize, tape));
            if tape.is_direct[foot] {
                space
                    .vector_mut(&mut self.ports.arrived, port as usize)
                    .copy_from_slice(space.vector(&tape.fallen, foot));
                self.near[self.near_count] = port;
                self.near_count += 1;
            }
        }
    }

    /// Takes the derivatives at the ports down to their tasks in `tasks_bar`. With `gradient`, `bar` gets those
    /// for the flow.
    pub fn carry_back(
        &mut self,
        (batch, tape): (&Batch, &Tape<S>),
        (ports_bar, tasks_bar): (&mut Ports<S::Lanes>, &mut [S::Lanes]),
        (bar, gradient): (&mut FlowGradient<S>, bool),
    ) {
        let (space, first) = (self.flow.space, batch.tasks.start);
        for index in 0..self.near_count {
            let port = self.near[index] as usize;
            let (foot, ends) = self.edge(first, port, tape);
            let (arrived_bar, foot_bar) =
                (space.vector_mut(&mut ports_bar.arrived, port), space.vector_mut(tasks_bar, foot));
            foot_bar.copy_from_slice(arrived_bar);
            arrived_bar.fill(space.zero());
            self.flow.walk(ends, space.vector(&tape.below, foot), true, &mut self.walk);
            self.flow.walk_back(foot_bar, &mut self.walk, bar);
        }
        if self.matrices.is_empty() {
            return vectorized!(space, {
                for side in (0..batch.action.arrivals()).filter(|_| gradient) {
                    for task in first..first + batch.shared[side] {
                        let (kind, port) =
                            (self.tasks[task].inputs[side] - SHARED, 2 * (task - first) + side);
                        let arrived_bar = space.vector(&ports_bar.arrived, port);
                        self.flow.view().tip_back(
                            kind as usize,
                            spot(self.tasks, &tape.cells, task),
                            arrived_bar,
                            bar,
                        );
                    }
                }
            });
        }
        if gradient {
            self.evaluate_back((batch, tape), (&ports_bar.arrived, tasks_bar), bar);
        }
        self.enter_back((batch, tape), (ports_bar, tasks_bar), (bar, gradient));
    }

    #[inline(never)]
    fn evaluate_back(
        &self,
        (batch, tape): (&Batch, &Tape<S>),
        bars: (&[S::Lanes], &[S::Lanes]),
        bar: &mut FlowGradient<S>,
    ) {
        vectorized!(self.flow.space, {
            let (view, range) = (self.flow.view(), batch.tasks.clone());
            let (space, tasks, cells, is_direct) = (
                view.space,
                &self.tasks[range.clone()],
                &tape.cells[range.clone()],
                &tape.is_direct[range.clone()],
            );
            let vectors = range.start * space.lanes()..range.end * space.lanes();
            let (below, fallen_bar) = (&tape.below[vectors.clone()], &bars.1[vectors]);
            let (entering, arrived_bar, polynomials_bar) =
                (&self.ports.entering[..], bars.0, &mut bar.cells.matrices[..]);
            let mut matrices_bar = Room::<S, 16>::new(space, 2 * space.width());
            for (index, &is_direct) in is_direct.iter().enumerate() {
                matrices_bar[..2 * space.square()].fill(space.zero());
                let (rise_bar, fall_bar) = matrices_bar.split_at_mut(space.square());
                add_outer(
                    space,
                    rise_bar,
                    space.vector(arrived_bar, 2 * index),
                    space.vector(entering, 2 * index),
                );
                add_outer(
                    space,
                    rise_bar,
                    space.vector(arrived_bar, 2 * index + 1),
                    space.vector(entering, 2 * index + 1),
                );
                if !is_direct {
                    add_outer(space, fall_bar, space.vector(fallen_bar, index), space.vector(below, index));
                }
                view.matrices_back(spot(tasks, cells, index), &matrices_bar, polynomials_bar);
            }
        });
    }

    #[inline(never)]
    fn enter_back(
        &self,
        (batch, tape): (&Batch, &Tape<S>),
        (ports_bar, tasks_bar): (&mut Ports<S::Lanes>, &mut [S::Lanes]),
        (bar, gradient): (&mut FlowGradient<S>, bool),
    ) {
        vectorized!(self.flow.space, {
            let (view, tasks, cells) =
                (self.flow.view(), &self.tasks[batch.tasks.clone()], &tape.cells[batch.tasks.clone()]);
            let (space, matrices, between, tasks_bar) =
                (view.space, &self.matrices[..], &self.ports.between[..], &mut *tasks_bar);
            let (arrived_bar, entering_bar) = (&ports_bar.arrived[..], &mut ports_bar.entering[..]);
            for port in 0..2 * tasks.len() {
                let rise = space.matrix(matrices, port & !1);
                multiply_transposed(
                    space,
                    rise,
                    space.vector(arrived_bar, port),
                    space.vector_mut(entering_bar, port),
                );
            }
            let (tips_bar, table_bar) = (&mut bar.cells.tips[..], &mut bar.cells.transfers[..]);
            let (feet, fallen, is_direct, mut between_bar) =
                (&tape.cells[..], &tape.fallen[..], &tape.is_direct[..], Room::<S>::new(space, 1));
            for side in 0..batch.action.arrivals().min(2) {
                for index in 0..if gradient { batch.shared[side] } else { 0 } {
                    let (kind, entering_bar) =
                        (tasks[index].inputs[side] - SHARED, space.vector(entering_bar, 2 * index + side));
                    view.entering_tip_back(kind as usize, cells[index] as usize, entering_bar, tips_bar);
                }
                for index in batch.shared[side]..tasks.len() {
                    let (foot, port) = (tasks[index].inputs[side] as usize, 2 * index + side);
                    if is_direct[foot] {
                        continue;
                    }
                    let (route, entering_bar) = (
                        view.route(feet[foot] as usize, cells[index] as usize),
                        space.vector(entering_bar, port),
                    );
                    view.transfer_back(
                        route,
                        entering_bar,
                        &mut between_bar,
                        space.vector_mut(tasks_bar, foot),
                    );
                    if gradient {
                        add_outer(
                            space,
                            space.matrix_mut(table_bar, route.1),
                            entering_bar,
                            space.vector(between, port),
                        );
                        add_outer(
                            space,
                            space.matrix_mut(table_bar, route.0),
                            &between_bar,
                            space.vector(fallen, foot),
                        );
                    }
                }
            }
        });
    }

    /// After `carry_back`: the derivative for a shared tip, whose vector is `tip`, at the present.
    #[inline(always)]
    pub fn tip_bar<'p>(
        &mut self,
        (port, top): (usize, Spot),
        tip: &[S::Lanes],
        ports_bar: &'p mut Ports<S::Lanes>,
        bar: &mut FlowGradient<S>,
    ) -> &'p [S::Lanes] {
        let (space, Ports { between, entering, arrived }) = (self.flow.space, ports_bar);
        let (entering_bar, arrived_bar) = (space.vector_mut(entering, port), space.vector_mut(arrived, port));
        if self.matrices.is_empty() {
            self.flow.walk((Spot::default(), top), tip, true, &mut self.walk);
            self.flow.walk_back(arrived_bar, &mut self.walk, bar);
            return arrived_bar;
        }
        self.flow.view().back_to_present(
            top.cell,
            entering_bar,
            [space.vector_mut(between, port), arrived_bar],
        );
        entering_bar
    }
}
