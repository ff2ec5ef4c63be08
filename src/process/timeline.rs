//! Rates that depend on age, as one polynomial per epoch.
//!
//! Between two knots, steps and lines are exact. Anything else is interpolated, on pieces that are halved
//! until the interpolation is accurate.

use super::Epoch;
use super::chebyshev::{self, MAX_DEGREE, Rule, Terms};
use super::formula::Output;
use super::table::{CURVED, Moment, Operation, Operator, Slot};
use crate::error::{Error, Result};

/// The error of an interpolated rate, relative to its size on the piece.
const TOLERANCE: f64 = 1e-12;
/// The same for the expressions inside a rate, which make up its gradient.
const GRADIENT_TOLERANCE: f64 = 1e-10;
/// The share of a rate's integral that may be lost at one kink or jump.
const NEGLIGIBLE: f64 = 1e-14;
/// How many pieces halving may add.
const MAX_HALVINGS: usize = 20_000;
/// The fewest pieces for an opaque function, whose values say nothing of the shape of its gradient.
const OPAQUE_PIECES: f64 = 8.0;

/// The rates of one process.
pub struct Timeline {
    rates: Vec<Output>,
    age_slot: Slot,
    /// The operations that depend on age and that the rates need.
    operations: Vec<Operation>,
    /// The ages at which a stretch starts, from 0.
    knots: Vec<f64>,
}

/// The work on one stretch between two knots.
struct Stretch<'a> {
    timeline: &'a Timeline,
    values: &'a mut [f64],
    knots_passed: Vec<usize>,
    /// The rates that change here, then the curved expressions inside them.
    watched: Vec<Slot>,
    changing_rates: Vec<usize>,
    /// By watched slot: its values at the points, its series, and the largest value on the stretch.
    samples: Vec<Terms>,
    series: Vec<Terms>,
    peaks: Vec<f64>,
    width: f64,
    /// Set for an opaque function.
    widest_piece: Option<f64>,
    halvings: usize,
    epochs: Vec<Epoch>,
}

impl Timeline {
    /// `operations` are all that depend on age, in order.
    pub fn new(rates: Vec<Output>, operations: &[Operation], age_slot: Slot, slots: usize) -> Self {
        let mut needed = vec![false; slots];
        rates.iter().for_each(|rate| needed[rate.slot] = true);
        let mut kept = Vec::new();
        for operation in operations.iter().rev() {
            if needed[operation.targets()].contains(&true) {
                operation.operands.iter().for_each(|&slot| needed[slot] = true);
                kept.push(operation.clone());
            }
        }
        kept.reverse();
        let mut knots = vec![0.0];
        knots.extend(kept.iter().flat_map(Operation::knots).filter(|&&age| age > 0.0));
        knots.sort_by(f64::total_cmp);
        knots.dedup();
        Self { rates, age_slot, operations: kept, knots }
    }

    pub fn is_constant(&self) -> bool {
        self.operations.is_empty() && self.rates.iter().all(|rate| rate.slot != self.age_slot)
    }

    /// `values` holds everything that does not depend on age.
    pub fn epochs(&self, values: &mut [f64], horizon: f64) -> Result<Vec<Epoch>> {
        if self.is_constant() {
            let coefficients =
                self.rates.iter().map(|rate| rate.rate(values, None)).collect::<Result<_>>()?;
            let width = if horizon.is_finite() && horizon > 0.0 { horizon } else { 1.0 };
            return Ok(vec![Epoch { start: 0.0, width, coefficients }]);
        }
        let mut degrees = vec![0; values.len()];
        degrees[self.age_slot] = 1;
        let opaque = self.operations.iter().any(|step| matches!(step.operator, Operator::Call { .. }));
        let mut stretch = Stretch::new(self, values, opaque.then_some(horizon / OPAQUE_PIECES));
        for (index, &start) in self.knots.iter().enumerate().take_while(|(_, start)| **start <= horizon) {
            let end = self.knots.get(index + 1).map_or(horizon, |next| next.min(horizon));
            stretch.cover(start, end, &mut degrees)?;
        }
        Ok(stretch.epochs)
    }

