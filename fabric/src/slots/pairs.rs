//! The buffers that two ranks pass back and forth, whatever team they meet in.
//!
//! A post hands a buffer to its reader, who owns it once it has finished the turn. Each rank knows
//! which it owns, so nothing is negotiated; one that owns none uses its ring.

use super::memory::{BUFFERS_EACH, Memory};

/// This rank's share in the buffers that it has with one other.
pub(super) struct Pair {
    /// The lower rank's buffers, and the higher one's.
    homes: [*mut u8; 2],
    buffer_bytes: usize,
    /// A bit for each buffer that this rank owns.
    owned: u8,
    /// The one that it has read last. It takes another if it can: between distant cores, writing
    /// straight over what has just been read measured a tenth slower.
    latest: u8,
    /// The one that it has last given up.
    taken: u8,
}

// SAFETY: the buffers are shared memory that belongs to no thread.
unsafe impl Send for Pair {}

impl Pair {
    pub(super) fn new(memory: &impl Memory, other: usize) -> Self {
        let me = memory.local_rank();
        let (low, high) = (me.min(other), me.max(other));
        let first = if me == low { 0 } else { BUFFERS_EACH as u8 };
        Self {
            homes: [memory.buffers(low, high), memory.buffers(high, low)],
            buffer_bytes: memory.buffer_bytes(),
            owned: ((1 << BUFFERS_EACH) - 1) << first,
            latest: first,
            taken: first,
        }
    }

    #[inline]
    pub(super) fn has_buffer(&self) -> bool {
        self.owned != 0
    }

    /// Gives up a buffer, of which it [has](Self::has_buffer) one.
    #[inline]
    pub(super) fn take(&mut self) {
        let others = self.owned & !(1 << self.latest);
        self.taken = if others == 0 { self.latest } else { others.trailing_zeros() as u8 };
        self.owned &= !(1 << self.taken);
    }

    #[inline]
    pub(super) fn taken(&self) -> u8 {
        self.taken
    }

    #[inline]
    pub(super) fn gain(&mut self, buffer: u8) {
        (self.owned, self.latest) = (self.owned | 1 << buffer, buffer);
    }

    #[inline]
    pub(super) fn address(&self, buffer: u8) -> *mut u8 {
        let (home, index) = (buffer as usize / BUFFERS_EACH, buffer as usize % BUFFERS_EACH);
        self.homes[home].wrapping_add(index * self.buffer_bytes)
    }
}
