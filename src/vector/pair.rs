//! Polynomials of matrices, held two `Lanes` at a time.
//!
//! A vector of 2 or 4 states leaves half of a register idle. Two columns of a matrix fill it.

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x4, f64x8};

use super::{Lanes, Space, entries_mut};

pub trait Pair<L>: 'static + Copy + Send + Sync {
    fn new(halves: [L; 2]) -> Self;
    fn halves(self) -> [L; 2];
    fn times(self, factor: Self) -> Self;
    fn times_plus(self, factor: Self, addend: Self) -> Self;

    /// Writes the halves to `out`.
    #[inline(always)]
    fn store(self, out: &mut [L]) {
        [out[0], out[1]] = self.halves();
    }
}

pub type Pairs<S> = <<S as Space>::Lanes as Lanes>::Pair;

impl<L: Lanes> Pair<L> for [L; 2] {
    #[inline(always)]
    fn new(halves: Self) -> Self {
        halves
    }

    #[inline(always)]
    fn halves(self) -> Self {
        self
    }

    #[inline(always)]
    fn times(self, factor: Self) -> Self {
        [self[0] * factor[0], self[1] * factor[1]]
    }

    #[inline(always)]
    fn times_plus(self, factor: Self, addend: Self) -> Self {
        [self[0].times_plus(factor[0], addend[0]), self[1].times_plus(factor[1], addend[1])]
    }
}

macro_rules! float_pair {
    ($pair:ident, $half:ident) => {
        impl<I: Simd> Pair<$half<I>> for $pair<I> {
            #[inline(always)]
            fn new([low, high]: [$half<I>; 2]) -> Self {
                low.combine(high)
            }

            #[inline(always)]
            fn halves(self) -> [$half<I>; 2] {
                let (low, high) = self.split();
                [low, high]
            }

            #[inline(always)]
            fn times_plus(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }

            #[inline(always)]
            fn times(self, factor: Self) -> Self {
                self * factor
            }

            #[inline(always)]
            fn store(self, out: &mut [$half<I>]) {
                self.store_slice(entries_mut(out));
            }
        }
    };
}

float_pair!(f64x4, f64x2);
float_pair!(f64x8, f64x4);