    /// Adds the adjoints of the epochs' coefficients to those of the slots that do not depend on age.
    pub fn backward(
        &self,
        epochs: &[Epoch],
        horizon: f64,
        values: &mut [f64],
        sums: &mut [f64],
    ) -> Result<()> {
        let mut knots_passed = vec![0; self.operations.len()];
        let mut at_points = Vec::new();
        for epoch in epochs {
            let rule = Rule::of_degree(epoch.coefficients.len() / self.rates.len() - 1);
            self.pass_knots(epoch.start, &mut knots_passed);
            at_points.clear();
            for (index, rate) in self.rates.iter().enumerate() {
                if rule.points.len() == 1 || !self.depends_on_age(rate.slot) {
                    sums[rate.slot] += epoch.coefficients[index];
                } else {
                    let by_power = |power| epoch.coefficients.get(power * self.rates.len() + index).copied();
                    let by_power = std::array::from_fn(|power| by_power(power).unwrap_or(0.0));
                    at_points.push((rate.slot, rule.adjoints_at_points(&by_power)));
                }
            }
            for (point, position) in rule.points.iter().enumerate() {
                let age = (epoch.start + position * epoch.width).min(horizon);
                let moment = self.evaluate(age, &knots_passed, values)?;
                at_points.iter().for_each(|(slot, adjoints)| sums[*slot] += adjoints[point]);
                moment.backward(&self.operations, values, sums)?;
            }
        }
        Ok(())
    }

    fn depends_on_age(&self, slot: Slot) -> bool {
        let before = self.operations.partition_point(|operation| operation.targets().end <= slot);
        slot == self.age_slot || self.operations.get(before).is_some_and(|operation| operation.target <= slot)
    }

    fn pass_knots(&self, age: f64, knots_passed: &mut [usize]) {
        for (operation, passed) in self.operations.iter().zip(knots_passed) {
            *passed += operation.knots()[*passed..].iter().take_while(|&&knot| knot <= age).count();
        }
    }

    fn evaluate<'a>(&self, age: f64, knots_passed: &'a [usize], values: &mut [f64]) -> Result<Moment<'a>> {
        let moment = Moment { age, knots_passed };
        values[self.age_slot] = age;
        moment.forward(&self.operations, values).map(|()| moment)
    }
}

impl<'a> Stretch<'a> {
    fn new(timeline: &'a Timeline, values: &'a mut [f64], widest_piece: Option<f64>) -> Self {
        Self {
            timeline,
            values,
            knots_passed: vec![0; timeline.operations.len()],
            watched: Vec::new(),
            changing_rates: Vec::new(),
            samples: Vec::new(),
            series: Vec::new(),
            peaks: Vec::new(),
            width: 0.0,
            widest_piece,
            halvings: 0,
            epochs: Vec::new(),
        }
    }

    /// Moves on to the stretch from `start` to `end`, and adds its epochs.
    fn cover(&mut self, start: f64, end: f64, degrees: &mut [usize]) -> Result<()> {
        let Timeline { rates, operations, .. } = self.timeline;
        self.timeline.pass_knots(start, &mut self.knots_passed);
        for (operation, &passed) in operations.iter().zip(&self.knots_passed) {
            let degree = operation.degree(passed, degrees);
            degrees[operation.targets()].fill(degree);
        }
        self.changing_rates.clear();
        self.changing_rates.extend((0..rates.len()).filter(|&rate| degrees[rates[rate].slot] > 0));
        self.watched.clear();
        self.watched.extend(self.changing_rates.iter().map(|&rate| rates[rate].slot));
        self.width = end - start;
        let degree = self.watched.iter().map(|&slot| degrees[slot]).max().unwrap_or(0);
        if degree == 0 || start == end {
            let finite = self.width.is_finite() && self.width > 0.0;
            self.sample(start, start, 0)?;
            self.push(start, if finite { self.width } else { 1.0 }, 0);
        } else if end.is_infinite() {
            return Err(Error::Input("These rates change at every age, so they need an oldest age.".into()));
        } else if degree < CURVED {
            self.sample(start, end, degree)?;
            self.push(start, self.width, degree);
        } else {
            for slot in operations.iter().flat_map(Operation::targets) {
                if degrees[slot] == CURVED && !self.watched.contains(&slot) {
                    self.watched.push(slot);
                }
            }
            self.peaks.clear();
            self.peaks.resize(self.watched.len(), 0.0);
            self.interpolate(start, end)?;
        }
        Ok(())
    }

