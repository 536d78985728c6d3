//! 16-bit floats: each sum and product is done in `f32` and rounded back to nearest even.
//!
//! The canonical NaN of `f32` narrows to that of either format.

use std::marker::PhantomData;

use bytemuck::Zeroable;
use half::f16;

use super::{Complex, Max, Min, Operation, Product};
use crate::elementwise::{Combine, lanes};
use crate::isa::Simd;

/// The operation `O` on IEEE binary16, converted by the instruction set's own means.
pub(crate) struct OnF16<O>(PhantomData<O>);

impl<O: Operation<f32>> Combine for OnF16<O> {
    const BYTES: usize = 2;

    #[inline(always)]
    unsafe fn block<S: Simd, const N: usize>(out: *mut u8, a: *const u8, b: *const u8) {
        let bytes = const { if N < size_of::<S::Halves>() { N } else { size_of::<S::Halves>() } };
        for vector in 0..N / bytes {
            let at = vector * bytes;
            let (mut left, mut right) = (S::Halves::zeroed(), S::Halves::zeroed());
            // SAFETY: the CPU has `S`, and `bytes` fits both a vector and the block from `at` on.
            unsafe {
                a.add(at).copy_to_nonoverlapping((&raw mut left).cast(), bytes);
                b.add(at).copy_to_nonoverlapping((&raw mut right).cast(), bytes);
                let (mut singles, right) = (S::widen(left), S::widen(right));
                for (left, &right) in singles.as_mut().iter_mut().zip(right.as_ref()) {
                    *left = O::apply(*left, right);
                }
                let halves = S::narrow(singles);
                out.add(at).copy_from_nonoverlapping((&raw const halves).cast(), bytes);
            }
        }
    }
}

impl Operation<Complex<f16>> for Product {
    const VECTORISES: bool = false;

    fn apply(a: Complex<f16>, b: Complex<f16>) -> Complex<f16> {
        Product::apply(a.map(f16::to_f32), b.map(f16::to_f32)).map(f16::from_f32)
    }
}

/// The operation `O` on bfloat16.
pub(crate) struct OnBf16<O>(PhantomData<O>);

const UPPER_HALF: u32 = 0xffff_0000;

impl<O: Operation<f32>> OnBf16<O> {
    /// Combines the upper halves of two words into the upper half of a third.
    #[inline(always)]
    fn upper(a: u32, b: u32) -> u32 {
        let [a, b] = [f32::from_bits(a & UPPER_HALF), f32::from_bits(b & UPPER_HALF)];
        let bits = O::apply(a, b).to_bits();
        let odd = (bits >> 16) & 1;
        bits.wrapping_add(0x7fff + odd) & UPPER_HALF
    }

    /// Two elements to a word: shifts and masks are cheaper than moving data between lanes.
    #[inline(always)]
    fn both(a: u32, b: u32) -> u32 {
        Self::upper(a, b) | Self::upper(a << 16, b << 16) >> 16
    }
}

impl<O: Operation<f32>> Combine for OnBf16<O> {
    const BYTES: usize = 2;

    #[inline(always)]
    unsafe fn block<S: Simd, const N: usize>(out: *mut u8, a: *const u8, b: *const u8) {
        // SAFETY: the caller's contract; a block of more than one element is whole words.
        unsafe {
            if const { N == 2 } {
                lanes::<u16, N>(out, a, b, |a, b| Self::both(a.into(), b.into()) as u16);
            } else {
                lanes::<u32, N>(out, a, b, Self::both);
            }
        }
    }
}

/// The bits of a 16-bit float whose infinity is `INFINITY`. Ordering needs no conversion.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Bits<const INFINITY: i16>(i16);

pub(crate) type F16Bits = Bits<0x7c00>;
pub(crate) type Bf16Bits = Bits<0x7f80>;

impl<const INFINITY: i16> Bits<INFINITY> {
    const NAN: i16 = INFINITY | INFINITY >> 1;

    #[inline(always)]
    fn choose<O: Operation<i16>>(Bits(a): Self, Bits(b): Self) -> Self {
        // Flipping a negative number's magnitude orders floats as integers, and undoes itself.
        let flip = |bits: i16| bits ^ (bits >> 15) & i16::MAX;
        let unordered = (a & i16::MAX).max(b & i16::MAX) > INFINITY;
        let chosen = flip(O::apply(flip(a), flip(b)));
        Bits(if unordered { Self::NAN } else { chosen })
    }
}

impl<const INFINITY: i16> Operation<Bits<INFINITY>> for Min {
    #[inline(always)]
    fn apply(a: Bits<INFINITY>, b: Bits<INFINITY>) -> Bits<INFINITY> {
        Bits::choose::<Min>(a, b)
    }
}

impl<const INFINITY: i16> Operation<Bits<INFINITY>> for Max {
    #[inline(always)]
    fn apply(a: Bits<INFINITY>, b: Bits<INFINITY>) -> Bits<INFINITY> {
        Bits::choose::<Max>(a, b)
    }
}
