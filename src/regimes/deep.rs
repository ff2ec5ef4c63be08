//! Proposals for shifts above large clades. A large regime's rates are known so well that a blind guess
//! is never accepted, and its shift is seldom picked among hundreds of small ones.
//!
//! A split cuts a regime in two, and a merge joins it again. The larger part keeps its rates, whether it
//! lies above the shift or below, and the smaller draws new ones near its own maximum.

use rand::RngExt;

use super::branches::{BIRTHS, LENGTH};
use super::grid::dot;
use super::model::Places;
use super::sampler::Chain;
use super::{RatePrior, Rates, log_normal_density};

/// A normal law on the logarithm of speciation.
#[derive(Clone, Copy)]
struct Bell {
    centre: f64,
    spread: f64,
}

impl Chain<'_> {
    pub fn deep_step(&mut self, places: &Places) {
        let is_deep = |&position: &usize| {
            places.densities[self.regimes[self.regimes.regimes()[position]].place.node] > 0.0
        };
        let deep: Vec<usize> = (1..=self.regimes.shifts()).filter(is_deep).collect();
        let choice = self.random.random_range(0..3);
        if choice == 0 {
            self.split(places, deep.len() + 1);
        } else if !deep.is_empty() {
            let position = deep[self.random.random_range(0..deep.len())];
            if choice == 1 {
                self.merge(places, position, deep.len())
            } else {
                self.move_shift(position, places)
            }
        }
    }

    /// `count` is the number of deep shifts with the new one.
    fn split(&mut self, places: &Places, count: usize) {
        let (slot, place) = (self.regimes.spare(), self.model.draw_place(places, &mut self.random));
        self.regimes.carve(slot, place);
        let parent = self.regimes[slot].parent;
        let (kept, before) = (self.regimes[parent].rates, self.regimes[parent].loglik());
        self.regimes.attach(slot);
        let smaller = self.smaller_part(slot);
        let rest = self.law_of_the_rest(smaller, &kept);
        let mut fresh = rest.draw(&mut self.random);
        let bell = self.fit_birth(smaller, fresh);
        fresh.birth = (bell.centre + bell.spread * self.normal()).exp();
        let (own, above) = if smaller == slot { (fresh, kept) } else { (kept, fresh) };
        self.set_rates(slot, own);
        self.propose_rates(parent, &above);
        let gain = self.regimes[slot].loglik() + self.regimes[parent].proposed_loglik() - before;
        let log_ratio = self.log_odds_of_place(places, slot, count) + self.log_weight(&fresh, &rest, bell);
        if self.accept(gain, log_ratio) {
            self.regimes[parent].adopt_proposal(above);
            self.regimes.keep_spare();
        } else {
            self.regimes.detach(slot);
        }
    }

    fn merge(&mut self, places: &Places, position: usize, count: usize) {
        let slot = self.regimes.regimes()[position];
        let (parent, smaller) = (self.regimes[slot].parent, self.smaller_part(slot));
        let lost = self.regimes[smaller].rates;
        let kept = self.regimes[if smaller == slot { parent } else { slot }].rates;
        let (rest, bell) = (self.law_of_the_rest(smaller, &kept), self.fit_birth(smaller, lost));
        let log_ratio = self.log_odds_of_place(places, slot, count) + self.log_weight(&lost, &rest, bell);
        self.propose_rates(parent, &kept);
        let (own, above) = (&self.regimes[slot], &self.regimes[parent]);
        let gain =
            above.proposed_loglik() + dot(&above.proposed, &own.region) - above.loglik() - own.loglik();
        if self.accept(gain, -log_ratio) {
            self.regimes[parent].adopt_proposal(kept);
            self.regimes.detach(slot);
            self.regimes.release(position);
        }
    }

    /// Of a regime and its parent, the one with fewer speciation events.
    fn smaller_part(&self, slot: usize) -> usize {
        let (parent, births) = (self.regimes[slot].parent, |slot: usize| self.regimes[slot].region[BIRTHS]);
        if births(slot) > births(parent) + 0.5 { parent } else { slot }
    }

    /// Extinction and the trend, which are drawn before speciation.
    fn law_of_the_rest(&self, slot: usize, kept: &Rates) -> RatePrior {
        let doubt = 2.0 * kept.birth / (self.regimes[slot].region[BIRTHS].round() + 1.0).sqrt();
        RatePrior { death: (kept.death + doubt).min(self.model.prior.death), ..self.model.prior }
    }

    /// The posterior of a regime's speciation rate, given the rest of `rates`, by two steps of Newton's method.
    fn fit_birth(&mut self, slot: usize, rates: Rates) -> Bell {
        let (region, prior) = (&self.regimes[slot].region, self.model.prior);
        let shape = region[BIRTHS].round() + 1.0;
        let guess = shape / (region[LENGTH] + 1.0 / prior.birth) + rates.death;
        let mut bell = Bell { centre: guess.ln(), spread: 1.0 / shape.sqrt() };
        for offset in [0.2, 0.05] {
            let [below, at, above] = [-offset, 0.0, offset].map(|offset: f64| {
                let birth = (bell.centre + offset).exp();
                self.propose_rates(slot, &Rates { birth, ..rates });
                self.regimes[slot].proposed_loglik() + offset - birth / prior.birth
            });
            let curvature = (2.0 * at - below - above) / (offset * offset);
            if curvature.is_finite() && curvature > 0.5 {
                let step = (above - below) / (2.0 * offset * curvature);
                bell = Bell { centre: bell.centre + step.clamp(-1.0, 1.0), spread: 1.2 / curvature.sqrt() };
            }
        }
        bell
    }

    /// The log of the prior's density over the proposal's.
    fn log_weight(&self, rates: &Rates, rest: &RatePrior, bell: Bell) -> f64 {
        let prior = &self.model.prior;
        let log_birth = rates.birth.ln();
        let proposal = log_normal_density(log_birth - bell.centre, bell.spread) - log_birth;
        // The two laws share their factor for speciation, so the difference is that of the rest alone.
        let rest = prior.log_density(rates) - rest.log_density(rates);
        rest - rates.birth / prior.birth - prior.birth.ln() - proposal
    }
}