    fn interpolate(&mut self, start: f64, end: f64) -> Result<()> {
        let width = end - start;
        let degrees: &[usize] = match self.widest_piece {
            None => &[MAX_DEGREE / 2, MAX_DEGREE],
            Some(widest) if width <= widest * 1.01 => &[MAX_DEGREE],
            Some(_) => &[],
        };
        for &degree in degrees {
            self.sample(start, end, degree)?;
            let needed = self.degree_needed();
            if needed < degree {
                // One degree more serves the gradient, which a slope of 0 hides from the values.
                let kept = if self.widest_piece.is_some() { degree } else { (needed + 1).max(2) };
                self.push(start, width, kept);
                return Ok(());
            }
        }
        if !degrees.is_empty() && (width <= 16.0 * f64::EPSILON * end || self.is_negligible(width)) {
            // A line cannot overshoot a kink into negative rates.
            self.sample(start, end, 1)?;
            self.push(start, width, 1);
            return Ok(());
        }
        self.halvings += 1;
        if self.halvings > MAX_HALVINGS {
            return Err(Error::OutOfRange(format!(
                "The rates are too rough or too steep near age {start:.6} to follow with {MAX_HALVINGS} \
                 polynomials. Use a smoother function, or give its values with Steps or Linear."
            )));
        }
        let middle = start + width / 2.0;
        self.interpolate(start, middle)?;
        self.interpolate(middle, end)
    }

    fn sample(&mut self, start: f64, end: f64, degree: usize) -> Result<()> {
        let rule = Rule::of_degree(degree);
        self.samples.clear();
        self.samples.resize(self.watched.len(), Terms::default());
        for (point, position) in rule.points.iter().enumerate() {
            let age = (start + position * (end - start)).min(end);
            self.timeline.evaluate(age, &self.knots_passed, self.values)?;
            for rate in &self.timeline.rates {
                rate.rate(self.values, Some(age))?;
            }
            for (samples, &slot) in self.samples.iter_mut().zip(&self.watched) {
                samples[point] = self.values[slot];
            }
        }
        self.series.clear();
        self.series.extend(self.samples.iter().map(|samples| rule.series(samples)));
        Ok(())
    }

    /// The last term of any series that is above its tolerance.
    fn degree_needed(&mut self) -> usize {
        let mut needed = 0;
        for (index, series) in self.series.iter().enumerate() {
            let size =
                self.samples[index].iter().fold(f64::MIN_POSITIVE, |size, value| size.max(value.abs()));
            if size.is_finite() {
                self.peaks[index] = self.peaks[index].max(size);
                let tolerance =
                    if index < self.changing_rates.len() { TOLERANCE } else { GRADIENT_TOLERANCE };
                needed =
                    needed.max(series.iter().rposition(|term| term.abs() > tolerance * size).unwrap_or(0));
            }
        }
        // An even or odd function has every other term 0, so the last term alone proves little.
        if needed + 1 == MAX_DEGREE { MAX_DEGREE } else { needed }
    }

    /// Whether the piece is narrow, and a line through its ends loses nothing of any integral.
    fn is_negligible(&self, width: f64) -> bool {
        let share = width / self.width;
        let matters = |(series, peak): (&Terms, &f64)| {
            share * series[2..].iter().map(|term| term.abs()).sum::<f64>() > NEGLIGIBLE * peak
        };
        share < 1e-4 && !self.series.iter().zip(&self.peaks).any(matters)
    }

    fn push(&mut self, start: f64, width: f64, degree: usize) {
        let rates = &self.timeline.rates;
        let mut coefficients = Vec::with_capacity((degree + 1) * rates.len());
        coefficients.extend(rates.iter().map(|rate| self.values[rate.slot].max(0.0)));
        coefficients.resize((degree + 1) * rates.len(), 0.0);
        for (index, &rate) in self.changing_rates.iter().enumerate() {
            let mut powers = chebyshev::powers(&self.series[index], degree);
            // Exactly the value at the young end, so that a rate of 0 there is not rounded below 0.
            powers[0] = self.samples[index][0].max(0.0);
            (0..=degree).for_each(|power| coefficients[power * rates.len() + rate] = powers[power]);
        }
        self.epochs.push(Epoch { start, width, coefficients });
    }
}
