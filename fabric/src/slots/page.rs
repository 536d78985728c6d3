//! The layout of one member's part of a channel. All zeroes is an unused page.

use std::cell::UnsafeCell;
#[cfg(not(loom))]
pub(super) use std::sync::atomic::{AtomicU32, AtomicU64};

#[cfg(loom)]
pub(super) use loom::sync::atomic::{AtomicU32, AtomicU64};

/// How many turns a member may run ahead of its slowest reader.
pub(super) const CELLS: usize = if cfg!(loom) { 2 } else { 64 };

/// The room for posts that do not fit their cell.
pub(super) const RING_BYTES: usize = if cfg!(loom) { 256 } else { 512 << 10 };

/// How many turns' pair blocks can be in flight: one is written while the other is read.
pub(super) const LANES: usize = if cfg!(loom) { 1 } else { 2 };

/// The longest post, with all readers' blocks together.
pub(super) const POST_BYTES: usize = if cfg!(loom) { 128 } else { 128 << 10 };

/// The room in one lane, for one block for each other member, and for the skews of long blocks.
pub(super) const LANE_BYTES: usize = POST_BYTES + if cfg!(loom) { 0 } else { 2 << 10 };

/// What fits a cell, of which the first 40 bytes share a cache line with its flag.
pub(super) const INLINE_BYTES: usize = 104;

#[repr(C, align(4096))]
pub(super) struct Page {
    pub(super) ring: UnsafeCell<[u8; RING_BYTES]>,
    /// Pair blocks: the only part of a page that other members write to.
    pub(super) lanes: UnsafeCell<[u8; LANES * LANE_BYTES]>,
    pub(super) cells: [Cell; CELLS],
    /// How many turns the owner has finished reading. Others look only when they run out of room.
    pub(super) finished: Alone<AtomicU64>,
    /// How many members have closed the channel, and so will never look at this page again.
    pub(super) departures: Alone<AtomicU32>,
}

/// The post of every turn that is equal to this cell's index, modulo [`CELLS`].
// Two lines, because CPUs fetch lines in pairs.
#[repr(C, align(128))]
pub(super) struct Cell {
    /// One more than the turn that the rest belongs to.
    pub(super) flag: AtomicU64,
    pub(super) stamp: AtomicU64,
    /// Where the data starts, in bytes from the start of the page, or of the reader's page if the
    /// lowest bit is set.
    pub(super) offset: AtomicU32,
    /// The bytes from one reader's block to the next; 0 if all read the same.
    pub(super) stride: AtomicU32,
    pub(super) inline: UnsafeCell<[u8; INLINE_BYTES]>,
}

/// A value with a pair of cache lines to itself.
#[repr(align(128))]
pub(super) struct Alone<T>(pub(super) T);
