//! The locks that make updates of a window's memory atomic.

use std::iter;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::AtomicU32;

const LOCKS: usize = if cfg!(loom) { 2 } else { 16 };

/// Stripes of memory take the locks in turn. One is reduced in a microsecond or two.
pub(super) const STRIPE_BYTES: usize = 16 << 10;

/// Spin locks over the stripes of some memory. A holder never waits for anything but a later one.
#[derive(Default)]
#[repr(C)]
pub struct RangeLocks([Lock; LOCKS]);

/// One more than its holder's rank.
#[derive(Default)]
#[repr(C, align(64))]
struct Lock(AtomicU32);

/// Some of those locks, until it is dropped.
#[must_use]
pub struct HeldRanges<'a> {
    locks: &'a RangeLocks,
    set: u32,
}

impl RangeLocks {
    /// Takes the locks of these bytes, which are more than none, for `rank`.
    ///
    /// `pause` is called while another rank has one, and says whether that rank is dead. Its lock
    /// is then taken over.
    #[inline(always)]
    pub fn hold(
        &self,
        bytes: Range<usize>,
        rank: usize,
        mut pause: impl FnMut(usize) -> bool,
    ) -> HeldRanges<'_> {
        let (first, last) = (bytes.start / STRIPE_BYTES, (bytes.end - 1) / STRIPE_BYTES);
        let set = stripes(first, last);
        // Everybody takes them in this one order.
        for index in members(set) {
            if !self.0[index].replace(0, rank) {
                self.0[index].wait(rank, &mut pause);
            }
        }
        HeldRanges { locks: self, set }
    }
}

/// The locks of these stripes, as bits.
#[inline(always)]
fn stripes(first: usize, last: usize) -> u32 {
    let run = (2_u64 << (last - first).min(LOCKS - 1)) - 1;
    let placed = run << (first % LOCKS);
    ((placed | placed >> LOCKS) & ((1 << LOCKS) - 1)) as u32
}

impl Lock {
    #[inline]
    fn replace(&self, word: u32, rank: usize) -> bool {
        // Acquire: pairs with the release in `HeldRanges::drop`.
        self.0.compare_exchange(word, rank as u32 + 1, Acquire, Relaxed).is_ok()
    }

    #[cold]
    fn wait(&self, rank: usize, pause: &mut dyn FnMut(usize) -> bool) {
        loop {
            let word = self.0.load(Relaxed);
            if (word == 0 || pause(word as usize - 1)) && self.replace(word, rank) {
                return;
            }
        }
    }
}

impl Drop for HeldRanges<'_> {
    #[inline]
    fn drop(&mut self) {
        members(self.set).for_each(|index| self.locks.0[index].0.store(0, Release));
    }
}

#[inline]
fn members(mut set: u32) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize % LOCKS)?;
        set &= set - 1;
        Some(lowest)
    })
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn only_the_locks_of_a_range_are_taken_and_a_dead_holder_is_replaced() {
        let (locks, free) = (RangeLocks::default(), |_| panic!("it should be free"));
        let wrapping = 15 * STRIPE_BYTES + 9..16 * STRIPE_BYTES + 1;
        std::mem::forget(locks.hold(wrapping, 3, free));
        drop(locks.hold(STRIPE_BYTES..15 * STRIPE_BYTES, 1, free));

        let mut holders = Vec::new();
        let is_dead = |holder| {
            holders.push(holder);
            true
        };
        drop(locks.hold(0..usize::MAX, 0, is_dead));
        assert_eq!(holders, [3, 3]);
        drop(locks.hold(0..usize::MAX, 0, free));
    }
}
