//! The floating-point environment, which belongs to the program.

use std::arch::asm;
use std::hint::black_box;

/// Runs `work` with rounding to nearest, subnormals and no traps, and then puts back the program's
/// modes and flags.
pub fn in_default_environment<T>(work: impl FnOnce() -> T) -> T {
    // The compiler moves arithmetic past the instructions that set the modes, but not past a call.
    #[inline(never)]
    fn call<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let _restore = Saved::replace_with_default();
    black_box(call(black_box(work)))
}

/// MXCSR.
#[cfg(target_arch = "x86_64")]
struct Saved(u32);

#[cfg(target_arch = "x86_64")]
impl Saved {
    fn replace_with_default() -> Self {
        const DEFAULT: u32 = 0x1f80;
        let mut saved = 0;
        // SAFETY: both words are valid, and the default is what Rust assumes.
        unsafe {
            asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut saved, in(reg) &DEFAULT, options(nostack));
        }
        Self(saved)
    }
}

#[cfg(target_arch = "x86_64")]
impl Drop for Saved {
    fn drop(&mut self) {
        // SAFETY: this thread had that value a moment ago.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &self.0, options(nostack)) };
    }
}

/// FPCR and FPSR.
#[cfg(target_arch = "aarch64")]
struct Saved(u64, u64);

#[cfg(target_arch = "aarch64")]
impl Saved {
    fn replace_with_default() -> Self {
        let (control, status);
        // SAFETY: zero is the default, which Rust assumes.
        unsafe {
            asm!("mrs {}, fpcr", "mrs {}, fpsr", "msr fpcr, xzr", out(reg) control, out(reg) status, options(nostack));
        }
        Self(control, status)
    }
}

#[cfg(target_arch = "aarch64")]
impl Drop for Saved {
    fn drop(&mut self) {
        // SAFETY: this thread had those values a moment ago.
        unsafe {
            asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) self.0, in(reg) self.1, options(nostack))
        };
    }
}
