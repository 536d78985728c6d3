//! The one reduction loop.
//!
//! It moves in *blocks* of a constant size, each read whole before any of it is written. So the
//! output may be an operand, and the compiler can turn a block into vector instructions with no
//! test for overlap. Blocks are two cache lines long; what remains takes at most one block of each
//! smaller power of two, so the tail is the same code as the body and never reaches past the end.

use std::arch::asm;
use std::mem::MaybeUninit;

use crate::isa::{LINE, Routine, Simd};

/// The longest block: enough vectors to hide the cost of looping.
pub(crate) const VECTOR_STEP: usize = 2 * LINE;

/// An operation on one type of element.
pub(crate) trait Combine {
    /// The size of an element: a power of two.
    const BYTES: usize;
    /// The size of the longest block. Operations that gain nothing from vectors ask for less.
    const STEP: usize = VECTOR_STEP;

    /// Combines `N` bytes, a whole number of elements.
    ///
    /// # Safety
    /// As for [`Routine::body`].
    unsafe fn block<S: Simd, const N: usize>(out: *mut u8, a: *const u8, b: *const u8);
}

impl<C: Combine> Routine for C {
    #[inline(always)]
    unsafe fn body<S: Simd>(out: *mut u8, a: *const u8, b: *const u8, bytes: usize) {
        let mut rest = Rest { out, a, b, bytes };
        // SAFETY: the caller's contract.
        unsafe {
            if rest.bytes >= LINE {
                rest.take::<C, S, 128>();
                rest.take::<C, S, 64>();
                if rest.bytes == 0 {
                    return;
                }
            }
            rest.take::<C, S, 32>();
            rest.take::<C, S, 16>();
            rest.take::<C, S, 8>();
            rest.take::<C, S, 4>();
            rest.take::<C, S, 2>();
            rest.take::<C, S, 1>();
        }
    }
}

/// The part of the buffers that is still to do.
struct Rest {
    out: *mut u8,
    a: *const u8,
    b: *const u8,
    bytes: usize,
}

impl Rest {
    /// Combines as many blocks of `N` bytes as fit, given that no longer block does.
    ///
    /// # Safety
    /// As for [`Routine::body`].
    #[inline(always)]
    unsafe fn take<C: Combine, S: Simd, const N: usize>(&mut self) {
        if const { C::BYTES <= N && N <= C::STEP } {
            while self.bytes >= N {
                // SAFETY: each buffer has `N` bytes left.
                unsafe {
                    C::block::<S, N>(self.out, self.a, self.b);
                    (self.out, self.a, self.b) = (self.out.add(N), self.a.add(N), self.b.add(N));
                }
                self.bytes -= N;
                if N < C::STEP {
                    break;
                }
                // An opaque statement stops the compiler from vectorising across blocks as well,
                // which it does with shuffles, and tests for overlap that in-place calls fail.
                // SAFETY: there is no instruction.
                unsafe { asm!("", options(nomem, nostack, preserves_flags)) };
            }
        }
    }
}

/// A block in which each `T` of the output is `combine` of the operands' at the same place.
///
/// # Safety
/// Each pointer is valid for `N` bytes, a multiple of `T`'s size, and any bits are a valid `T`.
#[inline(always)]
pub(crate) unsafe fn lanes<T: Copy, const N: usize>(
    out: *mut u8,
    a: *const u8,
    b: *const u8,
    combine: impl Fn(T, T) -> T,
) {
    let mut block = MaybeUninit::<[u8; N]>::uninit();
    let (results, a, b) = (block.as_mut_ptr().cast::<T>(), a.cast::<T>(), b.cast::<T>());
    // SAFETY: every access lies within `N` bytes, and none assumes alignment.
    unsafe {
        for lane in 0..N / size_of::<T>() {
            let result = combine(a.add(lane).read_unaligned(), b.add(lane).read_unaligned());
            results.add(lane).write_unaligned(result);
        }
        out.copy_from_nonoverlapping(results.cast(), N);
    }
}
