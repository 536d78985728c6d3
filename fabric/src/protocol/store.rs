//! Messages that have arrived and are not yet received.

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::matching::Position;
use crate::wire::Loan;
use crate::{Context, Delivery, Error, Transfer};

/// Spare buffers of one size are kept up to this many bytes, and at least one.
const SPARE_BYTES: usize = 128 << 10;
const SMALLEST_BUFFER: usize = 64;

#[derive(Default)]
pub(super) struct Store {
    pub(super) messages: Slab<Message>,
    /// The stored offers, by sender and the sender's id.
    offers: FxHashMap<(usize, Transfer), usize>,
    /// Emptied buffers, by the logarithm of their capacity, so that a steady flow allocates nothing.
    spare: [Vec<Vec<u8>>; 32],
}

pub(super) struct Message {
    pub(super) peer: usize,
    pub(super) delivery: Delivery,
    /// Where it waits for a receive; `None` once it is claimed.
    pub(super) queued: Option<(Context, Position)>,
    pub(super) body: Body,
}

pub(super) enum Body {
    /// The bytes of an eager message that have arrived so far.
    Bytes(Vec<u8>),
    Offer {
        send: Transfer,
        loan: Option<Loan>,
    },
    /// A claimed message whose bytes will never come.
    Lost(Error),
}

impl Store {
    /// The id that the next [`insert`](Self::insert) returns.
    pub(super) fn next_id(&self) -> usize {
        self.messages.vacant_key()
    }

    pub(super) fn insert(&mut self, message: Message) -> usize {
        if let Body::Offer { send, .. } = message.body {
            self.offers.insert((message.peer, send), self.next_id());
        }
        self.messages.insert(message)
    }

    pub(super) fn remove(&mut self, id: usize) -> Message {
        self.forget_offer(id);
        self.messages.remove(id)
    }

    /// Makes a claimed message fail the receive that is to take it.
    pub(super) fn mark_lost(&mut self, id: usize, error: Error) {
        self.forget_offer(id);
        self.messages[id].body = Body::Lost(error);
    }

    pub(super) fn find_offer(&self, peer: usize, send: Transfer) -> Option<usize> {
        self.offers.get(&(peer, send)).copied()
    }

    fn forget_offer(&mut self, id: usize) {
        if let Message { peer, body: Body::Offer { send, .. }, .. } = self.messages[id] {
            self.offers.remove(&(peer, send));
        }
    }

    /// An empty buffer with room for `len` bytes.
    pub(super) fn buffer(&mut self, len: usize) -> Vec<u8> {
        let capacity = len.max(SMALLEST_BUFFER).next_power_of_two();
        self.spare[capacity.ilog2() as usize].pop().unwrap_or_else(|| Vec::with_capacity(capacity))
    }

    pub(super) fn recycle(&mut self, mut buffer: Vec<u8>) {
        let spare = &mut self.spare[buffer.capacity().ilog2() as usize];
        if spare.len() * buffer.capacity() < SPARE_BYTES {
            buffer.clear();
            spare.push(buffer);
        }
    }
}
