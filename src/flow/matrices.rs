//! The rises and falls of the nodes in one cell, a [`Bundle`] at a time.

use std::ops::Range;

use super::cells::Cell;
use crate::vector::{Bundle, Lanes, MOST_PARTS, Pack, Packed, Space};

/// How many registers of the two matrices are worked on at once.
const TILE: usize = 8;

/// The two polynomials of a cell.
#[derive(Clone, Copy)]
pub struct Matrices<'a, S: Space> {
    pub(super) bundle: Bundle<S>,
    pub(super) cell: &'a Cell,
    pub(super) polynomials: &'a [S::Lanes],
}

/// Room for the way back: by bundle, where the rise and the fall are taken, and a power of each.
pub type Powers<S> = [[Packed<S>; 2]; 2];

impl<S: Space> Matrices<'_, S> {
    /// The age at which the next cell starts.
    #[inline(always)]
    pub fn end(&self) -> f64 {
        self.cell.end
    }

    /// How many registers the two matrices take, and how many make a tile.
    #[inline(always)]
    fn registers(&self) -> (usize, usize) {
        let registers = 2 * self.bundle.square();
        (registers, registers.min(TILE))
    }

    /// Which of the two matrices a register belongs to.
    #[inline(always)]
    fn half(&self, register: usize) -> usize {
        usize::from(register >= self.bundle.square())
    }

    /// Where the rise and the fall are taken. The ages of other cells are moved inside this one.
    #[inline(always)]
    fn positions(&self, ages: &[f64], index: usize) -> [Packed<S>; 2] {
        let (bundle, size) = (self.bundle, Bundle::<S>::SIZE);
        let mut each = [bundle.0.zero(); MOST_PARTS];
        for (lanes, &age) in each.iter_mut().zip(&ages[index * size..][..size]) {
            *lanes = bundle.0.of(age);
        }
        let below = (Packed::<S>::pack(&each) - bundle.of(self.cell.start)) * bundle.of(self.cell.per_width);
        let below = if size > 1 { below.magnitude().smaller(bundle.of(1.0)) } else { below };
        [below, bundle.of(1.0) - below]
    }

    /// Writes the rises and then the falls of `N` bundles, from the node `first` on. Several bundles share
    /// the fetching of each coefficient.
    #[inline(always)]
    pub fn evaluate<const N: usize>(&self, ages: &[f64], first: usize, out: &mut [Packed<S>]) {
        let (bundle, (registers, tile), size) = (self.bundle, self.registers(), Bundle::<S>::SIZE);
        let (ages, out) =
            (&ages[first / size * size..][..N * size], &mut out[first / size * registers..][..N * registers]);
        let mut at = [[bundle.zero(); 2]; N];
        for (index, at) in at.iter_mut().enumerate() {
            *at = self.positions(ages, index);
        }
        let (lower, highest) = self.polynomials.split_at(self.polynomials.len() - registers);
        for start in 0..registers / tile {
            let (start, mut sums, mut rest) = (start * tile, [[bundle.zero(); N]; TILE], lower);
            for (index, sums) in sums[..tile].iter_mut().enumerate() {
                *sums = [bundle.repeated(highest[start + index]); N];
            }
            while let Some(length) = rest.len().checked_sub(registers) {
                let terms;
                (rest, terms) = rest.split_at(length);
                for (index, sums) in sums[..tile].iter_mut().enumerate() {
                    let term = bundle.repeated(terms[start + index]);
                    for (sum, at) in sums.iter_mut().zip(&at) {
                        *sum = sum.times_plus(at[self.half(start + index)], term);
                    }
                }
            }
            if !first.is_multiple_of(size) {
                let earlier = bundle.mask(0..first % size);
                for (index, sums) in sums[..tile].iter_mut().enumerate() {
                    sums[0] = out[start + index].times_plus(earlier, sums[0] * (bundle.of(1.0) - earlier));
                }
            }
            for place in 0..N {
                for (index, sums) in sums[..tile].iter().enumerate() {
                    out[place * registers + start + index] = sums[place];
                }
            }
        }
    }

    /// Adds the derivatives from some nodes of a batch, whose lists these are, to those for all cells.
    #[inline(always)]
    pub fn back(
        &self,
        (ages, nodes): (&[f64], Range<usize>),
        (matrices_bar, powers): (&[Packed<S>], &mut [Powers<S>]),
        polynomials_bar: &mut [S::Lanes],
    ) {
        let (bundle, (registers, tile), size) = (self.bundle, self.registers(), Bundle::<S>::SIZE);
        let bundles = nodes.start / size..Bundle::<S>::needed(nodes.end);
        let matrices_bar = &matrices_bar[bundles.start * registers..bundles.end * registers];
        let powers = &mut powers[..bundles.len()];
        for first in 0..registers / tile {
            let (first, last) = (first * tile, powers.len() - 1);
            for (index, powers) in powers.iter_mut().enumerate() {
                *powers = [self.positions(ages, bundles.start + index), [bundle.of(1.0); 2]];
            }
            if size > 1 {
                powers[0][1] = [bundle.mask(nodes.start % size..size); 2];
                powers[last][1] = [powers[last][1][0] * bundle.mask(0..(nodes.end - 1) % size + 1); 2];
            }
            let mut rest = &mut polynomials_bar[self.cell.matrices.clone()];
            while let Some((even_bar, later)) = rest.split_at_mut_checked(registers) {
                let (mut evens, mut odds) = ([bundle.zero(); TILE], [bundle.zero(); TILE]);
                for (index, [at, power]) in powers.iter_mut().enumerate() {
                    let (even, odd) = (*power, [power[0] * at[0], power[1] * at[1]]);
                    *power = [odd[0] * at[0], odd[1] * at[1]];
                    for (index, bar) in matrices_bar[index * registers + first..][..tile].iter().enumerate() {
                        evens[index] = bar.times_plus(even[self.half(first + index)], evens[index]);
                        odds[index] = bar.times_plus(odd[self.half(first + index)], odds[index]);
                    }
                }
                for index in 0..tile {
                    even_bar[first + index] += bundle.sum(evens[index]);
                }
                let Some((odd_bar, later)) = later.split_at_mut_checked(registers) else { break };
                for index in 0..tile {
                    odd_bar[first + index] += bundle.sum(odds[index]);
                }
                rest = later;
            }
        }
    }
}
