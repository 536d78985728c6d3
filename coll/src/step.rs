//! The four verbs of a plan, and the memory that they name.

use std::ops::Range;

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
}

/// One of a rank's three buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    pub(crate) fn new(space: Space, bytes: Range<usize>) -> Region {
        Region { space, offset: bytes.start, len: bytes.end - bytes.start }
    }

    /// These bytes, counted from the region's start.
    pub(crate) fn part(self, bytes: Range<usize>) -> Region {
        Region::new(self.space, self.offset + bytes.start..self.offset + bytes.end)
    }

    /// The first `len` bytes.
    pub(crate) fn first(self, len: usize) -> Region {
        Region { len, ..self }
    }

    /// One of the slots of `len` bytes that lie end to end in the region.
    pub(crate) fn slot(self, index: usize, len: usize) -> Region {
        self.part(index * len..(index + 1) * len)
    }

    pub(crate) fn end(self) -> usize {
        self.offset + self.len
    }
}
