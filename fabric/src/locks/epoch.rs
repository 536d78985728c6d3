//! The lock that a program takes on one rank's part of a window.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use serde::{Deserialize, Serialize};

use super::{AtomicBool, AtomicU64};

/// In the low half of the word, above the count of shared holders.
const EXCLUSIVE: u64 = 1 << 31;

/// A lock for one writer or many readers, which never blocks.
///
/// A reader does not queue behind a waiting writer, since another reader may be waiting for it.
#[derive(Default)]
#[repr(C, align(64))]
pub struct EpochLock {
    /// The high half is the sum of the holders' ranks, which names the holder if there is one.
    word: AtomicU64,
    is_contended: AtomicBool,
}

/// Whether others may hold a lock at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sharing {
    /// Any number may, if they all share it.
    Shared,
    /// Nobody else may.
    Exclusive,
}

/// Who keeps a rank from getting a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Holder {
    /// This rank alone.
    One(usize),
    /// Several that share it.
    Several,
}

impl EpochLock {
    /// Takes it for `rank`, if it can be had now.
    #[inline]
    pub fn try_lock(&self, rank: usize, sharing: Sharing) -> Result<(), Holder> {
        let take = |word: u64| {
            obstacle(word, sharing).is_none().then(|| word.wrapping_add(share(rank, sharing)))
        };
        // Acquire: pairs with the release in `unlock`.
        let taken = self.word.fetch_update(Acquire, Relaxed, take);
        if self.is_contended() != taken.is_err() {
            self.is_contended.store(taken.is_err(), Relaxed);
        }
        taken.map(drop).map_err(holder)
    }

    /// Undoes a [`try_lock`](Self::try_lock) with the same arguments.
    #[inline]
    pub fn unlock(&self, rank: usize, sharing: Sharing) {
        self.word.fetch_sub(share(rank, sharing), Release);
    }

    /// Why [`try_lock`](Self::try_lock) would fail now.
    pub fn obstacle(&self, sharing: Sharing) -> Option<Holder> {
        obstacle(self.word.load(Relaxed), sharing)
    }

    /// Whether the latest attempt failed. A newcomer should then let that rank have its turn.
    #[inline]
    pub fn is_contended(&self) -> bool {
        self.is_contended.load(Relaxed)
    }
}

/// What a holder adds to the word.
#[inline]
fn share(rank: usize, sharing: Sharing) -> u64 {
    (rank as u64) << 32 | if sharing == Sharing::Exclusive { EXCLUSIVE } else { 1 }
}

#[inline]
fn obstacle(word: u64, sharing: Sharing) -> Option<Holder> {
    let in_the_way = if sharing == Sharing::Exclusive { u64::MAX } else { EXCLUSIVE };
    (word & in_the_way != 0).then(|| holder(word))
}

fn holder(word: u64) -> Holder {
    match u64::from(word as u32) {
        1 | EXCLUSIVE => Holder::One((word >> 32) as usize),
        _ => Holder::Several,
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::Sharing::{Exclusive, Shared};
    use super::*;

    #[test]
    fn the_last_holder_is_named() {
        let lock = EpochLock::default();
        [5, 0, 9].into_iter().for_each(|rank| lock.try_lock(rank, Shared).unwrap());
        assert_eq!(lock.try_lock(1, Exclusive), Err(Holder::Several));
        [5, 0].into_iter().for_each(|rank| lock.unlock(rank, Shared));
        assert_eq!(lock.obstacle(Exclusive), Some(Holder::One(9)));
        lock.unlock(9, Shared);
        assert!(lock.is_contended());
        lock.try_lock(0, Exclusive).unwrap();
        assert!(!lock.is_contended());
        assert_eq!(lock.try_lock(1, Shared), Err(Holder::One(0)));
    }
}
