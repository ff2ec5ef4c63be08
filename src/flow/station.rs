//! The flow as one node sees it: vectors arrive from its children, and its own vector leaves.
//!
//! The rise and the fall are both taken at the node's age, so a node looks at one cell, and once.

use super::cells::Cell;
use super::transfers::Transfers;
use super::{Flow, FlowGradient, Spot};
use crate::vector::algebra::{add, add_outer, add_scaled, multiply, multiply_transposed};
use crate::vector::{Lanes, Pair, Pairs, Room, Space};

/// A vector that has come up an edge.
pub struct Arrival<S: Space> {
    /// Between the two transfers.
    between: Room<S>,
    /// At the start of the last cell.
    entering: Room<S>,
    pub vector: Room<S>,
}

impl<S: Space> Arrival<S> {
    #[inline(always)]
    pub fn new(space: S) -> Self {
        Self { between: Room::new(space, 1), entering: Room::new(space, 1), vector: Room::new(space, 1) }
    }
}

/// How many pairs of lanes of each matrix are evaluated at once, in registers.
const TILE: usize = 2;

pub struct Station<'a, S: Space> {
    space: S,
    cells: &'a [Cell],
    polynomials: &'a [Pairs<S>],
    tips: &'a [S::Lanes],
    kinds: usize,
    table: &'a [S::Lanes],
    transfers: Transfers,
    has_matrices: bool,
    pub spot: Spot,
    cell: &'a Cell,
    /// The shares of the cell below the node and above it.
    parts: [f64; 2],
    /// The rise, then the fall.
    matrices: Room<S, 16>,
    matrices_bar: Room<S, 16>,
}

impl<'a, S: Space> Station<'a, S> {
    #[inline(always)]
    pub fn new(flow: &'a Flow<'a, S>) -> Self {
        let (space, has_matrices) = (flow.space, flow.transfers.is_some());
        let vectors = if has_matrices { 2 * space.width() } else { 0 };
        Self {
            space,
            cells: &flow.cells,
            polynomials: &flow.tables.matrices,
            tips: &flow.tables.tips,
            kinds: flow.kinds,
            table: &flow.tables.transfers,
            transfers: flow.transfers.unwrap_or_default(),
            has_matrices,
            spot: Spot::default(),
            cell: &flow.cells[0],
            parts: [0.0; 2],
            matrices: Room::new(space, vectors),
            matrices_bar: Room::new(space, vectors),
        }
    }

    #[inline(always)]
    pub fn has_matrices(&self) -> bool {
        self.has_matrices
    }

    #[inline(always)]
    pub fn move_to(&mut self, spot: Spot) {
        let (space, cell) = (self.space, &self.cells[spot.cell]);
        (self.spot, self.cell) = (spot, cell);
        self.parts = [(spot.age - cell.start) * cell.per_width, (cell.end - spot.age) * cell.per_width];
        if !self.has_matrices {
            return;
        }
        let (pairs, tile) = (space.square() / 2, TILE.min(space.square() / 2));
        let (at, squares) = (self.spread(self.parts), self.spread([self.parts[0].powi(2), self.parts[1].powi(2)]));
        for first in 0..pairs / tile {
            // Two powers at a time halve the chain of dependent operations.
            let mut sums = [self.spread([0.0; 2]); TILE];
            let mut rest = &self.polynomials[cell.matrices.clone()];
            while let Some(start) = rest.len().checked_sub(4 * pairs) {
                let terms;
                (rest, terms) = rest.split_at(start);
                for (index, sums) in sums[..tile].iter_mut().enumerate() {
                    for side in 0..2 {
                        let place = side * pairs + first * tile + index;
                        let both = terms[2 * pairs + place].times_plus(at[side], terms[place]);
                        sums[side] = sums[side].times_plus(squares[side], both);
                    }
                }
            }
            for (index, sums) in sums[..tile].iter().enumerate() {
                for (side, sum) in sums.iter().enumerate() {
                    let place = 2 * (side * pairs + first * tile + index);
                    [self.matrices[place], self.matrices[place + 1]] = sum.halves();
                }
            }
        }
    }

    #[inline(always)]
    fn spread(&self, [rise, fall]: [f64; 2]) -> [Pairs<S>; 2] {
        [Pair::new([self.space.of(rise); 2]), Pair::new([self.space.of(fall); 2])]
    }

    /// Whether a vector from this cell arrives by `transfer`. Otherwise it takes the direct action.
    #[inline(always)]
    pub fn is_far(&self, from: usize) -> bool {
        self.has_matrices && from != self.spot.cell
    }

    /// Carries the node's vector to the older end of its cell.
    #[inline(always)]
    pub fn leave(&self, below: &[S::Lanes], fallen: &mut [S::Lanes]) {
        if self.has_matrices {
            multiply(self.space, self.space.matrix(&self.matrices, 1), below, fallen);
        }
    }

    #[inline(always)]
    fn rise(&self, arrival: &mut Arrival<S>) {
        multiply(self.space, self.space.matrix(&self.matrices, 0), &arrival.entering, &mut arrival.vector);
    }

    /// Brings in a vector that left the cell `from`.
    #[inline(always)]
    pub fn transfer(&self, from: usize, fallen: &[S::Lanes], arrival: &mut Arrival<S>) {
        let (space, (first, second)) = (self.space, self.transfers.factors(from + 1, self.spot.cell));
        multiply(space, space.matrix(self.table, first), fallen, &mut arrival.between);
        multiply(space, space.matrix(self.table, second), &arrival.between, &mut arrival.entering);
        self.rise(arrival);
    }

