//! The series where each state changes only into its two neighbours, as on the grid of a continuous trait.
//!
//! A product then takes one pass over the vector, with each sum held in a register. Reading the neighbours
//! from memory one entry further on would make the processor wait for the stores that it has just made.

use std::ops::Range;

use super::series::reciprocal;
use super::structure::Pattern;
use crate::vector::{Lanes, Space};

/// The polynomial `A(u)`. Each coefficient of its bands is the vector below the diagonal, then that above.
#[derive(Clone, Copy)]
pub struct Neighbours<'a, S: Space> {
    space: S,
    diagonal: &'a [S::Lanes],
    bands: &'a [S::Lanes],
    /// How many coefficients the diagonal has, and how many the bands.
    powers: (usize, usize),
}

/// The entries before and after those of one lane. Past an end they are any, and meet a rate of 0.
#[inline(always)]
fn beside<L: Lanes>(vector: &[L], lane: usize) -> (L, L) {
    let (previous, next) = (vector[lane.saturating_sub(1)], vector[(lane + 1).min(vector.len() - 1)]);
    (vector[lane].shifted_back(previous), vector[lane].shifted_on(next))
}

/// Adds the products of `N` pairs of vectors, in one pass.
#[inline(always)]
fn add_group<'l, L: Lanes, const N: usize>(
    out: &mut [L],
    first: usize,
    pair: &impl Fn(usize) -> [&'l [L]; 2],
) {
    let mut group: [[&[L]; 2]; N] = [[&[]; 2]; N];
    for (index, slot) in group.iter_mut().enumerate() {
        let [a, b] = pair(first + index);
        *slot = [&a[..out.len()], &b[..out.len()]];
    }
    for lane in 0..out.len() {
        let mut sum = out[lane];
        for [a, b] in &group {
            sum = a[lane].times_plus(b[lane], sum);
        }
        out[lane] = sum;
    }
}

/// Adds the products of the pairs of vectors with these numbers.
#[inline(always)]
fn add_products<'l, L: Lanes>(out: &mut [L], numbers: Range<usize>, pair: impl Fn(usize) -> [&'l [L]; 2]) {
    for first in numbers.clone().step_by(5) {
        match numbers.end - first {
            1 => add_group::<L, 1>(out, first, &pair),
            2 => add_group::<L, 2>(out, first, &pair),
            3 => add_group::<L, 3>(out, first, &pair),
            4 => add_group::<L, 4>(out, first, &pair),
            _ => add_group::<L, 5>(out, first, &pair),
        }
    }
}

impl<'a, S: Space> Neighbours<'a, S> {
    /// Nothing unless the pattern is this one, and there is one vector.
    #[inline(always)]
    pub fn new(
        space: S,
        pattern: &Pattern,
        (diagonal, bands): (&'a [S::Lanes], &'a [S::Lanes]),
        columns: usize,
    ) -> Option<Self> {
        if S::SMALL || columns > 1 || !pattern.is_neighbours() {
            return None;
        }
        let powers = (diagonal.len() / space.lanes(), bands.len() / (2 * space.lanes()));
        (1..=powers.0).contains(&powers.1).then_some(Self { space, diagonal, bands, powers })
    }

