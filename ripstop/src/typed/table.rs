//! One copy of some data for all the ranks of a host.

use std::ops::Deref;
use std::ptr::NonNull;
use std::{fmt, slice};

use bytemuck::Pod;

use super::window::Owned;
use super::{Communicator, Data};
use crate::Result;
use crate::raw::Storage;

/// An array that the ranks of one host have filled together, and that all of them read in place.
///
/// ```
/// use ripstop::Locality;
///
/// # let world = ripstop::init()?;
/// let host = world.split_by(Locality::Host)?;
/// let len = if host.rank() == 0 { 1000 } else { 0 };
/// let squares = host.shared_table(len, |part: &mut [u64]| {
///     part.iter_mut().zip(0..).for_each(|(square, root)| *square = root * root);
/// })?;
/// assert_eq!(squares[12], 144);
/// # Ok::<(), ripstop::Error>(())
/// ```
///
/// Dropping it is a collective.
pub struct SharedTable<T> {
    items: NonNull<[T]>,
    _window: Owned,
}

// SAFETY: the items are `Data`, and nothing writes to them any more.
unsafe impl<T: Data> Send for SharedTable<T> {}
// SAFETY: likewise.
unsafe impl<T: Data> Sync for SharedTable<T> {}

impl Communicator {
    /// A collective among ranks of one host. Each has `fill` write its own `len` items, which are
    /// zero at first. The table is the items of all of them, in the order of their ranks.
    pub fn shared_table<T: Data + Pod>(
        &self,
        len: usize,
        fill: impl FnOnce(&mut [T]),
    ) -> Result<SharedTable<T>> {
        let window = Owned::new::<T>(self, Storage::Shared { is_contiguous: true }, len)?;
        let lengths =
            (0..self.size()).map(|rank| window.len::<T>(rank)).collect::<Result<Vec<_>>>()?;
        let first =
            window.0.part(0)?.0.and_then(NonNull::new).expect("all parts are mapped").cast::<T>();
        let before = lengths[..self.rank()].iter().sum();
        // SAFETY: these items lie in this rank's part, which nobody reads before the fence.
        fill(unsafe { slice::from_raw_parts_mut(first.add(before).as_ptr(), len) });
        window.0.fence(true)?;
        Ok(SharedTable {
            items: NonNull::slice_from_raw_parts(first, lengths.iter().sum()),
            _window: window,
        })
    }
}

impl<T> Deref for SharedTable<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the window keeps them mapped, and no rank writes to them after its fence.
        unsafe { self.items.as_ref() }
    }
}

impl<T: fmt::Debug> fmt::Debug for SharedTable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}
