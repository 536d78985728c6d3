//! The one lock, for which a program with one thread pays no atomic operation.

use std::cell::{Cell, Ref, RefCell, RefMut, UnsafeCell};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Like a `Mutex`, but only a flag until [`engage`](Self::engage) is called. A thread that takes it
/// twice panics, or deadlocks once it is engaged.
pub(super) struct Lock<T> {
    engaged: AtomicBool,
    mutex: Mutex<()>,
    /// Whether a guard has the value. Only the one thread whose turn it is looks at this.
    taken: Cell<bool>,
    value: UnsafeCell<T>,
}

// SAFETY: the mutex, or the promise made to `new`, lets one thread at a time reach the cells.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    /// # Safety
    /// No two threads use the lock at once until both have seen `engage` return.
    pub(super) unsafe fn new(value: T) -> Self {
        let (engaged, taken) = (false.into(), false.into());
        Self { engaged, mutex: Mutex::new(()), taken, value: value.into() }
    }

    pub(super) fn engage(&self) {
        self.engaged.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn is_engaged(&self) -> bool {
        self.engaged.load(Relaxed)
    }

    #[inline]
    pub(super) fn lock(&self) -> Guard<'_, T> {
        Guard { turn: Some(self.take_turn()), lock: self }
    }

    #[inline]
    fn take_turn(&self) -> Turn<'_> {
        // A panic under the lock has been reported as an error; refusing later calls helps nobody.
        let lock = || self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        let mutex = self.is_engaged().then(lock);
        assert!(!self.taken.replace(true), "ripstop was called from inside itself");
        Turn { taken: &self.taken, _mutex: mutex }
    }
}

/// At most one exists for a lock.
struct Turn<'a> {
    taken: &'a Cell<bool>,
    _mutex: Option<MutexGuard<'a, ()>>,
}

impl Drop for Turn<'_> {
    #[inline]
    fn drop(&mut self) {
        self.taken.set(false);
    }
}

pub(crate) struct Guard<'a, T> {
    lock: &'a Lock<T>,
    /// `None` inside `unlocked`, and after a panic there.
    turn: Option<Turn<'a>>,
}

impl<T> Guard<'_, T> {
    /// Lets go of the lock while `work` runs.
    #[inline]
    pub(crate) fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.turn = None;
        let result = work();
        self.turn = Some(self.lock.take_turn());
        result
    }

    #[inline]
    fn value(&self) -> *mut T {
        assert!(self.turn.is_some(), "the lock was lost in a panic");
        self.lock.value.get()
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this guard has the one turn, and cannot give it up while it is borrowed.
        unsafe { &*self.value() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard has the one turn, and cannot give it up while it is borrowed.
        unsafe { &mut *self.value() }
    }
}

/// A process has one of these, inside the lock, so a reference to it proves that the lock is held.
pub(crate) struct Held(PhantomData<Cell<()>>);

impl Held {
    /// `None` after the first call.
    pub(super) fn take() -> Option<Self> {
        static TAKEN: AtomicBool = AtomicBool::new(false);
        (!TAKEN.swap(true, Relaxed)).then_some(Self(PhantomData))
    }
}

/// A part's own state: a `RefCell` that can be borrowed only while the lock is held.
#[derive(Default)]
pub(crate) struct Guarded<T>(RefCell<T>);

// SAFETY: each borrow borrows the one `Held`, which is not `Sync`, so all are on one thread.
unsafe impl<T: Send> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    #[inline]
    pub(crate) fn borrow<'a>(&'a self, _: &'a Held) -> Ref<'a, T> {
        self.0.borrow()
    }

    #[inline]
    pub(crate) fn borrow_mut<'a>(&'a self, _: &'a Held) -> RefMut<'a, T> {
        self.0.borrow_mut()
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    #[test]
    fn no_two_guards_reach_the_value() {
        // SAFETY: only this thread uses it.
        let lock = unsafe { Lock::new(0) };
        let mut first = lock.lock();
        assert!(catch_unwind(AssertUnwindSafe(|| drop(lock.lock()))).is_err());
        first.unlocked(|| *lock.lock() += 1);
        assert_eq!(*first, 1);

        assert!(catch_unwind(AssertUnwindSafe(|| first.unlocked(|| panic!()))).is_err());
        let second = lock.lock();
        assert!(catch_unwind(AssertUnwindSafe(|| *first = 2)).is_err());
        assert_eq!(*second, 1);
    }
}
