//! Guesses of where shifts lie and what their rates are, from the model of pure birth, whose evidence
//! has a closed form. They only shape proposals, so a poor guess costs time and never accuracy.

use std::f64::consts::TAU;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::branches::{BIRTHS, Branches, LENGTH, Place};
use super::{RatePrior, Rates};
use crate::workers::Random;

/// Speciation must rise by about this share of any extinction, to leave the same tree.
const RIDGE_SLOPE: f64 = 0.6;

/// The gamma posterior of the rate of pure birth in a part of the tree.
#[derive(Clone, Copy)]
struct PureBirth {
    shape: f64,
    exposure: f64,
}

impl PureBirth {
    fn new(births: f64, length: f64, prior: &RatePrior) -> Self {
        Self { shape: births.round() + 1.0, exposure: length + 1.0 / prior.birth }
    }

    /// By Stirling's formula.
    fn log_evidence(self, prior: &RatePrior) -> f64 {
        let Self { shape, exposure } = self;
        shape * ((shape / exposure).ln() - 1.0) + 0.5 * (TAU / shape).ln() - prior.birth.ln()
    }
}

/// For each branch, the log Bayes factor of one shift at its middle against none on the tree.
pub fn log_bayes_factors(branches: &Branches, prior: &RatePrior) -> Vec<f64> {
    let (tree, mut moments) = (&branches.topology, Vec::new());
    let mut clade = |node: usize| {
        let place = Place { node, age: tree.ages[node] + 0.5 * tree.length(node) };
        branches.reset(&mut moments, place.age);
        branches.add_clade(&mut moments, 1.0, place);
        (moments[BIRTHS], moments[LENGTH])
    };
    let evidence = |births, length| PureBirth::new(births, length, prior).log_evidence(prior);
    let (all_births, all_length) = clade(0);
    let whole = evidence(all_births, all_length);
    (0..tree.ages.len())
        .map(clade)
        .map(|(births, length)| {
            evidence(births, length) + evidence(all_births - births, all_length - length) - whole
        })
        .collect()
}

/// A law on the rates of a regime that is to hold a given part of the tree.
pub struct RateGuide {
    /// The median and the log standard deviation of speciation, net of its share of extinction.
    median: f64,
    spread: f64,
    /// The law of extinction and of the trend.
    rest: RatePrior,
    /// How long after the start of the regime most of its speciation happens.
    elapsed: f64,
}

impl RateGuide {
    pub fn new(region: &[f64], start: f64, prior: &RatePrior) -> Self {
        let PureBirth { shape, exposure } = PureBirth::new(region[BIRTHS], region[LENGTH], prior);
        let (median, spread) = (shape / exposure, 1.2 / shape.sqrt());
        let death = (2.0 * median * spread).min(prior.death);
        Self { median, spread, rest: RatePrior { death, ..*prior }, elapsed: 0.7 * start }
    }

    fn growth(&self, rates: &Rates) -> f64 {
        Rates { birth: 1.0, ..*rates }.birth_after(self.elapsed)
    }

    pub fn draw(&self, random: &mut Random) -> Rates {
        let rates = self.rest.draw(random);
        let net = self.median * (self.spread * random.sample::<f64, _>(StandardNormal)).exp();
        Rates { birth: (net + RIDGE_SLOPE * rates.death) / self.growth(&rates), ..rates }
    }

    /// The log of the prior's density over this law's. It is infinite where this law never draws.
    pub fn log_weight(&self, rates: &Rates, prior: &RatePrior) -> f64 {
        let growth = self.growth(rates);
        let net = rates.birth * growth - RIDGE_SLOPE * rates.death;
        if net <= 0.0 {
            return f64::INFINITY;
        }
        let mut exponent = 0.5 * ((net / self.median).ln() / self.spread).powi(2) - rates.birth / prior.birth;
        let mut factor = net * self.spread * TAU.sqrt() / (growth * prior.birth);
        if prior.death > 0.0 {
            exponent += rates.death * (1.0 / self.rest.death - 1.0 / prior.death);
            factor *= self.rest.death / prior.death;
        }
        exponent + factor.ln()
    }
}
