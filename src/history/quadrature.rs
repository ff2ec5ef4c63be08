//! Gauss-Legendre rules on the unit interval.

use std::f64::consts::PI;
use std::sync::OnceLock;

const MOST_POINTS: usize = 64;

/// Positions with their weights, enough for the product of two converged series of so many terms.
pub fn rule(terms: usize) -> &'static [(f64, f64)] {
    static RULES: [OnceLock<Vec<(f64, f64)>>; MOST_POINTS] = [const { OnceLock::new() }; MOST_POINTS];
    let points = (terms / 2 + 1).min(MOST_POINTS);
    RULES[points - 1].get_or_init(|| (0..points).map(|index| point(index, points)).collect())
}

/// Newton's method on a root of the Legendre polynomial of degree `points`.
fn point(index: usize, points: usize) -> (f64, f64) {
    let (mut x, mut slope) = ((PI * (index as f64 + 0.75) / (points as f64 + 0.5)).cos(), 1.0);
    for _ in 0..6 {
        let (mut lower, mut value) = (1.0, x);
        for degree in (1..points).map(|degree| degree as f64) {
            (lower, value) = (value, ((2.0 * degree + 1.0) * x * value - degree * lower) / (degree + 1.0));
        }
        slope = points as f64 * (lower - x * value) / (1.0 - x * x);
        x -= value / slope;
    }
    ((1.0 - x) / 2.0, 1.0 / ((1.0 - x * x) * slope * slope))
}

#[cfg(test)]
mod tests {
    #[test]
    fn integrates_every_power_of_a_series() {
        for terms in [1, 4, 9, 40, 126] {
            for power in 0..=terms as i32 {
                let sum: f64 = super::rule(terms).iter().map(|(x, weight)| weight * x.powi(power)).sum();
                assert!((sum * f64::from(power + 1) - 1.0).abs() < 1e-12, "{terms} terms, power {power}");
            }
        }
    }
}
