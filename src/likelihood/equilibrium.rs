//! The shares of the states in a clade that has grown for long at fixed rates.
//!
//! They are the leading left eigenvector of the matrix by which the expected numbers of lineages grow.

use nalgebra::{DMatrix, DVector};

use crate::process::{Process, RateId};

pub struct Equilibrium {
    age: f64,
    growth: DMatrix<f64>,
    shares: DVector<f64>,
}

/// Each entry of the growth matrix is a sum of multiples of rates: `(from, to, rate, factor)`.
fn terms(process: &Process) -> Vec<(usize, usize, RateId, f64)> {
    let layout = &process.layout;
    let splits = layout.speciations.iter().flat_map(|split| {
        [(split.parent, -1.0), (split.left, 1.0), (split.right, 1.0)]
            .map(|(to, factor)| (split.parent, to, split.rate, factor))
    });
    let changes = layout.transitions.iter().flat_map(|change| {
        [(change.from, -1.0), (change.to, 1.0)].map(|(to, factor)| (change.from, to, change.rate, factor))
    });
    let deaths = layout.deaths.iter().enumerate().map(|(state, &rate)| (state, state, rate, -1.0));
    let removals =
        removals(process).map(|(state, rate, removal)| (state, state, rate, -process.constants[removal]));
    splits.chain(changes).chain(deaths).chain(removals).collect()
}

fn removals(process: &Process) -> impl Iterator<Item = (usize, RateId, usize)> {
    let by_state =
        process.layout.fossils.iter().flat_map(|fossils| fossils.rate.iter().zip(&fossils.removal));
    by_state.enumerate().map(|(state, (&rate, &removal))| (state, rate, removal))
}

impl Equilibrium {
    pub fn new(process: &Process, age: f64) -> Self {
        let states = process.layout.states;
        let mut growth = DMatrix::<f64>::zeros(states, states);
        for (from, to, rate, factor) in terms(process) {
            growth[(from, to)] += factor * process.rate_at(rate, age);
        }
        // Squaring a non-negative matrix keeps rare states accurate, and needs no state to reach all others.
        let mut power =
            DMatrix::identity(states, states) + &growth / (2.0 * growth.amax()).max(f64::MIN_POSITIVE);
        let mut shares = DVector::zeros(states);
        for _ in 0..64 {
            power = &power * &power;
            power /= power.sum();
            let earlier = std::mem::replace(&mut shares, power.row_sum_tr());
            if shares
                .iter()
                .zip(&earlier)
                .all(|(now, before): (&f64, &f64)| (now - before).abs() <= 1e-15 * now)
            {
                break;
            }
        }
        Self { age, growth, shares }
    }

    pub fn shares(&self) -> &[f64] {
        self.shares.as_slice()
    }

    pub fn back(&self, process: &Process, shares_bar: &[f64], gradient: &mut Process) {
        let states = self.shares.len();
        let leading = self.growth.tr_mul(&self.shares).sum();
        // The transpose of the derivative of: shares are an eigenvector, and sum to 1.
        let bordered =
            DMatrix::from_fn(states + 1, states + 1, |row, column| match (row < states, column < states) {
                (true, true) => self.growth[(row, column)] - leading * f64::from(row == column),
                (true, false) => 1.0,
                (false, true) => -self.shares[column],
                (false, false) => 0.0,
            });
        // Where two groups of states grow equally fast and never meet, the shares have no slope.
        let Some(solution) = bordered.lu().solve(&DVector::from_column_slice(shares_bar).push(0.0)) else {
            return;
        };
        let growth_bar = |from: usize, to: usize| -self.shares[from] * solution[to];
        for (from, to, rate, factor) in terms(process) {
            gradient.add_rate_bar(rate, self.age, factor * growth_bar(from, to));
        }
        for (state, rate, removal) in removals(process) {
            gradient.constants[removal] -= process.rate_at(rate, self.age) * growth_bar(state, state);
        }
    }
}
