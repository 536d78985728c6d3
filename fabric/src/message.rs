//! The plain values that describe messages and what became of them.

use crate::Error;

/// A matching space, under the id that its *receiver* gave it.
///
/// An id holds an index and a generation, so traffic for a freed context is recognised and dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(pub u32);

impl Context {
    /// The context that every rank has from the start.
    pub const BOOTSTRAP: Context = Context(0);
}

/// What a message is matched by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// Were the two short fields adjacent, a send would load them as one word, and stall on their stores.
#[repr(C)]
pub struct Envelope {
    /// The receiver's id for the matching space.
    pub context: Context,
    /// Any value.
    pub tag: u64,
    /// The sender's rank in the communicator.
    pub source: u32,
    /// Carried to the receiver, and never matched.
    pub stamp: u64,
}

impl Envelope {
    pub(crate) fn delivery(&self, len: usize) -> Delivery {
        Delivery { source: self.source, tag: self.tag, stamp: self.stamp, len }
    }
}

/// The messages that a receive or a probe accepts. `None` accepts any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    /// This rank's id for the matching space.
    pub context: Context,
    /// The sender's rank in the communicator.
    pub source: Option<u32>,
    /// The tag.
    pub tag: Option<u64>,
    /// The job rank of `source`, so that the receive fails when that rank does. It is not matched.
    pub peer: Option<usize>,
}

/// What a transfer that has not matched is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// A receive waits for such a message.
    Message(Pattern),
    /// A send waits for a receive.
    Receive {
        /// The job rank that it was sent to.
        peer: usize,
        /// What it will be matched by.
        envelope: Envelope,
    },
}

/// A message as its receiver sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// The sender's rank in the communicator.
    pub source: u32,
    /// The envelope's tag.
    pub tag: u64,
    /// The envelope's stamp.
    pub stamp: u64,
    /// The length as sent. If the receive's span is shorter, what fits was stored.
    pub len: usize,
}

/// When a send counts as done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Once its buffer is free.
    Standard,
    /// Once its buffer is free and a receive has matched it.
    Synchronous,
}

/// How a transfer ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A send's buffer is free.
    Sent,
    /// A receive's buffer holds this message.
    Received(Delivery),
    /// It was cancelled before it matched, and moved no data.
    Cancelled,
    /// It cannot finish. Nothing touches its buffer any more.
    Failed(Error),
}

/// The id of a send or a receive. It is stale once taken, detached or abandoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Transfer(pub(crate) u64);

/// A message that no receive can match except [`receive_claimed`](crate::Fabric::receive_claimed).
#[derive(Debug, PartialEq, Eq)]
pub struct Claimed(pub(crate) usize);

/// Counts of packets between this rank and a peer.
///
/// Nothing is in flight between two ranks when each one's `sent` equals the other's `received`.
/// Notices and credits are left out, so asking a peer for its counts does not change them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Packets sent, plus one for each piece of work with the peer that will move by itself.
    pub sent: u64,
    /// Packets received.
    pub received: u64,
}
