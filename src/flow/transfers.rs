//! The flow from the end of one cell to the start of another.
//!
//! Where the cells are few beside the edges, the table is *whole*, with a matrix for each pair. Otherwise
//! it is a disjoint sparse table, and the flow is a product of two matrices. At each level of that the cells
//! fall into groups, and each holds the flow between itself and the middle of its group. Two cells are on
//! either side of one such middle.

use crate::vector::algebra::{
    add_outer, add_scaled, add_transposed, identity, multiply, multiply_transposed, scale,
};
use crate::vector::{Lanes, Space, entries};

#[derive(Debug, Clone, Copy, Default)]
pub struct Transfers {
    cells: usize,
    /// Those of the sparse table.
    levels: usize,
    is_whole: bool,
}

/// A cell has these matrices: the flow over it, a bound on the terms of an edge inside it, the identity, and
/// the flow's inverse, which leads back to its own start. Then comes one per earlier cell, or per level.
const INVERSE: usize = 3;
/// The most numbers in a whole table. A larger one would not stay in a cache.
const LARGEST_WHOLE: usize = 1 << 17;

impl Transfers {
    pub fn new<S: Space>(space: S, cells: usize, edges: usize) -> Self {
        let is_whole = cells * cells / 2 * space.width().pow(2) <= LARGEST_WHOLE.min(edges * 3 / 4);
        Self { cells, levels: level(0, cells - 1), is_whole }
    }

    #[inline(always)]
    pub fn is_whole(self) -> bool {
        self.is_whole
    }

    fn matrices(self) -> usize {
        self.over(self.cells)
    }

    /// Where the flow over one cell goes.
    #[inline(always)]
    pub fn over(self, cell: usize) -> usize {
        if self.is_whole { first_in_whole(cell) } else { self.first_in_sparse(cell) }
    }

    #[inline(always)]
    fn first_in_sparse(self, cell: usize) -> usize {
        cell * (INVERSE + 1 + self.levels)
    }

    #[inline(always)]
    pub fn bound(self, cell: usize) -> usize {
        self.over(cell) + 1
    }

    #[inline(always)]
    fn inverse(self, cell: usize) -> usize {
        self.over(cell) + INVERSE
    }

    /// In a whole table: the matrix that leads from the end of one cell to the start of a later one, or to
    /// its own.
    #[inline(always)]
    pub fn between(self, from: usize, to: usize) -> usize {
        first_in_whole(to) + INVERSE + to - from
    }

    /// In a sparse table: the two matrices that do so, in the order of use.
    #[inline(always)]
    pub fn route(self, from: usize, to: usize) -> (usize, usize) {
        let place = INVERSE + level(from, to);
        (self.first_in_sparse(from) + place, self.first_in_sparse(to) + place - usize::from(from == to))
    }

    /// A table that holds the identity throughout, and is ready for the whole cells.
    pub fn blank<S: Space>(self, space: S) -> Vec<S::Lanes> {
        identity(space).repeat(self.matrices())
    }

    /// `[product, left, right]`, in an order in which they can be worked out.
    fn products(self) -> Vec<[usize; 3]> {
        let mut products = Vec::with_capacity(self.matrices());
        if self.is_whole {
            for to in 2..self.cells {
                products.extend(
                    (0..to - 1)
                        .map(|from| [self.between(from, to), self.over(to - 1), self.between(from, to - 1)]),
                );
            }
            return products;
        }
        for level in 1..=self.levels {
            let (half, at) = (1 << (level - 1), |cell| self.over(cell) + INVERSE + level);
            for middle in (half..self.cells).step_by(2 * half) {
                let (below, above) = (middle - half..middle - 1, middle + 1..self.cells.min(middle + half));
                products.extend(above.map(|to| [at(to), self.over(to - 1), at(to - 1)]));
                products.extend(below.rev().map(|from| [at(from), at(from + 1), self.over(from + 1)]));
            }
        }
        products
    }

