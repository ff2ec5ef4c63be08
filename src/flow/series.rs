//! The power series of `x' = A(u) x` on the unit interval, and its derivative.
//!
//! This one recurrence serves survival, the matrices of a cell, and the direct action on an edge.

use std::ops::Range;

use super::Accuracy;
use super::neighbours::Neighbours;
use super::structure::Pattern;
use crate::vector::algebra::{Window, add, append, largest_magnitude, scale};
use crate::vector::{Lanes, Space};

/// A polynomial `A(u)` within a longer list: the coefficients of its diagonal, then those of its bands.
#[derive(Debug, Clone, Copy, Default)]
pub struct Generator {
    pub start: usize,
    /// How many `Lanes` the diagonal takes.
    pub diagonal: usize,
    pub bands: usize,
}

impl Generator {
    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.diagonal + self.bands
    }

    #[inline(always)]
    pub fn parts<L>(self, list: &[L]) -> (&[L], &[L]) {
        list[self.range()].split_at(self.diagonal)
    }

    #[inline(always)]
    pub fn parts_mut<L>(self, list: &mut [L]) -> (&mut [L], &mut [L]) {
        list[self.range()].split_at_mut(self.diagonal)
    }
}

/// When a series has enough terms.
#[derive(Debug, Clone, Copy)]
pub enum Stop {
    After(usize),
    /// Once two terms in a row are small beside the sum *in every entry*, so that a state which is many
    /// transitions away is as accurate as any other. Entries under `negligible` of the largest are exempt.
    Within {
        tolerance: f64,
        negligible: f64,
        at_least: usize,
    },
}

impl Stop {
    #[inline(always)]
    pub fn within(Accuracy { tolerance, negligible, .. }: Accuracy, at_least: usize) -> Self {
        Self::Within { tolerance, negligible, at_least }
    }

    /// The same for any other vector. Where `A x` is near 0 a series ends early, but its derivative does not.
    #[inline(always)]
    pub fn for_any_vector(mut self, norm: f64) -> Self {
        if let Self::Within { at_least, negligible, tolerance } = &mut self {
            // On a grid all vectors are smooth. The faster half of the modes need only be kept from growing.
            let (norm, bound) =
                if *negligible > 0.0 { (norm / 2.0, 1e-7) } else { (norm, tolerance.max(1e-9)) };
            let (mut terms, mut power, mut factorial) = (1, norm, 1.0);
            while power > bound * factorial && terms < 100 {
                terms += 1;
                (power, factorial) = (power * norm, factorial * terms as f64);
            }
            *at_least = terms.max(*at_least);
        }
        self
    }
}

/// How many terms a series has, and how many of them reach the tolerance.
#[derive(Debug, Clone, Copy, Default)]
pub struct Length {
    pub all: usize,
    pub needed: usize,
}

/// With fewer terms the value may be right, but not its derivative for a rate of 0.
const FEWEST_TERMS: usize = 3;

#[inline(always)]
pub fn reciprocal(count: usize) -> f64 {
    1.0 / f64::from(count as i32)
}

#[derive(Clone, Copy)]
pub struct Series<'a, S> {
    pub space: S,
    pub pattern: &'a Pattern,
}

