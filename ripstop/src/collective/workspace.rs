//! Temporary memory, taken as it is needed and kept for the next call.

use crate::{Error, ErrorKind, Result};

/// Uninitialised memory that starts at a cache line, and is reached only through pointers.
#[derive(Default)]
pub(super) struct Lines(Vec<Line>);

#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "reached through pointers")] [u8; 64]);

impl Lines {
    pub(super) const ALIGNMENT: usize = align_of::<Line>();

    /// The start of at least so many bytes. What it held before may be gone.
    #[inline]
    pub(super) fn reserve(&mut self, bytes: usize) -> Result<*mut u8> {
        if bytes > self.bytes() {
            self.replace(bytes)?;
        }
        Ok(self.start())
    }

    #[inline]
    pub(super) fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<Line>()
    }

    /// It at least doubles, so that a run of longer and longer calls leaves little behind in the heap.
    #[cold]
    fn replace(&mut self, bytes: usize) -> Result<()> {
        self.0 = Vec::new();
        self.0.try_reserve_exact(bytes.next_power_of_two().div_ceil(size_of::<Line>())).map_err(
            |_| {
                let message = format_args!("there is no memory for {bytes} bytes of scratch");
                Error::new(ErrorKind::OutOfMemory, message)
            },
        )
    }
}

/// What reading a turn needs besides the call's buffers.
#[derive(Default)]
pub(super) struct Reading {
    /// Where each of the stage's sources lies.
    pub(super) sources: Vec<*const u8>,
    pub(super) partials: Lines,
}

impl Reading {
    /// Room for so many sources.
    #[inline(always)]
    pub(super) fn sources(&mut self, count: usize) -> &mut [*const u8] {
        if self.sources.len() < count {
            self.grow(count);
        }
        &mut self.sources[..count]
    }

    #[cold]
    fn grow(&mut self, count: usize) {
        self.sources.resize(count, std::ptr::null());
    }
}

// SAFETY: the sources are shared memory that belongs to no thread.
unsafe impl Send for Reading {}
