//! One-sided access to the memory of other ranks.

use std::sync::Arc;

use ripstop_fabric::locks::Sharing;

use crate::buffer::Buffer;
use crate::engine::Communicator;
use crate::request::{Pending, Request};
use crate::window::{self, Storage, Target, Transaction, Update};
use crate::{Group, Result};

/// Memory that the members of a communicator have opened to each other. Its calls mean what they
/// do in MPI.
///
/// Dropping it waits for nobody. The others' operations on this rank's part then fail, unless they
/// need no help from it.
pub struct Window(Arc<window::Window>);

impl Communicator {
    /// A collective that makes a window, in which this rank has `bytes` bytes and counts
    /// displacements in steps of `unit` bytes.
    ///
    /// # Safety
    /// Lent memory holds that many, and stays until the window has been freed or dropped.
    pub unsafe fn window(&self, storage: Storage, bytes: usize, unit: usize) -> Result<Window> {
        // SAFETY: the caller's promise is the same.
        unsafe { window::Window::new(&self.engine().windows, &self.inner, storage, (bytes, unit)) }
            .map(Window)
    }
}

impl Window {
    /// Its members.
    #[inline]
    pub fn group(&self) -> &Group {
        self.0.on.group()
    }

    /// This rank's number among them.
    pub fn rank(&self) -> usize {
        self.0.on.rank()
    }

    /// The start of a member's part, if this rank has it mapped; its bytes; and its unit.
    pub fn part(&self, rank: usize) -> Result<(Option<*mut u8>, usize, usize)> {
        self.0.part(rank)
    }

    /// What error messages call it; empty until it is named.
    pub fn name(&self) -> String {
        self.0.on.with_state(|state| state.summary.name.clone())
    }

    /// Names it, on this rank.
    pub fn set_name(&self, name: &str) {
        self.0.on.with_state(|state| state.summary.name = name.into());
    }

    /// Adds memory to this rank's part of a dynamic window.
    ///
    /// # Safety
    /// It stays until it has been detached, or the window has been freed or dropped.
    pub unsafe fn attach(&self, base: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.0.attach(base, bytes) }
    }

    /// Undoes an [`attach`](Self::attach).
    pub fn detach(&self, base: *const u8) -> Result<()> {
        self.0.detach(base)
    }

    /// Fails if this rank is still in an epoch, and so should not [`free`](Self::free) it.
    pub fn check_unused(&self) -> Result<()> {
        self.0.check_unused()
    }

    /// A collective that waits until no member will access it again, and gives its memory back.
    ///
    /// # Safety
    /// It is not used afterwards, whatever the result, and no other thread is using it.
    pub unsafe fn free(&self) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.0.free() }
    }

    /// Takes back the buffers of all unfinished operations. Their targets can no longer be accessed.
    pub fn withdraw(&self) {
        self.0.withdraw();
    }
}

/// Operations. Each is lent its buffers, as [the module](super) says, until a call has completed it.
impl Window {
    /// Copies `data` to the target.
    #[inline(always)]
    pub unsafe fn put(&self, data: Buffer<'_>, target: Target<'_>) -> Result<()> {
        // SAFETY: the caller lends the buffer.
        unsafe { self.0.put(data, target) }
    }

    /// Copies the target to a buffer.
    #[inline(always)]
    pub unsafe fn get(&self, into: Buffer<'_>, target: Target<'_>) -> Result<()> {
        // SAFETY: the caller lends the buffer.
        unsafe { self.0.get(into, target) }
    }

    /// An operand of up to this many bytes is free when [`update`](Self::update) returns.
    pub const LONGEST_COPIED_OPERAND: usize = crate::window::ENCLOSED_UPDATE_BYTES;

    /// Changes each element of the target atomically, and puts what it held in any `result`.
    #[inline(always)]
    pub unsafe fn update(
        &self,
        update: Update,
        operand: Buffer<'_>,
        result: Option<Buffer<'_>>,
        target: Target<'_>,
    ) -> Result<()> {
        // SAFETY: the caller lends the buffers.
        unsafe { self.0.update(Transaction { update, operand, result }, target) }
    }

    /// Puts the target, which is one value, in `result`, and replaces it by `new` if it was `expected`.
    pub unsafe fn compare_and_swap(
        &self,
        new: *const u8,
        expected: *const u8,
        result: *mut u8,
        target: Target<'_>,
    ) -> Result<()> {
        // SAFETY: the caller lends the buffers.
        unsafe { self.0.compare_and_swap([new, expected], result, target) }
    }
}

/// Synchronisation. A target of `None` is all of them.
impl Window {
    /// A request that completes when the operations so far on a target have let go of their
    /// buffers. With no target it is complete.
    pub fn request(&self, target: Option<usize>) -> Result<Request> {
        let pending = target.map(|target| self.0.release(target)).transpose()?;
        Ok(Request::new(self.0.worker(), pending.unwrap_or(Pending::Complete)))
    }

    /// A collective that completes all operations, and begins an epoch unless it `is_last`.
    #[inline]
    pub fn fence(&self, is_last: bool) -> Result<()> {
        self.0.fence(is_last)
    }

    /// Opens this rank's part to these origins, until [`wait`](Self::wait).
    pub fn post(&self, origins: &Group) -> Result<()> {
        self.0.post(origins)
    }

    /// Begins an epoch on targets that [`post`](Self::post), until [`complete`](Self::complete).
    pub fn start(&self, targets: &Group) -> Result<()> {
        self.0.start(targets)
    }

    /// Completes the operations since [`start`](Self::start), and tells their targets.
    pub fn complete(&self) -> Result<()> {
        self.0.complete()
    }

    /// Waits until all origins of the [`post`](Self::post) have completed.
    pub fn wait(&self) -> Result<()> {
        self.0.wait()
    }

    /// Does as [`wait`](Self::wait) if that would return at once, and says whether it did.
    pub fn test(&self) -> Result<bool> {
        self.0.test()
    }

    /// Begins an epoch on one target. With no `sharing`, the caller asserts that it needs no lock.
    pub fn lock(&self, target: usize, sharing: Option<Sharing>) -> Result<()> {
        self.0.lock(target, sharing)
    }

    /// Completes the operations on a target, and ends its epoch.
    pub fn unlock(&self, target: usize) -> Result<()> {
        self.0.unlock(target)
    }

    /// Begins an epoch on all targets, with shared locks if it `is_checked`.
    pub fn lock_all(&self, is_checked: bool) -> Result<()> {
        self.0.lock_all(is_checked)
    }

    /// Completes all operations, and ends the epoch of [`lock_all`](Self::lock_all).
    pub fn unlock_all(&self) -> Result<()> {
        self.0.unlock_all()
    }

    /// Completes the operations on a locked target.
    #[inline]
    pub fn flush(&self, target: Option<usize>) -> Result<()> {
        self.0.flush(target)
    }

    /// Waits until the operations on a locked target have let go of their buffers.
    #[inline]
    pub fn flush_local(&self, target: Option<usize>) -> Result<()> {
        self.0.flush_local(target)
    }

    /// Orders this rank's own loads and stores with what others do to the window.
    pub fn sync(&self) -> Result<()> {
        self.0.sync()
    }
}
