//! Carrying the inputs of a batch of tasks up their edges, and their derivatives back down.
//!
//! Each factor of the flow gets its own short loop over the batch. The processor then overlaps many tasks,
//! where one task at a time would leave it waiting on a long chain of products.

use std::ops::Range;

use super::schedule::{BATCH, SHARED, Task};
use super::tape::Tape;
use crate::flow::{Flow, FlowGradient, Spot, View, Walk};
use crate::vector::algebra::{add_outer, multiply, multiply_transposed};
use crate::vector::{Room, Space};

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
    pub fn gather(&mut self, batch: Range<usize>, tape: &Tape<S>) {
        let (view, space) = (self.flow.view(), self.flow.space);
        let (tasks, cells) = (&self.tasks[batch.clone()], &tape.cells[batch]);
        let (sides, lanes) = (tasks[0].action.arrivals(), space.lanes());
        self.near_count = 0;
        if !view.has_matrices {
            for port in (0..2 * tasks.len()).filter(|port| port % 2 < sides) {
                if let Some(kind) = tasks[port / 2].inputs[port % 2].checked_sub(SHARED) {
                    view.tip(
                        kind as usize,
                        spot(tasks, cells, port / 2),
                        space.vector_mut(&mut self.ports.arrived, port),
                    );
                } else {
                    self.near[self.near_count] = port as u8;
                    self.near_count += 1;
                }
            }
            return;
        }
        let (matrices, both) = (&mut self.matrices[..2 * tasks.len() * space.square()], 2 * space.square());
        for (index, task) in tasks.iter().enumerate() {
            view.matrices(
                Spot { age: task.age, cell: cells[index] as usize },
                &mut matrices[index * both..][..both],
            );
        }
        let size = 2 * tasks.len() * lanes;
        let Ports { between, entering, arrived } = &mut self.ports;
        let (between, entering, arrived) =
            (&mut between[..size], &mut entering[..size], &mut arrived[..size]);
        let (feet, fallen, mut near_count) = (&tape.cells[..], &tape.fallen[..], 0);
        for side in 0..sides.min(2) {
            for (index, task) in tasks.iter().enumerate() {
                let (input, to, port) = (task.inputs[side], cells[index] as usize, 2 * index + side);
                let entering = space.vector_mut(entering, port);
                if input >= SHARED {
                    entering.copy_from_slice(view.entering_tip((input - SHARED) as usize, to));
                    continue;
                }
                let (from, fallen) = (feet[input as usize] as usize, space.vector(fallen, input as usize));
                view.transfer(view.route(from, to), fallen, space.vector_mut(between, port), entering);
                // Writing in any case spares a branch that no processor could predict.
                self.near[near_count % (2 * BATCH)] = port as u8;
                near_count += usize::from(from == to);
            }
        }
        self.near_count = near_count;
        for index in 0..if sides > 0 { tasks.len() } else { 0 } {
            let (rise, ports) =
                (space.matrix(matrices, 2 * index), 2 * index * lanes..2 * (index + 1) * lanes);
            let (entering, arrived) = (&entering[ports.clone()], &mut arrived[ports]);
            multiply(space, rise, space.vector(entering, 0), space.vector_mut(arrived, 0));
            multiply(space, rise, space.vector(entering, 1), space.vector_mut(arrived, 1));
        }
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

    /// Takes the derivatives at the ports down to their tasks in `tasks_bar`, and if `GRADIENT` to the flow.
    #[inline(always)]
    pub fn carry_back<const GRADIENT: bool>(
        &mut self,
        (batch, tape): (Range<usize>, &Tape<S>),
        ports_bar: &mut Ports<S::Lanes>,
        tasks_bar: &mut [S::Lanes],
        bar: &mut FlowGradient<S>,
    ) {
        let (view, space) = (self.flow.view(), self.flow.space);
        let (tasks, cells) = (&self.tasks[batch.clone()], &tape.cells[batch.clone()]);
        let sides = tasks[0].action.arrivals();
        for index in 0..self.near_count {
            let port = self.near[index] as usize;
            let (foot, ends) = self.edge(batch.start, port, tape);
            let (arrived_bar, foot_bar) =
                (space.vector_mut(&mut ports_bar.arrived, port), space.vector_mut(tasks_bar, foot));
            foot_bar.copy_from_slice(arrived_bar);
            arrived_bar.fill(space.zero());
            self.flow.walk(ends, space.vector(&tape.below, foot), true, &mut self.walk);
            self.flow.walk_back(foot_bar, &mut self.walk, bar);
        }
        if !view.has_matrices {
            for port in (0..2 * tasks.len()).filter(|port| GRADIENT && port % 2 < sides) {
                if let Some(kind) = tasks[port / 2].inputs[port % 2].checked_sub(SHARED) {
                    view.tip_back(
                        kind as usize,
                        spot(tasks, cells, port / 2),
                        space.vector(&ports_bar.arrived, port),
                        bar,
                    );
                }
            }
            return;
        }
        self.rise_back::<GRADIENT>(view, (batch, tape), ports_bar, tasks_bar, bar);
        let (between, between_bar, entering_bar) =
            (&self.ports.between[..], &mut ports_bar.between[..], &ports_bar.entering[..]);
        for side in 0..sides.min(2) {
            for (index, task) in tasks.iter().enumerate() {
                let (foot, to, port) = (task.inputs[side] as usize, cells[index] as usize, 2 * index + side);
                let (between_bar, entering_bar) =
                    (space.vector_mut(between_bar, port), space.vector(entering_bar, port));
                if let Some(kind) = foot.checked_sub(SHARED as usize) {
                    if GRADIENT {
                        view.entering_tip_back(kind, to, entering_bar, bar);
                    }
                } else if !tape.is_direct[foot] {
                    let route = view.route(tape.cells[foot] as usize, to);
                    view.transfer_back(route, entering_bar, between_bar, space.vector_mut(tasks_bar, foot));
                    if GRADIENT {
                        view.factor_back(route.1, space.vector(between, port), entering_bar, bar);
                        view.factor_back(route.0, space.vector(&tape.fallen, foot), between_bar, bar);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn rise_back<const GRADIENT: bool>(
        &self,
        view: View<S>,
        (batch, tape): (Range<usize>, &Tape<S>),
        ports_bar: &mut Ports<S::Lanes>,
        tasks_bar: &[S::Lanes],
        bar: &mut FlowGradient<S>,
    ) {
        let (space, polynomials_bar) = (view.space, bar.matrices());
        let (matrices, entering) = (&self.matrices[..], &self.ports.entering[..]);
        let (arrived_bar, entering_bar) = (&ports_bar.arrived[..], &mut ports_bar.entering[..]);
        let mut matrices_bar = Room::<S, 16>::new(space, if GRADIENT { 2 * space.width() } else { 0 });
        for (index, task) in batch.enumerate() {
            let rise = space.matrix(matrices, 2 * index);
            multiply_transposed(
                space,
                rise,
                space.vector(arrived_bar, 2 * index),
                space.vector_mut(entering_bar, 2 * index),
            );
            multiply_transposed(
                space,
                rise,
                space.vector(arrived_bar, 2 * index + 1),
                space.vector_mut(entering_bar, 2 * index + 1),
            );
            if GRADIENT {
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
                if !tape.is_direct[task] {
                    add_outer(
                        space,
                        fall_bar,
                        space.vector(tasks_bar, task),
                        space.vector(&tape.below, task),
                    );
                }
                view.matrices_back(spot(self.tasks, &tape.cells, task), &matrices_bar, polynomials_bar);
            }
        }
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
        let (view, space) = (self.flow.view(), self.flow.space);
        let tip_bar = space.vector_mut(&mut ports_bar.arrived, port);
        if view.has_matrices {
            let (entering_bar, between_bar) =
                (space.vector(&ports_bar.entering, port), space.vector_mut(&mut ports_bar.between, port));
            view.transfer_back(view.route_from_present(top.cell), entering_bar, between_bar, tip_bar);
        } else {
            self.flow.walk((Spot::default(), top), tip, true, &mut self.walk);
            self.flow.walk_back(tip_bar, &mut self.walk, bar);
        }
        tip_bar
    }
}
