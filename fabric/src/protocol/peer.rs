//! What a rank keeps for each rank that it has talked to.

use std::collections::VecDeque;

use super::budget::Budget;
use crate::wire::{Header, Inbox};
use crate::{Error, Traffic, Transfer};

/// All peers, each made on first use.
pub(super) struct Peers {
    all: Vec<Option<Box<Peer>>>,
    /// The peers that have packets waiting to be sent.
    pub(super) backlogged: Vec<usize>,
    /// That of the job's own ranks.
    budget: Budget,
}

#[derive(Default)]
pub(super) struct Peer {
    /// What must reach it in this order.
    pub(super) outbox: VecDeque<Outgoing>,
    /// Accepted sends. They go after the outbox, so that a long one holds up nothing else.
    pub(super) streams: VecDeque<Transfer>,
    pub(super) is_backlogged: bool,
    pub(super) budget: Budget,
    /// What this rank may still send it eagerly.
    pub(super) credit: usize,
    /// What it has sent eagerly and not been credited for, and the part of that no longer held.
    pub(super) spent: usize,
    pub(super) released: usize,
    /// Its latest eager message, while pieces of that are to come.
    pub(super) inflow: Option<Inflow>,
    /// The pieces so far of its latest notice or request.
    pub(super) unmatched: Vec<u8>,
    pub(super) traffic: Traffic,
    /// Whether a send has ever been exposed to it.
    pub(super) has_rkeys: bool,
    /// Receives from it that the network is reading.
    pub(super) bulk_transfers: u64,
    pub(super) failure: Option<Error>,
    pub(super) has_lacked_memory: bool,
}

/// An entry in an outbox.
pub(super) enum Outgoing {
    /// The eager pieces or the offer of a send. It is skipped if the send has ended meanwhile.
    Message(Transfer),
    Control(Header),
    Unmatched {
        inbox: Inbox,
        bytes: Vec<u8>,
        sent: usize,
    },
}

/// An eager message that has partly arrived.
#[derive(Clone, Copy)]
pub(super) struct Inflow {
    pub(super) target: Target,
    pub(super) len: usize,
    pub(super) arrived: usize,
}

/// Where the pieces of an eager message go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    Receive(Transfer),
    Stored(usize),
    Nowhere,
}

impl Peer {
    #[cold]
    fn new(budget: Budget) -> Box<Self> {
        Box::new(Self { budget, credit: budget.for_a_pair(), ..Self::default() })
    }
}

impl Peers {
    pub(super) fn new(job_size: usize) -> Self {
        let all = (0..job_size).map(|_| None).collect();
        Self { all, backlogged: Vec::new(), budget: Budget::new(job_size) }
    }

    pub(super) fn add(&mut self, larger_job: usize) {
        self.all.push(Some(Peer::new(Budget::new(larger_job))));
    }

    #[inline]
    pub(super) fn get(&mut self, peer: usize) -> &mut Peer {
        self.all[peer].get_or_insert_with(|| Peer::new(self.budget))
    }

    /// The peer's state, if it has any.
    #[inline]
    pub(super) fn existing(&self, peer: usize) -> Option<&Peer> {
        self.all[peer].as_deref()
    }

    /// The peer, for a caller that is about to give it something to send.
    pub(super) fn backlog(&mut self, peer: usize) -> &mut Peer {
        if !std::mem::replace(&mut self.get(peer).is_backlogged, true) {
            self.backlogged.push(peer);
        }
        self.get(peer)
    }

    /// Queues something to send, unless the peer has failed.
    pub(super) fn post(&mut self, peer: usize, outgoing: Outgoing) {
        if self.get(peer).failure.is_none() {
            self.backlog(peer).outbox.push_back(outgoing);
        }
    }

    /// Queues a packet with no payload.
    pub(super) fn tell(&mut self, peer: usize, header: Header) {
        self.post(peer, Outgoing::Control(header));
    }

    /// Those with which the network is moving a transfer.
    pub(super) fn in_bulk_transfers(&self) -> Vec<usize> {
        let is_busy = |&peer: &usize| self.existing(peer).is_some_and(|it| it.bulk_transfers > 0);
        (0..self.all.len()).filter(is_busy).collect()
    }

    /// Why a transfer fails that `peer` has given up.
    pub(super) fn abandoned(&self, peer: usize) -> Error {
        match self.all.get(peer).and_then(Option::as_ref).is_some_and(|it| it.has_lacked_memory) {
            false => Error::Abandoned { peer },
            true => Error::OutOfMemory(format!(
                "rank {peer} abandoned the transfer after running out of memory; leave it more, \
                 or raise `ulimit -v`"
            )),
        }
    }

    pub(super) fn traffic(&self, peer: usize) -> Traffic {
        let Some(peer) = self.existing(peer) else { return Traffic::default() };
        let queued = peer.outbox.iter().filter(|outgoing| match outgoing {
            Outgoing::Message(_) => true,
            Outgoing::Control(header) => header.is_traffic(),
            Outgoing::Unmatched { inbox, .. } => *inbox == Inbox::Requests,
        });
        let pending = (queued.count() + peer.streams.len()) as u64 + peer.bulk_transfers;
        Traffic { sent: peer.traffic.sent + pending, ..peer.traffic }
    }
}
