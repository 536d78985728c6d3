//! How much of a receiver's memory its senders may fill with eager messages.

/// What all senders to a rank share, and the bounds on each one's part of it.
const SHARED: usize = 8 << 20;
const SMALLEST_PART: usize = 128 << 10;
const LARGEST_PART: usize = 4 << 20;
/// What an unmatched message takes besides its bytes, when it is indexed.
const OVERHEAD: usize = 384;

/// Shorter messages count as this long.
const SHORT: usize = 8;

/// The eager budget, which is the same for every pair of ranks in a job. Between two jobs it is
/// that of the larger.
#[derive(Clone, Copy, Default)]
pub(super) struct Budget(usize);

impl Budget {
    pub(super) fn new(job_size: usize) -> Self {
        Self((SHARED / job_size).clamp(SMALLEST_PART, LARGEST_PART))
    }

    #[inline]
    pub(super) fn for_a_pair(self) -> usize {
        self.0
    }

    /// Credit is returned in amounts of at least this, so that it takes few packets.
    #[inline]
    pub(super) fn instalment(self) -> usize {
        self.0 / 4
    }

    /// What a message of `len` bytes takes from the budget.
    #[inline]
    pub(super) fn cost(len: usize) -> usize {
        // The next power of two, by one instruction, as short messages all count alike.
        (2 << (len.saturating_sub(1) | (SHORT - 1)).ilog2()) + OVERHEAD
    }
}
