//! A queue of packets from one rank to another, in memory that both map.
//!
//! A packet takes one *cell* of two cache lines. The first line holds the flag that publishes the
//! packet, its frame and 32 bytes of payload. A payload too long for the cell goes in the *ring*,
//! where both ends work out its place from its extent. Every word has one writer, and a packet
//! exists only once its flag is stored, so a writer that dies at any point blocks nobody.

use std::slice;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{AtomicU64, Frame};
use crate::copy::{Extent, LINE, prepare_to_read, prepare_to_write};

/// The bytes of a cell, flag included.
pub(crate) const CELL: usize = 128;
/// Where a cell's frame words and its payload start.
const WORDS_AT: usize = 8;
const PAYLOAD_AT: usize = 32;
/// The longest payload that travels in its cell.
const INLINE: usize = CELL - PAYLOAD_AT;

/// Where a flag's fields start, in bits.
const LEN_AT: u32 = 32;
const SKEW_AT: u32 = 56;
const LAP_AT: u32 = 62;

/// How many cells ahead each end fetches. In a burst, each miss would otherwise hold up the next.
const AHEAD: u32 = 3;
/// The most bytes of the ring that a writer fetches for one packet. Longer copies fetch their own.
const PREPARED: usize = 1024;

/// The memory of a channel: a power of two of cells, then the ring, all zero at first.
pub(crate) trait Memory {
    fn cells(&self) -> u32;
    fn ring_bytes(&self) -> u32;
    /// The first word of a cell. From its top: the lap, the payload's extent, the frame's label.
    fn flag(&self, cell: u32) -> &AtomicU64;
    /// The reader's [`Position`].
    fn read_up_to(&self) -> &AtomicU64;
    /// The address of `len` bytes, `offset` from the first cell, that are about to be read.
    fn to_read(&self, offset: usize, len: usize) -> *const u8;
    /// Likewise, about to be written.
    fn to_write(&self, offset: usize, len: usize) -> *mut u8;
}

/// The cells and ring bytes that one end has passed. Both counts wrap.
#[derive(Clone, Copy, Default)]
struct Position {
    cells: u32,
    bytes: u32,
}

/// One end's place in the channel.
#[derive(Clone, Copy, Default)]
struct Cursor {
    passed: Position,
    ring_offset: u32,
}

impl Cursor {
    #[inline]
    fn cell(&self, memory: &impl Memory) -> u32 {
        self.passed.cells & (memory.cells() - 1)
    }

    #[inline]
    fn cell_ahead(&self, memory: &impl Memory) -> *const u8 {
        let cell = self.passed.cells.wrapping_add(AHEAD) & (memory.cells() - 1);
        std::ptr::from_ref(memory.flag(cell)).cast()
    }

    /// Tells this use of the cell from the one before, and from zeroed memory.
    #[inline]
    fn lap(&self, memory: &impl Memory) -> u64 {
        1 + u64::from(self.passed.cells & memory.cells() != 0)
    }

    /// Where the next packet's payload of `len` bytes lies, and the cursor after that packet.
    #[inline(always)]
    fn step(mut self, memory: &impl Memory, len: usize) -> (usize, Cursor) {
        let mut payload = self.cell(memory) as usize * CELL + PAYLOAD_AT;
        if len > INLINE {
            let room = len.next_multiple_of(LINE) as u32;
            let mut skipped = 0;
            if self.ring_offset + room > memory.ring_bytes() {
                skipped = memory.ring_bytes() - self.ring_offset;
                self.ring_offset = 0;
            }
            payload = memory.cells() as usize * CELL + self.ring_offset as usize;
            self.ring_offset += room;
            self.passed.bytes = self.passed.bytes.wrapping_add(skipped + room);
        }
        self.passed.cells = self.passed.cells.wrapping_add(1);
        (payload, self)
    }
}

/// The longest payload for a ring of this size: wherever an empty ring stands, one fits.
pub(crate) fn payload_limit(ring_bytes: u32) -> usize {
    ring_bytes as usize / 2 / LINE * LINE
}

/// The sending end.
pub(crate) struct Writer<M> {
    memory: M,
    cursor: Cursor,
    /// Where the reader was when last looked at, which is only when the channel seems full.
    reader: Position,
}

impl<M: Memory> Writer<M> {
    pub(crate) fn new(memory: M) -> Self {
        Self { memory, cursor: Cursor::default(), reader: Position::default() }
    }