    #[inline(always)]
    pub fn fill<S: Space>(self, space: S, table: &mut [S::Lanes]) {
        let mut room = space.zeros(space.width());
        for cell in 0..self.cells {
            let (whole, rest) = table[self.over(cell) * space.square()..].split_at_mut(space.square());
            let (bound, rest) = rest.split_at_mut(space.square());
            let inverse = space.matrix_mut(rest, 1);
            invert(space, whole, (inverse, bound), space.matrix_mut(&mut room, 0));
        }
        for [product, left, right] in self.products() {
            let (left, right) = (space.matrix(table, left), space.matrix(table, right));
            let room = space.matrix_mut(&mut room, 0);
            for column in 0..space.width() {
                multiply(space, left, space.vector(right, column), space.vector_mut(room, column));
            }
            space.matrix_mut(table, product).copy_from_slice(room);
        }
    }

    #[inline(always)]
    pub fn fill_back<S: Space>(self, space: S, table: &[S::Lanes], table_bar: &mut [S::Lanes]) {
        let mut room = space.zeros(space.width());
        for [product, left, right] in self.products().into_iter().rev() {
            let product_bar = space.matrix_mut(&mut room, 0);
            product_bar.copy_from_slice(space.matrix(table_bar, product));
            for column in 0..space.width() {
                let column_bar = space.vector(product_bar, column);
                add_outer(
                    space,
                    space.matrix_mut(table_bar, left),
                    column_bar,
                    space.vector(space.matrix(table, right), column),
                );
                let right_bar = space.vector_mut(space.matrix_mut(table_bar, right), column);
                add_transposed(space, space.matrix(table, left), column_bar, right_bar);
            }
        }
        for cell in 0..self.cells {
            // The derivative for W is -W⁻ᵀ (that for W⁻¹) W⁻ᵀ.
            let (inverse, room) = (space.matrix(table, self.inverse(cell)), space.vector_mut(&mut room, 0));
            for column in 0..space.width() {
                multiply_transposed(
                    space,
                    inverse,
                    space.vector(space.matrix(table_bar, self.inverse(cell)), column),
                    room,
                );
                scale(room, space.of(-1.0));
                add_outer(
                    space,
                    space.matrix_mut(table_bar, self.over(cell)),
                    room,
                    space.vector(inverse, column),
                );
            }
        }
    }
}

/// Turns the identities in `inverse` and `bound` into `W⁻¹` and `|W| |W⁻¹|`, by elimination on columns.
///
/// The flow over a cell is near enough to diagonal to need no pivoting. Should it not be, the inverse is 0,
/// which fails the bound, so that edges inside the cell take the direct action.
#[inline(always)]
fn invert<S: Space>(
    space: S,
    whole: &[S::Lanes],
    (inverse, bound): (&mut [S::Lanes], &mut [S::Lanes]),
    room: &mut [S::Lanes],
) {
    let (width, lanes) = (space.width(), space.lanes());
    room.copy_from_slice(whole);
    for pivot in 0..width {
        let diagonal = entries(room)[pivot * (width + 1)];
        if diagonal <= entries(whole)[pivot * (width + 1)] * 0.01.into() {
            return inverse.fill(space.zero());
        }
        let share = space.splat(S::Real::from(1.0) / diagonal);
        scale(space.vector_mut(room, pivot), share);
        scale(space.vector_mut(inverse, pivot), share);
        for column in 0..width {
            let factor = space.zero() - space.splat(entries(room)[column * width + pivot]);
            for lane in 0..if column == pivot { 0 } else { lanes } {
                let (place, source) = (column * lanes + lane, pivot * lanes + lane);
                room[place] = room[source].times_plus(factor, room[place]);
                inverse[place] = inverse[source].times_plus(factor, inverse[place]);
            }
        }
    }
    for (room, entry) in room.iter_mut().zip(whole) {
        *room = entry.magnitude();
    }
    bound.fill(space.zero());
    for column in 0..width {
        for (row, &entry) in entries(space.vector(inverse, column)).iter().enumerate() {
            add_scaled(
                space.vector_mut(bound, column),
                space.vector(room, row),
                space.splat(entry).magnitude(),
            );
        }
    }
}

#[inline(always)]
fn first_in_whole(cell: usize) -> usize {
    cell * (cell + 2 * INVERSE + 1) / 2
}

#[inline(always)]
fn level(from: usize, to: usize) -> usize {
    (usize::BITS - (from ^ to).leading_zeros()) as usize
}
