//! From the vector at the root to one number: weights for the states, and conditioning on survival.

use super::equilibrium::Equilibrium;
use super::evaluation::Want;
use crate::error::{Error, Result};
use crate::process::{Layout, Process, Speciation};
use crate::vector::{Real, Wide};

#[derive(Debug, Clone, PartialEq)]
pub enum Weights {
    /// In proportion to the likelihood of each state, before conditioning.
    Likelihood,
    /// The same after conditioning.
    Conditioned,
    /// All on the state whose conditioned likelihood is largest.
    Max,
    Equal,
    /// The shares of the states in a clade that has grown for long at the rates of the root's age.
    Equilibrium,
    Given(Vec<f64>),
}

/// What the likelihood is divided by, with `S` the chance of leaving a sampled descendant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    None,
    /// The weighted mean of `λ S²`.
    Madfitz,
    /// In each state, the rate of splits whose daughters both survive.
    HerrAls,
    /// In each state, `S` at the top of the stem.
    Stem,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Root {
    pub weights: Weights,
    pub condition: Condition,
    /// Where the edge above the root starts. It counts only under `Condition::Stem`.
    pub stem_age: Option<f64>,
    /// The tree is ignored from this age on, and each lineage that reaches it is a stem.
    pub oldest_age: Option<f64>,
}

impl Root {
    /// Checks the options, and drops those that have no effect on this tree.
    pub(super) fn settle(&mut self, layout: &Layout, root_age: f64) -> Result<()> {
        if let Weights::Given(weights) = &mut self.weights {
            let total: f64 = weights.iter().sum();
            if weights.len() != layout.states
                || !total.is_normal()
                || weights.iter().any(|&weight| weight < 0.0)
            {
                let states = layout.states;
                return Err(Error::Input(format!(
                    "The root needs {states} weights, none negative and not all 0."
                )));
            }
            weights.iter_mut().for_each(|weight| *weight /= total);
        }
        self.stem_age = self.stem_age.filter(|_| self.condition == Condition::Stem);
        if let Some(age) = self.stem_age.filter(|age| !(root_age..f64::INFINITY).contains(age)) {
            return Err(Error::Input(format!(
                "The stem age, {age}, must be at least the root's, {root_age}."
            )));
        }
        if let Some(age) = self.oldest_age.filter(|&age| age.is_nan() || age <= 0.0) {
            return Err(Error::Input(format!("The oldest age that counts must be above 0, not {age}.")));
        }
        self.oldest_age = self.oldest_age.filter(|&age| age < self.stem_age.unwrap_or(root_age));
        if layout.is_mk() {
            self.condition = Condition::None;
        } else if self.oldest_age.is_some() && self.condition != Condition::None {
            self.condition = Condition::Stem;
        }
        Ok(())
    }
}

/// The lineages of one class that reach the oldest age. It gathers the derivatives that they imply.
pub struct Origin<'a> {
    root: &'a Root,
    process: &'a Process,
    pub age: f64,
    survival: Vec<Wide>,
    equilibrium: Option<Equilibrium>,
    divisors: Vec<Wide>,
    divisors_bar: Vec<Wide>,
    weights_bar: Vec<f64>,
}

impl<'a> Origin<'a> {
    pub fn new(root: &'a Root, process: &'a Process, age: f64, survival: Vec<Wide>) -> Self {
        let states = survival.len();
        let divisors = match root.condition {
            Condition::None => vec![Wide::ONE; states],
            Condition::Stem => survival.clone(),
            Condition::Madfitz | Condition::HerrAls => vec![Wide::ZERO; states],
        };
        let equilibrium = (root.weights == Weights::Equilibrium).then(|| Equilibrium::new(process, age));
        let (divisors_bar, weights_bar) = (vec![Wide::ZERO; states], vec![0.0; states]);
        let mut origin =
            Self { root, process, age, survival, equilibrium, divisors, divisors_bar, weights_bar };
        for (split, [left, right]) in origin.splits() {
            let both_survive = origin.survival[left] * origin.survival[right];
            origin.divisors[split.parent] += Wide::from(process.rate_at(split.rate, age)) * both_survive;
        }
        origin
    }

