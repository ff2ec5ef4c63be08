//! The shortest decimal that reads back as the same number.
//!
//! Digits are most of the work of writing a tree. For the usual lengths, exact integers give them with no guess
//! for the processor to get wrong, and in a third of the time that a general formatter takes.

use std::hint::select_unpredictable;

const USUAL: std::ops::Range<f64> = 1e-5..1e7;
const POWERS_OF_FIVE: [u64; 21] = {
    let (mut powers, mut exponent) = ([1; 21], 1);
    while exponent < powers.len() {
        powers[exponent] = 5 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// The text of each number below 10,000, in four digits.
static FOUR_DIGITS: [[u8; 4]; 10_000] = {
    let (mut texts, mut number) = ([[0; 4]; 10_000], 0);
    while number < texts.len() {
        let digits = [number / 1000, number / 100 % 10, number / 10 % 10, number % 10];
        texts[number] =
            [b'0' + digits[0] as u8, b'0' + digits[1] as u8, b'0' + digits[2] as u8, b'0' + digits[3] as u8];
        number += 1;
    }
    texts
};

/// A finite number with its digits worked out. Do that for many at once, and the processor overlaps them.
#[derive(Clone, Copy, Default)]
pub struct Decimal {
    number: f64,
    /// Those after the point and the `leading` zeros, in fours.
    digits: [u16; 4],
    leading: u8,
    /// The place of one more digit, if it is needed.
    last_place: u8,
    last_digit: u8,
}

impl Decimal {
    #[inline(always)]
    pub fn new(number: f64) -> Self {
        if !USUAL.contains(&number) {
            return Self { number, ..Self::default() };
        }
        // The number is `mantissa / 2^bits`, and its neighbours are `1 / 2^bits` away.
        let (mantissa, bits) =
            (number.to_bits() & ((1 << 52) - 1) | 1 << 52, 1075 - (number.to_bits() >> 52));
        let fraction = mantissa & ((1 << bits.min(63)) - 1);
        // Decimals with this many places, `bits * log10(2)`, lie further apart than that. So at most one of them
        // reads back as the number, and if none does, one with another place will.
        let places = ((bits * 1233) >> 12) as usize;
        let (spacing, shift) = (POWERS_OF_FIVE[places], (bits as usize - places) % 64);
        let (scaled, unit) = (u128::from(fraction) * u128::from(spacing), 1 << shift);
        let (below, rest) = ((scaled >> shift) as u64, scaled as u64 & (unit - 1));
        let (down_serves, up_serves) = (2 * rest < spacing, 2 * (unit - rest) < spacing);
        let last_digit = u8::from(!(down_serves | up_serves)) * ((10 * rest + unit / 2) >> shift) as u8;

        let padding = 16_usize.saturating_sub(places);
        let digits = (below + u64::from(up_serves)) * (POWERS_OF_FIVE[padding] << padding);
        let (high, low) = ((digits / 100_000_000) as u32, (digits % 100_000_000) as u32);
        let digits = [high / 10_000, high % 10_000, low / 10_000, low % 10_000].map(|four| four as u16);
        Self {
            number,
            digits,
            leading: places.saturating_sub(16) as u8,
            last_place: places as u8,
            last_digit,
        }
    }

    #[inline(always)]
    pub fn push_to(&self, text: &mut Vec<u8>) {
        match self.number as u32 {
            _ if self.last_place == 0 => {
                return text.extend_from_slice(zmij::Buffer::new().format_finite(self.number).as_bytes());
            }
            whole @ 0..10 => text.push(b'0' + whole as u8),
            whole => text.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes()),
        }
        let (point, leading, last) = (text.len(), usize::from(self.leading), usize::from(self.last_place));
        text.extend_from_slice(b".0000000000000000000000000000000");
        let after = &mut text[point + 1..];
        let join = |digits: u128, &four: &u16| {
            digits << 32 | u128::from(u32::from_le_bytes(FOUR_DIGITS[usize::from(four)]))
        };
        let digits = self.digits.iter().rfold(0, join);
        after[leading..][..16].copy_from_slice(&digits.to_le_bytes());
        after[last] = b'0' + self.last_digit;
        let zeros = (digits ^ u128::from_le_bytes([b'0'; 16]) | 1).leading_zeros() as usize / 8;
        text.truncate(point + 1 + select_unpredictable(self.last_digit > 0, last + 1, leading + 16 - zeros));
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn it_reads_back_the_same_and_is_as_short_as_the_standard_library_makes_it() {
        let mut random = crate::workers::random_stream(1, 0);
        let round = (-20..30).flat_map(|power| [2_f64.powi(power), 10_f64.powi(power / 3)]);
        let drawn = (0..300_000).map(|draw| match draw % 3 {
            0 => 10_f64.powf(random.random_range(-5.0..7.0)),
            1 => f64::from(random.random_range(1..100_000)) / 10_f64.powi(random.random_range(0..9)),
            _ => f64::from(random.random::<u32>()) / 2_f64.powi(random.random_range(9..48)),
        });
        for number in round.chain(drawn).flat_map(|number| [number.next_down(), number, number.next_up()]) {
            let mut text = Vec::new();
            Decimal::new(number).push_to(&mut text);
            let text = String::from_utf8(text).unwrap();
            assert_eq!(text.parse(), Ok(number), "{text}");
            if USUAL.contains(&number) {
                assert_eq!(text.trim_end_matches(".0").len(), number.to_string().len(), "{text}");
            }
        }
    }
}
