//! How a long call is cut up, so that its scratch memory stays bounded.

use crate::step::{Region, Space};

/// The most that a plan's lanes need together, unless its elements are larger than a third of it.
pub const SCRATCH_LIMIT: usize = 8 << 20;

/// The most that an alltoall in place trades in one round.
pub(crate) const SWAP_BYTES: usize = 1 << 20;

/// How a call is cut into segments. All ranks that communicate agree on it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segmenting {
    pub(crate) bytes: usize,
    /// The length of every segment but the last.
    pub(crate) segment_bytes: usize,
    pub(crate) segments: usize,
    pub(crate) lanes: usize,
}

/// The bytes of the vector, or of each block, that the rounds being written deal with.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub(crate) offset: usize,
    pub(crate) len: usize,
}

impl Segmenting {
    pub(crate) fn segment(&self, index: usize) -> Segment {
        let offset = index * self.segment_bytes;
        Segment { offset, len: self.segment_bytes.min(self.bytes - offset) }
    }
}

impl Segment {
    pub(crate) fn of(self, space: Space) -> Region {
        Region { space, offset: self.offset, len: self.len }
    }

    /// The same bytes of a block, as far as it has them.
    pub(crate) fn column(self, block: Region) -> Region {
        block.part(self.offset.min(block.len)..(self.offset + self.len).min(block.len))
    }
}

/// The rounds in which an alltoall in place trades a block. The last piece is always short, so that
/// two ranks which disagree on the length differ in some message.
pub(crate) fn swaps(block_bytes: usize) -> usize {
    block_bytes / SWAP_BYTES + 1
}
