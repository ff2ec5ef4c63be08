//! One chain: its state, and a run of it. A run starts from nothing but a draw and a random stream,
//! so that a chain can be stopped, saved and resumed anywhere.

use rand::RngExt;
use rand_distr::Exp1;

use super::Rates;
use super::background::Background;
use super::branches::Place;
use super::configuration::{Configuration, ROOT};
use super::model::Model;
use crate::error::Result;
use crate::workers::{Random, Workers, random_stream};

/// The start of a regime.
#[derive(Debug, Clone, Copy)]
pub struct Event {
    pub place: Place,
    pub rates: Rates,
}

#[derive(Debug, Default)]
pub struct Draws {
    /// The regimes of every draw, one draw after another, each in preorder.
    pub events: Vec<Event>,
    pub shifts: Vec<usize>,
    pub shift_rates: Vec<f64>,
    pub logliks: Vec<f64>,
    /// Of the rates and the expected number of shifts, as in BAMM's output.
    pub log_priors: Vec<f64>,
    /// The share of the proposals since the draw before that were accepted.
    pub accepted: Vec<f64>,
    /// The share of them whose likelihood could not be computed.
    pub failed: Vec<f64>,
}

pub struct Chain<'a> {
    pub model: &'a Model,
    pub regimes: Configuration<'a>,
    pub background: Background,
    pub proposed_background: Background,
    pub random: Random,
    accepted: u64,
    pub failed: u64,
}

impl<'a> Chain<'a> {
    /// The first event is the root's.
    fn new(model: &'a Model, events: &[Event], shift_rate: f64, random: Random) -> Result<Self> {
        let mut chain = Self {
            model,
            regimes: Configuration::new(&model.branches),
            background: model.background(shift_rate)?,
            proposed_background: Background::default(),
            random,
            accepted: 0,
            failed: 0,
        };
        chain.set_rates(ROOT, events[0].rates);
        for event in &events[1..] {
            let slot = chain.regimes.spare();
            chain.regimes.carve(slot, event.place);
            chain.set_rates(slot, event.rates);
            chain.regimes.attach(slot);
            chain.regimes.keep_spare();
        }
        Ok(chain)
    }

    /// Solves a regime's proposed profile, for its present place.
    pub fn propose_rates(&mut self, slot: usize, rates: &Rates) {
        let regime = &mut self.regimes[slot];
        self.model.solve(rates, regime.place.age, &self.background, &mut regime.proposed);
    }

    pub fn set_rates(&mut self, slot: usize, rates: Rates) {
        self.propose_rates(slot, &rates);
        self.regimes[slot].adopt_proposal(rates);
    }

    /// The Metropolis-Hastings test, given the change in log-likelihood and the rest of the log ratio.
    pub fn accept(&mut self, gain: f64, log_ratio: f64) -> bool {
        if !gain.is_finite() {
            self.failed += 1;
            return false;
        }
        let accepted = gain + log_ratio > -self.random.sample::<f64, _>(Exp1);
        self.accepted += u64::from(accepted);
        accepted
    }

    fn loglik(&self) -> f64 {
        let regimes: f64 = self.regimes.regimes().iter().map(|&slot| self.regimes[slot].loglik()).sum();
        self.model.condition.map_or(0.0, |_| regimes + self.model.log_sampled)
    }

    fn record(&mut self, draws: &mut Draws, steps: u64) {
        let Model { prior, expected_shifts, open_length, .. } = self.model;
        let first = draws.events.len();
        let regimes = self.regimes.regimes().iter().map(|&slot| &self.regimes[slot]);
        draws.events.extend(regimes.map(|regime| Event { place: regime.place, rates: regime.rates }));
        let events = &mut draws.events[first..];
        events.sort_unstable_by(|a, b| {
            a.place.node.cmp(&b.place.node).then(b.place.age.total_cmp(&a.place.age))
        });
        let mut log_prior = events.iter().map(|event| prior.log_density(&event.rates)).sum();
        if *expected_shifts > 0.0 {
            log_prior -= expected_shifts.ln() + self.background.shift_rate * open_length / expected_shifts;
        }
        draws.log_priors.push(log_prior);
        draws.shifts.push(self.regimes.shifts());
        draws.shift_rates.push(self.background.shift_rate);
        draws.logliks.push(self.loglik());
        draws.accepted.push(std::mem::take(&mut self.accepted) as f64 / steps as f64);
        draws.failed.push(std::mem::take(&mut self.failed) as f64 / steps as f64);
    }
}

pub fn loglik(model: &Model, events: &[Event], shift_rate: f64) -> Result<f64> {
    Ok(Chain::new(model, events, shift_rate, random_stream(0, 0))?.loglik())
}

/// Continues a chain from a draw for `count` more, which lie `spacing` proposals apart.
pub fn sample(
    model: &Model,
    (events, shift_rate): (&[Event], f64),
    (count, spacing): (usize, u64),
    random: Random,
    workers: &Workers,
) -> Result<Draws> {
    let mut chain = Chain::new(model, events, shift_rate, random)?;
    let mut draws = Draws::default();
    for _ in 0..count {
        for step in 0..spacing {
            if step % 1024 == 0 {
                workers.check()?;
            }
            chain.step();
        }
        chain.record(&mut draws, spacing);
    }
    Ok(draws)
}
