//! A fixed-point number wide enough for any sum of products of doubles: Kulisch's accumulator.

/// The exponent of the last bit of the product of the two least subnormals.
const LEAST_EXPONENT: i32 = -2 * 1074;
/// No product of finite doubles reaches this power of two.
const GREATEST_EXPONENT: i32 = 2 * 1024;

/// The bits that a digit holds after a carry. The rest of a 64-bit word is room for other ranks'.
const DIGIT_BITS: u32 = 40;
pub(super) const MOST_PARTS: usize = 1 << (u64::BITS - DIGIT_BITS);

/// Enough for any one term, and a signed one on top that counts the overflow of 2^64 of them.
pub(super) const DIGITS: usize =
    ((GREATEST_EXPONENT - LEAST_EXPONENT) as usize).div_ceil(DIGIT_BITS as usize) + 1;

/// Each adds less than 2^(64 + `DIGIT_BITS`) to a digit, which has 127 bits and a sign.
pub(super) const ADDITIONS_BETWEEN_CARRIES: usize = 1 << (127 - 64 - DIGIT_BITS);

/// The sum of `digits[i] * 2^(LEAST_EXPONENT + i * DIGIT_BITS)`.
///
/// After a carry, all digits but the last lie in `0..2^DIGIT_BITS`. Reading needs that form.
#[derive(Clone, Debug)]
pub(super) struct Fixed {
    digits: [i128; DIGITS],
}

impl Fixed {
    pub(super) const ZERO: Fixed = Fixed { digits: [0; DIGITS] };

    /// Adds `integer * 2^exponent`.
    #[inline(always)]
    pub(super) fn add(&mut self, integer: i64, exponent: i32) {
        let position = (exponent - LEAST_EXPONENT) as u32;
        // One widening multiplication is cheaper than a shift across two registers.
        let scale = SCALES[(position % DIGIT_BITS) as usize];
        self.digits[(position / DIGIT_BITS) as usize] += i128::from(integer) * i128::from(scale);
    }

    pub(super) fn carry(&mut self) {
        let [lower @ .., top] = &mut self.digits;
        let mut carry = 0;
        for digit in lower {
            let sum = *digit + carry;
            (*digit, carry) = (sum & ((1 << DIGIT_BITS) - 1), sum >> DIGIT_BITS);
        }
        *top += carry;
    }

    pub(super) fn words(&self) -> [i64; DIGITS] {
        self.digits.map(|digit| digit as i64)
    }

    pub(super) fn from_words(words: [i64; DIGITS]) -> Fixed {
        let mut digits = words.map(|word| i128::from(word as u64));
        digits[DIGITS - 1] = words[DIGITS - 1].into();
        let mut sum = Fixed { digits };
        sum.carry();
        sum
    }

    /// The bits of the nearest float, ties to even.
    pub(super) fn round(&self, format: Format) -> u64 {
        if self.digits[DIGITS - 1] >= 0 {
            return self.round_magnitude(format);
        }
        let mut magnitude = Fixed { digits: self.digits.map(|digit| -digit) };
        magnitude.carry();
        magnitude.round_magnitude(format) | format.sign()
    }

    fn round_magnitude(&self, format: Format) -> u64 {
        let Some(top) = self.digits.iter().rposition(|&digit| digit != 0) else { return 0 };
        let leading = top as i32 * DIGIT_BITS as i32 + self.digits[top].ilog2() as i32;
        let exponent = leading + LEAST_EXPONENT;
        if exponent > format.bias() {
            return format.infinity();
        }
        // Subnormals have the spacing of the least normal exponent.
        let exponent = exponent.max(1 - format.bias());
        let last = (exponent - format.fraction_bits as i32 - LEAST_EXPONENT) as u32;
        let (kept, beyond) = self.split_at(last - 1);
        let (significand, half) = (kept >> 1, kept & 1 == 1);
        let up = half && (beyond || significand & 1 == 1);
        // The leading bit adds the missing one to the exponent, and rounding up may carry into it.
        let biased = (exponent + format.bias() - 1) as u64;
        (biased << format.fraction_bits) + significand + u64::from(up)
    }

    /// The bits from `position` up, of which there are under 64, and whether any below it is set.
    fn split_at(&self, position: u32) -> (u64, bool) {
        let (below, above) = self.digits.split_at((position / DIGIT_BITS) as usize);
        let window = above.iter().rfold(0, |window, digit| window << DIGIT_BITS | digit);
        let shift = position % DIGIT_BITS;
        let beyond = window & ((1 << shift) - 1) != 0 || below.iter().any(|&digit| digit != 0);
        ((window >> shift) as u64, beyond)
    }
}

const SCALES: [i64; DIGIT_BITS as usize] = {
    let mut scales = [1; DIGIT_BITS as usize];
    let mut shift = 0;
    while shift < scales.len() {
        scales[shift] <<= shift;
        shift += 1;
    }
    scales
};

/// An IEEE binary format. Its methods give bit patterns.
#[derive(Clone, Copy)]
pub(super) struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
}

impl Format {
    pub(super) const F32: Format = Format { exponent_bits: 8, fraction_bits: 23 };
    pub(super) const F64: Format = Format { exponent_bits: 11, fraction_bits: 52 };

    pub(super) fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    pub(super) fn infinity(self) -> u64 {
        ((1 << self.exponent_bits) - 1) << self.fraction_bits
    }

    pub(super) fn nan(self) -> u64 {
        self.infinity() | 1 << (self.fraction_bits - 1)
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }
}
