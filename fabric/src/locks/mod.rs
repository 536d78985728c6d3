//! Locks that lie in shared memory, for the parts of windows. All zeroes is unlocked.
//!
//! Each names its holder, so that a waiter can say whom it waits for, and can tell if that rank has
//! died.

mod epoch;
#[cfg(all(test, loom))]
mod loom_tests;
mod ranges;

#[cfg(not(loom))]
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

pub use epoch::{EpochLock, Holder, Sharing};
#[cfg(loom)]
use loom::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
pub use ranges::{HeldRanges, RangeLocks};