    /// Brings in a shared kind of tip.
    #[inline(always)]
    pub fn tip(&self, kind: usize, arrival: &mut Arrival<S>) {
        let (space, lanes) = (self.space, self.space.lanes());
        if self.has_matrices {
            arrival.entering.copy_from_slice(&self.tips[self.cell.tips.start + kind * lanes..][..lanes]);
            return self.rise(arrival);
        }
        for (lane, out) in arrival.vector.iter_mut().enumerate() {
            *out = space.zero();
            for term in self.tips[self.cell.tips.clone()].rchunks_exact(self.kinds * lanes) {
                *out = out.times_plus(space.of(self.parts[0]), term[kind * lanes + lane]);
            }
        }
    }

    /// On the way back, this comes first and `finish_back` last. Without `bar`, no gradient is wanted.
    #[inline(always)]
    pub fn start_back(&mut self) {
        let size = (2 * self.space.square()).min(self.matrices_bar.len());
        self.matrices_bar[..size].fill(self.space.zero());
    }

    #[inline(always)]
    pub fn leave_back(&mut self, below: &[S::Lanes], fallen_bar: &[S::Lanes], below_bar: &mut [S::Lanes]) {
        let space = self.space;
        multiply_transposed(space, space.matrix(&self.matrices, 1), fallen_bar, below_bar);
        add_outer(space, space.matrix_mut(&mut self.matrices_bar, 1), fallen_bar, below);
    }

    #[inline(always)]
    fn rise_back(&mut self, arrival: &Arrival<S>, arrival_bar: &mut Arrival<S>) {
        let space = self.space;
        multiply_transposed(space, space.matrix(&self.matrices, 0), &arrival_bar.vector, &mut arrival_bar.entering);
        add_outer(space, space.matrix_mut(&mut self.matrices_bar, 0), &arrival_bar.vector, &arrival.entering);
    }

    /// Takes the derivative for an arrival from the start of this cell to that of an earlier one.
    #[inline(always)]
    fn return_to(&self, cell: usize, arrival_bar: &mut Arrival<S>, out_bar: &mut [S::Lanes]) -> (usize, usize) {
        let (space, (first, second)) = (self.space, self.transfers.factors(cell, self.spot.cell));
        multiply_transposed(space, space.matrix(self.table, second), &arrival_bar.entering, &mut arrival_bar.between);
        multiply_transposed(space, space.matrix(self.table, first), &arrival_bar.between, out_bar);
        (first, second)
    }

    #[inline(always)]
    pub fn transfer_back(
        &mut self,
        from: usize,
        (fallen, fallen_bar): (&[S::Lanes], &mut [S::Lanes]),
        (arrival, arrival_bar): (&Arrival<S>, &mut Arrival<S>),
        bar: Option<&mut FlowGradient<S>>,
    ) {
        self.rise_back(arrival, arrival_bar);
        let (space, (first, second)) = (self.space, self.return_to(from + 1, arrival_bar, fallen_bar));
        if let Some(bar) = bar {
            let table_bar = &mut bar.cells.transfers[..];
            add_outer(space, space.matrix_mut(table_bar, second), &arrival_bar.entering, &arrival.between);
            add_outer(space, space.matrix_mut(table_bar, first), &arrival_bar.between, fallen);
        }
    }

    #[inline(always)]
    pub fn tip_back(&mut self, kind: usize, (arrival, arrival_bar): (&Arrival<S>, &mut Arrival<S>), bar: &mut FlowGradient<S>) {
        let (space, lanes) = (self.space, self.space.lanes());
        let terms_bar = &mut bar.cells.tips[self.cell.tips.clone()];
        if self.has_matrices {
            self.rise_back(arrival, arrival_bar);
            return add(space.vector_mut(terms_bar, kind), &arrival_bar.entering);
        }
        let mut power = 1.0;
        for term_bar in terms_bar.chunks_exact_mut(self.kinds * lanes) {
            add_scaled(space.vector_mut(term_bar, kind), &arrival_bar.vector, space.of(power));
            power *= self.parts[0];
        }
    }

    /// With matrices: takes the derivative for a shared tip that has arrived all the way to the present.
    #[inline(always)]
    pub fn tip_to_present(&mut self, (arrival, arrival_bar): (&Arrival<S>, &mut Arrival<S>), tip_bar: &mut [S::Lanes]) {
        self.rise_back(arrival, arrival_bar);
        self.return_to(0, arrival_bar, tip_bar);
    }

    #[inline(always)]
    pub fn finish_back(&self, bar: &mut FlowGradient<S>) {
        if !self.has_matrices {
            return;
        }
        let (pairs, tile) = (self.space.square() / 2, TILE.min(self.space.square() / 2));
        let (at, zero) = (self.spread(self.parts), self.spread([0.0; 2]));
        for first in 0..pairs / tile {
            let mut powers = self.spread([1.0; 2]);
            for terms_bar in bar.cells.matrices[self.cell.matrices.clone()].chunks_exact_mut(2 * pairs) {
                for side in 0..2 {
                    for index in 0..tile {
                        let place = side * pairs + first * tile + index;
                        let value_bar = Pairs::<S>::new([self.matrices_bar[2 * place], self.matrices_bar[2 * place + 1]]);
                        terms_bar[place] = value_bar.times_plus(powers[side], terms_bar[place]);
                    }
                    powers[side] = powers[side].times_plus(at[side], zero[side]);
                }
            }
        }
    }
}
