//! The tables of a flow as inner loops use them.
//!
//! A node takes the rise and the fall at its own age, so it looks at one cell, and once.

use super::cells::{Locator, TIP_SUMS};
use super::matrices::Matrices;
use super::transfers::Transfers;
use super::{Flow, FlowGradient, Spot};
use crate::vector::algebra::{add, add_scaled, largest_magnitude, multiply, multiply_transposed};
use crate::vector::{Bundle, Lanes, Space};

/// How many times larger than an entry the terms that made it may be.
const MOST_CANCELLATION: f64 = 200.0;

/// The slices are copied here so that the compiler need not fetch them again after every store.
#[derive(Clone, Copy)]
pub struct View<'a, S: Space> {
    pub space: S,
    pub has_matrices: bool,
    pub locator: Locator<'a>,
    polynomials: &'a [S::Lanes],
    tips: &'a [S::Lanes],
    kinds: usize,
    table: &'a [S::Lanes],
    pub transfers: Transfers,
    negligible: f64,
}

impl<S: Space> Flow<'_, S> {
    #[inline(always)]
    pub fn view(&self) -> View<'_, S> {
        View {
            space: self.space,
            has_matrices: self.transfers.is_some(),
            locator: self.locator(),
            polynomials: &self.tables.matrices,
            tips: &self.tables.tips,
            kinds: self.kinds,
            table: &self.tables.transfers,
            transfers: self.transfers.unwrap_or_default(),
            negligible: self.accuracy.negligible,
        }
    }
}

impl<'a, S: Space> View<'a, S> {
    /// The share of its cell that lies below an age.
    #[inline(always)]
    fn part(&self, spot: Spot) -> S::Lanes {
        let cell = &self.locator.cells[spot.cell];
        self.space.of((spot.age - cell.start) * cell.per_width)
    }

    #[inline(always)]
    pub fn matrices(&self, cell: usize) -> Matrices<'a, S> {
        let cell = &self.locator.cells[cell];
        Matrices { bundle: Bundle(self.space), cell, polynomials: &self.polynomials[cell.matrices.clone()] }
    }

    /// Takes a derivative from the start of a cell to the present.
    #[inline(always)]
    pub fn back_to_present(&self, cell: usize, value_bar: &mut [S::Lanes], rooms: [&mut [S::Lanes]; 2]) {
        let [between_bar, fallen_bar] = rooms;
        if cell > 0 {
            if self.transfers.is_whole() {
                multiply_transposed(
                    self.space,
                    self.transfer(self.transfers.between(0, cell)),
                    value_bar,
                    fallen_bar,
                );
            } else {
                let (first, second) = self.transfers.route(0, cell);
                multiply_transposed(self.space, self.transfer(second), value_bar, between_bar);
                multiply_transposed(self.space, self.transfer(first), between_bar, fallen_bar);
            }
            multiply_transposed(self.space, self.transfer(self.transfers.over(0)), fallen_bar, value_bar);
        }
    }

    /// A matrix of a route.
    #[inline(always)]
    pub fn transfer(&self, index: usize) -> &[S::Lanes] {
        self.space.matrix(self.table, index)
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
        multiply(space, self.transfer(self.transfers.bound(cell)), fallen, room);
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

    /// Neighbouring tips should differ in `turn`.
    #[inline(always)]
    pub fn entering_tip_back(
        &self,
        (kind, cell, turn): (usize, usize, usize),
        entering_bar: &[S::Lanes],
        sums_bar: &mut [S::Lanes],
    ) {
        add(
            self.space.vector_mut(sums_bar, (cell * self.kinds + kind) * TIP_SUMS + turn % TIP_SUMS),
            entering_bar,
        );
    }

    /// Without matrices: a shared kind of tip, carried up to an age.
    #[inline(always)]
    pub fn tip(&self, kind: usize, spot: Spot, out: &mut [S::Lanes]) {
        let (cell, lanes, at) = (&self.locator.cells[spot.cell], self.space.lanes(), self.part(spot));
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
        for term_bar in bar.cells.tips[self.locator.cells[spot.cell].tips.clone()]
            .chunks_exact_mut(self.kinds * space.lanes())
        {
            add_scaled(space.vector_mut(term_bar, kind), out_bar, power);
            power = power * at;
        }
    }
}
