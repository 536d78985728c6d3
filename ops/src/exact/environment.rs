//! The floating-point environment, which belongs to the program.

use std::arch::asm;

/// Runs `work` with rounding to nearest, subnormals and no traps, and then puts back the program's
/// modes and flags. `work` must reach its arithmetic through a call that is not inlined, since the
/// compiler moves arithmetic past these instructions.
pub(super) fn with_default(work: impl FnOnce()) {
    let _restore = Saved::replace_with_default();
    work();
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