impl<S: Space> Series<'_, S> {
    /// How many `Lanes` one coefficient of the bands takes.
    #[inline(always)]
    pub fn band_size(self) -> usize {
        self.pattern.bands(self.space) * self.space.lanes()
    }

    /// Writes `whole`, as seen through a window, to `out` at `part`, which may have fewer coefficients.
    #[inline(always)]
    pub fn restrict(
        self,
        whole: (&[S::Lanes], &[S::Lanes]),
        window: Window,
        part: Generator,
        out: &mut Vec<S::Lanes>,
    ) {
        let bands_start = part.start + part.diagonal;
        out.truncate(part.start);
        append(out, whole.0.len(), |lane| whole.0[lane]);
        window.apply(&mut out[part.start..], self.space.lanes(), part.diagonal);
        out.truncate(bands_start);
        append(out, whole.1.len(), |lane| whole.1[lane]);
        window.apply(&mut out[bands_start..], self.band_size(), part.bands);
        out.truncate(bands_start + part.bands);
    }

    #[inline(always)]
    pub fn restrict_back(
        self,
        whole_bar: (&mut [S::Lanes], &mut [S::Lanes]),
        window: Window,
        part_bar: (&mut [S::Lanes], &mut [S::Lanes]),
    ) {
        window.apply_back(whole_bar.0, self.space.lanes(), part_bar.0);
        window.apply_back(whole_bar.1, self.band_size(), part_bar.1);
    }

    /// The coefficient of `A x` that follows from `terms`, for `columns` vectors side by side.
    #[inline(always)]
    pub fn convolve<const TILE: usize>(
        self,
        (diagonal, bands): (&[S::Lanes], &[S::Lanes]),
        terms: &[S::Lanes],
        columns: usize,
        out: &mut [S::Lanes],
    ) {
        let (space, lanes) = (self.space, self.space.lanes());
        let size = columns * lanes;
        let out = &mut out[..size];
        // The newest term comes last, so that the rest of the work need not wait for it.
        let (older, newest) = terms.split_at(terms.len() - size);
        for tile in 0..columns / TILE {
            for lane in 0..lanes {
                let place = |column: usize| (tile * TILE + column) * lanes + lane;
                let mut sums = [space.zero(); TILE];
                let (mut factors, mut rest) = (&diagonal[lanes..], older);
                while factors.len() >= lanes && rest.len() >= size {
                    let term;
                    (rest, term) = rest.split_at(rest.len() - size);
                    for (column, sum) in sums.iter_mut().enumerate() {
                        *sum = factors[lane].times_plus(term[place(column)], *sum);
                    }
                    factors = &factors[lanes..];
                }
                for (column, sum) in sums.into_iter().enumerate() {
                    out[place(column)] = diagonal[lane].times_plus(newest[place(column)], sum);
                }
            }
        }
        let Some((first, mut bands)) = bands.split_at_checked(self.band_size()) else { return };
        let mut rest = older;
        while !bands.is_empty() && rest.len() >= size {
            let (term, coefficient);
            (rest, term) = rest.split_at(rest.len() - size);
            (coefficient, bands) = bands.split_at(self.band_size());
            self.apply_bands(coefficient, term, columns, out);
        }
        self.apply_bands(first, newest, columns, out);
    }

    #[inline(always)]
    fn apply_bands(self, bands: &[S::Lanes], term: &[S::Lanes], columns: usize, out: &mut [S::Lanes]) {
        let space = self.space;
        for column in 0..columns {
            self.pattern.apply(space, bands, space.vector(term, column), space.vector_mut(out, column));
        }
    }

    #[inline(always)]
    pub fn convolve_back(
        self,
        (diagonal, bands): (&[S::Lanes], &[S::Lanes]),
        (diagonal_bar, bands_bar): (&mut [S::Lanes], &mut [S::Lanes]),
        (terms, terms_bar): (&[S::Lanes], &mut [S::Lanes]),
        columns: usize,
        out_bar: &[S::Lanes],
    ) {
        let (space, lanes) = (self.space, self.space.lanes());
        let size = columns * lanes;
        let (out_bar, terms_bar) = (&out_bar[..size], &mut terms_bar[..terms.len()]);
        let (mut first, mut end) = (0, terms.len());
        while first < diagonal.len() && end >= size {
            let (term, term_bar) = (&terms[end - size..end], &mut terms_bar[end - size..end]);
            for lane in 0..lanes {
                let (factor, mut factor_bar) = (diagonal[first + lane], diagonal_bar[first + lane]);
                for column in 0..columns {
                    let index = column * lanes + lane;
                    factor_bar = out_bar[index].times_plus(term[index], factor_bar);
                    term_bar[index] = out_bar[index].times_plus(factor, term_bar[index]);
                }
                diagonal_bar[first + lane] = factor_bar;
            }
            (first, end) = (first + lanes, end - size);
        }
        let (mut first, mut end) = (0, terms.len());
        while first < bands.len() && end >= size {
            let (term, term_bar) = (&terms[end - size..end], &mut terms_bar[end - size..end]);
            let power = first..first + self.band_size();
            let (coefficient, coefficient_bar) = (&bands[power.clone()], &mut bands_bar[power]);
            for column in 0..columns {
                let x = (space.vector(term, column), space.vector_mut(term_bar, column));
                self.pattern.apply_back(
                    space,
                    (coefficient, coefficient_bar),
                    x,
                    space.vector(out_bar, column),
                );
            }
            (first, end) = (first + self.band_size(), end - size);
        }
    }

    /// Appends the series of the `columns` vectors in `value` to `terms`, and sets `value` to its sum.
    #[inline(always)]
    pub fn expand<const TILE: usize>(
        self,
        generator: (&[S::Lanes], &[S::Lanes]),
        stop: Stop,
        (value, columns): (&mut [S::Lanes], usize),
        terms: &mut Vec<S::Lanes>,
    ) -> Length {
        let space = self.space;
        let (start, size) = (terms.len(), columns * space.lanes());
        let value = &mut value[..size];
        let neighbours = Neighbours::new(space, self.pattern, generator, columns);
        let (most, tolerance, floor) = match stop {
            Stop::After(count) => (count, space.zero(), space.zero()),
            Stop::Within { tolerance, negligible, .. } => (
                100 + 2 * space.width(),
                space.of(tolerance),
                space.splat(largest_magnitude(value)) * space.of(negligible),
            ),
        };
        // Growing the list for each term would cost as much as the term.
        let growth = if let Stop::After(count) = stop {
            count
        } else if S::SMALL {
            16
        } else {
            4
        } * size;
        append(terms, growth, |_| space.zero());
        terms[start..start + size].copy_from_slice(value);
        let mut length = Length { all: 1, needed: 1 };
        loop {
            if length.all >= most {
                length.needed = length.all;
                break;
            }
            let known = start + length.all * size;
            if known == terms.len() {
                append(terms, growth, |_| space.zero());
            }
            let (earlier, next) = terms.split_at_mut(known);
            let next = &mut next[..size];
            let mut excess = space.zero();
            if let Some(neighbours) = neighbours {
                excess =
                    neighbours.next_term((&earlier[start..], length.all), (next, value), (tolerance, floor));
            } else {
                self.convolve::<TILE>(generator, &earlier[start..], columns, next);
                let share = space.of(reciprocal(length.all));
                for lane in 0..size {
                    next[lane] = next[lane] * share;
                    value[lane] += next[lane];
                }
                if let Stop::Within { .. } = stop {
                    for lane in 0..size {
                        let allowed = (value[lane].magnitude() + floor) * tolerance;
                        excess = excess.larger(next[lane].magnitude() - allowed);
                    }
                }
            }
            length.all += 1;
            if let Stop::Within { at_least, .. } = stop {
                if excess.largest() > 0.0.into() {
                    length.needed = length.all;
                } else if length.all >= at_least.max(length.needed + 2).max(FEWEST_TERMS + 1) {
                    length.needed = length.needed.max(FEWEST_TERMS);
                    break;
                }
            }
        }
        terms.truncate(start + length.all * size);
        length
    }

    /// Given derivatives for the terms and for their sum in `value_bar`, adds that for the generator,
    /// and sets `value_bar` to that for the starting value.
    #[inline(always)]
    pub fn expand_back(
        self,
        generator: (&[S::Lanes], &[S::Lanes]),
        generator_bar: (&mut [S::Lanes], &mut [S::Lanes]),
        (value_bar, columns): (&mut [S::Lanes], usize),
        (terms, terms_bar): (&[S::Lanes], &mut [S::Lanes]),
    ) {
        if let Some(neighbours) = Neighbours::new(self.space, self.pattern, generator, columns) {
            return neighbours.expand_back(generator_bar, value_bar, (terms, terms_bar));
        }
        let size = columns * self.space.lanes();
        let value_bar = &mut value_bar[..size];
        for power in (1..terms.len() / size).rev() {
            let (earlier_bar, next_bar) = terms_bar.split_at_mut(power * size);
            let next_bar = &mut next_bar[..size];
            add(next_bar, value_bar);
            scale(next_bar, self.space.of(reciprocal(power)));
            let generator_bar = (&mut *generator_bar.0, &mut *generator_bar.1);
            self.convolve_back(
                generator,
                generator_bar,
                (&terms[..power * size], earlier_bar),
                columns,
                next_bar,
            );
        }
        add(value_bar, &terms_bar[..size]);
    }
}
