//! Sums and dot products that are rounded only once.
//!
//! Terms are added as integers to one long [fixed-point number](fixed). Doing that for each term
//! is slow, so [`slices`] first reduces a whole block of terms to a few integers,
//! and where it cannot, [`bins`] gather the terms that share an exponent.

mod bins;
mod fixed;
mod slices;

use self::bins::Bins;
use self::fixed::{DIGITS, Fixed, Format};
use self::slices::BLOCK;
use crate::isa::{Simd, Variants};
use crate::{Error, Isa};

/// A sum of floats, or of their products, held without rounding.
///
/// Its value depends on neither the order of the terms nor how they were split among sums.
///
/// ```
/// use ripstop_ops::ExactSum;
///
/// let (mut here, mut there) = (ExactSum::new(), ExactSum::new());
/// here.add_f64s(&[1e308, 1e308, 1e-300]);
/// there.add_f64s(&[-1e308, -1e308]);
/// let (here, there) = (here.words(), there.words());
/// let both = std::array::from_fn(|i| here[i].wrapping_add(there[i]));
/// assert_eq!(ExactSum::from_words(both).to_f64(), 1e-300);
/// ```
#[derive(Clone, Debug)]
pub struct ExactSum {
    finite: Fixed,
    /// A NaN counts as an infinity of each sign, which sum to one.
    infinities: Signs,
    /// `positive` once a term is anything but -0. Until then, `negative` if there are any terms.
    zero: Signs,
    add: Adder,
}

