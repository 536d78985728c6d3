//! The verbs of a plan, and the memory that they name.

use std::ops::Range;

/// The most that a rank posts in one turn, in all its slots together.
pub const POST_BYTES: usize = 128 << 10;

/// One action of a round. Messages between a pair of ranks match in order, empty ones included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Sends a message.
    Send {
        /// The receiving peer.
        to: usize,
        /// What is sent, as it was when the round began.
        data: Region,
    },
    /// Receives a message of exactly the region's length.
    Receive {
        /// The sending peer.
        from: usize,
        /// Where the message goes.
        into: Region,
    },
    /// Computes `into = left op right` on one or more whole elements.
    Reduce {
        /// Equals `left` or `right`, or is disjoint from both.
        into: Region,
        /// The left operand.
        left: Region,
        /// The right operand.
        right: Region,
    },
    /// Copies one or more bytes between disjoint regions.
    Copy {
        /// The destination.
        into: Region,
        /// The source.
        from: Region,
    },
    /// Opens a round that all ranks of a host run together, through shared slots and with no
    /// messages. In turn k every step works on its regions' kth piece: first the posts, and then
    /// the others in order.
    Stage {
        /// How many turns it takes: at least one.
        turns: usize,
        /// The bytes of a piece: whole elements.
        piece: usize,
    },
    /// Puts a region where a rank of this host can read it.
    Post {
        /// The reader.
        to: usize,
        /// Where it goes. Readers that share a slot share one copy.
        slot: usize,
        /// What is posted.
        data: Region,
        /// In a call whose lengths only the two ends know, the block's length. If that is too long
        /// for a slot, `data` is empty and the block follows as a message.
        declared: Option<usize>,
    },
    /// Copies a post.
    Read {
        /// The poster.
        from: usize,
        /// Which of its slots.
        slot: usize,
        /// Where it goes: exactly as long as the post.
        into: Region,
        /// The length that the poster must have declared.
        declared: Option<usize>,
    },
    /// Names the next operand of the stage's next fold.
    Operand(Operand),
    /// Reduces the operands named since the last fold, along the canonical tree over their order.
    Fold {
        /// As long as each operand, and equal to or disjoint from it. If it is empty, the fold
        /// only waits for the posts.
        into: Region,
    },
}

/// Where an operand of a fold lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// In another rank's slot.
    Posted {
        /// The poster.
        from: usize,
        /// Which of its slots.
        slot: usize,
    },
    /// In this rank's own memory.
    Own(Region),
}

/// One of a rank's three buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
// A whole word, so that a region has no padding to copy.
#[repr(usize)]
pub enum Space {
    /// The caller's send buffer, which is never written.
    Input,
    /// The caller's receive buffer.
    Output,
    /// The lane's temporary memory, which keeps nothing from one segment to the next.
    Scratch,
}

/// A run of bytes in a buffer's packed stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    /// The buffer.
    pub space: Space,
    /// The first byte.
    pub offset: usize,
    /// The number of bytes.
    pub len: usize,
}

impl Region {
    /// The body of a message or post that only says that it was made.
    pub(crate) const SIGNAL: Region = Region { space: Space::Scratch, offset: 0, len: 0 };

    pub(crate) fn new(space: Space, bytes: Range<usize>) -> Region {
        Region { space, offset: bytes.start, len: bytes.end - bytes.start }
    }

    /// These bytes, counted from the region's start.
    pub(crate) fn part(self, bytes: Range<usize>) -> Region {
        Region::new(self.space, self.offset + bytes.start..self.offset + bytes.end)
    }

    /// Its piece of this index, which is empty past its end.
    #[inline]
    pub fn piece(self, index: usize, piece_bytes: usize) -> Region {
        let start = (index * piece_bytes).min(self.len);
        Region { offset: self.offset + start, len: piece_bytes.min(self.len - start), ..self }
    }

    /// The first `len` bytes.
    pub(crate) fn first(self, len: usize) -> Region {
        Region { len, ..self }
    }

    /// One of the blocks of `len` bytes that lie end to end in the region.
    pub(crate) fn nth(self, index: usize, len: usize) -> Region {
        self.part(index * len..(index + 1) * len)
    }

    pub(crate) fn end(self) -> usize {
        self.offset + self.len
    }
}