    /// The splits that make up the divisors, each with the states in which its daughters have to survive.
    fn splits(&self) -> impl Iterator<Item = (&'a Speciation, [usize; 2])> + use<'a> {
        let condition = self.root.condition;
        self.process.layout.speciations.iter().filter_map(move |split| match condition {
            Condition::Madfitz => Some((split, [split.parent; 2])),
            Condition::HerrAls => Some((split, [split.left, split.right])),
            Condition::None | Condition::Stem => None,
        })
    }

    /// Returns a lineage's term of the log-likelihood, and its derivative for the lineage's vector.
    pub fn add(&mut self, vector: &[Wide], want: Want) -> (f64, Vec<Wide>) {
        let is_mean = self.root.condition == Condition::Madfitz;
        let conditioned: Vec<Wide> =
            vector.iter().zip(&self.divisors).map(|(&entry, &divisor)| over(entry, divisor)).collect();
        let shares = self.shares(vector, &conditioned);
        let total: Wide = shares.iter().copied().sum();
        let weights: Vec<Wide> = shares.iter().map(|&share| over(share, total)).collect();
        let terms = if is_mean { vector } else { &conditioned };
        let numerator = dot(&weights, terms);
        let denominator = if is_mean { dot(&weights, &self.divisors) } else { Wide::ONE };
        if numerator <= Wide::ZERO || denominator <= Wide::ZERO {
            return (f64::NEG_INFINITY, Vec::new());
        }
        let value = (numerator / denominator).ln();
        if want == Want::Value {
            return (value, Vec::new());
        }
        let mut vector_bar = vec![Wide::ZERO; vector.len()];
        for (state, vector_bar) in vector_bar.iter_mut().enumerate() {
            let (divisor, divisor_bar) = (self.divisors[state], &mut self.divisors_bar[state]);
            let (mut weight_bar, mut conditioned_bar) = (terms[state] / numerator, Wide::ZERO);
            if is_mean {
                weight_bar = weight_bar - divisor / denominator;
                *divisor_bar = *divisor_bar - weights[state] / denominator;
                *vector_bar = weights[state] / numerator;
            } else {
                // Weights sum to 1, so only the differences between their derivatives count.
                weight_bar = weight_bar - Wide::ONE;
                conditioned_bar = weights[state] / numerator;
            }
            match self.root.weights {
                _ if want != Want::Gradient => {}
                Weights::Likelihood => *vector_bar += weight_bar / total,
                Weights::Conditioned => conditioned_bar += weight_bar / total,
                _ => self.weights_bar[state] += weight_bar.to_f64(),
            }
            *vector_bar += over(conditioned_bar, divisor);
            *divisor_bar = *divisor_bar - over(conditioned_bar * conditioned[state], divisor);
        }
        (value, vector_bar)
    }

    /// The weights, but for a factor.
    fn shares(&self, vector: &[Wide], conditioned: &[Wide]) -> Vec<Wide> {
        let widen = |weights: &[f64]| weights.iter().map(|&weight| weight.into()).collect();
        match (&self.root.weights, &self.equilibrium) {
            (_, Some(equilibrium)) => widen(equilibrium.shares()),
            (Weights::Given(weights), _) => widen(weights),
            (Weights::Likelihood, _) => vector.to_vec(),
            (Weights::Conditioned, _) => conditioned.to_vec(),
            (Weights::Max, _) => {
                let larger = |best: usize, state: usize| {
                    if conditioned[state] > conditioned[best] { state } else { best }
                };
                let best = (0..vector.len()).fold(0, larger);
                (0..vector.len()).map(|state| f64::from(state == best).into()).collect()
            }
            (Weights::Equal | Weights::Equilibrium, _) => vec![Wide::ONE; vector.len()],
        }
    }

    pub fn survival_bar(&self) -> Vec<Wide> {
        if self.root.condition == Condition::Stem {
            return self.divisors_bar.clone();
        }
        let mut survival_bar = vec![Wide::ZERO; self.survival.len()];
        for (split, [left, right]) in self.splits() {
            let weighted =
                self.divisors_bar[split.parent] * self.process.rate_at(split.rate, self.age).into();
            survival_bar[left] += weighted * self.survival[right];
            survival_bar[right] += weighted * self.survival[left];
        }
        survival_bar
    }

    pub fn add_rates_bar(&self, gradient: &mut Process) {
        for (split, [left, right]) in self.splits() {
            let rate_bar = self.divisors_bar[split.parent] * self.survival[left] * self.survival[right];
            gradient.add_rate_bar(split.rate, self.age, rate_bar.to_f64());
        }
        if let Some(equilibrium) = &self.equilibrium {
            equilibrium.back(self.process, &self.weights_bar, gradient);
        }
    }
}

/// A state in which the condition cannot hold counts for nothing.
fn over(value: Wide, divisor: Wide) -> Wide {
    if divisor > Wide::ZERO { value / divisor } else { Wide::ZERO }
}

fn dot(a: &[Wide], b: &[Wide]) -> Wide {
    a.iter().zip(b).map(|(&a, &b)| a * b).sum()
}
