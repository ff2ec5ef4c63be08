//! The join of two daughters in [`Bundle`]s, for rates of splits that are the same at all ages.

use super::nodes::Join;
use crate::vector::algebra::{add_outer, multiply, multiply_transposed};
use crate::vector::{Bundle, Packed, Room, Space, entries, entries_mut};

pub struct SteadySplits<'a, S: Space> {
    bundle: Bundle<S>,
    pairs: &'a [(usize, usize)],
    /// The births. With change at speciation: a matrix for each state of the first daughter, which takes the
    /// second's vector to the parent's. With few states, all pairs at once cost less than a few one by one.
    rates: Vec<Packed<S>>,
}

/// Each pair of daughters gives half its rates to the column for either order. These are their places.
fn shares(pairs: &[(usize, usize)], width: usize) -> impl Iterator<Item = (usize, usize)> {
    pairs.iter().zip(1..).flat_map(move |(&(a, b), row)| [(row, a * width + b), (row, b * width + a)])
}

impl<'a, S: Space> SteadySplits<'a, S> {
    /// `rates` are as from [`crate::flow::Survival::event_rates`].
    pub fn new(space: S, pairs: &'a [(usize, usize)], rates: &[S::Lanes]) -> Option<Self> {
        let (bundle, width) = (Bundle(space), space.width());
        let mut columns = space.vector(rates, 0).to_vec();
        if !pairs.is_empty() {
            columns = S::SMALL.then(|| space.zeros(width * width))?;
            for state in 0..width {
                entries_mut(&mut columns)[state * (width * width + width + 1)] = entries(rates)[state];
            }
            for (row, column) in shares(pairs, width) {
                columns[column] += rates[row] * space.of(0.5);
            }
        }
        Some(Self { bundle, pairs, rates: columns.into_iter().map(|rate| bundle.repeated(rate)).collect() })
    }

    /// Nothing if there is change at speciation.
    #[inline(always)]
    pub fn births(&self) -> Option<&[Packed<S>]> {
        self.pairs.is_empty().then(|| self.bundle.vector(&self.rates, 0))
    }

    /// The matrix that takes a daughter's vector to the parent's.
    #[inline(always)]
    fn beside(&self, sister: &[Packed<S>]) -> [Packed<S>; 8] {
        let (bundle, mut matrix) = (self.bundle, [self.bundle.zero(); 8]);
        let rates = &self.rates[..bundle.width() * bundle.square()];
        for state in 0..bundle.width() {
            multiply(bundle, bundle.matrix(rates, state), sister, bundle.vector_mut(&mut matrix, state));
        }
        matrix
    }

    #[inline(always)]
    pub fn apply(&self, daughters: [&[Packed<S>]; 2], out: &mut [Packed<S>]) {
        let (bundle, count) = (self.bundle, out.len() / self.bundle.lanes());
        if S::SMALL && !self.pairs.is_empty() {
            for index in 0..count {
                let matrix = self.beside(bundle.vector(daughters[1], index));
                multiply(bundle, &matrix, bundle.vector(daughters[0], index), bundle.vector_mut(out, index));
            }
            return;
        }
        let births = bundle.vector(&self.rates, 0);
        for index in 0..count {
            Join::at(bundle, births, daughters, index).apply(bundle.vector_mut(out, index));
        }
    }

    /// Sets the derivatives for the daughters, and adds those for the rates that `new` took.
    #[inline(always)]
    pub fn back(
        &self,
        (daughters, out_bar): ([&[Packed<S>]; 2], &[Packed<S>]),
        [left_bar, right_bar]: [&mut [Packed<S>]; 2],
        rates_bar: &mut [S::Lanes],
    ) {
        let (bundle, count, width) = (self.bundle, left_bar.len() / self.bundle.lanes(), self.bundle.width());
        if S::SMALL && !self.pairs.is_empty() {
            let mut columns_bar = [bundle.zero(); 64];
            for index in 0..count {
                let (left, right) = (bundle.vector(daughters[0], index), bundle.vector(daughters[1], index));
                let out_bar = bundle.vector(out_bar, index);
                multiply_transposed(bundle, &self.beside(right), out_bar, bundle.vector_mut(left_bar, index));
                multiply_transposed(bundle, &self.beside(left), out_bar, bundle.vector_mut(right_bar, index));
                for state in 0..width {
                    let weighted = [out_bar[0] * bundle.entry(left, state)];
                    add_outer(bundle, bundle.matrix_mut(&mut columns_bar, state), &weighted, right);
                }
            }
            for state in 0..width {
                entries_mut(rates_bar)[state] +=
                    entries(&[bundle.sum(columns_bar[state * (width + 1)])])[state];
            }
            for (row, column) in shares(self.pairs, width) {
                rates_bar[row] += bundle.sum(columns_bar[column]) * bundle.0.of(0.5);
            }
            return;
        }
        let (births, mut births_bar) = (bundle.vector(&self.rates, 0), Room::<_>::new(bundle, 1));
        for index in 0..count {
            let daughters_bar = [bundle.vector_mut(left_bar, index), bundle.vector_mut(right_bar, index)];
            Join::at(bundle, births, daughters, index).back(
                bundle.vector(out_bar, index),
                daughters_bar,
                &mut births_bar,
            );
        }
        for (rate_bar, &birth_bar) in rates_bar.iter_mut().zip(&*births_bar) {
            *rate_bar += bundle.sum(birth_bar);
        }
    }
}
