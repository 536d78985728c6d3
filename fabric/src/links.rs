//! The transports behind one way to send and receive packets.

use crate::copy::{Extent, Stores};
use crate::late::{self, LatePeers};
use crate::network::{Event, Network};
use crate::shm::SharedMemory;
use crate::sink::Sink;
use crate::wire::{Frame, Loan};
use crate::{Error, Span, Transfer};

/// The longest eager message.
const EAGER_LIMIT: usize = 256 << 10;
/// Every transport takes a payload of this length.
const SHORTEST_PACKET: usize = 512;

/// This rank's ways to all others.
pub(crate) struct Links {
    pub(crate) rank: usize,
    pub(crate) shared: SharedMemory,
    /// `None` in a job on one host.
    pub(crate) network: Option<Network>,
    /// `None` until this rank meets another job.
    pub(crate) late: Option<Box<LatePeers>>,
    /// Late peers are numbered from here on.
    job_size: usize,
    /// Each peer's local rank on this host, if it is here and of this job.
    local_ranks: Vec<Option<u16>>,
}

impl Links {
    pub(crate) fn new(
        shared: SharedMemory,
        network: Option<Network>,
        hosts: &[usize],
        rank: usize,
    ) -> Self {
        let mut next = 0..;
        let local_rank = |&host| if host == hosts[rank] { next.next() } else { None };
        let local_ranks = hosts.iter().map(local_rank).collect();
        Self { rank, shared, network, late: None, job_size: hosts.len(), local_ranks }
    }

    /// Gives the number of a new late peer.
    pub(crate) fn add_peer(&mut self) -> usize {
        self.late.as_mut().expect("the fabric has been opened to late peers").add();
        self.local_ranks.push(None);
        self.local_ranks.len() - 1
    }

    /// Stops all traffic with `peer` that is not in this job's shared memory.
    pub(crate) fn fail_peer(&mut self, peer: usize) {
        if let Some(network) = self.network_to(peer) {
            network.fail_peer(peer);
        } else if let Some(late) = self.late_to(peer) {
            late.fail_peer(peer);
        }
    }

    /// The late peers, if `peer` is one.
    pub(crate) fn late_to(&mut self, peer: usize) -> Option<&mut LatePeers> {
        self.late.as_deref_mut().filter(|_| peer >= self.job_size)
    }

    #[inline]
    pub(crate) fn local_rank(&self, peer: usize) -> Option<usize> {
        self.local_ranks[peer].map(usize::from)
    }

    /// The network, if it is the way to `peer`.
    pub(crate) fn network_to(&mut self, peer: usize) -> Option<&mut Network> {
        self.network.as_mut().filter(|_| self.local_ranks[peer].is_none() && peer < self.job_size)
    }

    /// Stops exposing `send` to the network, if it is exposed.
    pub(crate) fn retract(&mut self, peer: usize, send: Transfer) {
        if let Some(network) = self.network_to(peer) {
            network.retract(peer, send.0);
        }
    }

    /// The longest payload for `peer`.
    #[inline]
    pub(crate) fn packet_bytes(&self, peer: usize) -> usize {
        match (self.local_ranks[peer], &self.network) {
            (None, _) if peer >= self.job_size => late::PACKET_BYTES,
            (None, Some(network)) => network.packet_bytes() - Frame::BYTES,
            _ => self.shared.packet_bytes(),
        }
    }

    /// Whether a message of `len` bytes goes to `peer` as one piece.
    #[inline]
    pub(crate) fn is_one_piece(&self, peer: usize, len: usize) -> bool {
        len <= SHORTEST_PACKET
            || match self.local_ranks[peer] {
                Some(_) => self.shared.is_one_piece(len),
                None => len <= self.packet_bytes(peer),
            }
    }

    /// Sends the piece of `whole` that starts `at` so many bytes, and gives its length, if there
    /// is room for it.
    #[inline]
    pub(crate) fn try_send_piece(
        &mut self,
        peer: usize,
        frame: Frame,
        (whole, at): (Extent, usize),
        fill: impl FnOnce(&mut [u8], Stores),
    ) -> Option<usize> {
        if let Some(local_rank) = self.local_rank(peer) {
            return self.shared.try_send_piece(local_rank, frame, (whole, at), fill);
        }
        let piece = Extent { len: self.packet_bytes(peer).min(whole.len - at), ..whole };
        self.try_send(peer, frame, piece, fill).then_some(piece.len)
    }

