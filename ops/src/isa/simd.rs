//! What each instruction set provides.

use bytemuck::Pod;

/// Bytes in a cache line of x86 and of most Arm servers.
pub(crate) const LINE: usize = 64;

/// A loop in plain Rust, for the compiler to vectorise in each instruction set.
pub(crate) trait Routine {
    /// Must be `#[inline(always)]`, with all that it calls, to land inside [`Simd::run`].
    ///
    /// # Safety
    /// The CPU has `S`, and the arguments are as a kernel takes them.
    unsafe fn body<S: Simd>(out: *mut u8, a: *const u8, b: *const u8, bytes: usize);
}

/// An instruction set, as a type.
///
/// # Safety
/// Every method needs a CPU that has the instruction set.
pub(crate) trait Simd {
    /// As many `f32` as one conversion handles.
    type Singles: Pod + AsRef<[f32]> + AsMut<[f32]>;
    /// The bits of as many `f16`.
    type Halves: Pod;
    /// Whether a fused multiply-add is one instruction.
    const FUSES: bool;

    /// Runs `work`, which is compiled with this instruction set if it is `#[inline(always)]`.
    unsafe fn enable(work: impl FnOnce());

    /// `R`, compiled with this instruction set enabled.
    unsafe extern "C" fn run<R: Routine>(out: *mut u8, a: *const u8, b: *const u8, bytes: usize);

    /// Converts exactly.
    unsafe fn widen(halves: Self::Halves) -> Self::Singles;

    /// Rounds to nearest even.
    unsafe fn narrow(singles: Self::Singles) -> Self::Halves;

    /// Copies whole lines past the cache. `to` is aligned to a line and apart from `from`, and
    /// [`fence`] is called before anything else touches it.
    unsafe fn stream(to: *mut u8, from: *const u8, lines: usize);
}

/// Orders streamed stores before later ones. Only x86 exempts them from its usual rules.
pub(crate) fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
