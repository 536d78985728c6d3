//! IEEE arithmetic on big integers, which owes nothing to the hardware or to the code under test.

use std::cmp::Ordering;

use fastrand::Rng;
use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};

/// A float's value, or an unrounded result.
#[derive(Clone, Debug)]
pub enum Real {
    Nan,
    Infinite {
        negative: bool,
    },
    /// `integer * 2^exponent`. `negative` is its sign, even if it is zero.
    Finite {
        negative: bool,
        integer: BigInt,
        exponent: i64,
    },
}

use Real::{Finite, Infinite, Nan};

impl Real {
    pub fn add(&self, other: &Real) -> Real {
        match (self, other) {
            (Nan, _) | (_, Nan) => Nan,
            (Infinite { negative: a }, Infinite { negative: b }) if a != b => Nan,
            (infinite @ Infinite { .. }, _) | (_, infinite @ Infinite { .. }) => infinite.clone(),
            (Finite { integer: a, exponent: e, .. }, Finite { integer: b, exponent: f, .. }) => {
                let exponent = *e.min(f);
                let integer = (a << (e - exponent)) + (b << (f - exponent));
                let negative = integer.is_negative() || self.is_negative() && other.is_negative();
                Finite { negative, integer, exponent }
            }
        }
    }

    pub fn multiply(&self, other: &Real) -> Real {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (Nan, _) | (_, Nan) => Nan,
            (Finite { integer: a, exponent: e, .. }, Finite { integer: b, exponent: f, .. }) => {
                Finite { negative, integer: a * b, exponent: e + f }
            }
            _ if self.is_zero() || other.is_zero() => Nan,
            _ => Infinite { negative },
        }
    }

    pub fn negate(&self) -> Real {
        self.multiply(&Finite { negative: true, integer: BigInt::from(-1), exponent: 0 })
    }

    /// Orders numbers, with -0 below +0. `None` if either is a NaN.
    pub fn compare(&self, other: &Real) -> Option<Ordering> {
        if self.is_nan() || other.is_nan() {
            return None;
        }
        let difference = self.add(&other.negate());
        Some(if difference.is_nan() || difference.is_zero() {
            other.is_negative().cmp(&self.is_negative())
        } else if difference.is_negative() {
            Ordering::Less
        } else {
            Ordering::Greater
        })
    }

    pub fn is_nan(&self) -> bool {
        matches!(self, Nan)
    }

    fn is_zero(&self) -> bool {
        matches!(self, Finite { integer, .. } if integer.is_zero())
    }

    fn is_negative(&self) -> bool {
        matches!(self, Infinite { negative: true } | Finite { negative: true, .. })
    }
}

/// A binary format, its leading significand bit implied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
}

pub const F16: Format = Format { exponent_bits: 5, fraction_bits: 10 };
pub const BF16: Format = Format { exponent_bits: 8, fraction_bits: 7 };
pub const F32: Format = Format { exponent_bits: 8, fraction_bits: 23 };
pub const F64: Format = Format { exponent_bits: 11, fraction_bits: 52 };
pub const F128: Format = Format { exponent_bits: 15, fraction_bits: 112 };
const X87: Format = Format { exponent_bits: 15, fraction_bits: 63 };
pub const LONG_DOUBLE: Format = if cfg!(target_arch = "x86_64") { X87 } else { F128 };

impl Format {
    pub fn bytes(self) -> usize {
        (1 + self.exponent_bits + self.fraction_bits).next_power_of_two() as usize / 8
    }

    pub fn decode(self, bits: u128) -> Real {
        let stored = self.fraction_bits + u32::from(self == X87);
        let biased = (bits >> stored) as i64 & self.all_ones();
        let negative = bits >> (stored + self.exponent_bits) & 1 == 1;
        let fraction = bits & self.fraction_mask();
        if biased == self.all_ones() {
            return if fraction == 0 { Infinite { negative } } else { Nan };
        }
        let magnitude = BigInt::from(fraction | u128::from(biased > 0) << self.fraction_bits);
        let integer = if negative { -magnitude } else { magnitude };
        Finite { negative, integer, exponent: self.least_exponent() + (biased - 1).max(0) }
    }

    /// The bits of the nearest float, ties to even; for a NaN, of the canonical one.
    pub fn encode(self, real: &Real) -> u128 {
        let (negative, magnitude, exponent) = match real {
            Nan => return self.pack(0, self.all_ones(), 1 << (self.fraction_bits - 1)),
            Infinite { negative } => return self.pack((*negative).into(), self.all_ones(), 0),
            Finite { negative, integer, exponent } => (*negative, integer.abs(), *exponent),
        };
        let precision = i64::from(self.fraction_bits) + 1;
        let mut ulp = (exponent + magnitude.bits() as i64 - precision).max(self.least_exponent());
        let mut significand = round_shifted(magnitude, ulp - exponent);
        if significand >> precision == 1 {
            (significand, ulp) = (significand / 2, ulp + 1);
        }
        let normal = significand >> self.fraction_bits == 1;
        let biased = if normal { ulp - self.least_exponent() + 1 } else { 0 };
        let fraction = if biased < self.all_ones() { significand } else { 0 };
        self.pack(negative.into(), biased.min(self.all_ones()), fraction)
    }

    pub fn round(self, real: &Real) -> Real {
        self.decode(self.encode(real))
    }

    /// A float that is often a zero, a subnormal, an extreme, an infinity or some kind of NaN, and
    /// otherwise near enough to the others for sums to round, tie and cancel.
    pub fn sample(self, rng: &mut Rng) -> u128 {
        let (top, near) = (self.all_ones(), i64::from(self.fraction_bits) / 2 + 2);
        let biased = match rng.u8(..10) {
            0 | 1 => 0,
            2 => top,
            3 => rng.choice([1, top - 1]).unwrap(),
            4 => rng.i64(0..top),
            _ => top / 2 + rng.i64(-near..=near),
        };
        let fraction = match rng.u8(..6) {
            0 | 1 => 0,
            2 => u128::MAX,
            3 => 1 << rng.u32(..self.fraction_bits),
            _ => rng.u128(..),
        };
        self.pack(rng.u128(..2), biased, fraction)
    }

    fn pack(self, sign: u128, biased: i64, fraction: u128) -> u128 {
        let mut upper = sign << self.exponent_bits | biased as u128;
        if self == X87 {
            // It alone stores the leading bit.
            upper = upper << 1 | u128::from(biased > 0);
        }
        upper << self.fraction_bits | fraction & self.fraction_mask()
    }

    fn all_ones(self) -> i64 {
        (1 << self.exponent_bits) - 1
    }

    fn fraction_mask(self) -> u128 {
        (1 << self.fraction_bits) - 1
    }

    /// That of the least subnormal.
    fn least_exponent(self) -> i64 {
        1 - self.all_ones() / 2 - i64::from(self.fraction_bits)
    }
}

/// `magnitude / 2^shift`, rounded to nearest even.
fn round_shifted(magnitude: BigInt, shift: i64) -> u128 {
    if shift <= 0 {
        return (magnitude << -shift).to_u128().unwrap();
    }
    let floor = &magnitude >> shift;
    let twice_the_rest: BigInt = (magnitude - (&floor << shift)) << 1;
    let floor = floor.to_u128().unwrap();
    match twice_the_rest.cmp(&(BigInt::from(1) << shift)) {
        Ordering::Less => floor,
        Ordering::Equal => floor + floor % 2,
        Ordering::Greater => floor + 1,
    }
}
