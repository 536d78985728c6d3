//! Shared memory that a host's ranks make as they need it.
//!
//! It is the rest of the file that holds their message rings. The file is sparse, and a range has
//! the same place in it for every rank, so ranks need not agree on when to grow it.

use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::Arc;

use memmap2::{MmapRaw, UncheckedAdvice};

use super::arenas::Arenas;
use super::linux::{self, failure};
use crate::Error;

/// An address space for each rank of this host, which all of them can map parts of.
pub struct SharedHeap {
    file: Arc<OwnedFd>,
    start: u64,
    ranks: usize,
    local_rank: usize,
}

/// The same range of every local rank's heap. It is zero at first, and takes memory only where it
/// has been touched.
pub struct HeapRange {
    mapping: MmapRaw,
    len: usize,
}

impl SharedHeap {
    /// Offsets and lengths are multiples of this, which is whole pages on every system.
    pub const GRAIN: usize = 64 << 10;

    pub(super) fn new(file: OwnedFd, start: usize, ranks: usize, local_rank: usize) -> Self {
        Self { file: file.into(), start: start as u64, ranks, local_rank }
    }

    pub(crate) fn arenas(&self) -> Arenas {
        Arenas::new(self.file.clone(), self.local_rank)
    }

    /// How many ranks the host has.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// This rank's number among them.
    pub fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// Maps `len` bytes from `offset` on. Ranks must cut the heap into the same ranges.
    pub fn map(&self, offset: usize, len: usize) -> Result<HeapRange, Error> {
        assert!(offset.is_multiple_of(Self::GRAIN) && len.is_multiple_of(Self::GRAIN));
        let start = self.start + (offset * self.ranks) as u64;
        let mapping = linux::map_more(&self.file, start, len * self.ranks);
        let no_room = |cause| Error::OutOfMemory(failure("grow", cause).to_string());
        Ok(HeapRange { mapping: mapping.map_err(no_room)?, len })
    }
}

impl HeapRange {
    /// Where a rank's part begins. It is mapped until the range is dropped.
    #[inline]
    pub fn part(&self, local_rank: usize) -> NonNull<u8> {
        let offset = local_rank * self.len;
        assert!(offset < self.mapping.len());
        NonNull::new(self.mapping.as_mut_ptr().wrapping_add(offset)).expect("a mapping is not null")
    }

    /// Gives the memory of a rank's part back to the system, which makes it zero again.
    pub(crate) fn discard(&self, local_rank: usize) {
        // SAFETY: the mapping is reached only through raw pointers. If this fails, the part merely
        // keeps its memory.
        _ = unsafe {
            let (advice, offset) = (UncheckedAdvice::Remove, local_rank * self.len);
            self.mapping.unchecked_advise_range(advice, offset, self.len)
        };
    }
}
