//! What the two sides of a bulk transfer tell each other, in order with their packets.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::network::endpoint::{Direction, Target};

/// A receiver's leave to send one chunk of a transfer.
#[derive(Clone, Copy, Debug, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub(crate) struct Rkey {
    /// The receiver's name for the transfer.
    pub(super) id: u64,
    /// Counts the rkeys that the receiver has issued. Zero if it had no room to expose a chunk.
    pub(super) serial: u64,
    pub(super) offset: u64,
    pub(super) target: Target,
    pub(super) epochs: Epochs,
}

/// How often each side's endpoint had been reopened. Nothing from other epochs counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub(super) struct Epochs {
    pub sender: u32,
    pub receiver: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Control<'a> {
    /// My endpoint has a new name, and all that was posted on the old one is lost.
    Reopened {
        epoch: u32,
        name: &'a [u8],
    },
    /// I have the data, but no rkey that I can use.
    Ask {
        id: u64,
    },
    Grant(Rkey),
    /// All bytes are in.
    Received {
        id: u64,
    },
    /// My write failed. Unless you have reopened since `epochs`, which explains it, give up.
    Broken {
        id: u64,
        epochs: Epochs,
        why: &'a str,
    },
    /// I have given up the transfer in which you have this `side`.
    Dropped {
        id: u64,
        side: Direction,
    },
}
