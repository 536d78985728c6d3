//! Control messages, which need no receive. A rank acts on one when it next waits or polls.

use ripstop_fabric::{Fabric, NOTICE_LIMIT};
use ripstop_launch::Job;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The control messages of one protocol.
pub(crate) trait Notice: Serialize + DeserializeOwned {
    /// A byte that no other protocol uses.
    const PROTOCOL: u8;

    /// Sends it to these job ranks, which may include this one.
    fn send(&self, fabric: &mut Fabric, ranks: impl IntoIterator<Item = usize>) {
        let bytes = encode(self);
        // Only the description of an enormous wait can be too long, and silence accuses nobody.
        if bytes.len() <= NOTICE_LIMIT {
            ranks.into_iter().for_each(|rank| fabric.notify(rank, &bytes));
        }
    }

    /// Sends it to all ranks by way of the launcher, which is slow but needs no fabric.
    fn relay(&self, job: &Job) {
        job.relay(encode(self));
    }
}

fn encode<N: Notice>(notice: &N) -> Vec<u8> {
    postcard::to_stdvec(&(N::PROTOCOL, notice)).expect("plain data always serialises")
}

/// A notice of any protocol, as it has arrived.
pub(crate) struct Incoming {
    /// A job rank.
    pub(crate) from: usize,
    pub(super) bytes: Vec<u8>,
}

impl Incoming {
    /// `None` if it belongs to another protocol. All ranks run one version, so only a corrupt
    /// notice is unreadable.
    pub(crate) fn read<N: Notice>(&self) -> Option<N> {
        postcard::from_bytes(self.bytes.strip_prefix(&[N::PROTOCOL])?).ok()
    }
}
