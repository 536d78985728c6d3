//! Two ranks take each lock in every interleaving, while loom watches what it guards for races.

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread;

use super::ranges::STRIPE_BYTES;
use super::{EpochLock, RangeLocks, Sharing};

#[derive(Default)]
struct Guarded<L>(L, UnsafeCell<u32>);

// SAFETY: whether the lock makes this true is what loom is here to check.
unsafe impl<L> Sync for Guarded<L> {}

impl<L> Guarded<L> {
    fn add(&self) {
        // SAFETY: loom checks it.
        self.1.with_mut(|value| unsafe { *value += 1 });
    }

    fn read(&self) -> u32 {
        // SAFETY: loom checks it.
        self.1.with(|value| unsafe { *value })
    }
}

/// Runs `rank` as ranks 0 and 1, which add `total` between them.
fn check<L: Default + Send + 'static>(total: u32, rank: fn(&Guarded<L>, usize)) {
    loom::model(move || {
        let shared = Arc::new(Guarded::<L>::default());
        let theirs = shared.clone();
        let other = thread::spawn(move || rank(&theirs, 1));
        rank(&shared, 0);
        other.join().unwrap();
        assert_eq!(shared.read(), total);
    });
}

fn in_epoch(shared: &Guarded<EpochLock>, rank: usize, sharing: Sharing) {
    while shared.0.try_lock(rank, sharing).is_err() {
        thread::yield_now();
    }
    match sharing {
        Sharing::Exclusive => shared.add(),
        Sharing::Shared => _ = shared.read(),
    }
    shared.0.unlock(rank, sharing);
}

#[test]
fn writers_exclude_each_other() {
    check(2, |shared, rank| in_epoch(shared, rank, Sharing::Exclusive));
}

#[test]
fn a_writer_excludes_a_reader() {
    check(1, |shared, rank| in_epoch(shared, rank, [Sharing::Shared, Sharing::Exclusive][rank]));
}

#[test]
fn ranges_that_begin_in_different_stripes_neither_race_nor_deadlock() {
    check(2, |shared: &Guarded<RangeLocks>, rank| {
        let _held = shared.0.hold(rank * STRIPE_BYTES..(rank + 2) * STRIPE_BYTES, rank, |_| {
            thread::yield_now();
            false
        });
        shared.add();
    });
}
