//! A lock that a program with one thread does not pay for.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Like a `Mutex`, but skipped until [`engage`](Self::engage) is called. Engaged or not, a thread
/// must not take it twice.
pub(crate) struct Lock<T> {
    engaged: AtomicBool,
    mutex: Mutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: the mutex, or the promise made to `new`, gives one thread at a time the value.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    /// # Safety
    /// No two threads use the lock at once until both have seen `engage` return.
    pub(super) unsafe fn new(value: T) -> Self {
        Self { engaged: false.into(), mutex: Mutex::new(()), value: value.into() }
    }

    pub(super) fn engage(&self) {
        self.engaged.store(true, Relaxed);
    }

    #[inline(always)]
    pub(super) fn is_engaged(&self) -> bool {
        self.engaged.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> Guard<'_, T> {
        Guard { held: self.acquire(), lock: self }
    }

    #[inline(always)]
    fn acquire(&self) -> Option<MutexGuard<'_, ()>> {
        // A panic under the lock has been reported as an error; refusing later calls helps nobody.
        self.is_engaged().then(|| self.mutex.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub(crate) struct Guard<'a, T> {
    lock: &'a Lock<T>,
    held: Option<MutexGuard<'a, ()>>,
}

impl<T> Guard<'_, T> {
    /// Lets go of the lock while `work` runs.
    #[inline]
    pub(crate) fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.held = None;
        let result = work();
        self.held = self.lock.acquire();
        result
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard that is not inside `unlocked`.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard that is not inside `unlocked`.
        unsafe { &mut *self.lock.value.get() }
    }
}
