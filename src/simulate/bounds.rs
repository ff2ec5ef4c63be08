//! Bounds on a polynomial over an interval, against which events are thinned.

use std::ops::Mul;

/// The least and the most that something which is never negative can be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bounds {
    pub lower: f64,
    pub upper: f64,
}

impl Bounds {
    pub fn exactly(value: f64) -> Self {
        Self { lower: value, upper: value }
    }

    pub fn reciprocal(self) -> Self {
        Self { lower: self.upper.recip(), upper: self.lower.recip() }
    }

    /// One less this chance.
    pub fn complement(self) -> Self {
        Self { lower: (1.0 - self.upper).max(0.0), upper: (1.0 - self.lower).max(0.0) }
    }
}

impl Mul for Bounds {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self { lower: self.lower * other.lower, upper: self.upper * other.upper }
    }
}

/// Several polynomials in `(age - start) / width`, stored by power and then by column.
#[derive(Debug, Clone, Copy)]
pub struct Polynomials<'a> {
    pub start: f64,
    pub width: f64,
    pub columns: usize,
    pub coefficients: &'a [f64],
}

impl Polynomials<'_> {
    pub fn at(&self, column: usize, age: f64) -> f64 {
        let position = (age - self.start) / self.width;
        let powers = self.coefficients.chunks_exact(self.columns);
        powers.rev().fold(0.0, |sum, power| sum * position + power[column]).max(0.0)
    }

    /// Expands about the middle of the interval, where the higher powers are smallest.
    pub fn between(&self, column: usize, young: f64, old: f64) -> Bounds {
        if self.coefficients.len() == self.columns {
            return Bounds::exactly(self.coefficients[column].max(0.0));
        }
        let radius = 0.5 * (old - young) / self.width;
        let middle = (young - self.start) / self.width + radius;
        let mut series: Vec<f64> =
            self.coefficients[column..].iter().step_by(self.columns).copied().collect();
        for done in 1..series.len() {
            for power in (done..series.len()).rev() {
                series[power - 1] += middle * series[power];
            }
        }
        let spread = series[1..].iter().rev().fold(0.0, |sum, term| (sum + term.abs()) * radius);
        Bounds { lower: (series[0] - spread).max(0.0), upper: (series[0] + spread).max(0.0) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn bounds_hold_throughout_the_interval(
            coefficients in prop::collection::vec(-3.0..3.0, 1..9),
            young in 1.0..3.0,
            length in 0.0..2.0,
            position in 0.0..1.0,
        ) {
            let polynomial = Polynomials { start: 1.0, width: 2.0, columns: 1, coefficients: &coefficients };
            let bounds = polynomial.between(0, young, young + length);
            let value = polynomial.at(0, young + position * length);
            prop_assert!(bounds.lower - 1e-9 <= value && value <= bounds.upper + 1e-9);
        }
    }
}
