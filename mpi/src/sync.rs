//! Locks, and whether the program needs them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

static THREADED: AtomicBool = AtomicBool::new(true);

/// Says whether several threads may be in MPI at once. If not, tables use no atomic updates.
pub(crate) fn set_threaded(threaded: bool) {
    THREADED.store(threaded, Relaxed);
}

#[inline]
pub(crate) fn is_threaded() -> bool {
    THREADED.load(Relaxed)
}

/// Locks `mutex`. A panic has been reported as an error already, and need not fail later calls.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
