//! Writing past the cache.

use crate::isa::LINE;

/// How a result is written to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    /// Through the cache, where the next reader finds it.
    Cached,
    /// Past the cache, which saves fetching lines only to overwrite them. A call that streams
    /// ends with a fence, so a later release store publishes its result as usual.
    Streaming,
}

/// An instruction set's [`stream`](crate::isa::Simd::stream).
#[derive(Clone, Copy, Debug)]
pub(crate) struct Streamer(pub(crate) unsafe fn(to: *mut u8, from: *const u8, lines: usize));

impl Streamer {
    /// Streams the whole lines of `to`, and copies its ragged ends in the usual way.
    ///
    /// # Safety
    /// Both ranges are valid and apart, and [`crate::isa::fence`] follows before any use of `to`.
    pub(crate) unsafe fn copy(self, to: *mut u8, from: *const u8, bytes: usize) {
        let head = bytes_to_line(to).min(bytes);
        let lines = (bytes - head) / LINE;
        let tail = head + lines * LINE;
        // SAFETY: the three parts tile the ranges, and the middle one starts on a line. A streamer
        // is made only for an instruction set that the CPU has.
        unsafe {
            if head > 0 {
                to.copy_from_nonoverlapping(from, head);
            }
            (self.0)(to.add(head), from.add(head), lines);
            if tail < bytes {
                to.add(tail).copy_from_nonoverlapping(from.add(tail), bytes - tail);
            }
        }
    }
}

/// How far `address` lies before the start of a line.
pub(crate) fn bytes_to_line(address: *const u8) -> usize {
    address.addr().wrapping_neg() % LINE
}
