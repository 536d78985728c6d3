//! What one call moves between a rank's memory and a file, and its conversion on the way.

use std::ops::Range;
use std::slice;

use ripstop::raw::{Buffer, Datatype};

use crate::view::Footprint;

/// Room for the longest number, however small the hint.
const LEAST_BATCH: usize = 4 << 10;

/// Which way data goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the file.
    Read,
    /// To the file.
    Write,
}

/// Byte i of the memory's packed stream belongs at position i of the footprint.
#[derive(Clone)]
pub(crate) struct Transfer {
    pub(crate) direction: Direction,
    pub(crate) memory: Memory,
    pub(crate) footprint: Footprint,
}

/// A caller's buffer. Making one is unsafe, and using it is not.
#[derive(Clone)]
pub(crate) struct Memory {
    address: *mut u8,
    count: usize,
    datatype: Datatype,
}

// SAFETY: the memory is lent to the call, whichever thread works on that.
unsafe impl Send for Memory {}
// SAFETY: likewise; one thread at a time does.
unsafe impl Sync for Memory {}

impl Memory {
    /// # Safety
    /// The buffer is lent while this is used. It is written only if it is that of a read.
    pub(crate) unsafe fn new(Buffer { address, count, datatype }: Buffer<'_>) -> Self {
        Self { address, count, datatype: datatype.clone() }
    }

    /// Bytes of its stream, as one item of a type at an address.
    pub(crate) fn part(&self, bytes: Range<usize>) -> (*mut u8, Datatype) {
        assert!(bytes.end <= self.len());
        (self.address, self.datatype.part(bytes))
    }

    /// Shows `write` these bytes of its stream: where they lie, or else packed in `room`.
    pub(crate) fn show<T>(
        &self,
        bytes: Range<usize>,
        room: &mut Vec<u8>,
        write: impl FnOnce(&[u8]) -> T,
    ) -> T {
        if let Some(start) = self.run(&bytes) {
            // SAFETY: the bytes are lent, and nothing changes them meanwhile.
            return write(unsafe { slice::from_raw_parts(start, bytes.len()) });
        }
        room.resize(bytes.len(), 0);
        // SAFETY: they are lent, and `room` has their length.
        unsafe { self.datatype.pack(self.address, bytes.start, room.as_mut_ptr(), bytes.len()) };
        write(room)
    }

    /// Has `read` fill these bytes of its stream, or as many of the first as that says.
    pub(crate) fn fill<E>(
        &self,
        bytes: Range<usize>,
        room: &mut Vec<u8>,
        read: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<usize, E> {
        if let Some(start) = self.run(&bytes) {
            // SAFETY: the bytes are lent for writing, and nothing else uses them meanwhile.
            return read(unsafe { slice::from_raw_parts_mut(start, bytes.len()) });
        }
        room.resize(bytes.len(), 0);
        let len = read(room).map(|len| len.min(bytes.len()))?;
        // SAFETY: they are lent for writing, and `room` holds that many.
        unsafe { self.datatype.unpack(self.address, bytes.start, room.as_ptr(), len) };
        Ok(len)
    }

    pub(crate) fn is_contiguous(&self) -> bool {
        self.run(&(0..0)).is_some()
    }

    /// Where these bytes of its stream start, if all of that is one run.
    fn run(&self, bytes: &Range<usize>) -> Option<*mut u8> {
        assert!(bytes.end <= self.len());
        let Self { address, count, ref datatype } = *self;
        Some(Buffer { address, count, datatype }.contiguous()?.wrapping_add(bytes.start))
    }

    fn len(&self) -> usize {
        self.count * self.datatype.size()
    }
}

/// A transfer as a series of plain ones: itself or, if it is converted, a buffer's worth at a time.
pub(crate) struct Batches {
    pub(crate) whole: Transfer,
    /// For a batch in `external32`.
    room: Option<Vec<u8>>,
    /// How many bytes of memory and of the file are done.
    done: (usize, usize),
    /// The same of the batch that is being moved; of memory, only once it is converted.
    current: (usize, usize),
    has_ended: bool,
}

impl Batches {
    pub(crate) fn plain(whole: Transfer) -> Self {
        Self { whole, room: None, done: (0, 0), current: (0, 0), has_ended: false }
    }

    pub(crate) fn converted(whole: Transfer, buffer_bytes: usize) -> Self {
        let room = vec![0; whole.footprint.len().min(buffer_bytes.max(LEAST_BATCH))];
        Self { room: Some(room), ..Self::plain(whole) }
    }

    pub(crate) fn is_converted(&self) -> bool {
        self.room.is_some()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The bytes of memory that have been moved.
    pub(crate) fn moved(&self) -> usize {
        self.done.0
    }

    /// The next batch, which is empty once all have ended.
    ///
    /// # Safety
    /// The result is used only until the next use of `self`.
    pub(crate) unsafe fn next(&mut self) -> Transfer {
        let Transfer { direction, memory, footprint } = &self.whole;
        let Some(room) = &mut self.room else {
            self.current.1 = footprint.len();
            return self.whole.clone();
        };
        let left = if self.has_ended { 0 } else { footprint.len() - self.done.1 };
        let len = room.len().min(left);
        let Memory { address, count, ref datatype } = *memory;
        self.current = match direction {
            Direction::Read => (0, len),
            // SAFETY: the memory is lent.
            Direction::Write => unsafe {
                datatype.pack_external_from(address, count, self.done.0, &mut room[..len])
            },
        };
        let (start, len) = (self.done.1, self.current.1);
        // SAFETY: the room is left alone for as long as the caller uses it.
        let memory = unsafe { Memory::new(Buffer::of_bytes(room.as_mut_ptr(), len)) };
        Transfer { direction: *direction, memory, footprint: footprint.part(start..start + len) }
    }

    /// Takes note that `moved` bytes of the latest batch have been moved.
    pub(crate) fn advance(&mut self, moved: usize) {
        let Memory { address, count, ref datatype } = self.whole.memory;
        let (in_memory, in_file) = match (&self.room, self.whole.direction) {
            (None, _) => (moved, moved),
            (Some(_), Direction::Write) => self.current,
            // SAFETY: the memory is lent for writing.
            (Some(room), Direction::Read) => unsafe {
                datatype.unpack_external_from(address, count, self.done.0, &room[..moved])
            },
        };
        self.done = (self.done.0 + in_memory, self.done.1 + in_file);
        self.has_ended |= moved < self.current.1 || self.done.1 == self.whole.footprint.len();
    }
}
