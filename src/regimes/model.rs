//! The tree, the priors and the likelihood of one regime: everything that chains share.

use rand::RngExt;
use rand_distr::weighted::WeightedAliasIndex;

use super::background::{Background, BackgroundTable};
use super::branches::{BIRTHS, Branches, HOLDS_ROOT, Place};
use super::grid::{Jet, TERMS, quintic};
use super::guide::log_bayes_factors;
use super::survival::{Inflow, Step};
use super::{RatePrior, Rates};
use crate::error::{Error, Result};
use crate::workers::Random;

/// Whose survival the likelihood is divided by.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Condition {
    /// That of a root regime drawn from the prior.
    Pooled,
    /// That of the root's own regime.
    Root,
}

/// A law on places: a branch by its weight, and an age uniform along it.
pub struct Places {
    branches: WeightedAliasIndex<f64>,
    /// Per unit of length, by branch.
    pub densities: Vec<f64>,
}

pub struct Model {
    pub branches: Branches,
    pub prior: RatePrior,
    /// The mean of the exponential prior on the expected number of shifts.
    pub expected_shifts: f64,
    /// None leaves the data out, so that the sampler returns the prior.
    pub condition: Option<Condition>,
    /// The total length of the branches that may shift.
    pub open_length: f64,
    /// The prior on the place of a shift.
    pub by_length: Places,
    /// Favours the branches on which a shift looks likely, which are often short.
    pub by_evidence: Places,
    /// The branches above large clades, if any is open, and the share of proposals that are for them.
    pub deep: Option<Places>,
    pub deep_share: f64,
    /// The log of the chance that the tips were sampled.
    pub log_sampled: f64,
    table: BackgroundTable,
}

impl Model {
    /// `open` says which branches may shift, and `quadrature` integrates over `prior`.
    pub fn new(
        branches: Branches,
        open: &[bool],
        log_sampled: f64,
        (prior, quadrature): (RatePrior, Vec<(Rates, f64)>),
        expected_shifts: f64,
        condition: Option<Condition>,
        deep_share: f64,
    ) -> Result<Self> {
        let tree = &branches.topology;
        let lengths: Vec<f64> =
            (0..open.len()).map(|node| tree.length(node) * f64::from(open[node])).collect();
        let places = |weight: &dyn Fn(usize) -> f64| -> Result<Places> {
            let weights: Vec<f64> =
                (0..open.len()).map(|node| if lengths[node] > 0.0 { weight(node) } else { 0.0 }).collect();
            let total: f64 = weights.iter().sum();
            let densities =
                weights.iter().zip(&lengths).map(|(w, l)| if *l > 0.0 { w / total / l } else { 0.0 });
            let densities = densities.collect();
            let branches = WeightedAliasIndex::new(weights)
                .map_err(|_| Error::Input("no branch of this tree is open to a shift".into()))?;
            Ok(Places { branches, densities })
        };
        let (open_length, factors) = (lengths.iter().sum(), log_bayes_factors(&branches, &prior));
        let chance = |node: usize| {
            let prior_odds = expected_shifts.max(1.0) * lengths[node] / open_length;
            1.0 / (1.0 + (-factors[node].max(-10.0)).exp() / prior_odds)
        };
        let is_deep = |node: usize| (tree.ends[node] - node).pow(2) >= open.len();
        Ok(Self {
            deep: places(&|node| f64::from(is_deep(node))).ok(),
            deep_share,
            by_length: places(&|node| lengths[node])?,
            by_evidence: places(&chance)?,
            open_length,
            table: BackgroundTable::new(quadrature),
            branches,
            prior,
            expected_shifts,
            condition,
            log_sampled,
        })
    }

    pub fn draw_place(&self, places: &Places, random: &mut Random) -> Place {
        let node = random.sample(&places.branches);
        self.draw_place_on(node, random)
    }

    pub fn draw_place_on(&self, node: usize, random: &mut Random) -> Place {
        let tree = &self.branches.topology;
        let (young, old) = (tree.ages[node], tree.ages[tree.parents[node]]);
        Place { node, age: (old - (old - young) * random.random::<f64>()).max(young) }
    }

    /// False if the shift rate is past the limit.
    pub fn fill_background(&self, shift_rate: f64, background: &mut Background) -> bool {
        self.table.fill(&self.branches.grid, &self.branches.sampling.levels, shift_rate, background)
    }

