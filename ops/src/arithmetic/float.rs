//! `f32`, `f64` and their complex numbers.

use std::ops::{Add, Mul, Sub};

use super::{Max, Min, Operation, Product, Sum};

/// A float that the hardware computes with.
pub(crate) trait Float:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    /// Replaces any NaN with the positive quiet one that has no payload.
    fn canonical(self) -> Self;
}

macro_rules! define {
    ($float:ty, canonical_nan = $nan:literal) => {
        impl Float for $float {
            #[inline(always)]
            fn canonical(self) -> $float {
                <$float>::from_bits(if self.is_nan() { $nan } else { self.to_bits() })
            }
        }

        impl Operation<$float> for Sum {
            #[inline(always)]
            fn apply(a: $float, b: $float) -> $float {
                (a + b).canonical()
            }
        }

        impl Operation<$float> for Product {
            #[inline(always)]
            fn apply(a: $float, b: $float) -> $float {
                (a * b).canonical()
            }
        }

        // Choosing both ways round gives one value twice, except for zeros of opposite sign. There
        // `|` keeps the sign bit and `&` clears it.
        impl Operation<$float> for Min {
            #[inline(always)]
            fn apply(a: $float, b: $float) -> $float {
                let (one, other) = (if a < b { a } else { b }, if b < a { b } else { a });
                let least = one.to_bits() | other.to_bits();
                <$float>::from_bits(if a.is_nan() | b.is_nan() { $nan } else { least })
            }
        }

        impl Operation<$float> for Max {
            #[inline(always)]
            fn apply(a: $float, b: $float) -> $float {
                let (one, other) = (if a > b { a } else { b }, if b > a { b } else { a });
                let greatest = one.to_bits() & other.to_bits();
                <$float>::from_bits(if a.is_nan() | b.is_nan() { $nan } else { greatest })
            }
        }
    };
}

define!(f32, canonical_nan = 0x7fc0_0000);
define!(f64, canonical_nan = 0x7ff8_0000_0000_0000);

/// The real part, then the imaginary. Sums need no kernel of their own: they are the parts' sums.
pub(crate) type Complex<F> = [F; 2];

impl<F: Float> Operation<Complex<F>> for Product {
    #[inline(always)]
    fn apply([a, b]: Complex<F>, [c, d]: Complex<F>) -> Complex<F> {
        [(a * c - b * d).canonical(), (a * d + b * c).canonical()]
    }
}
