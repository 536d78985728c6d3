//! What each operation does to a pair of elements.
//!
//! An operation is a marker type, such as [`Sum`], that implements [`Operation`] for each type it
//! applies to. The definitions have no branches that survive optimisation, so that they vectorise.

mod float;
mod half;
mod integer;
mod pair;
pub(crate) mod wide;

use std::marker::PhantomData;

pub(crate) use self::half::{Bf16Bits, F16Bits, OnBf16, OnF16};
pub(crate) use float::Complex;
pub(crate) use pair::Pair;

use crate::elementwise::{Combine, VECTOR_STEP, lanes};
use crate::isa::Simd;

/// An operation on elements of type `T`, for which any bits must be valid.
pub(crate) trait Operation<T> {
    /// Whether vector instructions help.
    const VECTORISES: bool = true;

    fn apply(a: T, b: T) -> T;
}

pub(crate) struct Sum;
pub(crate) struct Product;
pub(crate) struct Min;
pub(crate) struct Max;
pub(crate) struct And;
pub(crate) struct Or;
pub(crate) struct Xor;
pub(crate) struct BitAnd;
pub(crate) struct BitOr;
pub(crate) struct BitXor;

/// The operation `O` on elements of type `T`.
pub(crate) struct On<O, T>(PhantomData<(O, T)>);

impl<O: Operation<T>, T: Copy> Combine for On<O, T> {
    const BYTES: usize = size_of::<T>();
    const STEP: usize = if O::VECTORISES { VECTOR_STEP } else { size_of::<T>() };

    #[inline(always)]
    unsafe fn block<S: Simd, const N: usize>(out: *mut u8, a: *const u8, b: *const u8) {
        // SAFETY: the caller's contract, and that of `Operation`.
        unsafe { lanes::<T, N>(out, a, b, O::apply) }
    }
}
