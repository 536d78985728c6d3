//! Where the parts of a window lie.

use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use ripstop_fabric::locks::{EpochLock, RangeLocks};
use ripstop_fabric::{Allotment, Mapping};

use crate::datatype::Datatype;
use crate::{Error, ErrorKind, Result};

/// One member's memory, as this rank knows it.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub(super) bytes: usize,
    /// The bytes that one step of a displacement covers.
    pub(super) unit: usize,
    pub(super) near: Option<Near>,
}

/// A part that this rank can reach by itself, for as long as its window's [`Memory`] lives.
#[derive(Clone, Copy)]
pub(super) struct Near {
    /// An exposed address; 0 if the offsets are themselves addresses.
    base: usize,
    locks: NonNull<Locks>,
}

// SAFETY: the locks are atomics, and belong to no thread.
unsafe impl Send for Near {}
// SAFETY: likewise.
unsafe impl Sync for Near {}

#[derive(Default)]
#[repr(C)]
pub(super) struct Locks {
    pub(super) epoch: EpochLock,
    pub(super) ranges: RangeLocks,
}

/// What keeps a window's near parts in place.
pub(super) enum Memory {
    /// The program has the data.
    Lent { _locks: Arc<Locks> },
    /// The locks of all near parts, and then the parts. One rank of the host has the allotment.
    Mapped { _mapping: Mapping, allotment: Option<Allotment> },
}

/// The places of a host's parts in their mapping.
pub(super) struct Arrangement {
    offsets: Vec<usize>,
    pub(super) bytes: usize,
}

impl Near {
    /// # Safety
    /// The result is not used once `locks` has been dropped.
    pub(super) unsafe fn lent(base: *mut u8, locks: &Locks) -> Self {
        Self { base: base.expose_provenance(), locks: locks.into() }
    }

    #[inline]
    pub(super) fn at(self, offset: isize) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.base.wrapping_add_signed(offset))
    }

    #[inline]
    pub(super) fn locks(&self) -> &Locks {
        // SAFETY: whoever made this keeps the locks alive.
        unsafe { self.locks.as_ref() }
    }
}

impl Arrangement {
    /// Unless they must touch, parts begin on pages of their own, which so go to their owners' NUMA
    /// nodes.
    pub(super) fn new(sizes: &[usize], must_touch: bool) -> Result<Self> {
        let page = rustix::param::page_size();
        let mut bytes = (sizes.len() * size_of::<Locks>()).next_multiple_of(page);
        let place = |&size: &usize| {
            let offset = bytes.checked_next_multiple_of(if must_touch { 1 } else { page })?;
            bytes = offset.checked_add(size)?;
            Some(offset)
        };
        let too_many = || Error::new(ErrorKind::OutOfMemory, "the sizes add up to over 2^64 bytes");
        let offsets = sizes.iter().map(place).collect::<Option<_>>().ok_or_else(too_many)?;
        Ok(Self { offsets, bytes })
    }

    /// # Safety
    /// `mapping` has this arrangement's length, was zero at first, and outlives all use of the result.
    pub(super) unsafe fn parts(&self, mapping: &Mapping) -> impl Iterator<Item = Near> {
        let start = NonNull::new(mapping.start()).expect("a mapping is not null");
        self.offsets.iter().enumerate().map(move |(index, offset)| Near {
            base: start.as_ptr().expose_provenance() + offset,
            // SAFETY: the mapping begins with locks for each part.
            locks: unsafe { start.cast::<Locks>().add(index) },
        })
    }
}

/// The offsets between which the data of `count` items at `offset` lies, unless one is negative.
#[inline(always)]
pub(super) fn hull(offset: isize, count: usize, datatype: &Datatype) -> Option<Range<usize>> {
    let last = isize::try_from(count.checked_sub(1)?).ok()?.checked_mul(datatype.extent())?;
    let first = offset.checked_add(datatype.true_lower_bound())?;
    let end = first.checked_add(last.max(0))?.checked_add(datatype.true_extent())?;
    Some(usize::try_from(first.checked_add(last.min(0))?).ok()?..end as usize)
}
