//! Copying between memory that another core has just used and memory of this one's.
//!
//! The C library does not know where the lines are. On those that another core holds, x86's
//! `rep movsb` takes several times as long as a vector loop on Zen 3, and two thirds as long on
//! Zen 5. So the two are timed against each other.

use std::ptr;

/// Below this many bytes the C library uses plain vector moves too.
const LONG: usize = 1024;
/// From this many bytes, moving one more line costs less than shifting all the others.
const SKEWED: usize = 4096;
pub(crate) const LINE: usize = 64;

/// Where copied bytes should end up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stores {
    /// In this core's cache.
    Cached,
    /// There too, over lines that another core has read.
    Shared,
    /// In memory, without first fetching the lines that they replace.
    Streaming,
}

/// The length of some bytes, and how far into a cache line a copy of them should start.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub(crate) len: usize,
    pub(crate) skew: usize,
}

impl Extent {
    #[inline]
    pub(crate) fn aligned(len: usize) -> Self {
        Self { len, skew: 0 }
    }

    /// A long copy is faster between addresses that are equally far into their lines. Ranks
    /// allocate alike, so the place that suits the source mostly suits the final destination too.
    #[inline]
    pub(crate) fn like(source: *const u8, len: usize) -> Self {
        Self { len, skew: if len < SKEWED { 0 } else { source.addr() % LINE } }
    }
}

/// # Safety
/// `from` holds `len` bytes, `to` has room for them, and the two do not overlap.
#[inline(always)]
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, len: usize, stores: Stores) {
    // SAFETY: the caller's promise is the one needed, and `copy_long` gets a long copy.
    unsafe {
        // One or two numbers, the commonest message of all, are not worth a call.
        if (8..=16).contains(&len) {
            ptr::copy_nonoverlapping(from, to, 8);
            ptr::copy_nonoverlapping(from.add(len - 8), to.add(len - 8), 8);
        } else if len < LONG {
            ptr::copy_nonoverlapping(from, to, len)
        } else {
            copy_long(from, to, len, stores)
        }
    }
}

/// Starts fetching the line at `address`. Any address is harmless.
#[inline]
pub fn prepare_to_read(address: *const u8) {
    // SAFETY: a prefetch changes no state and cannot fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    // SAFETY: a prefetch changes no state and cannot fault.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Starts fetching the line at `address` for writing. Any address is harmless.
#[inline]
pub fn prepare_to_write(address: *const u8) {
    // SAFETY: a prefetch changes no state and cannot fault. CPUs without this one ignore it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    // SAFETY: a prefetch changes no state and cannot fault.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize, _: Stores) {
    // SAFETY: as for `copy`.
    unsafe { ptr::copy_nonoverlapping(from, to, len) }
}

#[cfg(target_arch = "x86_64")]
#[inline(never)]
unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize, stores: Stores) {
    // SAFETY: as for `copy`; the loops run only where AVX does.
    unsafe {
        match stores {
            _ if !is_x86_feature_detected!("avx") => ptr::copy_nonoverlapping(from, to, len),
            Stores::Streaming => avx::copy::<true>(from, to, len),
            _ if len < string::SHORTEST => avx::copy::<false>(from, to, len),
            _ => in_the_faster_way(stores, len, |uses_string| match uses_string {
                true => string::copy(from, to, len),
                false => avx::copy::<false>(from, to, len),
            }),
        }
    }
}

/// Tells `copy` whether to use the string instruction.
#[cfg(target_arch = "x86_64")]
#[inline]
fn in_the_faster_way(stores: Stores, len: usize, copy: impl FnOnce(bool)) {
    use std::cell::RefCell;

    use crate::contest::Contest;

    thread_local! {
        /// For copies out of shared memory, and into it. A thread has its own core's to time.
        static CONTESTS: RefCell<[Contest<{ 512 << 10 }>; 2]> =
            const { RefCell::new([Contest::new(), Contest::new()]) };
    }
    CONTESTS.with_borrow_mut(|contests| {
        let contest = &mut contests[usize::from(stores == Stores::Shared)];
        let began = contest.begin(len);
        copy(contest.uses_second());
        if let Some(began) = began {
            contest.end(began.elapsed().as_nanos() as f32, len);
        }
    });
}

#[cfg(target_arch = "x86_64")]
mod string {
    /// Below this many bytes, starting the instruction costs more than it saves.
    pub(super) const SHORTEST: usize = 4096;

    /// # Safety
    /// As for [`super::copy`].
    #[inline(always)]
    pub(super) unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: it moves exactly these bytes. Its stores are ordered before all later ones.
        unsafe {
            std::arch::asm!(
                "rep movsb",
                inout("rsi") from => _, inout("rdi") to => _, inout("rcx") len => _,
                options(nostack, preserves_flags),
            );
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx {
    use std::arch::x86_64::{__m256i, _mm_sfence, _mm256_stream_si256};

    use super::LINE;

    type Line = [__m256i; 2];
    /// How far ahead of the stores their lines are asked for.
    const AHEAD: usize = 512;

    /// # Safety
    /// As for [`super::copy`], and `len` is at least a line.
    #[target_feature(enable = "avx")]
    pub(super) unsafe fn copy<const STREAMING: bool>(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: every line moved starts at `len - LINE` or before, and streamed ones are aligned.
        unsafe {
            let load = |at| from.add(at).cast::<Line>().read_unaligned();
            let store = |at| to.add(at).cast::<Line>().write_unaligned(load(at));
            let mut at = to.addr().wrapping_neg() % LINE;
            if at > 0 {
                store(0);
            }
            while at + LINE <= len {
                if STREAMING {
                    let [low, high] = load(at);
                    _mm256_stream_si256(to.add(at).cast(), low);
                    _mm256_stream_si256(to.add(at + LINE / 2).cast(), high);
                } else {
                    super::prepare_to_write(to.add((at + AHEAD).min(len - 1)));
                    store(at);
                }
                at += LINE;
            }
            if STREAMING {
                // Streaming stores are not ordered before a later release store without it.
                _mm_sfence();
            }
            if at < len {
                store(len - LINE);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_alignment_and_tail_is_copied_and_nothing_else() {
        let source: Vec<u8> = (0..5 * LONG).map(|at| 1 + (at % 251) as u8).collect();
        // Enough long copies that both ways of making them get a trial.
        let lengths = (0..20).chain(LONG - 1..LONG + 65).chain(4 * LONG - 1..4 * LONG + 20);
        for stores in [Stores::Cached, Stores::Shared, Stores::Streaming] {
            for (start, len) in (0..LINE).flat_map(|at| lengths.clone().map(move |len| (at, len))) {
                let (mut got, mut wanted) = (vec![0; source.len()], vec![0; source.len()]);
                wanted[start..][..len].copy_from_slice(&source[3..][..len]);
                // SAFETY: both ranges lie in their vectors.
                unsafe { copy(source[3..].as_ptr(), got[start..].as_mut_ptr(), len, stores) };
                assert!(got == wanted, "{len} bytes at {start}, {stores:?}");
            }
        }
    }
}
