//! The flow between any two boundaries of cells, as a product of two stored matrices.
//!
//! This is a disjoint sparse table. At each level the boundaries fall into groups, and each holds the flow
//! between itself and the middle of its group. Two boundaries are on either side of one such middle.

use crate::vector::Space;
use crate::vector::algebra::{add_outer, add_transposed, identity, multiply};

#[derive(Debug, Clone, Copy, Default)]
pub struct Transfers {
    cells: usize,
    /// Matrices per boundary: the identity, one per level, and the flow over the cell above it.
    stride: usize,
}

impl Transfers {
    pub fn new(cells: usize) -> Self {
        Self { cells, stride: level(0, cells - 1) + 2 }
    }

    pub fn matrices(self) -> usize {
        self.cells * self.stride
    }

    /// Where the flow over one whole cell goes.
    #[inline(always)]
    pub fn whole(self, cell: usize) -> usize {
        (cell + 1) * self.stride - 1
    }

    /// The two matrices, in the order of use, that lead from the start of one cell to that of another.
    #[inline(always)]
    pub fn factors(self, from: usize, to: usize) -> (usize, usize) {
        let level = level(from, to);
        (from * self.stride + level, to * self.stride + level)
    }

    /// A table that holds the identity throughout, and is ready for the whole cells.
    pub fn blank<S: Space>(self, space: S) -> Vec<S::Lanes> {
        identity(space).repeat(self.matrices())
    }

    /// `[product, left, right]`, in an order in which they can be worked out.
    fn products(self) -> Vec<[usize; 3]> {
        let mut products = Vec::with_capacity(self.matrices());
        for level in 1..self.stride - 1 {
            let (half, at) = (1 << (level - 1), |boundary| boundary * self.stride + level);
            for middle in (half..self.cells).step_by(2 * half) {
                let above = middle + 1..self.cells.min(middle + half);
                products.extend(above.map(|to| [at(to), self.whole(to - 1), at(to - 1)]));
                products.extend(
                    (middle - half..middle).rev().map(|from| [at(from), at(from + 1), self.whole(from)]),
                );
            }
        }
        products
    }

    #[inline(always)]
    pub fn fill<S: Space>(self, space: S, table: &mut [S::Lanes]) {
        let mut room = space.zeros(space.width());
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
    pub fn fill_back<S: Space>(
        self,
        space: S,
        table: &[S::Lanes],
        table_bar: &mut [S::Lanes],
    ) {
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
    }
}

#[inline(always)]
fn level(from: usize, to: usize) -> usize {
    (usize::BITS - (from ^ to).leading_zeros()) as usize
}
