//! Matching and the two ways a message travels, once for both transports.
//!
//! An *eager* message goes at once, on credit, and its receiver keeps it until it is matched. Any
//! other is *offered*: only its envelope goes, and its bytes follow once a receive has accepted it.
//! The receiver may also *pull* them out of the sender's memory, if the offer lends it.
//! A receiver consumes every packet as it comes, so nothing ever waits behind an unmatched message.
//!
//! Packets are handled while a transport is borrowed, so handlers only queue their replies and
//! [`Deferred`] work, and [`Protocol::progress`] sees to both before it returns.

mod budget;
mod costs;
mod ending;
#[cfg(test)]
mod fuzz;
mod inbound;
mod outbound;
mod peer;
mod pulling;
mod receiving;
mod store;
mod transfers;

use std::collections::VecDeque;

use peer::Peers;
use pulling::Pulls;
use ripstop_topology::Caches;
use store::Store;
use transfers::Transfers;

use crate::links::Links;
use crate::matching::Contexts;
use crate::network::Network;
use crate::wire::Loan;
use crate::{Context, Error, Transfer};

/// All messaging state above the transports.
pub(crate) struct Protocol {
    pub(crate) contexts: Contexts,
    pub(crate) transfers: Transfers,
    pub(crate) notices: VecDeque<(usize, Vec<u8>)>,
    pub(crate) requests: VecDeque<(usize, Vec<u8>)>,
    peers: Peers,
    store: Store,
    deferred: VecDeque<Deferred>,
    pulls: Pulls,
    /// The lengths of all receives that wait for `Data` packets.
    filling_bytes: usize,
    /// More than this would leave the cache before anyone read it, so it bypasses the cache.
    cacheable_bytes: usize,
    /// Freed contexts that still had receives posted.
    lingering: Vec<Context>,
}

/// Work that needs a transport, or that cannot be done in the middle of a packet.
enum Deferred {
    /// Get the bytes of the offer that this receive has matched.
    Accept(Transfer, Option<Loan>),
    /// Stop exposing this send, whose offer the peer has answered.
    Retract(usize, Transfer),
    /// End this transfer, whose other end is gone.
    Abort(Transfer),
    /// Give up on this peer.
    Fail(usize, Error),
    /// Return this from `progress`.
    Report(Error),
}

impl Protocol {
    pub(crate) fn new(job_size: usize, caches: Caches, crowded: bool) -> Self {
        Self {
            contexts: Contexts::new(),
            transfers: Transfers::default(),
            notices: VecDeque::new(),
            requests: VecDeque::new(),
            peers: Peers::new(job_size),
            store: Store::default(),
            deferred: VecDeque::new(),
            pulls: Pulls::new(crowded),
            filling_bytes: 0,
            cacheable_bytes: caches.last_level / caches.last_level_sharers.max(1) / 2,
            lingering: Vec::new(),
        }
    }

    /// Adds a late peer, where the larger of the two jobs has so many ranks.
    pub(crate) fn add_peer(&mut self, larger_job: usize) {
        self.peers.add(larger_job);
    }

    #[inline]
    pub(crate) fn progress(&mut self, links: &mut Links) -> Result<bool, Error> {
        let moved = links.poll(self).inspect_err(|error| self.pass_on(links, error))?;
        if self.is_flushed() && self.pulls.is_empty() {
            Ok(moved)
        } else {
            self.catch_up(links, moved)
        }
    }

    /// Whether nothing is waiting to be sent.
    #[inline]
    pub(crate) fn is_flushed(&self) -> bool {
        self.deferred.is_empty() && self.peers.backlogged.is_empty()
    }

    /// Makes progress on behalf of a call that cannot fail. The next `progress` reports any error.
    #[cold]
    fn progress_quietly(&mut self, links: &mut Links) {
        if let Err(error) = self.progress(links) {
            self.deferred.push_back(Deferred::Report(error));
        }
    }

    #[inline(never)]
    fn catch_up(&mut self, links: &mut Links, mut moved: bool) -> Result<bool, Error> {
        moved |= !self.deferred.is_empty();
        let mut first_error = None;
        // What accepting tells a peer can share a frame with the replies that are flushed below.
        links.network.as_mut().map(Network::cork);
        while let Some(work) = self.deferred.pop_front() {
            match work {
                Deferred::Accept(receive, loan) => self.accept(links, receive, loan),
                Deferred::Retract(peer, send) => links.retract(peer, send),
                Deferred::Abort(transfer) => self.abort(links, transfer),
                Deferred::Fail(peer, error) => self.fail_peer(links, peer, error),
                Deferred::Report(error) => first_error = first_error.or(Some(error)),
            }
        }
        moved |= self.flush(links);
        links.network.as_mut().map(Network::uncork);
        if self.pull(links, moved) {
            self.flush(links);
            moved = true;
        }
        first_error.map_or(Ok(moved), Err)
    }
}
