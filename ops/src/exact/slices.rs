//! Reduces a block of doubles to a few integers, exactly, in loops that vectorise.
//!
//! Adding `1.5 * 2^(52 + u)` to a smaller term rounds the term to a multiple of `2^u`, and leaves
//! that multiple in the low bits of the sum, where integer additions collect it. What was rounded
//! off is computed without error, and goes through the same step 52 bits lower. Each pass so takes
//! one *slice* of every term. The splitting is that of Rump, Ogita and Oishi, "Accurate
//! floating-point summation" (2008).

use std::mem::MaybeUninit;

use super::fixed::Fixed;

/// Terms to a block. It stays in L1, and as many slices of at most 2^51 fit an `i64`.
pub(super) const BLOCK: usize = 512;

const SLICE_BITS: i32 = 52;
const LEAST_UNIT: i32 = -1074;
/// Above this, a term plus its splitter could overflow.
const GREATEST_UNIT: i32 = 1022 - SLICE_BITS;
/// Beyond this many passes, [bins](super::bins) are faster.
const MOST_SLICES: i32 = 4;

/// Adds at most [`BLOCK`] terms to `sum`. Declines, adding nothing, if one is not finite or nearly
/// overflows, or if they differ too much in size.
#[inline(always)]
pub(super) fn add(sum: &mut Fixed, terms: &[f64]) -> bool {
    let (least, greatest) = exponents(terms);
    // Terms are below 2^(greatest + 1), and so below 2^51 units.
    let mut unit = (greatest + 2 - SLICE_BITS).max(LEAST_UNIT);
    let last_bit = least - 52;
    if unit > GREATEST_UNIT || unit - last_bit > (MOST_SLICES - 1) * SLICE_BITS {
        return false;
    }

    let mut buffer = [MaybeUninit::uninit(); BLOCK];
    let rests = &mut buffer[..terms.len()];
    let mut slice = Slice::new(unit);
    for (rest, &term) in rests.iter_mut().zip(terms) {
        rest.write(slice.take(term));
    }
    // SAFETY: the loop has written every element.
    let rests = unsafe { rests.assume_init_mut() };
    loop {
        sum.add(slice.total(terms.len()), unit);
        if slice.took_all() {
            return true;
        }
        // A rest is at most half a unit, and so at most 2^51 of the next.
        unit = (unit - SLICE_BITS).max(LEAST_UNIT);
        slice = Slice::new(unit);
        for rest in rests.iter_mut() {
            *rest = slice.take(*rest);
        }
    }
}

/// An estimate of the least exponent, zeros aside, and the greatest exponent.
#[inline(always)]
fn exponents(terms: &[f64]) -> (i32, i32) {
    // Only 32-bit lanes have a minimum and maximum in every instruction set.
    let (mut least, mut greatest) = (u32::MAX, 0);
    for [_, upper] in bytemuck::cast_slice::<f64, [u32; 2]>(terms) {
        let unsigned = upper << 1;
        greatest = unsigned.max(greatest);
        // Zero wraps round, out of the way.
        least = unsigned.wrapping_sub(1).min(least);
    }
    let exponent = |unsigned: u32| (unsigned >> 21) as i32 - 1023;
    (exponent(least), exponent(greatest))
}

/// One pass over a block.
struct Slice {
    splitter: f64,
    /// The wrapping sum of the bits of each term plus the splitter.
    bits: u64,
    /// The union of the bits of the rests.
    rests: u64,
}

impl Slice {
    /// A pass that takes multiples of `2^unit`.
    #[inline(always)]
    fn new(unit: i32) -> Slice {
        let splitter = f64::from_bits(((unit + 52 + 1023) as u64) << 52 | 1 << 51);
        Slice { splitter, bits: 0, rests: 0 }
    }

    /// Takes the nearest multiple from `term`, and returns the rest.
    #[inline(always)]
    fn take(&mut self, term: f64) -> f64 {
        let shifted = term + self.splitter;
        let rest = term - (shifted - self.splitter);
        self.bits = self.bits.wrapping_add(shifted.to_bits());
        self.rests |= rest.to_bits();
        rest
    }

    /// The units taken from all `count` terms.
    #[inline(always)]
    fn total(&self, count: usize) -> i64 {
        self.bits.wrapping_sub(self.splitter.to_bits().wrapping_mul(count as u64)) as i64
    }

    #[inline(always)]
    fn took_all(&self) -> bool {
        f64::from_bits(self.rests) == 0.0
    }
}