    /// Whether the next piece of an accepted offer should wait, though there may be room for it.
    pub(crate) fn should_hold_back(&mut self, peer: usize) -> bool {
        self.local_rank(peer).is_some_and(|it| self.shared.awaits_block(it))
    }

    /// Lets `peer` read the bytes of `send`, if it could and they are worth it.
    ///
    /// # Safety
    /// `span` stays readable and unchanged until the loan is retracted, abandoned or recalled.
    pub(crate) unsafe fn lend(&mut self, peer: usize, send: Transfer, span: &Span) -> Option<Loan> {
        if span.len() <= Loan::ENCLOSED {
            let mut bytes = [0; Loan::ENCLOSED];
            // SAFETY: the span is readable, and this is all of it.
            unsafe { span.load(0, &mut bytes[..span.len()], Stores::Cached) };
            return Some(Loan::Enclosed(bytes)).filter(|_| !span.is_empty());
        }
        let (address, len) = (span.address()?, span.len());
        if let Some(local_rank) = self.local_rank(peer) {
            return Some(Loan::Near(self.shared.lend(local_rank, address)));
        }
        let network = self.network_to(peer)?;
        if len < network.pull_bytes() {
            return None;
        }
        // SAFETY: the caller's promise.
        unsafe { network.expose(peer, address, len, send.0) }.map(|rkey| Loan::Far(Box::new(rkey)))
    }

    /// The longest message that goes to `peer` before a receive has matched it.
    #[inline]
    pub(crate) fn eager_limit(&self, peer: usize) -> usize {
        match (self.local_ranks[peer], &self.network) {
            (None, Some(network)) if peer < self.job_size => EAGER_LIMIT.min(network.eager_bytes()),
            _ => EAGER_LIMIT,
        }
    }

    /// Sends a packet whose payload `fill` writes, if there is room for it.
    #[inline(always)]
    pub(crate) fn try_send(
        &mut self,
        peer: usize,
        frame: Frame,
        extent: Extent,
        fill: impl FnOnce(&mut [u8], Stores),
    ) -> bool {
        match self.local_rank(peer) {
            Some(local_rank) => self.shared.try_send(local_rank, frame, extent, fill),
            None => self.try_send_far(peer, frame, extent, fill),
        }
    }

    #[inline(never)]
    fn try_send_far(
        &mut self,
        peer: usize,
        frame: Frame,
        extent: Extent,
        fill: impl FnOnce(&mut [u8], Stores),
    ) -> bool {
        if let Some(late) = self.late_to(peer) {
            return late.try_send(peer, frame, extent, fill);
        }
        let network = self.network.as_mut().expect("a job that spans hosts has a network");
        network.try_send(peer, Frame::BYTES + extent.len, |packet| {
            fill(frame.prefix(packet), Stores::Cached)
        })
    }

    /// Lets the packets that `send` sends to `peer` share system calls.
    #[inline]
    pub(crate) fn together<T>(&mut self, peer: usize, send: impl FnOnce(&mut Self) -> T) -> T {
        self.network_to(peer).map(Network::cork);
        let result = send(self);
        self.network_to(peer).map(Network::uncork);
        result
    }

    /// Gives `sink` what has arrived, and says whether anything moved.
    #[inline]
    pub(crate) fn poll(&mut self, sink: &mut impl Sink) -> Result<bool, Error> {
        let moved = self.shared.poll(sink);
        if self.network.is_none() & self.late.is_none() {
            return Ok(moved);
        }
        Ok(self.poll_far(sink)? || moved)
    }

    #[inline(never)]
    fn poll_far(&mut self, sink: &mut impl Sink) -> Result<bool, Error> {
        let moved = self.network.as_mut().map_or(Ok(false), |it| poll_network(it, sink))?;
        Ok(self.late.as_mut().map_or(Ok(false), |late| late.poll(sink))? || moved)
    }
}

fn poll_network(network: &mut Network, sink: &mut impl Sink) -> Result<bool, Error> {
    network.poll(|event| match event {
        Event::Packet { peer, bytes } => match Frame::split(bytes) {
            Ok((frame, payload)) => _ = sink.packet(peer, frame, payload),
            Err(what) => sink.malformed(peer, what),
        },
        Event::Pulled { token, is_whole } => sink.pulled(token, is_whole),
        Event::PeerError { peer, error } => sink.unreachable(peer, error),
    })
}
