//! Drawing one of several things.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use rand::{Rng, RngExt};
use rand_distr::{Binomial, Distribution};

use crate::workers::Random;

/// Splits random bits into a uniform number below `count`, and the fraction of 2^64 that is left over.
#[inline(always)]
pub fn split_bits(bits: u64, count: u64) -> (u64, u64) {
    let product = u128::from(bits) * u128::from(count);
    ((product >> 64) as u64, product as u64)
}

#[inline(always)]
pub fn below(count: u64, random: &mut Random) -> u64 {
    split_bits(random.next_u64(), count).0
}

/// The natural logarithm of a positive, normal number. With no call or branch, a loop takes several at once.
#[inline(always)]
pub fn logarithm(number: f64) -> f64 {
    // The number is `near_one * 2^exponent`. The exponent becomes a float in the low bits of `2^52`.
    let (least, shifter) = (FRAC_1_SQRT_2.to_bits(), (1_u64 << 52) as f64);
    let bits = number.to_bits() + (1_f64.to_bits() - least);
    let exponent = f64::from_bits(shifter.to_bits() | bits >> 52) - (shifter + 1023.0);
    let near_one = f64::from_bits((bits & ((1 << 52) - 1)) + least);
    // ln x = 2 atanh((x - 1) / (x + 1))
    let ratio = (near_one - 1.0) / (near_one + 1.0);
    let square = ratio * ratio;
    let series = |first: u8| {
        (0..5).rfold(0.0, |sum, term| sum * (square * square) + 2.0 / f64::from(first + 4 * term))
    };
    exponent * LN_2 + ratio * (series(1) + square * series(3))
}

/// An index in proportion to its weight, by a scan. `None` if no weight is above 0.
pub fn weighted(weights: impl Iterator<Item = f64> + Clone, random: &mut Random) -> Option<usize> {
    let mut left = random.random::<f64>() * weights.clone().sum::<f64>();
    let mut last = None;
    for (index, weight) in weights.enumerate().filter(|&(_, weight)| weight > 0.0) {
        last = Some(index);
        left -= weight;
        if left < 0.0 {
            break;
        }
    }
    last
}

/// How many of `count` trials succeed.
pub fn binomial(count: u64, chance: f64, random: &mut Random) -> u64 {
    Binomial::new(count, chance.clamp(0.0, 1.0)).map_or(0, |binomial| binomial.sample(random))
}

#[derive(Debug, Clone, Copy)]
pub struct Column<T> {
    cut: u64,
    /// Below the cut, and above it.
    choices: [T; 2],
}

impl<T> Column<T> {
    #[inline(always)]
    pub fn choose(&self, bits: u64) -> &T {
        &self.choices[usize::from(bits >= self.cut)]
    }
}

/// At least `fewest` equally likely columns. A choice of weight 0 is in none, whatever the rounding.
pub fn alias_columns<T: Copy>(choices: impl Iterator<Item = (T, f64)>, fewest: usize) -> Vec<Column<T>> {
    let mut choices: Vec<(T, f64)> = choices.filter(|&(_, weight)| weight > 0.0).collect();
    if let Some(&(first, _)) = choices.first() {
        choices.resize(choices.len().max(fewest), (first, 0.0));
    }
    let mean = choices.iter().map(|(_, weight)| weight).sum::<f64>() / choices.len() as f64;
    choices.iter_mut().for_each(|(_, weight)| *weight /= mean);
    let (mut short, mut tall): (Vec<_>, Vec<_>) = choices.iter().partition(|(_, height)| *height < 1.0);
    let mut columns = Vec::with_capacity(choices.len());
    while let (Some(&(low, height)), Some((high, spare))) = (short.last(), tall.last_mut()) {
        short.pop();
        columns.push(Column { cut: (height * u64::MAX as f64) as u64, choices: [low, *high] });
        *spare -= 1.0 - height;
        if *spare < 1.0 {
            short.extend(tall.pop());
        }
    }
    columns.extend(short.iter().chain(&tall).map(|&(choice, _)| Column { cut: 0, choices: [choice; 2] }));
    columns
}

/// Walker's alias table: a weighted choice in constant time and with no branch.
#[derive(Debug, Clone, Default)]
pub struct Alias {
    columns: Vec<Column<u32>>,
}

impl Alias {
    pub fn new(choices: impl Iterator<Item = (u32, f64)>) -> Self {
        Self { columns: alias_columns(choices, 0) }
    }

    /// The table must not be empty.
    #[inline(always)]
    pub fn choose(&self, bits: u64) -> u32 {
        let (index, fraction) = split_bits(bits, self.columns.len() as u64);
        *self.columns[index as usize].choose(fraction)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logarithm_is_the_standard_one() {
        let spread = (0..70_000).map(|step| (-0.01 * f64::from(step)).exp());
        for number in spread.chain([FRAC_1_SQRT_2.next_down(), FRAC_1_SQRT_2, 1_f64.next_down()]) {
            assert!((logarithm(number) - number.ln()).abs() <= -1e-15 * number.ln(), "{number}");
        }
    }

    #[test]
    fn an_alias_table_holds_its_weights() {
        let weights = [3.0, 0.0, 1e-9, 0.5, 7.0, 1.0];
        let alias = Alias::new((0..).zip(weights));
        let mut shares = [0.0; 6];
        for column in &alias.columns {
            let below = column.cut as f64 / u64::MAX as f64;
            shares[column.choices[0] as usize] += below / alias.columns.len() as f64;
            shares[column.choices[1] as usize] += (1.0 - below) / alias.columns.len() as f64;
        }
        let total: f64 = weights.iter().sum();
        for (share, weight) in shares.iter().zip(weights) {
            // A cut is a whole number, so a share is known only to one part in `u64::MAX`.
            let resolution = if weight > 0.0 { 1.0 / u64::MAX as f64 } else { 0.0 };
            assert!((share - weight / total).abs() <= 1e-12 * weight + resolution);
        }
    }
}
