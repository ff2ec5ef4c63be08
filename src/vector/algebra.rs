//! Products of vectors, matrices, and polynomials whose coefficients are either.
//!
//! A function named `*_back` is the reverse-mode derivative of its namesake. Here and in the rest of the
//! kernel, `x_bar` is the derivative of the log-likelihood with respect to `x`.

use super::{Lanes, Real, Room, Space, entries_mut};

/// As `Vec::extend`, which is not inlined, and so would store a wide vector in several narrow pieces.
#[inline(always)]
pub fn append<L: Lanes>(list: &mut Vec<L>, count: usize, lane_at: impl Fn(usize) -> L) {
    list.reserve(count);
    for (index, slot) in list.spare_capacity_mut()[..count].iter_mut().enumerate() {
        slot.write(lane_at(index));
    }
    // SAFETY: that many more were just written.
    unsafe { list.set_len(list.len() + count) };
}

#[inline(always)]
pub fn add<L: Lanes>(sum: &mut [L], term: &[L]) {
    for (sum, &term) in sum.iter_mut().zip(term) {
        *sum += term;
    }
}

#[inline(always)]
pub fn add_scaled<L: Lanes>(sum: &mut [L], term: &[L], factor: L) {
    for (sum, &term) in sum.iter_mut().zip(term) {
        *sum = term.times_plus(factor, *sum);
    }
}

#[inline(always)]
pub fn add_product<L: Lanes>(sum: &mut [L], a: &[L], b: &[L]) {
    for ((sum, &a), &b) in sum.iter_mut().zip(a).zip(b) {
        *sum = a.times_plus(b, *sum);
    }
}

#[inline(always)]
pub fn scale<L: Lanes>(values: &mut [L], factor: L) {
    for value in values {
        *value = *value * factor;
    }
}

#[inline(always)]
fn products<L: Lanes>(a: &[L], b: &[L]) -> L {
    let mut sum = a[0] * b[0];
    for lane in 1..a.len().min(b.len()) {
        sum = a[lane].times_plus(b[lane], sum);
    }
    sum
}

#[inline(always)]
pub fn dot<L: Lanes>(a: &[L], b: &[L]) -> L::Real {
    products(a, b).total()
}

/// Lane by lane, the largest magnitude.
#[inline(always)]
pub fn magnitudes<L: Lanes>(values: &[L]) -> L {
    let mut largest = values[0].magnitude();
    for value in &values[1..] {
        largest = largest.larger(value.magnitude());
    }
    largest
}

#[inline(always)]
pub fn largest_magnitude<L: Lanes>(values: &[L]) -> L::Real {
    magnitudes(values).largest()
}

/// Whether no entry is so small that later products could underflow unseen.
#[inline(always)]
pub fn is_in_range<S: Space>(space: S, values: &[S::Lanes]) -> bool {
    let mut smallest = [space.of(1.0); 2];
    let (pairs, rest) = values.as_chunks::<2>();
    for &[a, b] in pairs {
        smallest = [smallest[0].smaller_unless_zero(a), smallest[1].smaller_unless_zero(b)];
    }
    for &value in rest {
        smallest[0] = smallest[0].smaller_unless_zero(value);
    }
    let lack = space.of(S::Real::SMALLEST_SAFE) - smallest[0].smaller_unless_zero(smallest[1]);
    lack.largest() <= 0.0.into()
}

pub fn identity<S: Space>(space: S) -> Vec<S::Lanes> {
    let mut matrix = space.zeros(space.width());
    entries_mut(&mut matrix).iter_mut().step_by(space.width() + 1).for_each(|entry| *entry = 1.0.into());
    matrix
}

/// Transposes each matrix of a list, or of each of its bundles.
#[inline(always)]
pub fn transpose<S: Space>(space: S, matrices: &mut [S::Lanes]) {
    let (width, stride) = (space.width(), space.lanes() * S::Lanes::WIDTH);
    for bundle in entries_mut(matrices).chunks_exact_mut(width * stride) {
        for first in (0..stride).step_by(width) {
            for row in 1..width {
                for column in 0..row {
                    bundle.swap(first + row * stride + column, first + column * stride + row);
                }
            }
        }
    }
}