    /// Writes the term that follows from the `count` in `terms` to `next`, which is 0, and adds it to `value`.
    /// Returns by how much it passes `tolerance` of the sum plus `floor`.
    #[inline(always)]
    pub fn next_term(
        self,
        (terms, count): (&[S::Lanes], usize),
        (next, value): (&mut [S::Lanes], &mut [S::Lanes]),
        (tolerance, floor): (S::Lanes, S::Lanes),
    ) -> S::Lanes {
        let (space, lanes, powers) = (self.space, self.space.lanes(), self.powers);
        let (next, value) = (&mut next[..lanes], &mut value[..lanes]);
        let term = |lag: usize| &terms[(count - 1 - lag) * lanes..];
        add_products(next, 1..powers.0.min(count), |power| [&self.diagonal[power * lanes..], term(power)]);
        for power in 1..powers.1.min(count) {
            let ([_, below, above], term) = (self.coefficient(power), &term(power)[..lanes]);
            for lane in 0..lanes {
                let (before, after) = beside(term, lane);
                next[lane] = above[lane].times_plus(after, below[lane].times_plus(before, next[lane]));
            }
        }
        let ([own, below, above], term) = (self.coefficient(0), &term(0)[..lanes]);
        let (share, mut excess) = (space.of(reciprocal(count)), space.zero());
        for lane in 0..lanes {
            let (before, after) = beside(term, lane);
            let sum = below[lane].times_plus(before, own[lane].times_plus(term[lane], next[lane]));
            next[lane] = above[lane].times_plus(after, sum) * share;
            value[lane] += next[lane];
            excess = excess.larger(next[lane].magnitude() - (value[lane].magnitude() + floor) * tolerance);
        }
        excess
    }

    /// As [`super::series::Series::expand_back`]. Each derivative gathers its terms, and so is stored once.
    #[inline(always)]
    pub fn expand_back(
        self,
        (diagonal_bar, bands_bar): (&mut [S::Lanes], &mut [S::Lanes]),
        value_bar: &mut [S::Lanes],
        (terms, terms_bar): (&[S::Lanes], &mut [S::Lanes]),
    ) {
        let (space, lanes, powers) = (self.space, self.space.lanes(), self.powers);
        let (value_bar, count) = (&mut value_bar[..lanes], terms.len() / lanes);
        for index in (0..count).rev() {
            let (own_bar, later_bar) = terms_bar[index * lanes..].split_at_mut(lanes);
            let (term, later) = (&space.vector(terms, index)[..lanes], count - 1 - index);
            for power in 0..powers.1.min(later) {
                let [own, below, above] = self.coefficient(power);
                let out_bar = &space.vector(later_bar, power)[..lanes];
                let (below_bar, above_bar) = bands_bar[2 * power * lanes..][..2 * lanes].split_at_mut(lanes);
                let (mut up, mut down) = (space.zero(), below[0] * out_bar[0]);
                for lane in 0..lanes {
                    let next =
                        if lane + 1 < lanes { below[lane + 1] * out_bar[lane + 1] } else { space.zero() };
                    let (previous, (before, after)) = (up, beside(term, lane));
                    up = above[lane] * out_bar[lane];
                    let sum = own[lane].times_plus(out_bar[lane], own_bar[lane]);
                    own_bar[lane] = sum + up.shifted_back(previous) + down.shifted_on(next);
                    down = next;
                    below_bar[lane] = out_bar[lane].times_plus(before, below_bar[lane]);
                    above_bar[lane] = out_bar[lane].times_plus(after, above_bar[lane]);
                }
            }
            let pair = |power| [&self.diagonal[power * lanes..], &later_bar[power * lanes..]];
            add_products(own_bar, powers.1..powers.0.min(later), pair);
            let share = space.of(reciprocal(index.max(1)));
            for lane in 0..lanes {
                own_bar[lane] = (own_bar[lane] + value_bar[lane]) * share;
            }
        }
        value_bar.copy_from_slice(&terms_bar[..lanes]);
        for power in 0..powers.0.min(count) {
            let pair = |index| [&terms[index * lanes..], &terms_bar[(index + 1 + power) * lanes..]];
            add_products(space.vector_mut(diagonal_bar, power), 0..count - 1 - power, pair);
        }
    }

    #[inline(always)]
    fn coefficient(&self, power: usize) -> [&[S::Lanes]; 3] {
        let lanes = self.space.lanes();
        let bands = &self.bands[2 * power * lanes..];
        [&self.diagonal[power * lanes..][..lanes], &bands[..lanes], &bands[lanes..][..lanes]]
    }
}
