//! What the two sides of a bulk transfer tell each other, in order with their packets.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::network::endpoint::Remote;
use crate::network::packets::Packets;

/// The most devices that one transfer is striped over.
pub(in crate::network) const MOST_RAILS: usize = 4;

/// A sender's leave to read a message.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Rkey {
    pub(super) token: u64,
    /// The rkey is good for the sender's endpoints of this epoch alone.
    pub(super) epoch: u32,
    pub(super) rails: u32,
    /// The message's first byte, on each of that many rails.
    pub(super) starts: [Remote; MOST_RAILS],
    pub(super) lease: Lease,
}

/// A word of the sender's that holds `serial` for as long as its buffer holds the message.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Lease {
    pub word: Remote,
    pub serial: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Control {
    /// These are my own endpoints now, and any before them are closed.
    Opened {
        epoch: u32,
        names: Vec<Vec<u8>>,
        /// What a [trial](super::rails) reads on each.
        words: Vec<Remote>,
    },
    /// I have begun a long read, which moves only while you poll.
    Reading {
        token: u64,
    },
    Write(Request),
    /// I have closed my endpoints in the middle of a pull from you.
    Interrupted,
}

/// Write the first `len` bytes of your source `token` to my endpoint of this epoch.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Request {
    pub token: u64,
    pub epoch: u32,
    pub len: usize,
    pub target: Remote,
    pub ending: Ending,
}

/// How a receiver learns that all is written.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Ending {
    /// The last write carries this.
    Signal(u64),
    /// A further write sets this byte.
    Flag(Remote),
}

impl Control {
    pub fn send(&self, packets: &mut Packets, peer: usize) {
        packets.send_control(peer, postcard::to_stdvec(self).expect("controls are plain data"));
    }
}