    /// Sends a packet whose payload `fill` writes, if there is room for it.
    #[inline(always)]
    pub(crate) fn try_write(
        &mut self,
        frame: Frame,
        Extent { len, skew }: Extent,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        assert!(skew + len <= payload_limit(self.memory.ring_bytes()));
        let (room, after) = self.cursor.step(&self.memory, skew + len);
        if !self.has_room_up_to(after.passed) {
            self.look_at_reader();
            if !self.has_room_up_to(after.passed) {
                return false;
            }
        }
        let cell = self.cursor.cell(&self.memory);
        // SAFETY: both ranges lie in the channel, the reader is past their last use, and it does
        // not look at them again before the flag is stored. Cells are aligned for words.
        unsafe {
            fill(slice::from_raw_parts_mut(self.memory.to_write(room + skew, len), len));
            let words =
                self.memory.to_write(cell as usize * CELL + WORDS_AT, size_of::<[u64; 3]>());
            words.cast::<[u64; 3]>().write(frame.words);
        }
        let extent = (skew as u64) << SKEW_AT | (len as u64) << LEN_AT;
        let flag = self.cursor.lap(&self.memory) << LAP_AT | extent | u64::from(frame.label);
        // Release: pairs with the load in `Reader::read`.
        self.memory.flag(cell).store(flag, Release);
        self.cursor = after;
        prepare_to_write(after.cell_ahead(&self.memory));
        if skew + len > INLINE {
            self.prepare_ring(len);
        }
        true
    }

    /// Starts winning back the lines for a later packet, if it is as long as the last.
    #[inline(never)]
    fn prepare_ring(&self, len: usize) {
        let len = len.min(PREPARED).next_multiple_of(LINE);
        let cells = std::ptr::from_ref(self.memory.flag(0)).cast::<u8>();
        let ring = cells.wrapping_add(self.memory.cells() as usize * CELL);
        let first = self.cursor.ring_offset as usize + (AHEAD as usize - 1) * len;
        let end = (first + len).min(self.memory.ring_bytes() as usize);
        (first..end).step_by(LINE).for_each(|at| prepare_to_write(ring.wrapping_add(at)));
    }

    /// How many packets it has sent. The count wraps.
    pub(crate) fn packets(&self) -> u32 {
        self.cursor.passed.cells
    }

    /// Whether the reader is done with so many packets, and with whatever they refer to.
    pub(crate) fn has_been_read(&mut self, packets: u32) -> bool {
        let sent = self.packets();
        let is_past =
            |reader: Position| sent.wrapping_sub(reader.cells) <= sent.wrapping_sub(packets);
        is_past(self.reader) || {
            self.look_at_reader();
            is_past(self.reader)
        }
    }

    #[inline]
    fn look_at_reader(&mut self) {
        // Acquire: pairs with the store in `Reader::read`, whose reads are then over.
        let word = self.memory.read_up_to().load(Acquire);
        self.reader = Position { cells: word as u32, bytes: (word >> 32) as u32 };
    }

    #[inline]
    fn has_room_up_to(&self, end: Position) -> bool {
        end.cells.wrapping_sub(self.reader.cells) <= self.memory.cells()
            && end.bytes.wrapping_sub(self.reader.bytes) <= self.memory.ring_bytes()
    }
}

/// The receiving end.
pub(crate) struct Reader<M> {
    memory: M,
    cursor: Cursor,
}

/// A packet claims to be longer than its channel allows.
#[derive(Debug)]
pub(crate) struct Oversized;

impl<M: Memory> Reader<M> {
    pub(crate) fn new(memory: M) -> Self {
        Self { memory, cursor: Cursor::default() }
    }

    /// Whether a packet is waiting.
    #[inline]
    pub(crate) fn is_ready(&self) -> bool {
        // Relaxed: `read` loads the flag again before it looks at anything else.
        let flag = self.memory.flag(self.cursor.cell(&self.memory)).load(Relaxed);
        flag >> LAP_AT == self.cursor.lap(&self.memory)
    }

    /// Starts fetching a later packet, for a reader that expects several.
    #[inline]
    pub(crate) fn read_ahead(&self) {
        prepare_to_read(self.cursor.cell_ahead(&self.memory));
    }

    /// Shows the next packet, if there is one, to `consume` and then frees its room.
    #[inline]
    pub(crate) fn read<T>(
        &mut self,
        consume: impl FnOnce(Frame, &[u8]) -> T,
    ) -> Result<Option<T>, Oversized> {
        let cell = self.cursor.cell(&self.memory);
        // Acquire: pairs with the store in `Writer::try_write`.
        let flag = self.memory.flag(cell).load(Acquire);
        if flag >> LAP_AT != self.cursor.lap(&self.memory) {
            return Ok(None);
        }
        let len = (flag >> LEN_AT) as usize % (1 << (SKEW_AT - LEN_AT));
        let skew = (flag >> SKEW_AT) as usize % LINE;
        if skew + len > payload_limit(self.memory.ring_bytes()) {
            return Err(Oversized);
        }
        let (room, after) = self.cursor.step(&self.memory, skew + len);
        // SAFETY: with the extent checked, both ranges lie in the channel, and the writer leaves them
        // alone until the store below. Cells are aligned for words.
        let (words, payload) = unsafe {
            let words = self.memory.to_read(cell as usize * CELL + WORDS_AT, size_of::<[u64; 3]>());
            let payload = slice::from_raw_parts(self.memory.to_read(room + skew, len), len);
            (words.cast::<[u64; 3]>().read(), payload)
        };
        let result = consume(Frame { label: flag as u32, words }, payload);
        self.cursor = after;
        let position = u64::from(after.passed.cells) | u64::from(after.passed.bytes) << 32;
        // Release: pairs with the load in `Writer::try_write`.
        self.memory.read_up_to().store(position, Release);
        Ok(Some(result))
    }
}
