//! The fallback, which asks nothing of the CPU.

use half::f16;

use super::simd::{LINE, Routine, Simd};

pub(crate) struct Portable;

impl Simd for Portable {
    type Singles = [f32; 1];
    type Halves = f16;
    const FUSES: bool = false;

    unsafe fn enable(work: impl FnOnce()) {
        work();
    }

    unsafe extern "C" fn run<R: Routine>(out: *mut u8, a: *const u8, b: *const u8, bytes: usize) {
        // SAFETY: the caller's contract is the routine's.
        unsafe { R::body::<Self>(out, a, b, bytes) }
    }

    // The software conversions are long, and a kernel would repeat them for each lane.
    #[inline(never)]
    unsafe fn widen(half: f16) -> [f32; 1] {
        [half.to_f32_const()]
    }

    #[inline(never)]
    unsafe fn narrow([single]: [f32; 1]) -> f16 {
        f16::from_f32_const(single)
    }

    unsafe fn stream(to: *mut u8, from: *const u8, lines: usize) {
        // SAFETY: the caller vouches for both ranges, and that they are apart.
        unsafe { to.copy_from_nonoverlapping(from, lines * LINE) }
    }
}
