//! Equal buffers in one mapping, whose pages cost memory only once they are used.

use memmap2::{MmapMut, MmapRaw};

use crate::Error;

/// Where the first buffer starts. The kernel copies a frame to just behind the provider's header,
/// at the start of a page. On Zen 3 its `rep movsb` takes twenty times as long if the source is
/// up to 31 bytes less far into its own page.
const START: usize = 2048;

pub(super) struct Pool {
    memory: MmapRaw,
    buffer_bytes: usize,
    capacity: usize,
    /// The last one freed is the first one taken, while it is still in the cache.
    free: Vec<usize>,
}

impl Pool {
    pub fn new(buffer_bytes: usize, capacity: usize) -> Result<Self, Error> {
        let memory = MmapMut::map_anon(START + buffer_bytes * capacity).map_err(|error| {
            Error::Network(format!("cannot map the network's buffers: {error}"))
        })?;
        let free = (0..capacity).rev().collect();
        Ok(Self { memory: memory.into(), buffer_bytes, capacity, free })
    }

    pub fn buffer_bytes(&self) -> usize {
        self.buffer_bytes
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn in_use(&self) -> usize {
        self.capacity - self.free.len()
    }

    pub fn take(&mut self) -> Option<usize> {
        self.free.pop()
    }

    pub fn free(&mut self, buffer: usize) {
        self.free.push(buffer);
    }

    pub fn bytes(&self, buffer: usize) -> *mut [u8] {
        assert!(buffer < self.capacity);
        let start = self.memory.as_mut_ptr().wrapping_add(START + buffer * self.buffer_bytes);
        std::ptr::slice_from_raw_parts_mut(start, self.buffer_bytes)
    }
}
