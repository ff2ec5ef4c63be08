//! Several `Lanes` in one register.
//!
//! A vector of 2 or 4 states leaves most of a register idle. The columns of a matrix fill it.

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x4, f64x8};

use super::{Lanes, Space, entries_mut};

pub trait Pack<L>: Lanes {
    /// How many `Lanes` it holds.
    const SIZE: usize;
    /// Packs the first few.
    fn pack(lanes: &[L]) -> Self;
    /// Writes to the first few.
    fn unpack(self, out: &mut [L]);
}

pub type Packed<S> = <<S as Space>::Lanes as Lanes>::Pack;

impl<L: Lanes> Pack<L> for L {
    const SIZE: usize = 1;

    #[inline(always)]
    fn pack(lanes: &[L]) -> Self {
        lanes[0]
    }

    #[inline(always)]
    fn unpack(self, out: &mut [L]) {
        out[0] = self;
    }
}

macro_rules! float_pack {
    ($part:ident, $size:literal, |$lanes:ident| $packed:expr) => {
        impl<I: Simd> Pack<$part<I>> for f64x8<I> {
            const SIZE: usize = $size;

            #[inline(always)]
            fn pack($lanes: &[$part<I>]) -> Self {
                $packed
            }

            #[inline(always)]
            fn unpack(self, out: &mut [$part<I>]) {
                self.store_slice(entries_mut(&mut out[..$size]));
            }
        }
    };
}

float_pack!(f64x2, 4, |lanes| lanes[0].combine(lanes[1]).combine(lanes[2].combine(lanes[3])));
float_pack!(f64x4, 2, |lanes| lanes[0].combine(lanes[1]));
