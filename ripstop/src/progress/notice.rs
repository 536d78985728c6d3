//! Control messages, which need no receive. A rank acts on one when it next waits or polls.
//!
//! A notice is often for every rank, or from every rank. Over the network that would take a
//! connection for each, so in a large job notices follow the launcher's tree. There one copy goes
//! to each host, and no rank that is computing holds it up. The replies to a poll are merged on
//! their way back.

use ripstop_fabric::Fabric;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::process::Process;

/// The control messages of one protocol.
pub(crate) trait Notice: Serialize + DeserializeOwned {
    /// A byte that no other protocol uses.
    const PROTOCOL: u8;

    /// A value that all notices share which say the same, so that one of them is enough.
    fn key(&self) -> Option<u64> {
        None
    }

    /// Sends it to these job ranks, which may include this one. Notices between a pair keep their
    /// order.
    fn send(&self, process: &Process, fabric: &mut Fabric, to: impl IntoIterator<Item = usize>) {
        if process.relays_notices {
            let (strangers, own): (Vec<_>, Vec<_>) =
                to.into_iter().partition(|&it| process.roster.is_stranger(it));
            self.send_directly(fabric, strangers);
            self.relay(process, own)
        } else {
            self.send_directly(fabric, to)
        }
    }

    /// The same, to ranks that will each [reply](Self::reply).
    fn poll(&self, process: &Process, fabric: &mut Fabric, to: impl IntoIterator<Item = usize>) {
        if process.relays_notices {
            process.job.poll(to, encode(self))
        } else {
            self.send_directly(fabric, to)
        }
    }

    /// Sends it to a rank that has polled. Later notices may overtake it. It travels best if it
    /// begins with what other ranks say too.
    fn reply(&self, process: &Process, fabric: &mut Fabric, to: usize) {
        if process.relays_notices {
            process.job.reply(to, encode(self))
        } else {
            self.send_directly(fabric, [to])
        }
    }

    /// Sends it through the fabric.
    fn send_directly(&self, fabric: &mut Fabric, to: impl IntoIterator<Item = usize>) {
        let bytes = encode(self);
        to.into_iter().for_each(|rank| fabric.notify(rank, &bytes));
    }

    /// Sends it by way of the launcher.
    fn relay(&self, process: &Process, to: impl IntoIterator<Item = usize>) {
        process.job.relay(to, self.key(), encode(self));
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
