//! The shortest decimal that reads back as the same number.
//!
//! Digits are most of the work of writing a tree. For the usual lengths, exact integers give them with no guess
//! for the processor to get wrong, and in a third of the time that a general formatter takes.

use std::hint::select_unpredictable;

pub const ROOM: usize = 40;
const USUAL: std::ops::Range<f64> = 1e-5..1e7;

/// For the numbers `mantissa / 2^bits` of one exponent, whose neighbours are `1 / 2^bits` away.
#[derive(Clone, Copy)]
struct Scale {
    /// Decimals with this many places, `bits * log10(2)`, lie further apart than the neighbours. So at most one
    /// of them reads back as a number, and if none does, one with another place will.
    places: u8,
    /// The gap between neighbours, in parts of `2^64` of the last place.
    spacing: u64,
    /// The bits of the mantissa that lie after the point.
    fraction: u64,
    /// What fills the places up to 16 digits.
    padding: u64,
}

const FEWEST_BITS: usize = 29;
static SCALES: [Scale; 41] = {
    let (mut scales, mut index) = ([Scale { places: 0, spacing: 0, fraction: 0, padding: 0 }; 41], 0);
    while index < scales.len() {
        let bits = (FEWEST_BITS + index) as u32;
        let places = (bits * 1233) >> 12;
        scales[index] = Scale {
            places: places as u8,
            spacing: 5_u64.pow(places) << (64 + places - bits),
            fraction: ((1_u128 << bits) - 1) as u64,
            padding: 10_u64.pow(16_u32.saturating_sub(places)),
        };
        index += 1;
    }
    scales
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

/// Finite numbers with their digits worked out. Each step is a short loop over all, which the processor overlaps.
pub struct Decimals<const N: usize> {
    numbers: [f64; N],
    layouts: [Layout; N],
    /// The digits after the point and the leading zeros.
    texts: [[[u8; 4]; 4]; N],
}

#[derive(Clone, Copy, Default)]
struct Layout {
    whole: u32,
    /// After the point, and 0 if the number is unusual. One more digit follows, unless it is 0.
    places: u8,
    last_digit: u8,
}

impl<const N: usize> Decimals<N> {
    #[inline(always)]
    pub fn new(numbers: [f64; N]) -> Self {
        let (mut layouts, mut digits) = ([Layout::default(); N], [0; N]);
        for index in 0..N {
            (layouts[index], digits[index]) = shortest(numbers[index]);
        }
        let mut texts = [[[0; 4]; 4]; N];
        for (text, digits) in texts.iter_mut().zip(digits) {
            let (high, low) = ((digits / 100_000_000) as u32, (digits % 100_000_000) as u32);
            let fours = [high / 10_000, high % 10_000, low / 10_000, low % 10_000];
            *text = fours.map(|four| FOUR_DIGITS[four as usize]);
        }
        Self { numbers, layouts, texts }
    }

    /// Returns the length of the text. The rest of the room is spoilt.
    #[inline(always)]
    pub fn write(&self, index: usize, room: &mut [u8; ROOM]) -> usize {
        let Layout { whole, places, last_digit } = self.layouts[index];
        let mut copy = |text: &str| {
            room[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        };
        // The remainders change nothing, but spare the checks of bounds.
        let point = match whole {
            _ if places == 0 => return copy(zmij::Buffer::new().format_finite(self.numbers[index])),
            0..10 => {
                room[0] = b'0' + whole as u8;
                1
            }
            _ => copy(itoa::Buffer::new().format(whole)) % 8,
        };
        let (text, places) = (self.texts[index].as_flattened(), usize::from(places % 32));
        let leading = places.saturating_sub(16);
        room[point..][..8].copy_from_slice(b".0000000");
        room[point + 1 + leading..][..16].copy_from_slice(text);
        room[point + 1 + places] = b'0' + last_digit;
        let text = u128::from_le_bytes(text.try_into().expect("four fours"));
        let zeros = (text ^ u128::from_le_bytes([b'0'; 16]) | 1).leading_zeros() as usize / 8;
        point + 1 + select_unpredictable(last_digit > 0, places + 1, leading + 16 - zeros)
    }
}

pub fn push_decimal(text: &mut Vec<u8>, number: f64) {
    let mut room = [0; ROOM];
    let length = Decimals::new([number]).write(0, &mut room);
    text.extend_from_slice(&room[..length]);
}

/// Also the last 16 of the places, or all of them with zeros to follow.
#[inline(always)]
fn shortest(number: f64) -> (Layout, u64) {
    let raw = number.to_bits();
    if !(USUAL.start.to_bits()..USUAL.end.to_bits()).contains(&raw) {
        return (Layout::default(), 0);
    }
    let (mantissa, bits) = (raw & ((1 << 52) - 1) | 1 << 52, 1075 - (raw >> 52) as usize);
    let Scale { places, spacing, fraction, padding } = SCALES[bits - FEWEST_BITS];
    let (below, rest) = wide_product(mantissa & fraction, spacing);
    let (beyond, up_serves) = rest.overflowing_add(spacing / 2);
    let (digit, remainder) = wide_product(rest, 10);
    let last_digit = select_unpredictable(beyond < spacing, 0, digit + (remainder >> 63)) as u8;
    let whole = (mantissa & !fraction).wrapping_shr(bits as u32) as u32;
    (Layout { whole, places, last_digit }, (below + u64::from(up_serves)) * padding)
}

/// The high and the low half of a product.
#[inline(always)]
fn wide_product(one: u64, other: u64) -> (u64, u64) {
    let product = u128::from(one) * u128::from(other);
    ((product >> 64) as u64, product as u64)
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
            push_decimal(&mut text, number);
            let text = String::from_utf8(text).unwrap();
            assert_eq!(text.parse(), Ok(number), "{text}");
            if USUAL.contains(&number) {
                assert_eq!(text.trim_end_matches(".0").len(), number.to_string().len(), "{text}");
            }
        }
    }
}
