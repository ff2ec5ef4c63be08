//! Floats whose exponent cannot underflow.

use std::cmp::Ordering;
use std::ops::{Add, AddAssign, Div, Mul, Sub};

use super::{Lanes, Real};

const STEP_BITS: i64 = 512;
const STEP: f64 = f64::from_bits((1023 + STEP_BITS as u64) << 52);
const HALF_STEP: f64 = f64::from_bits((1023 + STEP_BITS as u64 / 2) << 52);

/// `fraction * STEP^steps`. The steps are so coarse that most operations are plain float ones.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Wide {
    fraction: f64,
    steps: i64,
}

impl Wide {
    pub const ZERO: Self = Self { fraction: 0.0, steps: i64::MIN / 4 };
    pub const ONE: Self = Self { fraction: 1.0, steps: 0 };

    #[inline]
    fn new(fraction: f64, steps: i64) -> Self {
        if (1.0 / HALF_STEP..HALF_STEP).contains(&fraction.abs()) {
            Self { fraction, steps }
        } else if fraction == 0.0 {
            Self::ZERO
        } else {
            Self::stepped(fraction, steps)
        }
    }

    #[cold]
    fn stepped(fraction: f64, steps: i64) -> Self {
        if !fraction.is_finite() {
            Self { fraction, steps: 0 }
        } else if fraction.abs() < 1.0 {
            Self::new(fraction * STEP, steps - 1)
        } else {
            Self::new(fraction / STEP, steps + 1)
        }
    }

    pub fn ln(self) -> f64 {
        self.fraction.ln() + self.steps as f64 * STEP.ln()
    }
}

impl From<f64> for Wide {
    #[inline]
    fn from(value: f64) -> Self {
        Self::new(value, 0)
    }
}

impl Add for Wide {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        let (large, small) = if self.steps >= other.steps { (self, other) } else { (other, self) };
        match large.steps - small.steps {
            0 => Self::new(large.fraction + small.fraction, large.steps),
            1 => Self::new(large.fraction + small.fraction / STEP, large.steps),
            _ => large,
        }
    }
}

impl AddAssign for Wide {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Wide {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self + Self { fraction: -other.fraction, ..other }
    }
}

impl Mul for Wide {
    type Output = Self;

    #[inline]
    fn mul(self, other: Self) -> Self {
        Self::new(self.fraction * other.fraction, self.steps + other.steps)
    }
}

impl Div for Wide {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        Self::new(self.fraction / other.fraction, self.steps - other.steps)
    }
}

impl std::iter::Sum for Wide {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, Add::add)
    }
}

impl PartialOrd for Wide {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (*self - *other).fraction.partial_cmp(&0.0)
    }
}

impl Real for Wide {
    const SMALLEST_SAFE: f64 = 0.0;

    fn from_wide(value: Wide) -> Self {
        value
    }

    fn to_f64(self) -> f64 {
        let step = if self.steps < 0 { 1.0 / STEP } else { STEP };
        (0..self.steps.abs().min(3)).fold(self.fraction, |value, _| value * step)
    }

    fn scale(self) -> (i64, Self) {
        if self == Self::ZERO {
            return (0, Self::ONE);
        }
        let (exponent, factor) = self.fraction.scale();
        (exponent + self.steps * STEP_BITS, Self::new(factor, -self.steps))
    }
}

// SAFETY: a value is laid out as an array of one of it.
unsafe impl Lanes for Wide {
    type Real = Self;
    type Pack = Self;
    const WIDTH: usize = 1;

    fn filled(self, value: Self) -> Self {
        value
    }

    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(never)]
    fn times_plus(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    fn magnitude(self) -> Self {
        Self { fraction: self.fraction.abs(), ..self }
    }

    fn larger(self, other: Self) -> Self {
        if other > self { other } else { self }
    }

    fn smaller(self, other: Self) -> Self {
        if other < self { other } else { self }
    }

    fn smaller_unless_zero(self, _: Self) -> Self {
        // Nothing is too small, so there is nothing to watch.
        self
    }

    fn neighbour_sums(self, other: Self) -> Self {
        self + other
    }

    fn shifted_back(self, previous: Self) -> Self {
        previous
    }

    fn shifted_on(self, next: Self) -> Self {
        next
    }

    fn total(self) -> Self {
        self
    }

    fn largest(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_its_digits_far_below_a_floats_range() {
        let tiny = (0..1000).fold(Wide::ONE, |product, _| product * Wide::from(1e-10));
        assert!((tiny.ln() / 1e-10f64.ln() - 1000.0).abs() < 1e-10);
        assert_eq!(tiny.to_f64(), 0.0);
        assert!(((tiny + tiny * Wide::from(0.5)) / tiny - Wide::from(1.5)).magnitude().to_f64() < 1e-15);
        assert!(Wide::ZERO < tiny && tiny < Wide::from(1e-300));
    }

    #[test]
    fn agrees_with_floats_across_its_steps() {
        for exponent in -300..300 {
            let (a, b) = (3.0 * 10f64.powi(exponent), -7.0 * 10f64.powi(exponent + 1));
            assert_eq!((Wide::from(a) + Wide::from(b)).to_f64(), a + b);
            let (bits, factor) = Wide::from(a).scale();
            assert_eq!((bits, factor.to_f64()), a.scale());
        }
    }
}
