//! The integral of one rate from the present to any age.

use super::{Epoch, Process, RateId};

pub struct Integral<'a> {
    process: &'a Process,
    rate: RateId,
    /// Its value at the start of each epoch.
    starts: Vec<f64>,
    starts_bar: Vec<f64>,
}

impl<'a> Integral<'a> {
    pub fn new(process: &'a Process, rate: RateId) -> Self {
        let count = process.epochs.len();
        let mut integral = Self { process, rate, starts: vec![0.0], starts_bar: vec![0.0; count] };
        for epoch in 1..count {
            integral.starts.push(integral.within(epoch - 1, process.epochs[epoch].start));
        }
        integral
    }

    pub fn at(&self, age: f64) -> f64 {
        self.within(self.process.epoch_at(age), age)
    }

    /// Takes the derivative for `at(age)`. `gradient` is complete only after `finish`.
    pub fn at_back(&mut self, age: f64, value_bar: f64, gradient: &mut Process) {
        self.within_back(self.process.epoch_at(age), age, value_bar, gradient);
    }

    pub fn finish(mut self, gradient: &mut Process) {
        for epoch in (1..self.starts.len()).rev() {
            self.within_back(epoch - 1, self.process.epochs[epoch].start, self.starts_bar[epoch], gradient);
        }
    }

    fn within(&self, epoch: usize, age: f64) -> f64 {
        let own = &self.process.epochs[epoch];
        let powers = own.coefficients.chunks_exact(self.process.layout.rates);
        let terms = powers.zip(weights(own, age)).map(|(power, weight)| power[self.rate] * weight);
        self.starts[epoch] + terms.sum::<f64>()
    }

    fn within_back(&mut self, epoch: usize, age: f64, value_bar: f64, gradient: &mut Process) {
        self.starts_bar[epoch] += value_bar;
        let powers = gradient.epochs[epoch].coefficients.chunks_exact_mut(self.process.layout.rates);
        for (power, weight) in powers.zip(weights(&self.process.epochs[epoch], age)) {
            power[self.rate] += value_bar * weight;
        }
    }
}

/// The integral of each power, from the start of the epoch to `age`.
fn weights(epoch: &Epoch, age: f64) -> impl Iterator<Item = f64> {
    let (length, position) = (age - epoch.start, (age - epoch.start) / epoch.width);
    (0..).map(move |power| length * position.powi(power) / f64::from(power + 1))
}
