//! Interpolation on [0, 1] at Chebyshev points, both ends included.

use std::f64::consts::PI;
use std::sync::LazyLock;

pub const MAX_DEGREE: usize = 12;

/// One number for each point, or for each term, padded with zeros.
pub type Terms = [f64; MAX_DEGREE + 1];
const ZERO: Terms = [0.0; MAX_DEGREE + 1];

pub struct Rule {
    pub points: Vec<f64>,
    /// For each point, what its value adds to each Chebyshev coefficient.
    transform: Vec<Terms>,
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| (0..=MAX_DEGREE).map(Rule::new).collect());

/// The coefficients of each Chebyshev polynomial T(2x - 1), by power of x.
static POWERS: LazyLock<Vec<Terms>> = LazyLock::new(|| {
    let mut powers = vec![ZERO; MAX_DEGREE + 1];
    (powers[0][0], powers[1][0], powers[1][1]) = (1.0, -1.0, 2.0);
    for term in 2..=MAX_DEGREE {
        let (last, before) = (powers[term - 1], powers[term - 2]);
        powers[term] = std::array::from_fn(|power| {
            let raised = if power > 0 { last[power - 1] } else { 0.0 };
            4.0 * raised - 2.0 * last[power] - before[power]
        });
    }
    powers
});

impl Rule {
    pub fn of_degree(degree: usize) -> &'static Self {
        &RULES[degree]
    }

    fn new(degree: usize) -> Self {
        if degree == 0 {
            return Self { points: vec![0.0], transform: vec![POWERS[0]] };
        }
        let angle = |point: usize| PI * (degree - point) as f64 / degree as f64;
        let halved_at_ends = |index: usize| if index.is_multiple_of(degree) { 0.5 } else { 1.0 };
        let weight = |point: usize, term: usize| {
            let scale = 2.0 / degree as f64 * halved_at_ends(point) * halved_at_ends(term);
            if term <= degree { scale * (term as f64 * angle(point)).cos() } else { 0.0 }
        };
        Self {
            points: (0..=degree).map(|point| 0.5 + 0.5 * angle(point).cos()).collect(),
            transform: (0..=degree).map(|point| std::array::from_fn(|term| weight(point, term))).collect(),
        }
    }

    /// The Chebyshev series through the values at the points. Equal values give exactly a constant.
    pub fn series(&self, values: &Terms) -> Terms {
        let mut series = combine(&self.transform, &values.map(|value| value - values[0]));
        series[0] += values[0];
        series
    }

    /// Takes the adjoints of the coefficients by power back to the values at the points.
    pub fn adjoints_at_points(&self, by_power: &Terms) -> Terms {
        let by_term = project(&POWERS[..self.points.len()], by_power);
        project(&self.transform, &by_term)
    }
}

/// The coefficients, by power, of a series cut off after `degree`.
pub fn powers(series: &Terms, degree: usize) -> Terms {
    combine(&POWERS[..=degree], series)
}

fn combine(rows: &[Terms], weights: &Terms) -> Terms {
    let add =
        |sum: Terms, (row, weight): (&Terms, &f64)| std::array::from_fn(|at| sum[at] + weight * row[at]);
    rows.iter().zip(weights).fold(ZERO, add)
}

fn project(rows: &[Terms], vector: &Terms) -> Terms {
    let dot = |row: &Terms| row.iter().zip(vector).map(|(a, b)| a * b).sum();
    std::array::from_fn(|index| rows.get(index).map_or(0.0, dot))
}
