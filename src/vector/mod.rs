//! Vectors with one entry per state, held in SIMD lanes.
//!
//! The kernel is written once, against a [`Space`]. Up to 8 states fill a single [`Lanes`] whose size
//! is known at compile time; more take several; and where a float's range is too small, each entry is a
//! [`Wide`] number. A list of vectors is a flat slice of lanes, and a matrix is the list of its columns.
//! Entries past the last state are padding, which never feeds back into a state.

pub mod algebra;
mod dispatch;
mod pack;
mod room;
mod wide;

use std::ops::{Add, AddAssign, Div, Mul, Sub};
use std::slice::{from_mut, from_ref};

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x4, f64x8};

pub use dispatch::{InstructionSet, Kernel};
pub use pack::{Bundle, MOST_PARTS, Pack, Packed, parts, parts_mut};
pub use room::Room;
pub use wide::Wide;

pub trait Arithmetic:
    'static + Copy + Send + Sync + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + AddAssign
{
}

impl<T> Arithmetic for T where
    T: 'static + Copy + Send + Sync + Add<Output = T> + Sub<Output = T> + Mul<Output = T> + AddAssign
{
}

pub trait Real: Arithmetic + Div<Output = Self> + PartialOrd + From<f64> + Into<Wide> {
    /// Entries that are smaller than this, but not 0, could underflow unseen in the products that follow.
    const SMALLEST_SAFE: f64;
    fn from_wide(value: Wide) -> Self;
    fn to_f64(self) -> f64;
    /// An exponent near this positive number's, and 2 to the power of minus that.
    fn scale(self) -> (i64, Self);
}

impl Real for f64 {
    const SMALLEST_SAFE: f64 = 1e-60;

    fn from_wide(value: Wide) -> Self {
        value.to_f64()
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self
    }

    #[inline(always)]
    fn scale(self) -> (i64, Self) {
        let biased = (self.to_bits() >> 52) & 0x7ff;
        (biased as i64 - 1023, f64::from_bits(2046u64.wrapping_sub(biased) << 52))
    }
}

/// A few numbers that the processor handles at once.
///
/// # Safety
/// The type must be laid out as `[Self::Real; Self::WIDTH]`.
pub unsafe trait Lanes: Arithmetic {
    type Real: Real;
    type Pack: Pack<Self>;
    const WIDTH: usize;
    /// `value` in every lane. `self` only vouches for the instruction set.
    fn filled(self, value: Self::Real) -> Self;
    /// Runs `work` compiled for this instruction set.
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R;
    fn times_plus(self, factor: Self, addend: Self) -> Self;
    fn magnitude(self) -> Self;
    fn larger(self, other: Self) -> Self;
    fn smaller(self, other: Self) -> Self;
    /// The smaller of `self` and the magnitude of `other`, ignoring zeros in `other`.
    fn smaller_unless_zero(self, other: Self) -> Self;
    /// The sums of neighbouring entries: those of `self`, then those of `other`.
    fn neighbour_sums(self, other: Self) -> Self;
    /// For each entry the one before it, with `previous` in front of these.
    fn shifted_back(self, previous: Self) -> Self;
    /// For each entry the one after it, with `next` behind these.
    fn shifted_on(self, next: Self) -> Self;
    fn total(self) -> Self::Real;
    fn largest(self) -> Self::Real;
}

macro_rules! float_lanes {
    ($name:ident, $width:literal) => {
        // SAFETY: fearless_simd documents this layout.
        unsafe impl<I: Simd> Lanes for $name<I> {
            type Real = f64;
            type Pack = f64x8<I>;
            const WIDTH: usize = $width;

            #[inline(always)]
            fn filled(self, value: f64) -> Self {
                Self::splat(self.simd, value)
            }

            #[inline(always)]
            fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
                self.simd.vectorize(work)
            }

            #[inline(always)]
            fn times_plus(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }

            #[inline(always)]
            fn magnitude(self) -> Self {
                self.abs()
            }

            #[inline(always)]
            fn larger(self, other: Self) -> Self {
                self.max(other)
            }

            #[inline(always)]
            fn smaller(self, other: Self) -> Self {
                self.min(other)
            }

            #[inline(always)]
            fn smaller_unless_zero(self, other: Self) -> Self {
                self.min(other.simd_eq(0.0).select(self.filled(1.0), other.abs()))
            }

            #[inline(always)]
            fn neighbour_sums(self, other: Self) -> Self {
                self.unzip_low(other) + self.unzip_high(other)
            }

            #[inline(always)]
            fn shifted_back(self, previous: Self) -> Self {
                previous.slide::<{ $width - 1 }>(self)
            }

            #[inline(always)]
            fn shifted_on(self, next: Self) -> Self {
                self.slide::<1>(next)
            }

            #[inline(always)]
            fn total(self) -> f64 {
                self.reduce_sum()
            }

            #[inline(always)]
            fn largest(self) -> f64 {
                self.reduce_max()
            }
        }
    };
}

float_lanes!(f64x2, 2);
float_lanes!(f64x4, 4);
float_lanes!(f64x8, 8);

