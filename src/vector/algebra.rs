//! Products of vectors, matrices, and polynomials whose coefficients are either.
//!
//! A function named `*_back` is the reverse-mode derivative of its namesake. Here and in the rest of the
//! kernel, `x_bar` is the derivative of the log-likelihood with respect to `x`.

use super::{Lanes, Real, Space, entries, entries_mut};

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
pub fn dot<L: Lanes>(a: &[L], b: &[L]) -> L::Real {
    let mut sum = a[0] * b[0];
    for (&a, &b) in a[1..].iter().zip(&b[1..]) {
        sum = a.times_plus(b, sum);
    }
    sum.total()
}

#[inline(always)]
pub fn largest_magnitude<L: Lanes>(values: &[L]) -> L::Real {
    let mut largest = values[0].magnitude();
    for value in &values[1..] {
        largest = largest.larger(value.magnitude());
    }
    largest.largest()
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

/// Transposes each matrix of a list.
#[inline(always)]
pub fn transpose<S: Space>(space: S, matrices: &mut [S::Lanes]) {
    let width = space.width();
    for matrix in entries_mut(matrices).chunks_exact_mut(width * width) {
        for row in 1..width {
            for column in 0..row {
                matrix.swap(row * width + column, column * width + row);
            }
        }
    }
}

/// One `Lanes` of `matrix * x`.
#[inline(always)]
pub fn lane_of_product<S: Space>(space: S, matrix: &[S::Lanes], x: &[S::Lanes], lane: usize) -> S::Lanes {
    let lanes = space.lanes();
    let (matrix, x) = (&matrix[..space.square()], entries(&x[..lanes]));
    // Two sums halve the chain of dependent additions.
    let mut even = matrix[lane] * space.splat(x[0]);
    let mut odd = matrix[lanes + lane] * space.splat(x[1]);
    for pair in 1..space.width() / 2 {
        even = matrix[2 * pair * lanes + lane].times_plus(space.splat(x[2 * pair]), even);
        odd = matrix[(2 * pair + 1) * lanes + lane].times_plus(space.splat(x[2 * pair + 1]), odd);
    }
    even + odd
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
    for (index, &factor) in entries(&row[..space.lanes()]).iter().enumerate() {
        add_scaled(space.vector_mut(matrix, index), column, space.splat(factor));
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

/// Calls a function whose last generic argument is how many columns of a matrix it keeps in registers.
macro_rules! tiled {
    ($space:expr, $function:ident($($argument:expr),*)) => {
        if $space.width() == 2 {
            $function::<_, 2>($space, $($argument),*)
        } else {
            $function::<_, 4>($space, $($argument),*)
        }
    };
}

/// `out = P(at) * x`, for a polynomial `P` of matrices.
#[inline(always)]
pub fn multiply_at<S: Space>(
    space: S,
    polynomial: &[S::Lanes],
    at: f64,
    x: &[S::Lanes],
    out: &mut [S::Lanes],
) {
    tiled!(space, multiply_tiles_at(polynomial, space.of(at), x, out));
}

#[inline(always)]
fn multiply_tiles_at<S: Space, const TILE: usize>(
    space: S,
    polynomial: &[S::Lanes],
    at: S::Lanes,
    x: &[S::Lanes],
    out: &mut [S::Lanes],
) {
    let lanes = space.lanes();
    let x = entries(&x[..lanes]);
    let (lower, top) = polynomial.split_at(polynomial.len() - space.square());
    for (lane, out) in out[..lanes].iter_mut().enumerate() {
        let mut total = space.zero();
        for tile in 0..space.width() / TILE {
            let place = |column: usize| (tile * TILE + column) * lanes + lane;
            let mut columns: [S::Lanes; TILE] = std::array::from_fn(|column| top[place(column)]);
            for matrix in lower.rchunks_exact(space.square()) {
                for (column, sum) in columns.iter_mut().enumerate() {
                    *sum = sum.times_plus(at, matrix[place(column)]);
                }
            }
            for (column, value) in columns.into_iter().enumerate() {
                total = value.times_plus(space.splat(x[tile * TILE + column]), total);
            }
        }
        *out = total;
    }
}

/// Adds `column * rowᵀ`, times the power of `at`, to each coefficient of a polynomial of matrices.
#[inline(always)]
pub fn add_outer_at<S: Space>(
    space: S,
    polynomial: &mut [S::Lanes],
    at: f64,
    column: &[S::Lanes],
    row: &[S::Lanes],
) {
    tiled!(space, add_outer_tiles_at(polynomial, space.of(at), column, row));
}

#[inline(always)]
fn add_outer_tiles_at<S: Space, const TILE: usize>(
    space: S,
    polynomial: &mut [S::Lanes],
    at: S::Lanes,
    column: &[S::Lanes],
    row: &[S::Lanes],
) {
    let lanes = space.lanes();
    let row = entries(&row[..lanes]);
    for (lane, &column) in column[..lanes].iter().enumerate() {
        for tile in 0..space.width() / TILE {
            let mut factors = [space.zero(); TILE];
            for (index, factor) in factors.iter_mut().enumerate() {
                *factor = space.splat(row[tile * TILE + index]);
            }
            let mut scaled = column;
            for matrix in polynomial.chunks_exact_mut(space.square()) {
                for (index, &factor) in factors.iter().enumerate() {
                    let entry = &mut matrix[(tile * TILE + index) * lanes + lane];
                    *entry = scaled.times_plus(factor, *entry);
                }
                scaled = scaled * at;
            }
        }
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
        while first < kept {
            for lane in 0..size {
                let mut index = polynomial.len() - size + lane;
                let mut sum = polynomial[index];
                while index >= first + size && self.start != 0.0 {
                    index -= size;
                    sum = sum.times_plus(start, polynomial[index]);
                    polynomial[index] = sum;
                }
                polynomial[first + lane] = polynomial[first + lane] * factor;
            }
            factor = factor * length;
            first += size;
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