    /// Survival from the age of the root, for a regime that starts there, and for one drawn anew.
    pub fn survival(&self, rates: &Rates, shift_rate: f64) -> Result<(f64, f64)> {
        let background = self.background(shift_rate)?;
        let own = self.integrate(rates, self.branches.topology.ages[0], &background, &mut Vec::new());
        Ok((own, background.cubics[self.branches.grid.cells() - 1].iter().sum()))
    }

    pub fn background(&self, shift_rate: f64) -> Result<Background> {
        let mut background = Background::default();
        if !self.fill_background(shift_rate, &mut background) {
            return Err(Error::OutOfRange(format!("a shift rate of {shift_rate} is too high for this tree")));
        }
        Ok(background)
    }

    /// Writes the profile of a regime that starts at age `start`: the vector whose dot product with the
    /// moments of a part of the tree is that part's log-likelihood.
    pub fn solve(&self, rates: &Rates, start: f64, background: &Background, profile: &mut Vec<f64>) {
        let Some(condition) = self.condition else { return };
        let survival = self.integrate(rates, start, background, profile);
        profile[BIRTHS] = rates.birth.ln();
        profile[HOLDS_ROOT] = match condition {
            Condition::Pooled => -background.log_crown_survival,
            Condition::Root => -2.0 * survival.max(f64::MIN_POSITIVE).ln(),
        };
    }

    /// Fills the cells of a profile, and returns survival at their old end, at the root's sampling level.
    fn integrate(&self, rates: &Rates, start: f64, background: &Background, profile: &mut Vec<f64>) -> f64 {
        let Branches { grid, sampling, varying, .. } = &self.branches;
        let (last, shift_rate) = (grid.cell_of(start), background.shift_rate);
        profile.resize(self.branches.offset(last + 1, 0), 0.0);
        let mut survival = 0.0;
        for (level, &fraction) in sampling.levels.iter().enumerate().rev() {
            survival = fraction;
            let mut birth = birth_jet(rates, start);
            let mut young = path_jet(rates, shift_rate, 0.0, survival, birth, shift_rate * fraction);
            let mut young_log = log_jet(rates, birth);
            for cell in 0..=last {
                let (index, width) = (level * grid.cells() + cell, grid.width(cell));
                let elapsed = start - grid.knots[cell];
                // A constant regime fills its last cell, so that its profile outlasts small moves.
                let (span, inflow) = if *varying && elapsed < width {
                    (elapsed, Inflow::new(shift_rate, &background.cubics[index], elapsed / width))
                } else {
                    (width, background.inflows[index])
                };
                let (next, growth, log_scale) =
                    Step::new(rates, shift_rate, elapsed, span).cross(survival, &inflow);
                survival = next;
                if *varying {
                    birth = birth_jet(rates, elapsed - span);
                }
                let value = young[0] + shift_rate * span - 2.0 * (growth.ln() + log_scale);
                let old = path_jet(rates, shift_rate, value, survival, birth, inflow.old);
                profile[self.branches.offset(cell, level)..][..TERMS]
                    .copy_from_slice(&quintic(young, old, span, width));
                young = old;
                if *varying && level == 0 {
                    let old_log = log_jet(rates, birth);
                    profile[self.branches.offset(cell, sampling.levels.len())..][..TERMS]
                        .copy_from_slice(&quintic(young_log, old_log, span, width));
                    young_log = old_log;
                }
            }
        }
        survival
    }
}

/// Speciation and its derivatives by age.
#[inline]
fn birth_jet(rates: &Rates, elapsed: f64) -> Jet {
    let birth = rates.birth_after(elapsed);
    let slope = -rates.trend * if rates.trend < 0.0 { birth } else { 2.0 * rates.birth - birth };
    [birth, slope, rates.trend.abs() * slope]
}

/// The log of speciation over its first value, and its derivatives.
#[inline]
fn log_jet(rates: &Rates, [birth, slope, curve]: Jet) -> Jet {
    if rates.trend == 0.0 {
        return [0.0; 3];
    }
    [(birth / rates.birth).ln(), slope / birth, curve / birth - (slope / birth).powi(2)]
}

/// G and its derivatives, from G' = λ − μ − 2 λ p.
#[inline]
fn path_jet(
    rates: &Rates,
    shift_rate: f64,
    value: f64,
    survival: f64,
    [birth, slope, _]: Jet,
    inflow: f64,
) -> Jet {
    let change = (birth * (1.0 - survival) - rates.death - shift_rate) * survival + inflow;
    let net = 1.0 - 2.0 * survival;
    [value, birth * net - rates.death, slope * net - 2.0 * birth * change]
}