#[inline(always)]
pub fn entries<L: Lanes>(lanes: &[L]) -> &[L::Real] {
    // SAFETY: `Lanes` promises the layout.
    unsafe { std::slice::from_raw_parts(lanes.as_ptr().cast(), lanes.len() * L::WIDTH) }
}

#[inline(always)]
pub fn entries_mut<L: Lanes>(lanes: &mut [L]) -> &mut [L::Real] {
    // SAFETY: `Lanes` promises the layout.
    unsafe { std::slice::from_raw_parts_mut(lanes.as_mut_ptr().cast(), lanes.len() * L::WIDTH) }
}

/// Asks for an entry to be brought into the cache, without waiting for it. It may be past the end.
#[inline(always)]
pub fn prefetch<T>(list: &[T], index: usize) {
    let entry = list.as_ptr().wrapping_add(index);
    // SAFETY: this hint reads nothing, and every such processor has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(entry.cast())
    };
    let _ = entry;
}

/// The vectors of one process: their kind of number, and their length.
pub trait Space: 'static + Copy + Send + Sync {
    type Real: Real;
    type Lanes: Lanes<Real = Self::Real>;
    /// Whether a vector is a single `Lanes`.
    const SMALL: bool;
    /// How many entries of a vector one `Lanes` holds.
    const PER_LANES: usize = Self::Lanes::WIDTH;

    fn zero(self) -> Self::Lanes;

    /// How many `Lanes` make a vector.
    fn lanes(self) -> usize;

    /// How many entries a vector has, padding included. It is 2 or a multiple of 4.
    #[inline(always)]
    fn width(self) -> usize {
        self.lanes() * Self::PER_LANES
    }

    /// How many `Lanes` make a matrix.
    #[inline(always)]
    fn square(self) -> usize {
        self.width() * self.lanes()
    }

    #[inline(always)]
    fn splat(self, value: Self::Real) -> Self::Lanes {
        self.zero().filled(value)
    }

    #[inline(always)]
    fn of(self, value: f64) -> Self::Lanes {
        self.splat(value.into())
    }

    /// One entry of a vector, in every lane.
    #[inline(always)]
    fn entry(self, vector: &[Self::Lanes], index: usize) -> Self::Lanes {
        self.splat(entries(vector)[index])
    }

    #[inline(always)]
    fn neighbour_sums(self, first: Self::Lanes, second: Self::Lanes) -> Self::Lanes {
        first.neighbour_sums(second)
    }

    fn zeros(self, vectors: usize) -> Vec<Self::Lanes> {
        vec![self.zero(); vectors * self.lanes()]
    }

    #[inline(always)]
    fn vector(self, list: &[Self::Lanes], index: usize) -> &[Self::Lanes] {
        if Self::SMALL { from_ref(&list[index]) } else { &list[index * self.lanes()..][..self.lanes()] }
    }

    #[inline(always)]
    fn vector_mut(self, list: &mut [Self::Lanes], index: usize) -> &mut [Self::Lanes] {
        if Self::SMALL {
            from_mut(&mut list[index])
        } else {
            &mut list[index * self.lanes()..][..self.lanes()]
        }
    }

    #[inline(always)]
    fn matrix(self, list: &[Self::Lanes], index: usize) -> &[Self::Lanes] {
        // Arrays need one check of bounds, where a range needs several.
        match self.square() {
            2 if Self::SMALL => &list.as_chunks::<2>().0[index],
            4 if Self::SMALL => &list.as_chunks::<4>().0[index],
            square => &list[index * square..][..square],
        }
    }

    #[inline(always)]
    fn matrix_mut(self, list: &mut [Self::Lanes], index: usize) -> &mut [Self::Lanes] {
        match self.square() {
            2 if Self::SMALL => &mut list.as_chunks_mut::<2>().0[index],
            4 if Self::SMALL => &mut list.as_chunks_mut::<4>().0[index],
            square => &mut list[index * square..][..square],
        }
    }
}

#[derive(Clone, Copy)]
struct Small<L>(L);

impl<L: Lanes> Space for Small<L> {
    type Real = L::Real;
    type Lanes = L;
    const SMALL: bool = true;

    #[inline(always)]
    fn zero(self) -> L {
        self.0.filled(0.0.into())
    }

    #[inline(always)]
    fn lanes(self) -> usize {
        1
    }
}

#[derive(Clone, Copy)]
struct Large<L>(L, usize);

impl<L: Lanes> Large<L> {
    fn new(any: L, states: usize) -> Self {
        let width = if states <= 2 { 2 } else { states.next_multiple_of(4) };
        Self(any, width.div_ceil(L::WIDTH))
    }
}

impl<L: Lanes> Space for Large<L> {
    type Real = L::Real;
    type Lanes = L;
    const SMALL: bool = false;

    #[inline(always)]
    fn zero(self) -> L {
        self.0.filled(0.0.into())
    }

    #[inline(always)]
    fn lanes(self) -> usize {
        self.1
    }
}

/// Compiles a block for the instruction set of a space. Only what is inlined into it gains.
macro_rules! vectorized {
    ($space:expr, $body:block) => {
        $crate::vector::Lanes::vectorize(
            $crate::vector::Space::zero($space),
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorized;
