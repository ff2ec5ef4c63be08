//! Chebyshev's economisation: a polynomial with fewer terms that is as good all over the unit interval.
//!
//! The top term `c uᵐ` is traded for `c (uᵐ - uᵈ T(u))`, where `T` is the monic Chebyshev polynomial of
//! degree `m - d` on that interval. That has a lower degree, and is off by at most `2 c uᵈ / 4ᵐ⁻ᵈ`. The factor
//! `uᵈ` keeps an entry that is up to `d` transitions away accurate as it vanishes at 0.

use crate::vector::algebra::add_scaled;
use crate::vector::{Lanes, Space};

/// Longer polynomials are rare, and are left as they are.
const MOST_TERMS: usize = 24;

/// By degree, the coefficients of the monic polynomials.
const CHEBYSHEV: [[f64; MOST_TERMS]; MOST_TERMS] = {
    let (mut table, mut n) = ([[1.0; MOST_TERMS]; MOST_TERMS], 1);
    while n < MOST_TERMS {
        let mut k = n;
        while k > 0 {
            let ratio = (k * (2 * k - 1)) as f64 / (2 * (n + k - 1) * (n - k + 1)) as f64;
            table[n][k - 1] = -table[n][k] * ratio;
            k -= 1;
        }
        n += 1;
    }
    table
};

/// For polynomials whose coefficients are each a pair of matrices. Lengths count `Lanes`.
#[derive(Clone, Copy)]
pub struct Economy<S>(pub S);

impl<S: Space> Economy<S> {
    #[inline(always)]
    fn size(self) -> usize {
        2 * self.0.square()
    }

    /// The power `d`: the number of steps between any two states of crossed binary traits.
    #[inline(always)]
    fn spared(self) -> usize {
        self.0.width().ilog2() as usize
    }

    /// What the lower terms, from the power `d` on, lose for each unit of this power's.
    #[inline(always)]
    fn shares(self, power: usize) -> &'static [f64] {
        &CHEBYSHEV[power - self.spared()]
    }

    /// Returns the length of the shorter polynomial, which takes the start of the list.
    #[inline(always)]
    pub fn shorten(self, polynomial: &mut [S::Lanes], tolerance: f64, room: &mut [S::Lanes]) -> usize {
        let (space, size, spared) = (self.0, self.size(), self.spared());
        let (mut terms, allowed) = (polynomial.len() / size, &mut room[..size]);
        if terms > MOST_TERMS {
            return polynomial.len();
        }
        for (lane, allowed) in allowed.iter_mut().enumerate() {
            let (mut near_start, mut at_end) = (space.zero(), space.zero());
            for (power, coefficient) in polynomial.chunks_exact(size).enumerate() {
                at_end += coefficient[lane];
                if power <= spared {
                    near_start += coefficient[lane].magnitude();
                }
            }
            *allowed = near_start.smaller(at_end.magnitude()) * space.of(tolerance);
        }
        while terms > spared + 3 {
            let (power, mut excess) = (terms - 1, space.zero());
            let error = space.of(2.0 / (1i64 << (2 * (power - spared))) as f64);
            for (top, &allowed) in polynomial[power * size..][..size].iter().zip(&*allowed) {
                excess = excess.larger(top.magnitude() * error - allowed);
            }
            if excess.largest() > 0.0.into() {
                break;
            }
            let (lower, top) = polynomial.split_at_mut(power * size);
            for (term, share) in lower[spared * size..].chunks_exact_mut(size).zip(self.shares(power)) {
                add_scaled(term, &top[..size], space.of(-share));
            }
            terms = power;
        }
        terms * size
    }

    /// Gives the derivatives for the terms that `shorten` traded, which left this length.
    #[inline(always)]
    pub fn shorten_back(self, polynomial_bar: &mut [S::Lanes], length: usize) {
        let (size, spared) = (self.size(), self.spared());
        for power in length / size..polynomial_bar.len() / size {
            let (lower_bar, top_bar) = polynomial_bar.split_at_mut(power * size);
            for (term_bar, share) in lower_bar[spared * size..].chunks_exact(size).zip(self.shares(power)) {
                add_scaled(&mut top_bar[..size], term_bar, self.0.of(-share));
            }
        }
    }
}
