//! Where everything lies in a host's shared memory.
//!
//! ```text
//! segment:  barrier page | part of rank 0 | part of rank 1 | ...
//! part:     page of doorbell, identity and returns | channel to rank 0 | channel to rank 1 | ... | blocks
//! channel:  reader's position | watch | cells | ring
//! ```
//!
//! A channel lies in its writer's part, and nobody looks at it before it is written. So its pages
//! exist only once the pair talks, and on the writer's NUMA node.

use std::ptr::NonNull;
use std::slice;

use memmap2::MmapRaw;

use super::AtomicU64;
use super::blocks::{BLOCK_BYTES, BLOCKS, Block, Returns};
use super::channel::{self, CELL, Memory};
use super::doorbell::Doorbell;
use super::remote::Identity;

/// The most ranks on one host.
pub(crate) const RANK_LIMIT: usize = 1536;
/// What all the channels from one rank share.
const CHANNELS_BYTES: usize = 6 << 20;
const LARGEST_CHANNEL: usize = 512 << 10;
const CHANNEL_ALIGNMENT: usize = 4096;
/// Words with different writers lie this far apart, since CPUs fetch lines in pairs.
const APART: usize = 128;
const IDENTITY_AT: usize = (RANK_LIMIT / 8).next_multiple_of(APART);
const RETURNS_AT: usize = IDENTITY_AT + APART;
const WATCH_AT: usize = APART;
const CELLS_AT: usize = 2 * APART;

/// The sizes of a segment's pieces, which all its ranks work out alike.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    ranks: usize,
    page: usize,
    channel: usize,
    part: usize,
    cells: u32,
    ring_bytes: u32,
}

impl Geometry {
    pub(crate) fn new(ranks: usize) -> Self {
        let page = rustix::param::page_size();
        let share = CHANNELS_BYTES / ranks / CHANNEL_ALIGNMENT * CHANNEL_ALIGNMENT;
        let channel = share.min(LARGEST_CHANNEL);
        let cells = (1 << (channel / 4 / CELL).ilog2()).min(256);
        Self {
            ranks,
            page,
            channel,
            part: page
                + (ranks * channel + usize::from(BLOCKS) * BLOCK_BYTES).next_multiple_of(page),
            cells: cells as u32,
            ring_bytes: (channel - CELLS_AT - cells * CELL) as u32,
        }
    }

    pub(crate) fn segment_bytes(&self) -> usize {
        self.page + self.ranks * self.part
    }

    /// The longest payload of which a channel holds several.
    pub(crate) fn packet_bytes(&self) -> usize {
        1 << (channel::payload_limit(self.ring_bytes) / 2).ilog2()
    }
}

/// A host's shared memory, as this rank maps it. Its views must not outlive it.
pub(crate) struct Segment {
    mapping: MmapRaw,
    geometry: Geometry,
}

impl Segment {
    pub(crate) fn new(mapping: MmapRaw, geometry: Geometry) -> Self {
        assert!(mapping.len() >= geometry.segment_bytes());
        Self { mapping, geometry }
    }

    /// The page of the barrier at start.
    pub(crate) fn barrier(&self) -> NonNull<u8> {
        self.at(0)
    }

    pub(crate) fn channel(&self, writer: usize, reader: usize) -> ChannelView {
        let Geometry { cells, ring_bytes, .. } = self.geometry;
        ChannelView { start: self.at(self.channel_offset(writer, reader)), cells, ring_bytes }
    }

    pub(crate) fn doorbell(&self, reader: usize) -> DoorbellView {
        DoorbellView {
            bits: self.at(self.part(reader)).cast(),
            first_watch: self.at(self.channel_offset(0, reader) + WATCH_AT),
            ranks: self.geometry.ranks,
            part: self.geometry.part,
        }
    }

    pub(super) fn identity(&self, rank: usize) -> &Identity {
        // SAFETY: it is aligned, lies after the doorbell in its page, and is all atomic.
        unsafe { self.at(self.part(rank) + IDENTITY_AT).cast().as_ref() }
    }

    pub(super) fn returns(&self, home: usize) -> &Returns {
        // SAFETY: likewise.
        unsafe { self.at(self.part(home) + RETURNS_AT).cast().as_ref() }
    }

    /// The start of a block, if there is such a one.
    #[inline]
    pub(super) fn block(&self, Block { home, index }: Block) -> Option<NonNull<u8>> {
        let Geometry { ranks, page, channel, .. } = self.geometry;
        let within_part = page + ranks * channel + usize::from(index) * BLOCK_BYTES;
        (usize::from(home) < ranks && index < BLOCKS)
            .then(|| self.at(self.part(home.into()) + within_part))
    }

    fn part(&self, rank: usize) -> usize {
        assert!(rank < self.geometry.ranks);
        self.geometry.page + rank * self.geometry.part
    }

    fn channel_offset(&self, writer: usize, reader: usize) -> usize {
        let Geometry { ranks, page, channel, .. } = self.geometry;
        assert!(reader < ranks);
        self.part(writer) + page + reader * channel
    }

    fn at(&self, offset: usize) -> NonNull<u8> {
        NonNull::new(self.mapping.as_mut_ptr().wrapping_add(offset)).expect("a mapping is not null")
    }
}

/// One channel of a segment.
pub(crate) struct ChannelView {
    start: NonNull<u8>,
    cells: u32,
    ring_bytes: u32,
}

impl ChannelView {
    #[inline]
    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: callers name aligned words of the channel that are only ever used atomically.
        unsafe { self.start.add(offset).cast().as_ref() }
    }
}

impl Memory for ChannelView {
    #[inline]
    fn cells(&self) -> u32 {
        self.cells
    }

    #[inline]
    fn ring_bytes(&self) -> u32 {
        self.ring_bytes
    }

    #[inline]
    fn flag(&self, cell: u32) -> &AtomicU64 {
        self.word(CELLS_AT + cell as usize * CELL)
    }

    #[inline]
    fn read_up_to(&self) -> &AtomicU64 {
        self.word(0)
    }

    #[inline]
    fn to_read(&self, offset: usize, len: usize) -> *const u8 {
        self.to_write(offset, len)
    }

    #[inline]
    fn to_write(&self, offset: usize, _: usize) -> *mut u8 {
        self.start.as_ptr().wrapping_add(CELLS_AT + offset)
    }
}

/// One reader's doorbell, and the watch words of the channels to it.
pub(crate) struct DoorbellView {
    bits: NonNull<AtomicU64>,
    first_watch: NonNull<u8>,
    ranks: usize,
    part: usize,
}

impl Doorbell for DoorbellView {
    #[inline]
    fn bits(&self) -> &[AtomicU64] {
        // SAFETY: the doorbell page has room for a bit for each rank, and is only used atomically.
        unsafe { slice::from_raw_parts(self.bits.as_ptr(), self.ranks.div_ceil(64)) }
    }

    #[inline]
    fn watch(&self, writer: usize) -> &AtomicU64 {
        assert!(writer < self.ranks);
        // SAFETY: each writer's part has this aligned word at the same place.
        unsafe { self.first_watch.add(writer * self.part).cast().as_ref() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_stays_under_10_mib_and_its_channels_carry_packets_at_any_rank_count() {
        for ranks in 1..=RANK_LIMIT {
            let geometry = Geometry::new(ranks);
            assert!(geometry.part < 10 << 20, "{geometry:?}");
            assert!(geometry.cells >= 8 && geometry.packet_bytes() >= 512, "{geometry:?}");
        }
    }
}
