//! Arrays that every rank of a communicator can read and write without their owners' help.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::{fmt, thread};

use bytemuck::Pod;

use super::epoch::Epoch;
use super::{Communicator, Data};
use crate::raw::{self, Sharing, Storage};
use crate::{Error, ErrorKind, Group, Result};

/// An array of `T`s on each rank, its **part**, which all ranks can access.
///
/// They do so in an [`Epoch`], which is a scope: when it ends, all its operations are complete.
/// Inside a host an operation is a copy or an atomic update. Between hosts the target carries it
/// out whenever it is inside ripstop, and always with `RIPSTOP_PROGRESS=thread`.
///
/// ```
/// use ripstop::Sum;
///
/// # let world = ripstop::init()?;
/// // A counter on rank 0 deals out tasks.
/// let mut counter = world.window::<u64>(if world.rank() == 0 { 1 } else { 0 })?;
/// let done = counter.lock_all(|epoch| {
///     let mut done = 0;
///     while epoch.fetch_and_op(1, Sum, 0, 0)? < 100 {
///         done += 1;
///     }
///     Ok(done)
/// })?;
/// assert_eq!(world.allreduce_value(done, Sum)?, 100);
/// # Ok::<(), ripstop::Error>(())
/// ```
///
/// Dropping it is a collective, like [`free`](Self::free).
pub struct Window<T> {
    raw: Owned,
    items: PhantomData<T>,
}

/// Whom a lock keeps out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// Only those who ask for an exclusive one.
    Shared,
    /// Everybody else.
    Exclusive,
}

/// A window of zeroed memory that is freed, by all its ranks together, when it is dropped.
pub(super) struct Owned(pub(super) raw::Window);

impl Owned {
    pub(super) fn new<T>(on: &Communicator, storage: Storage, len: usize) -> Result<Self> {
        // A part starts on a page, or after whole items of other parts.
        const { assert!(size_of::<T>() > 0 && align_of::<T>() <= 4096) };
        // All ranks must make the call, in which a length that is too great fails for all of them.
        let bytes = len.saturating_mul(size_of::<T>());
        // SAFETY: no memory is lent.
        unsafe { on.0.window(storage, bytes, size_of::<T>()) }.map(Self)
    }

    /// How many `T`s a rank's part holds.
    pub(super) fn len<T>(&self, rank: usize) -> Result<usize> {
        self.0.part(rank).map(|(_, bytes, _)| bytes / size_of::<T>())
    }

    fn free(self) -> Result<()> {
        let this = ManuallyDrop::new(self);
        // SAFETY: this is the last use of the window, which is read out of `this` once.
        unsafe { std::ptr::read(&this.0).free() }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if !thread::panicking() {
            // SAFETY: this is its last use. A failure has been reported by the calls that met it.
            let _ = unsafe { self.0.free() };
        }
    }
}

impl Communicator {
    /// A collective that makes a window in which this rank's part is `len` zeroes.
    pub fn window<T: Data + Pod>(&self, len: usize) -> Result<Window<T>> {
        Ok(Window { raw: Owned::new::<T>(self, Storage::Allocated, len)?, items: PhantomData })
    }
}

impl<T: Data + Pod> Window<T> {
    /// How many items a rank's part holds.
    pub fn part_len(&self, rank: usize) -> Result<usize> {
        self.raw.len::<T>(rank)
    }

    /// Names it in this rank's error messages.
    pub fn set_name(&self, name: &str) {
        self.raw.0.set_name(name);
    }

    /// A collective epoch, in which every rank may access every other. When it has ended, so have
    /// the operations of all ranks.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let mut window = world.window::<usize>(1)?;
    /// let (mine, next) = ([world.rank()], (world.rank() + 1) % world.size());
    /// window.fence(|epoch| epoch.put(&mine, next, 0))?;
    ///
    /// let mut seen = [0];
    /// window.fence(|epoch| epoch.get(&mut seen, next, 0))?;
    /// assert_eq!(seen, mine);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn fence<'env, R>(
        &mut self,
        work: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.raw.0.fence(false)?;
        Epoch::run(&self.raw.0, work, |window| window.fence(true))
    }

    /// An epoch among neighbours, in which this rank may access `targets`, and `origins` may access
    /// it. Each of them must name this rank in a call of its own.
    pub fn among<'env, R>(
        &mut self,
        origins: &Group,
        targets: &Group,
        work: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let strangers = origins.union(targets).difference(self.raw.0.group());
        if strangers.size() > 0 {
            return Err(Error::new(ErrorKind::Group, "a group has ranks that the window has not"));
        }
        self.raw.0.post(origins)?;
        self.raw.0.start(targets)?;
        Epoch::run(&self.raw.0, work, |window| window.complete().and(window.wait()))
    }

    /// An epoch in which this rank may access one target, which takes no part.
    ///
    /// ```
    /// use ripstop::Lock;
    ///
    /// # let world = ripstop::init()?;
    /// let mut best = world.window::<f64>(1)?;
    /// best.lock(0, Lock::Exclusive, |epoch| {
    ///     let mut score = [0.0];
    ///     epoch.read(&mut score, 0, 0)?;
    ///     epoch.write(&[score[0].max(0.75)], 0, 0)
    /// })?;
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn lock<'env, R>(
        &mut self,
        rank: usize,
        lock: Lock,
        work: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let sharing = if lock == Lock::Shared { Sharing::Shared } else { Sharing::Exclusive };
        self.raw.0.lock(rank, Some(sharing))?;
        Epoch::run(&self.raw.0, work, |window| window.unlock(rank))
    }

    /// An epoch in which this rank may access every rank, with a [shared](Lock::Shared) lock.
    pub fn lock_all<'env, R>(
        &mut self,
        work: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.raw.0.lock_all(true)?;
        Epoch::run(&self.raw.0, work, raw::Window::unlock_all)
    }

    /// A collective that waits until all ranks have finished with it, and gives its memory back.
    pub fn free(self) -> Result<()> {
        self.raw.free()
    }
}

impl<T> fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window").field("name", &self.raw.0.name()).finish_non_exhaustive()
    }
}
