//! The density of a continuous trait under Brownian motion on a given tree, in closed form.
//!
//! A trait on a grid errs mostly in its own motion: on short edges, at precise tips and at outliers. The
//! same grid errs alike under Mk, where this gives the truth, so the difference corrects it.

use std::f64::consts::TAU;
use std::sync::Arc;

use super::Part;
use crate::error::{Error, Result};
use crate::process::{Formula, Integral, Process};
use crate::workers::Workers;

/// A normal curve in the trait, or the derivatives for one. As an edge's move, it is the change along it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Normal {
    pub mean: f64,
    pub variance: f64,
}

/// A node, and the edge above it.
#[derive(Debug, Clone, Copy)]
pub struct Lineage {
    /// Later in the list. Without one, the lineage starts anywhere in the span with equal chance.
    pub parent: Option<usize>,
    pub age: f64,
    pub top: f64,
    pub class: usize,
    pub measured: Option<Normal>,
}

pub struct Brownian {
    formula: Arc<Formula>,
    lineages: Vec<Lineage>,
    span: f64,
    horizon: f64,
}

/// What the pass to the root leaves, by lineage.
struct Pass {
    value: f64,
    moves: Vec<Normal>,
    /// The likelihood of the tips below a node. It is absent where none is measured.
    below: Vec<Option<Normal>>,
    /// That of the sisters which came before.
    sisters: Vec<Option<Normal>>,
}

impl Normal {
    fn before(self, change: Self) -> Self {
        Self { mean: self.mean - change.mean, variance: self.variance + change.variance }
    }

    /// The product of two curves, and the logarithm of its integral.
    fn times(self, other: Self) -> (Self, f64) {
        let (gap, total) = (self.mean - other.mean, self.variance + other.variance);
        let share = self.variance / total;
        let product = Self { mean: self.mean - share * gap, variance: share * other.variance };
        (product, -0.5 * (gap * gap / total + (TAU * total).ln()))
    }

    /// The derivatives for `self`, given those for the product.
    fn times_back(self, other: Self, bar: Self) -> Self {
        let total = self.variance + other.variance;
        let (pull, share) = ((other.mean - self.mean) / total, other.variance / total);
        let own = 0.5 * (pull * pull - 1.0 / total);
        Self {
            mean: bar.mean * share + pull,
            variance: own + share * (bar.variance * share + bar.mean * pull),
        }
    }
}

impl Brownian {
    /// Each process of `formula` has three transitions. Their rates are the variance per unit of time, and
    /// two whose difference is the drift, since a rate cannot be negative.
    pub fn new(formula: Arc<Formula>, lineages: Vec<Lineage>, span: f64) -> Result<Self> {
        let layouts = formula.layouts();
        let is_sound = |(node, lineage): (usize, &Lineage)| {
            lineage.class < layouts.len()
                && lineage.parent.is_none_or(|parent| (node + 1..lineages.len()).contains(&parent))
        };
        if layouts.iter().any(|layout| layout.transitions.len() != 3)
            || !lineages.iter().enumerate().all(is_sound)
        {
            return Err(Error::Input("Each lineage needs three rates, and comes before its parent.".into()));
        }
        let horizon = lineages.iter().fold(0.0, |oldest, lineage| lineage.top.max(oldest));
        Ok(Self { formula, lineages, span, horizon })
    }

    /// The trait at each node, given all the tips.
    pub fn marginals(&self, parameters: &[f64]) -> Result<Vec<Normal>> {
        let pass = self.up(&self.formula.processes(parameters, self.horizon)?);
        let mut found = self.back(&pass);
        for (node, lineage) in self.lineages.iter().enumerate().rev() {
            let (bar, change) = (found[node], pass.moves[node]);
            found[node] = match (pass.below[node], lineage.parent) {
                (Some(Normal { mean, variance }), _) => Normal {
                    mean: mean + variance * bar.mean,
                    variance: variance - variance.powi(2) * (bar.mean.powi(2) - 2.0 * bar.variance),
                },
                (None, Some(parent)) => found[parent].before(Normal { mean: -change.mean, ..change }),
                (None, None) => Normal { mean: f64::NAN, variance: f64::NAN },
            };
        }
        Ok(found)
    }

    fn up(&self, processes: &[Process]) -> Pass {
        let integrals: Vec<_> = processes.iter().map(integrals).collect();
        let below = self.lineages.iter().map(|lineage| lineage.measured).collect();
        let mut pass =
            Pass { value: 0.0, moves: Vec::new(), below, sisters: vec![None; self.lineages.len()] };
        for (node, lineage) in self.lineages.iter().enumerate() {
            let [variance, up, down] =
                integrals[lineage.class].each_ref().map(|rate| rate.at(lineage.top) - rate.at(lineage.age));
            pass.moves.push(Normal { mean: up - down, variance });
            let Some(above) = pass.below[node].map(|below| below.before(pass.moves[node])) else { continue };
            let Some(parent) = lineage.parent else {
                pass.value -= self.span.ln();
                continue;
            };
            pass.sisters[node] = pass.below[parent];
            let (product, term) = pass.below[parent].map_or((above, 0.0), |sisters| sisters.times(above));
            pass.below[parent] = Some(product);
            pass.value += term;
        }
        // Two exact values with no time between them have no density.
        pass.value = if pass.value.is_finite() { pass.value } else { f64::NEG_INFINITY };
        pass
    }

    /// The derivatives for the curve below each node.
    fn back(&self, pass: &Pass) -> Vec<Normal> {
        let mut bars = vec![Normal::default(); self.lineages.len()];
        let mut unjoined = bars.clone();
        for (node, lineage) in self.lineages.iter().enumerate().rev() {
            let (Some(below), Some(parent)) = (pass.below[node], lineage.parent) else { continue };
            let (above, bar) = (below.before(pass.moves[node]), unjoined[parent]);
            bars[node] = pass.sisters[node].map_or(bar, |sisters| {
                unjoined[parent] = sisters.times_back(above, bar);
                above.times_back(sisters, bar)
            });
            unjoined[node] = bars[node];
        }
        bars
    }
}

impl Part for Brownian {
    fn value(&self, parameters: &[f64], _: &Workers) -> Result<f64> {
        Ok(self.up(&self.formula.processes(parameters, self.horizon)?).value)
    }

    fn value_and_gradient(&self, parameters: &[f64], _: &Workers) -> Result<(f64, Vec<f64>)> {
        let processes = self.formula.processes(parameters, self.horizon)?;
        let pass = self.up(&processes);
        if !pass.value.is_finite() {
            return Ok((pass.value, vec![0.0; parameters.len()]));
        }
        let mut gradient: Vec<_> = processes.iter().map(Process::zeroed).collect();
        let mut integrals: Vec<_> = processes.iter().map(integrals).collect();
        for (lineage, bar) in self.lineages.iter().zip(self.back(&pass)) {
            for (rate, bar) in integrals[lineage.class].iter_mut().zip([bar.variance, -bar.mean, bar.mean]) {
                rate.at_back(lineage.top, bar, &mut gradient[lineage.class]);
                rate.at_back(lineage.age, -bar, &mut gradient[lineage.class]);
            }
        }
        for (rates, gradient) in integrals.into_iter().zip(&mut gradient) {
            rates.into_iter().for_each(|rate| rate.finish(gradient));
        }
        Ok((pass.value, self.formula.gradient(parameters, self.horizon, &gradient)?))
    }
}

fn integrals(process: &Process) -> [Integral<'_>; 3] {
    std::array::from_fn(|index| Integral::new(process, process.layout.transitions[index].rate))
}
