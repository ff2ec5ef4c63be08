//! The tables of a flow as inner loops use them.
//!
//! A node takes the rise and the fall at its own age, so it looks at one cell, and once.

use super::cells::Cell;
use super::transfers::Transfers;
use super::{Flow, FlowGradient, Spot};
use crate::vector::algebra::{add, add_scaled, largest_magnitude, multiply, multiply_transposed};
use crate::vector::{Lanes, Pack, Packed, Space};

/// How many registers of the two matrices are worked on at once.
const TILE: usize = 8;

/// How many times larger than an entry the terms that made it may be.
const MOST_CANCELLATION: f64 = 200.0;

/// The slices are copied here so that the compiler need not fetch them again after every store.
#[derive(Clone, Copy)]
pub struct View<'a, S: Space> {
    pub space: S,
    pub has_matrices: bool,
    cells: &'a [Cell],
    polynomials: &'a [Packed<S>],
    tips: &'a [S::Lanes],
    kinds: usize,
    table: &'a [S::Lanes],
    transfers: Transfers,
    negligible: f64,
}

impl<S: Space> Flow<'_, S> {
    #[inline(always)]
    pub fn view(&self) -> View<'_, S> {
        View {
            space: self.space,
            has_matrices: self.transfers.is_some(),
            cells: &self.cells,
            polynomials: &self.tables.matrices,
            tips: &self.tables.tips,
            kinds: self.kinds,
            table: &self.tables.transfers,
            transfers: self.transfers.unwrap_or_default(),
            negligible: self.accuracy.negligible,
        }
    }
}