/// One `Lanes` of `matrix * x`.
#[inline(always)]
pub fn lane_of_product<S: Space>(space: S, matrix: &[S::Lanes], x: &[S::Lanes], lane: usize) -> S::Lanes {
    let lanes = space.lanes();
    let (matrix, x) = (&matrix[..space.square()], &x[..lanes]);
    let mut even = matrix[lane] * space.entry(x, 0);
    if space.width() == 2 {
        return matrix[lanes + lane].times_plus(space.entry(x, 1), even);
    }
    // Two sums halve the chain of dependent additions.
    let mut odd = matrix[lanes + lane] * space.entry(x, 1);
    for pair in 1..space.width() / 2 {
        even = matrix[2 * pair * lanes + lane].times_plus(space.entry(x, 2 * pair), even);
        odd = matrix[(2 * pair + 1) * lanes + lane].times_plus(space.entry(x, 2 * pair + 1), odd);
    }
    even + odd
}

/// One `Lanes` of `matrixᵀ * x`.
#[inline(always)]
fn lane_of_transposed<S: Space>(space: S, matrix: &[S::Lanes], x: &[S::Lanes], lane: usize) -> S::Lanes {
    let (mut sums, mut count) = ([space.zero(); 8], S::PER_LANES);
    for (index, sum) in sums[..count].iter_mut().enumerate() {
        *sum = products(space.vector(matrix, lane * count + index), &x[..space.lanes()]);
    }
    for _ in 0..S::PER_LANES.ilog2() {
        count /= 2;
        for index in 0..count {
            sums[index] = space.neighbour_sums(sums[2 * index], sums[2 * index + 1]);
        }
    }
    sums[0]
}

/// `out = matrixᵀ * x`.
#[inline(always)]
pub fn multiply_transposed<S: Space>(space: S, matrix: &[S::Lanes], x: &[S::Lanes], out: &mut [S::Lanes]) {
    for (lane, out) in out[..space.lanes()].iter_mut().enumerate() {
        *out = lane_of_transposed(space, matrix, x, lane);
    }
}

/// `out += matrixᵀ * x`.
#[inline(always)]
pub fn add_transposed<S: Space>(space: S, matrix: &[S::Lanes], x: &[S::Lanes], out: &mut [S::Lanes]) {
    for (lane, out) in out[..space.lanes()].iter_mut().enumerate() {
        *out += lane_of_transposed(space, matrix, x, lane);
    }
}

/// `out = matrix * x`.
#[inline(always)]
pub fn multiply<S: Space>(space: S, matrix: &[S::Lanes], x: &[S::Lanes], out: &mut [S::Lanes]) {
    for (lane, out) in out[..space.lanes()].iter_mut().enumerate() {
        *out = lane_of_product(space, matrix, x, lane);
    }
}

/// `out += matrix * x`.
#[inline(always)]
pub fn add_multiple<S: Space>(space: S, matrix: &[S::Lanes], x: &[S::Lanes], out: &mut [S::Lanes]) {
    for (lane, out) in out[..space.lanes()].iter_mut().enumerate() {
        *out += lane_of_product(space, matrix, x, lane);
    }
}

/// `matrix += column * rowᵀ`.
#[inline(always)]
pub fn add_outer<S: Space>(space: S, matrix: &mut [S::Lanes], column: &[S::Lanes], row: &[S::Lanes]) {
    let (matrix, column) = (&mut matrix[..space.square()], &column[..space.lanes()]);
    for index in 0..space.width() {
        add_scaled(space.vector_mut(matrix, index), column, space.entry(&row[..space.lanes()], index));
    }
}

/// `matrix` becomes the sum of `column * rowᵀ` over some pairs.
#[inline(always)]
pub fn outer_sum<S: Space, const N: usize>(space: S, pairs: [[&[S::Lanes]; 2]; N], matrix: &mut [S::Lanes]) {
    // Copies, since the compiler cannot tell that the matrix lies elsewhere.
    let mut room = Room::<S, 8>::new(space, 0);
    let out = if S::SMALL { &mut room[..space.square()] } else { &mut *matrix };
    out.fill(space.zero());
    for [column, row] in pairs {
        add_outer(space, out, column, row);
    }
    if S::SMALL {
        matrix.copy_from_slice(&room[..space.square()]);
    }
}

