//! Several `Lanes` in one register.
//!
//! A vector of 2 or 4 states leaves most of a register idle. The vectors of several nodes fill it.

use std::ops::Range;
use std::slice::{from_mut, from_ref};

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x4, f64x8, u64x8};

use super::{Lanes, Real, Space, Wide, entries};

/// The most parts that a pack has.
pub const MOST_PARTS: usize = 4;

/// A register whose *parts* are each an `L`.
///
/// # Safety
/// The type must be laid out as `[L; Self::SIZE]`.
pub unsafe trait Pack<L: Lanes>: Lanes<Real = L::Real> {
    /// How many parts it has.
    const SIZE: usize;
    /// Packs the first few.
    fn pack(lanes: &[L]) -> Self;
    /// Each part filled with one of its own entries.
    fn entry(vector: &[Self], index: usize) -> Self;
    /// As [`Lanes::neighbour_sums`], part by part.
    fn neighbour_sums_within(self, other: Self) -> Self;
    /// For the largest entry of each part, which is not negative: an exponent near its own, and 2 to the
    /// power of minus that. Each fills the part.
    fn scales(self) -> (Self, Self);
}

pub type Packed<S> = <<S as Space>::Lanes as Lanes>::Pack;

#[inline(always)]
pub fn parts<S: Space>(packs: &[Packed<S>]) -> &[S::Lanes] {
    // SAFETY: `Pack` promises the layout.
    unsafe { std::slice::from_raw_parts(packs.as_ptr().cast(), packs.len() * Bundle::<S>::SIZE) }
}

#[inline(always)]
pub fn parts_mut<S: Space>(packs: &mut [Packed<S>]) -> &mut [S::Lanes] {
    // SAFETY: `Pack` promises the layout.
    unsafe { std::slice::from_raw_parts_mut(packs.as_mut_ptr().cast(), packs.len() * Bundle::<S>::SIZE) }
}

/// As many vectors or matrices of a space as fill a register. Products treat each by itself.
///
/// A list of bundles is laid out as the list of their vectors.
#[derive(Clone, Copy)]
pub struct Bundle<S>(pub S);

impl<S: Space> Bundle<S> {
    pub const SIZE: usize = Packed::<S>::SIZE;

    /// How many bundles hold so many vectors.
    #[inline(always)]
    pub fn needed(vectors: usize) -> usize {
        vectors.div_ceil(Self::SIZE)
    }

    #[inline(always)]
    pub fn repeated(self, lanes: S::Lanes) -> Packed<S> {
        Pack::pack(&[lanes; MOST_PARTS])
    }

    /// Ones in some parts, and zeros in the rest.
    #[inline(always)]
    pub fn mask(self, parts: Range<usize>) -> Packed<S> {
        let part = |part: usize| f64::from(u8::from(parts.start <= part) & u8::from(part < parts.end));
        Pack::pack(&[self.0.of(part(0)), self.0.of(part(1)), self.0.of(part(2)), self.0.of(part(3))])
    }

    /// The sum of the parts.
    #[inline(always)]
    pub fn sum(self, pack: Packed<S>) -> S::Lanes {
        match *parts::<S>(&[pack]) {
            [a, b, c, d] => (a + c) + (b + d),
            [a, b] => a + b,
            [a, ..] => a,
            [] => self.0.zero(),
        }
    }

    /// Copies a list into one part of each register.
    #[inline(always)]
    pub fn set_part(self, packs: &mut [Packed<S>], part: usize, list: &[S::Lanes]) {
        for (pack, &lanes) in packs.iter_mut().zip(list) {
            parts_mut::<S>(from_mut(pack))[part] = lanes;
        }
    }

    /// Adds one part of each register to a list.
    #[inline(always)]
    pub fn add_part(self, sum: &mut [S::Lanes], packs: &[Packed<S>], part: usize) {
        for (sum, pack) in sum.iter_mut().zip(packs) {
            *sum += parts::<S>(from_ref(pack))[part];
        }
    }

    /// Copies a bundle from a list of vectors.
    #[inline(always)]
    pub fn read(self, list: &[S::Lanes], index: usize, out: &mut [Packed<S>]) {
        let vectors = &list[index * Self::SIZE * self.lanes()..][..Self::SIZE * self.lanes()];
        parts_mut::<S>(&mut out[..self.lanes()]).copy_from_slice(vectors);
    }

