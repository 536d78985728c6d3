//! One member's flags in one team. All zeroes is an unused block.

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(loom))]
pub(super) use std::sync::atomic::{AtomicU32, AtomicU64};

#[cfg(loom)]
pub(super) use loom::sync::atomic::{AtomicU32, AtomicU64};

/// How many turns a member may run ahead of the slowest.
pub(super) const CELLS: usize = if cfg!(loom) { 2 } else { 64 };

/// What fits a cell, of which the first 48 bytes share a cache line with its flag.
pub(super) const BODY_BYTES: usize = 112;

#[repr(C)]
pub(super) struct Control {
    /// How many turns the owner has finished reading. Others look only when they run out of room.
    pub(super) finished: Alone<AtomicU64>,
    /// How many members have closed the team, and so will never look at this block again.
    pub(super) departures: Alone<AtomicU32>,
    pub(super) cells: [Cell; CELLS],
}

/// The post of every turn that is equal to this cell's index, modulo [`CELLS`].
// Two lines, because CPUs fetch lines in pairs.
#[repr(C, align(128))]
pub(super) struct Cell {
    /// One more than the turn that the rest belongs to, above a [`Place`].
    pub(super) flag: AtomicU64,
    pub(super) stamp: AtomicU64,
    pub(super) body: UnsafeCell<[u8; BODY_BYTES]>,
}

/// A value with a pair of cache lines to itself.
#[repr(align(128))]
pub(super) struct Alone<T>(pub(super) T);

/// Where a post's data lies: a byte of its flag.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Place(u8);

impl Place {
    /// The body holds an offset into a line, and then each slot's buffer number.
    pub(super) const PAIRS: Place = Place(u8::MAX - 1);
    /// The body holds an [`InRing`].
    pub(super) const RING: Place = Place(u8::MAX);

    /// The body holds the slots themselves, `len` bytes each.
    #[inline]
    pub(super) fn body(len: usize) -> Place {
        Place(len as u8)
    }

    /// The bytes from one slot to the next, if they lie in the body.
    #[inline]
    pub(super) fn stride(self) -> Option<usize> {
        Some(self.0.into()).filter(|&stride| stride <= BODY_BYTES)
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct InRing {
    pub(super) chunk: u32,
    pub(super) offset: u32,
    pub(super) stride: u32,
}

/// A control block in memory that outlives this.
#[derive(Clone, Copy)]
pub(super) struct ControlRef(NonNull<Control>);

// SAFETY: the block is shared memory that belongs to no thread.
unsafe impl Send for ControlRef {}

impl ControlRef {
    /// # Safety
    /// The block stays mapped as long as any copy is used.
    pub(super) unsafe fn new(block: NonNull<Control>) -> Self {
        Self(block)
    }

    #[inline]
    pub(super) fn get(&self) -> &Control {
        // SAFETY: it is mapped, and all that changes in it is atomic or in an `UnsafeCell`.
        unsafe { self.0.as_ref() }
    }
}

impl Control {
    #[inline]
    pub(super) fn cell(&self, turn: u64) -> &Cell {
        &self.cells[turn as usize % CELLS]
    }

    /// Makes it unused again after so many `turns`. The message that offers it publishes this.
    pub(super) fn clear(&self, turns: u64) {
        self.cells.iter().take(turns as usize).for_each(|cell| cell.flag.store(0, Relaxed));
        self.finished.0.store(0, Relaxed);
        self.departures.0.store(0, Relaxed);
    }
}

impl Cell {
    #[inline]
    pub(super) fn body(&self) -> *mut u8 {
        self.body.get().cast()
    }

    #[inline]
    pub(super) fn publish(&self, turn: u64, place: Place, stamp: u64) {
        self.stamp.store(stamp, Relaxed);
        // Release: pairs with the acquire in `place`. It publishes the data, and hands over any
        // pair buffers.
        self.flag.store((turn + 1) << 8 | u64::from(place.0), Release);
    }

    /// Where the post of `turn` lies, once it is there.
    #[inline]
    pub(super) fn place(&self, turn: u64) -> Option<Place> {
        // Acquire: pairs with the release in `publish`.
        let flag = self.flag.load(Acquire);
        (flag >> 8 == turn + 1).then_some(Place(flag as u8))
    }
}
