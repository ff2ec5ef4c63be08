//! The proposals. Each leaves the posterior invariant by itself, and none is tuned as the chain runs.

use rand::RngExt;
use rand_distr::{Gamma, StandardNormal};

use super::branches::{BIRTHS, Place};
use super::guide::RateGuide;
use super::model::{Model, Places};
use super::sampler::Chain;
use super::{Rates, log_normal_density};

/// Where a new shift comes from. Each has its own pair of moves, one to add and one to delete.
#[derive(Clone, Copy)]
enum Source {
    /// Suits shifts that leave little trace.
    Prior,
    /// Suits those that the tree shows.
    Guide,
}

impl Source {
    fn places(self, model: &Model) -> &Places {
        match self {
            Self::Prior => &model.by_length,
            Self::Guide => &model.by_evidence,
        }
    }
}

impl Chain<'_> {
    pub fn step(&mut self) {
        let model = self.model;
        if model.expected_shifts == 0.0 {
            return self.change_rates();
        }
        if let Some(places) = model.deep.as_ref().filter(|_| self.random.random::<f64>() < model.deep_share) {
            return self.deep_step(places);
        }
        match self.random.random_range(0..32) {
            0..3 => self.add_shift(Source::Prior),
            3..6 => self.delete_shift(Source::Prior),
            6..11 => self.add_shift(Source::Guide),
            11..16 => self.delete_shift(Source::Guide),
            16..20 => {
                if let Some(position) = self.pick_shift() {
                    self.move_shift(position, &model.by_length);
                }
            }
            20..30 => self.change_rates(),
            _ => self.change_shift_rate(),
        }
    }

    pub fn normal(&mut self) -> f64 {
        self.random.sample(StandardNormal)
    }

    /// The position in the list of regimes of a shift picked at random.
    fn pick_shift(&mut self) -> Option<usize> {
        (self.regimes.shifts() > 0).then(|| self.random.random_range(1..=self.regimes.shifts()))
    }

    /// The log ratio, likelihood aside, for adding the regime in this slot as the last of this many shifts.
    fn log_odds_of_adding(&self, source: Source, slot: usize, shifts: usize) -> f64 {
        let (model, regime) = (self.model, &self.regimes[slot]);
        let log_weight = match source {
            Source::Prior => 0.0,
            Source::Guide => self.guide(slot).log_weight(&regime.rates, &model.prior),
        };
        self.log_odds_of_place(source.places(model), slot, shifts) + log_weight
    }

    /// The part of that ratio that comes from drawing the place, and from picking it again to delete it.
    pub fn log_odds_of_place(&self, places: &Places, slot: usize, shifts: usize) -> f64 {
        (self.background.shift_rate / (places.densities[self.regimes[slot].place.node] * shifts as f64)).ln()
    }

    fn guide(&self, slot: usize) -> RateGuide {
        RateGuide::new(&self.regimes[slot].region, self.regimes[slot].place.age, &self.model.prior)
    }

    fn add_shift(&mut self, source: Source) {
        let slot = self.regimes.spare();
        let place = self.model.draw_place(source.places(self.model), &mut self.random);
        self.regimes.carve(slot, place);
        let rates = match source {
            Source::Prior => self.model.prior.draw(&mut self.random),
            Source::Guide => self.guide(slot).draw(&mut self.random),
        };
        self.set_rates(slot, rates);
        let log_ratio = self.log_odds_of_adding(source, slot, self.regimes.shifts() + 1);
        if self.accept(self.regimes.gain(slot), log_ratio) {
            self.regimes.attach(slot);
            self.regimes.keep_spare();
        }
    }

    fn delete_shift(&mut self, source: Source) {
        let Some(position) = self.pick_shift() else { return };
        let slot = self.regimes.regimes()[position];
        let log_ratio = -self.log_odds_of_adding(source, slot, self.regimes.shifts());
        if self.accept(-self.regimes.gain(slot), log_ratio) {
            self.regimes.detach(slot);
            self.regimes.release(position);
        }
    }

    /// A place a few steps away in a random walk over the nodes, and the log Hastings ratio.
    fn nearby(&mut self, from: usize, within: &Places) -> Option<(Place, f64)> {
        let tree = &self.model.branches.topology;
        let neighbours = |node: usize| tree.children(node).len() + usize::from(node != 0);
        let mut node = from;
        for _ in 0..self.random.random_range(0..4) {
            let choice = self.random.random_range(0..neighbours(node));
            node = tree.children(node).get(choice).copied().unwrap_or(tree.parents[node]);
        }
        let ratio =
            tree.length(node) * neighbours(from) as f64 / (tree.length(from) * neighbours(node) as f64);
        let open = within.densities[node] > 0.0;
        open.then(|| (self.model.draw_place_on(node, &mut self.random), ratio.ln()))
    }

    pub fn move_shift(&mut self, position: usize, within: &Places) {
        let (slot, spare) = (self.regimes.regimes()[position], self.regimes.spare());
        let Some((place, log_ratio)) = self.nearby(self.regimes[slot].place.node, within) else { return };
        let (rates, before) = (self.regimes[slot].rates, self.regimes.gain(slot));
        self.regimes.detach(slot);
        self.regimes.carve(spare, place);
        if !self.regimes.share_profile(slot, spare) {
            self.set_rates(spare, rates);
        }
        if self.accept(self.regimes.gain(spare) - before, log_ratio) {
            self.regimes.attach(spare);
            self.regimes.keep_spare();
            self.regimes.release(position);
        } else {
            self.regimes.attach(slot);
        }
    }

    /// A random walk on one regime's rates, in steps that shrink as its region holds more of the tree.
    fn change_rates(&mut self) {
        let position = self.random.random_range(0..=self.regimes.shifts());
        let slot = self.regimes.regimes()[position];
        let (prior, regime) = (self.model.prior, &self.regimes[slot]);
        let (old, start) = (regime.rates, regime.place.age);
        let size = 2.5 / (regime.region[BIRTHS].round() + 2.0).sqrt();
        let (step, mut new, mut log_ratio) = (size * self.normal(), old, 0.0);
        match self.random.random_range(0..if prior.trend > 0.0 { 4 } else { 3 }) {
            // Speciation stays as it was at one age, which the data know better than its first value.
            3 => {
                let pivot = start * self.random.random::<f64>().sqrt();
                let reach = size * (3.0 / start).min(prior.trend / size.min(1.0));
                let switches = prior.varying < 1.0 && self.random.random();
                (new.trend, log_ratio) = match (switches, old.trend == 0.0) {
                    (false, false) => (old.trend + reach * step / size, 0.0),
                    (false, true) => return,
                    (true, false) => (0.0, log_normal_density(old.trend, reach)),
                    (true, true) => (reach * step / size, -log_normal_density(reach * step / size, reach)),
                };
                new.birth *= old.birth_after(pivot) / new.birth_after(pivot);
                log_ratio += (new.birth / old.birth).ln();
            }
            // Along the ridge on which more extinction is made up for by more speciation.
            1 | 2 if prior.death > 0.0 => {
                let reach = |rates: &Rates| (size * rates.birth).min(prior.death);
                let normal = step / size;
                new.death = (old.death + reach(&old) * normal).abs();
                new.birth += self.random.random_range(0.3..1.0) * (new.death - old.death);
                let log_density = |from: &Rates, to: &Rates| {
                    let bell = |gap: f64| (-0.5 * (gap / reach(from)).powi(2)).exp();
                    ((bell(to.death - from.death) + bell(to.death + from.death)) / reach(from)).ln()
                };
                if new.birth <= 0.0 {
                    return;
                }
                log_ratio = log_density(&new, &old) - log_density(&old, &new);
            }
            _ => {
                (new.birth, new.death) = (old.birth * step.exp(), old.death * step.exp());
                log_ratio += step * if prior.death > 0.0 { 2.0 } else { 1.0 };
            }
        }
        self.propose_rates(slot, &new);
        let regime = &self.regimes[slot];
        let gain = regime.proposed_loglik() - regime.loglik();
        if self.accept(gain, log_ratio + prior.log_density(&new) - prior.log_density(&old)) {
            self.regimes[slot].adopt_proposal(new);
        }
    }

    /// This changes the survival of every regime, so it is tried less often the more there are.
    fn change_shift_rate(&mut self) {
        let regimes = self.regimes.shifts() + 1;
        if self.random.random_range(0..regimes) >= 8 {
            return;
        }
        let (old, shape) = (self.background.shift_rate, regimes as f64);
        let decay = self.model.open_length * (1.0 + 1.0 / self.model.expected_shifts);
        let (new, log_ratio) = if self.random.random() {
            (self.random.sample(Gamma::new(shape, 1.0 / decay).expect("both are positive")), 0.0)
        } else {
            let step = 2.0 * self.normal() / shape.sqrt();
            (old * step.exp(), shape * step - decay * old * step.exp_m1())
        };
        if !self.model.fill_background(new, &mut self.proposed_background) {
            self.failed += 1;
            return;
        }
        let mut gain = 0.0;
        for position in 0..regimes {
            let slot = self.regimes.regimes()[position];
            let regime = &mut self.regimes[slot];
            self.model.solve(
                &regime.rates,
                regime.place.age,
                &self.proposed_background,
                &mut regime.proposed,
            );
            gain += regime.proposed_loglik() - regime.loglik();
        }
        if self.accept(gain, log_ratio) {
            std::mem::swap(&mut self.background, &mut self.proposed_background);
            for position in 0..regimes {
                let slot = self.regimes.regimes()[position];
                let regime = &mut self.regimes[slot];
                regime.adopt_proposal(regime.rates);
            }
        }
    }
}
