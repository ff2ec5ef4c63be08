//! The tables of a flow as inner loops use them.
//!
//! A node takes the rise and the fall at its own age, so it looks at one cell, and once.

use super::cells::Cell;
use super::transfers::Transfers;
use super::{Flow, FlowGradient, Spot};
use crate::vector::algebra::{add, add_scaled, largest_magnitude, multiply, multiply_transposed};
use crate::vector::{Lanes, Pair, Pairs, Space};

/// How many pairs of lanes of each matrix are worked on at once, in registers.
const TILE: usize = 2;

/// How many times larger than an entry the terms that made it may be.
const MOST_CANCELLATION: f64 = 200.0;

/// The slices are copied here so that the compiler need not fetch them again after every store.
#[derive(Clone, Copy)]
pub struct View<'a, S: Space> {
    pub space: S,
    pub has_matrices: bool,
    cells: &'a [Cell],
    polynomials: &'a [Pairs<S>],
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
    #[inline(always)]
    fn spread(&self, value: f64) -> Pairs<S> {
        Pair::new([self.space.of(value); 2])
    }

    /// The shares of its cell that lie below an age and above it.
    #[inline(always)]
    fn parts(&self, spot: Spot) -> [Pairs<S>; 2] {
        let cell = &self.cells[spot.cell];
        let below = (spot.age - cell.start) * cell.per_width;
        [self.spread(below), self.spread(1.0 - below)]
    }

    /// Writes the rise at an age, and then the fall.
    #[inline(always)]
    pub fn matrices(&self, spot: Spot, out: &mut [S::Lanes]) {
        let (pairs, at, zero) = (self.space.square() / 2, self.parts(spot), self.spread(0.0));
        let (tile, squares) = (TILE.min(pairs), [at[0].times(at[0]), at[1].times(at[1])]);
        for first in 0..pairs / tile {
            // Two powers at a time halve the chain of dependent operations.
            let mut sums = [[zero; 2]; TILE];
            let mut rest = &self.polynomials[self.cells[spot.cell].matrices.clone()];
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
                    sum.store(&mut out[place..place + 2]);
                }
            }
        }
    }

    #[inline(always)]
    pub fn matrices_back(&self, spot: Spot, out_bar: &[S::Lanes], polynomials_bar: &mut [Pairs<S>]) {
        let (pairs, at) = (self.space.square() / 2, self.parts(spot));
        let (tile, squares) = (TILE.min(pairs), [at[0].times(at[0]), at[1].times(at[1])]);
        let polynomial_bar = &mut polynomials_bar[self.cells[spot.cell].matrices.clone()];
        for first in 0..pairs / tile {
            let mut powers = [[self.spread(1.0); 2], at];
            for terms_bar in polynomial_bar.chunks_exact_mut(4 * pairs) {
                for (odd, powers) in powers.iter_mut().enumerate() {
                    for side in 0..2 {
                        for index in 0..tile {
                            let place = side * pairs + first * tile + index;
                            let value_bar = Pairs::<S>::new([out_bar[2 * place], out_bar[2 * place + 1]]);
                            let term_bar = &mut terms_bar[2 * pairs * odd + place];
                            *term_bar = value_bar.times_plus(powers[side], *term_bar);
                        }
                        powers[side] = powers[side].times(squares[side]);
                    }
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
        let (cell, lanes, at) = (&self.cells[spot.cell], self.space.lanes(), self.parts(spot)[0].halves()[0]);
        out.fill(self.space.zero());
        for term in self.tips[cell.tips.clone()].rchunks_exact(self.kinds * lanes) {
            for (out, &term) in out.iter_mut().zip(&term[kind * lanes..]) {
                *out = out.times_plus(at, term);
            }
        }
    }

    #[inline(always)]
    pub fn tip_back(&self, kind: usize, spot: Spot, out_bar: &[S::Lanes], bar: &mut FlowGradient<S>) {
        let (space, at) = (self.space, self.parts(spot)[0].halves()[0]);
        let mut power = space.of(1.0);
        for term_bar in
            bar.cells.tips[self.cells[spot.cell].tips.clone()].chunks_exact_mut(self.kinds * space.lanes())
        {
            add_scaled(space.vector_mut(term_bar, kind), out_bar, power);
            power = power * at;
        }
    }
}
