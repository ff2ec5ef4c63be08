//! With one state and living tips alone, the shape of the tree does not matter.
//!
//! Each split adds one lineage from its age to the present. So with `T(t)` the vector of a tip carried up to
//! age `t`, the root's vector is `T(origin) Π λ(t) T(t)`, over the ages of the splits.

use std::f64::consts::LN_2;
use std::sync::Arc;

use super::evaluation::{Class, ClassGradient};
use super::steps::{Action, Draft};
use super::tips::Kinds;
use crate::flow::Grid;
use crate::pacing::sort_paced;
use crate::process::{Layout, Process};
use crate::vector::{Real, Space, Wide, entries, entries_mut, vectorized};

pub struct Splits {
    /// In order, and then the origin.
    ages: Vec<f64>,
    pub grid: Grid,
}

impl Splits {
    /// Nothing if the shortcut does not hold.
    pub fn new(draft: &Draft, layouts: &[Arc<Layout>], kinds: &Kinds) -> Option<Self> {
        let [layout] = layouts else { return None };
        let is_plain = |action| action == Action::Join || action == Action::Pass;
        if layout.states > 1
            || layout.is_mk()
            || kinds.shared != 1
            || draft.roots.len() > 1
            || !draft.steps.iter().all(|step| is_plain(step.action))
        {
            return None;
        }
        let splits = draft.steps.iter().filter(|step| step.action == Action::Join);
        let mut ages: Vec<f64> = splits.map(|step| step.age).chain([draft.origin]).collect();
        sort_paced(&mut ages, |one, other| one.abs().to_bits().cmp(&other.abs().to_bits()));
        let mut grid = Grid::new(ages.iter().map(|&age| (0.0, age)));
        grid.allows_matrices = false;
        Some(Self { ages, grid })
    }

    /// The sum of `ln T(t)`. If `bar` is given, it gets the derivatives.
    pub fn lineages<S: Space>(&self, class: &Class<S>, mut bar: Option<&mut ClassGradient<S>>) -> f64 {
        let (space, mut sum) = (class.flow.space, 0.0);
        for (cell, terms) in class.flow.tip_series() {
            let ages = between(&self.ages, cell.start, cell.end);
            let level = entries(terms)[0];
            if ages.is_empty() {
                continue;
            } else if level <= 0.0.into() {
                return f64::NEG_INFINITY;
            }
            let shape: Vec<f64> =
                entries(terms).iter().step_by(space.width()).map(|&term| (term / level).to_f64()).collect();
            let mut shape_bar = vec![0.0; if bar.is_some() { shape.len() } else { 0 }];
            sum += ages.len() as f64 * Into::<Wide>::into(level).ln();
            sum += log_product(space, &shape, (ages, cell.start, cell.per_width), &mut shape_bar);
            if let Some(bar) = &mut bar {
                let terms_bar = entries_mut(&mut bar.flow.cells.tips[cell.tips.clone()]).iter_mut();
                terms_bar
                    .step_by(space.width())
                    .zip(shape_bar)
                    .for_each(|(term_bar, entry)| *term_bar += S::Real::from(entry) / level);
            }
        }
        sum
    }

    /// The sum of `ln λ(t)`. If `gradient` is given, it gets the derivatives.
    pub fn births<S: Space>(&self, space: S, process: &Process, mut gradient: Option<&mut Process>) -> f64 {
        let (splits, rates) = (&process.layout.speciations, process.layout.rates);
        let mut sum = 0.0;
        for (number, epoch) in process.epochs.iter().enumerate() {
            let end = process.epochs.get(number + 1).map_or(f64::INFINITY, |next| next.start);
            let ages = between(&self.ages[..self.ages.len() - 1], epoch.start, end);
            let total = |power: &[f64]| splits.iter().map(|split| power[split.rate]).sum();
            let birth: Vec<f64> = epoch.coefficients.chunks(rates).map(total).collect();
            let mut birth_bar = vec![0.0; if gradient.is_some() { birth.len() } else { 0 }];
            sum += log_product(space, &birth, (ages, epoch.start, 1.0 / epoch.width), &mut birth_bar);
            if let Some(gradient) = &mut gradient {
                for (power_bar, entry) in
                    gradient.epochs[number].coefficients.chunks_mut(rates).zip(birth_bar)
                {
                    splits.iter().for_each(|split| power_bar[split.rate] += entry);
                }
            }
        }
        sum
    }
}

fn between(ages: &[f64], start: f64, end: f64) -> &[f64] {
    &ages[ages.partition_point(|&age| age < start)..ages.partition_point(|&age| age < end)]
}

/// How many ages are taken side by side.
const WIDTH: usize = 32;

/// The sum of `ln P((age - start) * scale)`. Unless `polynomial_bar` is empty, it gets the derivatives.
fn log_product<S: Space>(
    space: S,
    polynomial: &[f64],
    (ages, start, scale): (&[f64], f64, f64),
    polynomial_bar: &mut [f64],
) -> f64 {
    if ages.is_empty() {
        return 0.0;
    }
    vectorized!(space, {
        let (mut products, mut exponents, mut lowest) = ([1.0; WIDTH], [0; WIDTH], [1.0; WIDTH]);
        let mut sums_bar = vec![[0.0; WIDTH]; polynomial_bar.len()];
        let (chunks, rest) = ages.as_chunks::<WIDTH>();
        let last: [f64; WIDTH] = std::array::from_fn(|lane| *rest.get(lane).unwrap_or(&start));
        for index in 0..chunks.len() + usize::from(!rest.is_empty()) {
            let (mut at, mut values, count) =
                (*chunks.get(index).unwrap_or(&last), [0.0; WIDTH], ages.len() - index * WIDTH);
            for at in &mut at {
                *at = (*at - start) * scale;
            }
            for &coefficient in polynomial.iter().rev() {
                for lane in 0..WIDTH {
                    values[lane] = values[lane] * at[lane] + coefficient;
                }
            }
            for lane in 0..WIDTH {
                let value = if lane < count { values[lane] } else { 1.0 };
                let (exponent, factor) = (products[lane] * value).scale();
                lowest[lane] = if value < lowest[lane] { value } else { lowest[lane] };
                (products[lane], exponents[lane]) =
                    (products[lane] * value * factor, exponents[lane] + exponent);
            }
            if !sums_bar.is_empty() {
                for (lane, value) in values.iter_mut().enumerate() {
                    *value = if lane < count { 1.0 / *value } else { 0.0 };
                }
                for sum_bar in &mut sums_bar {
                    for lane in 0..WIDTH {
                        (sum_bar[lane], values[lane]) =
                            (sum_bar[lane] + values[lane], values[lane] * at[lane]);
                    }
                }
            }
        }
        polynomial_bar.iter_mut().zip(sums_bar).for_each(|(entry, sum)| *entry = sum.iter().sum());
        if lowest.iter().any(|&value| value <= 0.0) {
            return f64::NEG_INFINITY;
        }
        products.iter().product::<f64>().ln() + exponents.iter().sum::<i64>() as f64 * LN_2
    })
}