type Adder = fn(&mut ExactSum, Terms<'_>);

/// What one call adds. Factors come in slices of equal length.
#[derive(Clone, Copy)]
enum Terms<'a> {
    F64(&'a [f64]),
    F32(&'a [f32]),
    F64Products(&'a [f64], &'a [f64]),
    F32Products(&'a [f32], &'a [f32]),
}

/// Terms between carries. A term, or a block's slice, adds to a digit at most once.
const BATCH: usize = fixed::ADDITIONS_BETWEEN_CARRIES / 4;

impl ExactSum {
    /// The length of [`words`](Self::words).
    pub const WORDS: usize = DIGITS + 2;
    /// How many sums' [`words`](Self::words) may be added together.
    pub const MOST_PARTS: usize = fixed::MOST_PARTS;

    /// An empty sum, which is +0.
    pub fn new() -> ExactSum {
        ExactSum::with_isa(Isa::best()).expect("the best instruction set is available")
    }

    /// An empty sum that adds with `isa`. Fails if this CPU lacks it.
    pub fn with_isa(isa: Isa) -> Result<ExactSum, Error> {
        let (infinities, zero) = Default::default();
        Ok(ExactSum { finite: Fixed::ZERO, infinities, zero, add: isa.select(Adders)? })
    }

    /// Adds each of `values`.
    pub fn add_f64s(&mut self, values: &[f64]) {
        self.add(values.chunks(BATCH).map(Terms::F64));
    }

    /// Adds each of `values`.
    pub fn add_f32s(&mut self, values: &[f32]) {
        self.add(values.chunks(BATCH).map(Terms::F32));
    }

    /// Adds each `x[i] * y[i]`, unrounded.
    ///
    /// # Panics
    /// If the lengths differ.
    pub fn add_products_f64(&mut self, x: &[f64], y: &[f64]) {
        self.add(batches(x, y).map(|(x, y)| Terms::F64Products(x, y)));
    }

    /// Adds each `x[i] * y[i]`, unrounded.
    ///
    /// # Panics
    /// If the lengths differ.
    pub fn add_products_f32(&mut self, x: &[f32], y: &[f32]) {
        self.add(batches(x, y).map(|(x, y)| Terms::F32Products(x, y)));
    }

    /// The sum as integers. Adding those of up to [`MOST_PARTS`](Self::MOST_PARTS) sums word by
    /// word, with wrapping and in any order, gives words of the sum of all their terms.
    pub fn words(&self) -> [i64; Self::WORDS] {
        let zero = Signs { negative: self.is_negative_zero(), ..self.zero };
        let mut words = [0; Self::WORDS];
        words[..DIGITS].copy_from_slice(&self.finite.words());
        words[DIGITS..].copy_from_slice(&[self.infinities.word(), zero.word()]);
        words
    }

    /// The sum that `words` stand for.
    pub fn from_words(words: [i64; Self::WORDS]) -> ExactSum {
        let [digits @ .., infinities, zero] = words;
        ExactSum {
            finite: Fixed::from_words(digits),
            infinities: Signs::from_word(infinities),
            zero: Signs::from_word(zero),
            ..ExactSum::new()
        }
    }

    /// The sum, rounded to nearest even.
    pub fn to_f64(&self) -> f64 {
        f64::from_bits(self.round(Format::F64))
    }

    /// The sum, rounded to nearest even directly, not by way of an `f64`.
    pub fn to_f32(&self) -> f32 {
        f32::from_bits(self.round(Format::F32) as u32)
    }

    fn round(&self, format: Format) -> u64 {
        match (self.infinities.positive, self.infinities.negative) {
            (true, true) => format.nan(),
            (true, false) => format.infinity(),
            (false, true) => format.infinity() | format.sign(),
            (false, false) if self.is_negative_zero() => format.sign(),
            (false, false) => self.finite.round(format),
        }
    }

    fn is_negative_zero(&self) -> bool {
        self.zero.negative && !self.zero.positive
    }

    fn add<'a>(&mut self, batches: impl Iterator<Item = Terms<'a>>) {
        for terms in batches {
            // Slicing needs rounding to nearest, and a product may overflow though the sum does not.
            crate::environment::in_default_environment(|| (self.add)(self, terms));
            self.finite.carry();
        }
    }

    /// Inlined, with the loops that it calls, into each instruction set's [`Simd::enable`].
    #[inline(always)]
    fn add_with<S: Simd>(&mut self, terms: Terms<'_>) {
        let (mut high, mut low) = ([0.0; BLOCK], [0.0; BLOCK]);
        let mut bins = None;
        match terms {
            Terms::F64(values) => {
                for block in values.chunks(BLOCK) {
                    self.add_block(block, &mut bins);
                }
            }
            // An `f64` holds any `f32`, and any product of two, exactly.
            Terms::F32(values) => {
                for block in values.chunks(BLOCK) {
                    for (term, &value) in high.iter_mut().zip(block) {
                        *term = value.into();
                    }
                    self.add_block(&high[..block.len()], &mut bins);
                }
            }
            Terms::F32Products(x, y) => {
                for (x, y) in x.chunks(BLOCK).zip(y.chunks(BLOCK)) {
                    for ((term, &x), &y) in high.iter_mut().zip(x).zip(y) {
                        *term = f64::from(x) * f64::from(y);
                    }
                    self.add_block(&high[..x.len()], &mut bins);
                }
            }
            Terms::F64Products(x, y) => {
                for (x, y) in x.chunks(BLOCK).zip(y.chunks(BLOCK)) {
                    if S::FUSES && split_products(x, y, &mut high, &mut low) {
                        self.add_block(&high[..x.len()], &mut bins);
                        // Rounding errors are not terms, and have no say in the sign of a zero.
                        let zero = self.zero;
                        self.add_block(&low[..x.len()], &mut bins);
                        self.zero = zero;
                    } else {
                        self.add_each_product(x, y);
                    }
                }
            }
        }
        if let Some(bins) = bins {
            bins.finish(&mut self.finite);
        }
    }

    #[inline(always)]
    fn add_block(&mut self, terms: &[f64], bins: &mut Option<Bins>) {
        if !self.zero.positive {
            self.zero.negative = true;
            self.zero.positive = terms.iter().any(|term| term.to_bits() != (-0.0_f64).to_bits());
        }
        if slices::add(&mut self.finite, terms) {
            return;
        }
        if terms.len() == BLOCK {
            self.add_by_exponent(terms, bins.get_or_insert_with(Bins::new));
        } else {
            // So few would not repay setting up the bins.
            terms.iter().for_each(|&term| self.add_one(term));
        }
    }

    #[inline(never)]
    fn add_by_exponent(&mut self, terms: &[f64], bins: &mut Bins) {
        for &term in terms {
            if term.is_normal() {
                bins.add(term, &mut self.finite);
            } else {
                self.add_one(term);
            }
        }
    }

    #[inline(never)]
    fn add_one(&mut self, term: f64) {
        if term.is_finite() {
            let (significand, exponent) = decompose(term);
            self.finite.add(significand, exponent);
        } else {
            self.add_infinity(term);
        }
    }

    #[inline(never)]
    fn add_each_product(&mut self, x: &[f64], y: &[f64]) {
        for (&x, &y) in x.iter().zip(y) {
            if !(x.is_finite() && y.is_finite()) {
                self.add_infinity(x * y);
                continue;
            }
            let ((left, left_exponent), (right, right_exponent)) = (decompose(x), decompose(y));
            let product = i128::from(left) * i128::from(right);
            let exponent = left_exponent + right_exponent;
            self.finite.add(product as i64 & ((1 << 53) - 1), exponent);
            self.finite.add((product >> 53) as i64, exponent + 53);
            if product == 0 && x.is_sign_negative() != y.is_sign_negative() {
                self.zero.negative = true;
            } else {
                self.zero.positive = true;
            }
        }
    }

    #[cold]
    fn add_infinity(&mut self, term: f64) {
        self.infinities.positive |= term != f64::NEG_INFINITY;
        self.infinities.negative |= term != f64::INFINITY;
    }
}

impl Default for ExactSum {
    fn default() -> ExactSum {
        ExactSum::new()
    }
}

struct Adders;

impl Variants for Adders {
    type Chosen = Adder;

    fn choose<S: Simd>(self) -> Adder {
        |sum, terms| {
            // SAFETY: an adder is chosen only on a CPU that has `S`.
            unsafe {
                S::enable(
                    #[inline(always)]
                    || sum.add_with::<S>(terms),
                )
            }
        }
    }
}

/// Two flags that travel in one word, as counters that only need to stay above zero.
#[derive(Clone, Copy, Debug, Default)]
struct Signs {
    positive: bool,
    negative: bool,
}

impl Signs {
    fn word(self) -> i64 {
        i64::from(self.negative) << 32 | i64::from(self.positive)
    }

    fn from_word(word: i64) -> Signs {
        Signs { positive: word as u32 != 0, negative: word >> 32 != 0 }
    }
}

fn batches<'a, T>(x: &'a [T], y: &'a [T]) -> impl Iterator<Item = (&'a [T], &'a [T])> {
    assert_eq!(x.len(), y.len(), "a dot product needs vectors of equal length");
    x.chunks(BATCH).zip(y.chunks(BATCH))
}

/// Writes each product as its rounded value plus the rounding error, and tells whether all of
/// those sums are exact.
#[inline(always)]
fn split_products(x: &[f64], y: &[f64], rounded: &mut [f64], errors: &mut [f64]) -> bool {
    /// 2^-968. The last of a smaller product's 106 bits may lie below the least subnormal.
    const LEAST: f64 = f64::from_bits((1023 - 968) << 52);
    let mut inexact = 0;
    for (((&x, &y), rounded), error) in x.iter().zip(y).zip(rounded).zip(errors) {
        let product = x * y;
        (*rounded, *error) = (product, x.mul_add(y, -product));
        let underflows = (product.abs() < LEAST) & (x != 0.0) & (y != 0.0);
        inexact |= u64::from(underflows | !product.is_finite());
    }
    inexact == 0
}

/// A finite `value` as `significand * 2^exponent`.
#[inline(always)]
fn decompose(value: f64) -> (i64, i32) {
    let bits = value.to_bits() as i64;
    let biased = (bits >> 52) as i32 & 0x7ff;
    let magnitude = bits & ((1 << 52) - 1) | i64::from(biased != 0) << 52;
    let sign = bits >> 63;
    ((magnitude ^ sign) - sign, biased.max(1) - 1075)
}
