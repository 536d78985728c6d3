//! AVX2 and AVX-512.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::simd::{LINE, Routine, Simd};

pub(super) fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("f16c")
}

pub(super) fn has_avx512() -> bool {
    has_avx2()
        && is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl")
}

pub(super) struct Avx2;

impl Simd for Avx2 {
    type Singles = [f32; 8];
    type Halves = __m128i;
    const FUSES: bool = true;

    #[target_feature(enable = "avx2,fma,f16c")]
    unsafe fn enable(work: impl FnOnce()) {
        work();
    }

    #[target_feature(enable = "avx2,fma,f16c")]
    unsafe extern "C" fn run<R: Routine>(out: *mut u8, a: *const u8, b: *const u8, bytes: usize) {
        // SAFETY: the caller's contract is the routine's.
        unsafe { R::body::<Self>(out, a, b, bytes) }
    }

    #[inline]
    #[target_feature(enable = "f16c")]
    unsafe fn widen(halves: __m128i) -> [f32; 8] {
        // SAFETY: a vector is the array of its lanes.
        unsafe { transmute(_mm256_cvtph_ps(halves)) }
    }

    #[inline]
    #[target_feature(enable = "f16c")]
    unsafe fn narrow(singles: [f32; 8]) -> __m128i {
        // SAFETY: a vector is the array of its lanes.
        let singles: __m256 = unsafe { transmute(singles) };
        _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(singles)
    }

    #[target_feature(enable = "avx2")]
    unsafe fn stream(to: *mut u8, from: *const u8, lines: usize) {
        for at in (0..lines * LINE).step_by(size_of::<__m256i>()) {
            // SAFETY: the vector lies within the caller's lines, whose start in `to` is aligned.
            unsafe {
                _mm256_stream_si256(to.add(at).cast(), _mm256_loadu_si256(from.add(at).cast()))
            }
        }
    }
}

pub(super) struct Avx512;

impl Simd for Avx512 {
    type Singles = [f32; 16];
    type Halves = __m256i;
    const FUSES: bool = true;

    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
    unsafe fn enable(work: impl FnOnce()) {
        work();
    }

    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
    unsafe extern "C" fn run<R: Routine>(out: *mut u8, a: *const u8, b: *const u8, bytes: usize) {
        // SAFETY: the caller's contract is the routine's.
        unsafe { R::body::<Self>(out, a, b, bytes) }
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn widen(halves: __m256i) -> [f32; 16] {
        // SAFETY: a vector is the array of its lanes.
        unsafe { transmute(_mm512_cvtph_ps(halves)) }
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn narrow(singles: [f32; 16]) -> __m256i {
        // SAFETY: a vector is the array of its lanes.
        let singles: __m512 = unsafe { transmute(singles) };
        _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(singles)
    }

    #[target_feature(enable = "avx512f")]
    unsafe fn stream(to: *mut u8, from: *const u8, lines: usize) {
        for at in (0..lines * LINE).step_by(size_of::<__m512i>()) {
            // SAFETY: the vector lies within the caller's lines, whose start in `to` is aligned.
            unsafe {
                _mm512_stream_si512(to.add(at).cast(), _mm512_loadu_si512(from.add(at).cast()))
            }
        }
    }
}
