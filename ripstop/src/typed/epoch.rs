//! The operations on a window, and the scope that keeps their buffers alive.

use std::marker::PhantomData;
use std::mem;

use bytemuck::Pod;

use super::operation::Bound;
use super::{Data, Operation, data};
use crate::raw::{self, Buffer, Target, Update};
use crate::{Error, ErrorKind, Result};

/// A time in which this rank may access parts of a [`Window`](super::Window).
///
/// Each operation names a rank, and an offset in that rank's part, in items. One that lies outside
/// the part is an error, and writes nothing. Operations that overlap in one epoch leave unspecified
/// values, unless all are reads, all are atomic, or a [`flush`](Self::flush) comes between them.
///
/// A buffer cannot be read while a get may be filling it:
///
/// ```compile_fail,E0503
/// # let world = ripstop::init()?;
/// # let mut window = world.window::<u32>(1)?;
/// let mut value = [0];
/// window.fence(|epoch| {
///     epoch.get(&mut value, 0, 0)?;
///     Ok(value[0] + 1)
/// })?;
/// # Ok::<(), ripstop::Error>(())
/// ```
///
/// Nor can it be dropped:
///
/// ```compile_fail,E0597
/// # let world = ripstop::init()?;
/// # let mut window = world.window::<u32>(1)?;
/// window.fence(|epoch| {
///     let value = vec![1];
///     epoch.put(&value, 0, 0)
/// })?;
/// # Ok::<(), ripstop::Error>(())
/// ```
pub struct Epoch<'window, 'env, T> {
    window: &'window raw::Window,
    /// Invariant, so that a borrow cannot be shortened to less than the epoch.
    lifetime: PhantomData<&'env mut &'env T>,
}

/// Takes back the buffers of an epoch that has not ended well.
struct Withdrawal<'a>(&'a raw::Window);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        self.0.withdraw();
    }
}

impl<'window, 'env, T: Data + Pod> Epoch<'window, 'env, T> {
    /// Runs `work` in an epoch that has begun, and ends that even if `work` fails.
    pub(super) fn run<R>(
        window: &'window raw::Window,
        work: impl FnOnce(&Self) -> Result<R>,
        end: impl FnOnce(&raw::Window) -> Result<()>,
    ) -> Result<R> {
        let withdrawal = Withdrawal(window);
        let value = work(&Self { window, lifetime: PhantomData });
        match end(window) {
            Ok(()) => mem::forget(withdrawal),
            Err(error) => return value.and(Err(error)),
        }
        value
    }

    /// Starts to copy `data` to a rank's part.
    #[inline]
    pub fn put(&self, data: &'env [T], rank: usize, offset: usize) -> Result<()> {
        let data = bytes(data);
        // SAFETY: the slice is borrowed for `'env`, before which the epoch ends or withdraws it.
        unsafe { self.window.put(data, target(data, rank, offset)) }
    }

    /// Starts to fill `into` from a rank's part.
    #[inline]
    pub fn get(&self, into: &'env mut [T], rank: usize, offset: usize) -> Result<()> {
        let into = bytes(into as *mut [T]);
        // SAFETY: as in `put`, and any bytes are a `T`.
        unsafe { self.window.get(into, target(into, rank, offset)) }
    }

    /// Like [`put`](Self::put), but `data` is free when it returns.
    pub fn write(&self, data: &[T], rank: usize, offset: usize) -> Result<()> {
        let data = bytes(data);
        // SAFETY: the slice is borrowed until it has been released.
        self.released(rank, unsafe { self.window.put(data, target(data, rank, offset)) })
    }

    /// Like [`get`](Self::get), but `into` has been filled when it returns.
    pub fn read(&self, into: &mut [T], rank: usize, offset: usize) -> Result<()> {
        let into = bytes(into as *mut [T]);
        // SAFETY: the slice is borrowed until it has been released, and any bytes are a `T`.
        self.released(rank, unsafe { self.window.get(into, target(into, rank, offset)) })
    }

    /// Starts to combine `data` into a rank's part, each item atomically. `data` is free when it
    /// returns. The operation must be a built-in one other than [`Average`](super::Average).
    #[inline]
    pub fn accumulate<'a>(
        &self,
        data: &[T],
        operation: impl Operation<'a, T>,
        rank: usize,
        offset: usize,
    ) -> Result<()> {
        let (update, data) =
            (update(operation.bind())?, data::buffer(data.as_ptr().cast_mut(), data.len()));
        // SAFETY: a short operand is free when the call returns, and a long one is waited for.
        let started = unsafe { self.window.update(update, data, None, target(data, rank, offset)) };
        let is_lent = data.bytes() > raw::Window::LONGEST_COPIED_OPERAND;
        if is_lent { self.released(rank, started) } else { started }
    }

    /// Combines `value` into one item atomically, and gives what that held before.
    #[inline]
    pub fn fetch_and_op<'a>(
        &self,
        mut value: T,
        operation: impl Operation<'a, T>,
        rank: usize,
        offset: usize,
    ) -> Result<T> {
        let (update, mut before) = (update(operation.bind())?, T::zeroed());
        let [value, result] = [&raw mut value, &raw mut before].map(|it| data::buffer(it, 1));
        // SAFETY: both variables last until they have been released.
        let started =
            unsafe { self.window.update(update, value, Some(result), target(value, rank, offset)) };
        self.released(rank, started).map(|()| before)
    }

    /// Replaces one item by `new` if it has the bits of `expected`, atomically, and gives what it
    /// held before. An item may have up to 32 bytes.
    pub fn compare_and_swap(&self, expected: T, new: T, rank: usize, offset: usize) -> Result<T> {
        let mut before = T::zeroed();
        let result = bytes(std::ptr::slice_from_raw_parts_mut(&raw mut before, 1));
        let [new, expected] = [&new, &expected].map(|it| bytemuck::bytes_of(it).as_ptr());
        // SAFETY: each is one item, and `before` lasts until it has been released.
        let started = unsafe {
            self.window.compare_and_swap(
                new,
                expected,
                result.address,
                target(result, rank, offset),
            )
        };
        self.released(rank, started).map(|()| before)
    }

    /// Waits until the operations so far on a rank are complete there. The epoch must be a lock's.
    #[inline]
    pub fn flush(&self, rank: usize) -> Result<()> {
        self.window.flush(Some(rank))
    }

    /// Whatever the result, no operation on `rank` has its buffers afterwards.
    #[inline]
    fn released(&self, rank: usize, started: Result<()>) -> Result<()> {
        let released = self.window.request(Some(rank)).and_then(|mut request| request.wait());
        started.and(released.map(drop))
    }
}

/// Items that are only copied travel as bytes, padding and all.
#[inline]
fn bytes<T>(items: *const [T]) -> Buffer<'static> {
    Buffer::of_bytes(items.cast_mut().cast(), items.len() * size_of::<T>())
}

#[inline]
fn target(Buffer { count, datatype, .. }: Buffer<'_>, rank: usize, offset: usize) -> Target<'_> {
    Target { rank, displacement: offset.try_into().unwrap_or(isize::MAX), count, datatype }
}

#[inline]
fn update(bound: Bound<'_>) -> Result<Update> {
    match *bound.operation {
        raw::Operation::Predefined(operator) if bound.divide.is_none() => {
            Ok(Update::Reduce(operator))
        }
        _ => Err(Error::new(
            ErrorKind::Operation,
            "a window takes neither an average nor a user's operation",
        )),
    }
}