impl<S: Space> View<'_, S> {
    /// The share of its cell that lies below an age.
    #[inline(always)]
    fn part(&self, spot: Spot) -> S::Lanes {
        let cell = &self.cells[spot.cell];
        self.space.of((spot.age - cell.start) * cell.per_width)
    }

    /// How many registers the two matrices take, and how many make a tile.
    #[inline(always)]
    fn registers(&self) -> (usize, usize) {
        let registers = 2 * self.space.square() / Packed::<S>::SIZE;
        (registers, registers.min(TILE))
    }

    /// Where the polynomials are taken, for each register of a tile. A fall runs from the older end.
    #[inline(always)]
    fn arguments(&self, spot: Spot, first: usize) -> [Packed<S>; TILE] {
        let (below, size) = (self.part(spot), Packed::<S>::SIZE);
        let (above, mut arguments) = (self.space.of(1.0) - below, [Pack::pack(&[below; 4]); TILE]);
        for (index, argument) in arguments[..self.registers().1].iter_mut().enumerate() {
            let mut lanes = [below; 4];
            for (lane, value) in lanes.iter_mut().enumerate() {
                *value = if (first + index) * size + lane < self.space.square() { below } else { above };
            }
            *argument = Pack::pack(&lanes);
        }
        arguments
    }

    /// Writes the rise at an age, and then the fall.
    #[inline(always)]
    pub fn matrices(&self, spot: Spot, out: &mut [S::Lanes]) {
        let (registers, tile) = self.registers();
        for first in 0..registers / tile {
            let (first, at) = (first * tile, self.arguments(spot, first * tile));
            let mut sums = [Packed::<S>::pack(&[self.space.zero(); 4]); TILE];
            let mut rest = &self.polynomials[self.cells[spot.cell].matrices.clone()];
            // Two powers at a time halve the chain of dependent operations.
            while let Some(start) = rest.len().checked_sub(2 * registers) {
                let terms;
                (rest, terms) = rest.split_at(start);
                for index in 0..tile {
                    let both = terms[registers + first + index].times_plus(at[index], terms[first + index]);
                    sums[index] = sums[index].times_plus(at[index] * at[index], both);
                }
            }
            for (index, sum) in sums[..tile].iter().enumerate() {
                sum.unpack(&mut out[(first + index) * Packed::<S>::SIZE..]);
            }
        }
    }

    #[inline(always)]
    pub fn matrices_back(&self, spot: Spot, out_bar: &[S::Lanes], polynomials_bar: &mut [Packed<S>]) {
        let (registers, tile) = self.registers();
        let polynomial_bar = &mut polynomials_bar[self.cells[spot.cell].matrices.clone()];
        for first in 0..registers / tile {
            let (first, at) = (first * tile, self.arguments(spot, first * tile));
            let mut scaled = at;
            for (index, scaled) in scaled[..tile].iter_mut().enumerate() {
                *scaled = Pack::pack(&out_bar[(first + index) * Packed::<S>::SIZE..]);
            }
            for terms_bar in polynomial_bar.chunks_exact_mut(2 * registers) {
                for index in 0..tile {
                    let (even, odd) = (first + index, registers + first + index);
                    terms_bar[even] += scaled[index];
                    terms_bar[odd] = scaled[index].times_plus(at[index], terms_bar[odd]);
                    scaled[index] = scaled[index] * (at[index] * at[index]);
                }
            }
        }
    }

    /// The two matrices that lead from the end of the cell `from` to the start of the cell `to`.
    #[inline(always)]
    pub fn route(&self, from: usize, to: usize) -> (usize, usize) {
        self.transfers.route(from, to)
    }

    /// Takes a derivative from the start of a cell to the present.
    #[inline(always)]
    pub fn back_to_present(&self, cell: usize, value_bar: &mut [S::Lanes], rooms: [&mut [S::Lanes]; 2]) {
        let [between_bar, fallen_bar] = rooms;
        if cell > 0 {
            self.transfer_back(self.route(0, cell), value_bar, between_bar, fallen_bar);
            multiply_transposed(
                self.space,
                self.space.matrix(self.table, self.transfers.whole(0)),
                fallen_bar,
                value_bar,
            );
        }
    }

    #[inline(always)]
    pub fn transfer(
        &self,
        route: (usize, usize),
        fallen: &[S::Lanes],
        between: &mut [S::Lanes],
        entering: &mut [S::Lanes],
    ) {
        let space = self.space;
        multiply(space, space.matrix(self.table, route.0), fallen, between);
        multiply(space, space.matrix(self.table, route.1), between, entering);
    }

    #[inline(always)]
    pub fn transfer_back(
        &self,
        route: (usize, usize),
        entering_bar: &[S::Lanes],
        between_bar: &mut [S::Lanes],
        fallen_bar: &mut [S::Lanes],
    ) {
        let space = self.space;
        multiply_transposed(space, space.matrix(self.table, route.1), entering_bar, between_bar);
        multiply_transposed(space, space.matrix(self.table, route.0), between_bar, fallen_bar);
    }

    /// An edge inside one cell has to go back through it. Whether every entry came out with enough digits.
    #[inline(always)]
    pub fn kept_digits(
        &self,
        cell: usize,
        fallen: &[S::Lanes],
        arrived: &[S::Lanes],
        room: &mut [S::Lanes],
    ) -> bool {
        let space = self.space;
        multiply(space, space.matrix(self.table, self.transfers.bound(cell)), fallen, room);
        let floor = if S::SMALL {
            space.zero()
        } else {
            space.splat(largest_magnitude(arrived)) * space.of(self.negligible)
        };
        let mut excess = space.zero();
        for lane in 0..space.lanes() {
            excess =
                excess.larger(room[lane] - (arrived[lane].magnitude() + floor) * space.of(MOST_CANCELLATION));
        }
        excess.largest() <= 0.0.into()
    }

    /// With matrices: a shared kind of tip, carried up to the start of a cell.
    #[inline(always)]
    pub fn entering_tip(&self, kind: usize, cell: usize) -> &[S::Lanes] {
        self.space.vector(self.tips, cell * self.kinds + kind)
    }

    #[inline(always)]
    pub fn entering_tip_back(
        &self,
        kind: usize,
        cell: usize,
        entering_bar: &[S::Lanes],
        tips_bar: &mut [S::Lanes],
    ) {
        add(self.space.vector_mut(tips_bar, cell * self.kinds + kind), entering_bar);
    }

    /// Without matrices: a shared kind of tip, carried up to an age.
    #[inline(always)]
    pub fn tip(&self, kind: usize, spot: Spot, out: &mut [S::Lanes]) {
        let (cell, lanes, at) = (&self.cells[spot.cell], self.space.lanes(), self.part(spot));
        out.fill(self.space.zero());
        for term in self.tips[cell.tips.clone()].rchunks_exact(self.kinds * lanes) {
            for (out, &term) in out.iter_mut().zip(&term[kind * lanes..]) {
                *out = out.times_plus(at, term);
            }
        }
    }

    #[inline(always)]
    pub fn tip_back(&self, kind: usize, spot: Spot, out_bar: &[S::Lanes], bar: &mut FlowGradient<S>) {
        let (space, at) = (self.space, self.part(spot));
        let mut power = space.of(1.0);
        for term_bar in
            bar.cells.tips[self.cells[spot.cell].tips.clone()].chunks_exact_mut(self.kinds * space.lanes())
        {
            add_scaled(space.vector_mut(term_bar, kind), out_bar, power);
            power = power * at;
        }
    }
}
