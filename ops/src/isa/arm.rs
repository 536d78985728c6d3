//! NEON, which every 64-bit Arm CPU that runs Linux has.

use std::arch::aarch64::float32x4_t;
use std::arch::asm;
use std::mem::transmute;

use super::simd::{LINE, Routine, Simd};

pub(super) struct Neon;

impl Simd for Neon {
    type Singles = [f32; 4];
    type Halves = u64;
    const FUSES: bool = true;

    unsafe fn enable(work: impl FnOnce()) {
        work();
    }

    unsafe extern "C" fn run<R: Routine>(out: *mut u8, a: *const u8, b: *const u8, bytes: usize) {
        // SAFETY: the caller's contract is the routine's.
        unsafe { R::body::<Self>(out, a, b, bytes) }
    }

    // These two instructions are in the base architecture, unlike half-precision arithmetic.
    #[inline(always)]
    unsafe fn widen(halves: u64) -> [f32; 4] {
        let singles: float32x4_t;
        // SAFETY: a conversion between registers.
        unsafe {
            asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) singles, in(vreg) halves,
                options(pure, nomem, nostack));
        }
        // SAFETY: a vector is the array of its lanes.
        unsafe { transmute(singles) }
    }

    #[inline(always)]
    unsafe fn narrow(singles: [f32; 4]) -> u64 {
        // SAFETY: a vector is the array of its lanes.
        let singles: float32x4_t = unsafe { transmute(singles) };
        let halves;
        // SAFETY: a conversion between registers.
        unsafe {
            asm!("fcvtn {:v}.4h, {:v}.4s", lateout(vreg) halves, in(vreg) singles,
                options(pure, nomem, nostack));
        }
        halves
    }

    unsafe fn stream(to: *mut u8, from: *const u8, lines: usize) {
        for at in (0..lines * LINE).step_by(2 * size_of::<float32x4_t>()) {
            // SAFETY: both vectors lie within the caller's lines.
            unsafe {
                let [low, high] = from.add(at).cast::<[float32x4_t; 2]>().read_unaligned();
                asm!("stnp {:q}, {:q}, [{}]", in(vreg) low, in(vreg) high, in(reg) to.add(at),
                    options(nostack, preserves_flags));
            }
        }
    }
}
