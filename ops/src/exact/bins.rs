//! A running total for each sign and exponent, for terms too unlike in size to be sliced.
//!
//! The idea is from Neal, "Fast exact summation using small and large superaccumulators" (2015).

use super::fixed::Fixed;

const SIGNS_AND_EXPONENTS: usize = 1 << 12;
/// A total below this has room for another significand.
const FULL: i64 = 1 << 62;

/// Sums of significands, indexed by the top twelve bits of their terms.
pub(super) struct Bins(Box<[i64; SIGNS_AND_EXPONENTS]>);

impl Bins {
    pub(super) fn new() -> Bins {
        Bins(bytemuck::zeroed_box())
    }

    /// Adds a normal number to its bin, which overflows into `sum`.
    #[inline(always)]
    pub(super) fn add(&mut self, term: f64, sum: &mut Fixed) {
        let bits = term.to_bits();
        let index = (bits >> 52) as usize;
        self.0[index] += (bits & ((1 << 52) - 1) | 1 << 52) as i64;
        if self.0[index] >= FULL {
            self.empty(index, sum);
        }
    }

    pub(super) fn finish(mut self, sum: &mut Fixed) {
        for index in 0..SIGNS_AND_EXPONENTS {
            if self.0[index] != 0 {
                self.empty(index, sum);
            }
        }
    }

    #[cold]
    fn empty(&mut self, index: usize, sum: &mut Fixed) {
        let total = std::mem::take(&mut self.0[index]);
        let (negative, biased) = (index >> 11 == 1, index as i32 & 0x7ff);
        sum.add(if negative { -total } else { total }, biased - 1075);
    }
}
