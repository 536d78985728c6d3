//! Where slots lie in each rank's part of the host's heap.
//!
//! ```text
//! pair buffers for rank 0 | for rank 1 | ... | chunk 0 | chunk 1 | ...
//! ```
//!
//! A chunk is a ring or a row of control blocks, as its rank decides.

use std::ptr::NonNull;

use super::control::Control;
use crate::copy::LINE;
use crate::{Error, HeapRange, SharedHeap};

/// A ring outlasts its readers' own caches, so that its lines need not be won back from them.
pub(super) const CHUNK_BYTES: usize = if cfg!(loom) { 256 } else { 2 << 20 };

/// How many control blocks a chunk holds.
pub(super) const BLOCKS: u32 =
    if cfg!(loom) { 1 } else { (CHUNK_BYTES / size_of::<Control>()) as u32 };

/// How many pair buffers each rank has for each other: one is written while the other is read.
pub(super) const BUFFERS_EACH: usize = if cfg!(loom) { 1 } else { 2 };

/// The longest pair buffer: a whole turn, and room to shift it within a line. It is not a power of
/// two, so that buffers fall in different sets of a cache.
const LONGEST_BUFFER: usize = 130 << 10;

/// What a rank's pair buffers take together, at most.
const PAIR_BYTES: usize = 4 << 20;

/// Memory that the ranks of a host share.
///
/// # Safety
/// What it returns is as long as said, is zero at first, and stays in place until it is dropped.
pub unsafe trait Memory {
    fn ranks(&self) -> usize;

    fn local_rank(&self) -> usize;

    /// The length of a pair buffer.
    fn buffer_bytes(&self) -> usize;

    /// The first of the [`BUFFERS_EACH`] buffers that `owner` has for `other`.
    fn buffers(&self, owner: usize, other: usize) -> *mut u8;

    /// [`CHUNK_BYTES`] bytes.
    fn chunk(&mut self, owner: usize, chunk: u32) -> Result<NonNull<u8>, Error>;

    /// One of the [`BLOCKS`] control blocks of a chunk.
    fn block(&mut self, owner: usize, chunk: u32, index: u32) -> Result<NonNull<u8>, Error> {
        assert!(index < BLOCKS);
        // SAFETY: the chunk holds that many.
        Ok(unsafe { self.chunk(owner, chunk)?.add(index as usize * size_of::<Control>()) })
    }

    /// Lets the system have the memory of one of this rank's chunks.
    fn discard(&mut self, chunk: u32);
}

/// [`Memory`] in the host's heap, mapped chunk by chunk as it is met.
pub struct Mapped {
    heap: SharedHeap,
    buffers: HeapRange,
    buffer_bytes: usize,
    first_chunk: usize,
    chunks: Vec<Option<HeapRange>>,
}

impl Mapped {
    pub(super) fn new(heap: SharedHeap) -> Result<Self, Error> {
        let count = heap.ranks() * BUFFERS_EACH;
        let buffer_bytes = (PAIR_BYTES / count / LINE * LINE).min(LONGEST_BUFFER);
        let first_chunk = (count * buffer_bytes).next_multiple_of(SharedHeap::GRAIN);
        let buffers = heap.map(0, first_chunk)?;
        Ok(Self { heap, buffers, buffer_bytes, first_chunk, chunks: Vec::new() })
    }

    #[cold]
    fn map(&mut self, chunk: usize) -> Result<&HeapRange, Error> {
        let range = self.heap.map(self.first_chunk + chunk * CHUNK_BYTES, CHUNK_BYTES)?;
        self.chunks.resize_with(self.chunks.len().max(chunk + 1), || None);
        Ok(self.chunks[chunk].insert(range))
    }
}

// SAFETY: the ranges are as long as asked for, and none is ever unmapped before the rest.
unsafe impl Memory for Mapped {
    fn ranks(&self) -> usize {
        self.heap.ranks()
    }

    fn local_rank(&self) -> usize {
        self.heap.local_rank()
    }

    fn buffer_bytes(&self) -> usize {
        self.buffer_bytes
    }

    fn buffers(&self, owner: usize, other: usize) -> *mut u8 {
        assert!(other < self.ranks());
        self.buffers.part(owner).as_ptr().wrapping_add(other * BUFFERS_EACH * self.buffer_bytes)
    }

    #[inline]
    fn chunk(&mut self, owner: usize, chunk: u32) -> Result<NonNull<u8>, Error> {
        match self.chunks.get(chunk as usize) {
            Some(Some(range)) => Ok(range.part(owner)),
            _ => Ok(self.map(chunk as usize)?.part(owner)),
        }
    }

    fn discard(&mut self, chunk: u32) {
        if let Some(range) = &self.chunks[chunk as usize] {
            range.discard(self.local_rank());
        }
    }
}