    #[inline(always)]
    pub fn write(self, bundle: &[Packed<S>], list: &mut [S::Lanes], index: usize) {
        list[index * Self::SIZE * self.lanes()..][..Self::SIZE * self.lanes()]
            .copy_from_slice(parts::<S>(&bundle[..self.lanes()]));
    }
}

impl<S: Space> Space for Bundle<S> {
    type Real = S::Real;
    type Lanes = Packed<S>;
    const SMALL: bool = S::SMALL;
    const PER_LANES: usize = S::PER_LANES;

    #[inline(always)]
    fn zero(self) -> Packed<S> {
        self.repeated(self.0.zero())
    }

    #[inline(always)]
    fn lanes(self) -> usize {
        self.0.lanes()
    }

    #[inline(always)]
    fn entry(self, vector: &[Packed<S>], index: usize) -> Packed<S> {
        Pack::<S::Lanes>::entry(vector, index)
    }

    #[inline(always)]
    fn neighbour_sums(self, first: Packed<S>, second: Packed<S>) -> Packed<S> {
        Pack::<S::Lanes>::neighbour_sums_within(first, second)
    }
}

/// Lane by lane, the entry that `source` names among those of `a` and then `b`. This compiles to a shuffle.
#[inline(always)]
fn shuffled<I: Simd>(a: f64x8<I>, b: f64x8<I>, source: impl Fn(usize) -> usize) -> f64x8<I> {
    // An operation that changes nothing keeps the compiler from fetching the entries one by one.
    let (a, b): (f64x8<I>, f64x8<I>) =
        ((a.bitcast::<u64x8<I>>() | 0).bitcast(), (b.bitcast::<u64x8<I>>() | 0).bitcast());
    let at = |lane: usize| if source(lane) < 8 { a[source(lane) % 8] } else { b[source(lane) % 8] };
    [at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)].simd_into(a.simd)
}

macro_rules! float_pack {
    ($part:ident, $width:literal, |$lanes:ident| $packed:expr) => {
        // SAFETY: fearless_simd documents this layout.
        unsafe impl<I: Simd> Pack<$part<I>> for f64x8<I> {
            const SIZE: usize = 8 / $width;

            #[inline(always)]
            fn pack($lanes: &[$part<I>]) -> Self {
                $packed
            }

            #[inline(always)]
            fn entry(vector: &[Self], index: usize) -> Self {
                if $width == 8 {
                    return vector[0].filled(entries(vector)[index]);
                }
                shuffled(vector[0], vector[0], |lane| lane / $width * $width + index)
            }

            #[inline(always)]
            fn neighbour_sums_within(self, other: Self) -> Self {
                let even =
                    |lane: usize| lane / $width * $width + 2 * lane % $width + 2 * lane / $width % 2 * 8;
                shuffled(self, other, even) + shuffled(self, other, |lane| even(lane) + 1)
            }

            #[inline(always)]
            fn scales(mut self) -> (Self, Self) {
                self = self.max(shuffled(self, self, |lane| lane ^ 1));
                if $width >= 4 {
                    self = self.max(shuffled(self, self, |lane| lane ^ 2));
                }
                if $width == 8 {
                    self = self.max(shuffled(self, self, |lane| lane ^ 4));
                }
                let bits: u64x8<I> = self.simd_eq(0.0).select(self.filled(1.0), self).bitcast();
                let factor = u64x8::splat(self.simd, 2046 << 52) - (bits & (0x7ff << 52));
                // A whole number can be read from the low bits of 2⁵² plus that number.
                let (large, biased) = ((1u64 << 52) as f64, bits >> 52);
                ((biased | large.to_bits()).bitcast::<Self>() - (large + 1023.0), factor.bitcast())
            }
        }
    };
}

float_pack!(f64x2, 2, |lanes| lanes[0].combine(lanes[1]).combine(lanes[2].combine(lanes[3])));
float_pack!(f64x4, 4, |lanes| lanes[0].combine(lanes[1]));
float_pack!(f64x8, 8, |lanes| lanes[0]);

// SAFETY: a value is laid out as an array of one of it.
unsafe impl Pack<Self> for Wide {
    const SIZE: usize = 1;

    fn pack(lanes: &[Self]) -> Self {
        lanes[0]
    }

    fn entry(vector: &[Self], index: usize) -> Self {
        vector[index]
    }

    fn neighbour_sums_within(self, other: Self) -> Self {
        self + other
    }

    fn scales(self) -> (Self, Self) {
        let (exponent, factor) = self.scale();
        ((exponent as f64).into(), factor)
    }
}