/// The value at `at` of a polynomial whose coefficients, as long as `out`, lie one after another.
#[inline(always)]
pub fn evaluate<L: Lanes>(polynomial: &[L], at: L, out: &mut [L]) {
    let size = out.len();
    for (lane, out) in out.iter_mut().enumerate() {
        let mut index = polynomial.len() - size + lane;
        let mut sum = polynomial[index];
        while index >= size {
            index -= size;
            sum = sum.times_plus(at, polynomial[index]);
        }
        *out = sum;
    }
}

#[inline(always)]
pub fn evaluate_back<L: Lanes>(polynomial_bar: &mut [L], at: L, out_bar: &[L]) {
    let mut power = at.filled(1.0.into());
    for coefficient in polynomial_bar.chunks_exact_mut(out_bar.len()) {
        add_scaled(coefficient, out_bar, power);
        power = power * at;
    }
}

/// A part of the unit interval, as the map `u -> start + length * u`, and a factor on the values.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub start: f64,
    /// Negative to run backwards.
    pub length: f64,
    pub factor: f64,
}

impl Window {
    pub const BACKWARDS: Self = Self { start: 1.0, length: -1.0, factor: 1.0 };

    /// For a rate in units of the whole interval, which becomes one in units of the part.
    #[inline(always)]
    pub fn of_rate(start: f64, length: f64) -> Self {
        Self { start, length, factor: length.abs() }
    }

    /// Turns `P(u)` into `factor * P(start + length * u)`, in place. Each coefficient has `size` lanes,
    /// and only those in the first `kept` lanes are finished.
    #[inline(always)]
    pub fn apply<L: Lanes>(self, polynomial: &mut [L], size: usize, kept: usize) {
        let Some(&any) = polynomial.first() else { return };
        let (start, length) = (any.filled(self.start.into()), any.filled(self.length.into()));
        let mut factor = any.filled(self.factor.into());
        let mut first = 0;
        while first < kept && self.start == 0.0 {
            scale(&mut polynomial[first..first + size], factor);
            (first, factor) = (first + size, factor * length);
        }
        while first < kept {
            if size == 1 {
                // The sum stays in a register.
                let mut sum = polynomial[polynomial.len() - 1];
                for coefficient in polynomial[first..].iter_mut().rev().skip(1) {
                    sum = sum.times_plus(start, *coefficient);
                    *coefficient = sum;
                }
            } else {
                let mut rest = &mut polynomial[first..];
                while let Some(lower) = rest.len().checked_sub(2 * size) {
                    let higher;
                    (rest, higher) = rest.split_at_mut(lower + size);
                    add_scaled(&mut rest[lower..], higher, start);
                }
            }
            scale(&mut polynomial[first..first + size], factor);
            (first, factor) = (first + size, factor * length);
        }
    }

    /// Adds to `polynomial_bar` the derivative that `part_bar` implies. That is used up.
    #[inline(always)]
    pub fn apply_back<L: Lanes>(self, polynomial_bar: &mut [L], size: usize, part_bar: &mut [L]) {
        let Some(&any) = part_bar.first() else { return };
        let (start, length) = (any.filled(self.start.into()), any.filled(self.length.into()));
        let factor = any.filled(self.factor.into());
        // The derivative for power n is the part's, paired with the coefficients of (start + length * u)^n.
        let mut first = 0;
        while first < polynomial_bar.len() {
            add_scaled(&mut polynomial_bar[first..first + size], &part_bar[..size], factor);
            first += size;
            let needed = (polynomial_bar.len() - first).min(part_bar.len());
            let paired = needed.min(part_bar.len() - size);
            for index in 0..paired {
                part_bar[index] = part_bar[index + size].times_plus(length, part_bar[index] * start);
            }
            scale(&mut part_bar[paired..needed], start);
        }
    }
}
