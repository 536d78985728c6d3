//! The two transports behind one way to send and receive packets.

use crate::copy::{Extent, Stores};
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
    /// Each job rank's local rank on this host, if it is here.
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
        Self { rank, shared, network, local_ranks: hosts.iter().map(local_rank).collect() }
    }

    #[inline]
    pub(crate) fn local_rank(&self, peer: usize) -> Option<usize> {
        self.local_ranks[peer].map(usize::from)
    }

    /// The network, if it is the way to `peer`.
    pub(crate) fn network_to(&mut self, peer: usize) -> Option<&mut Network> {
        self.network.as_mut().filter(|_| self.local_ranks[peer].is_none())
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
        let network = self.network.as_mut()?;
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
            (None, Some(network)) => EAGER_LIMIT.min(network.eager_bytes()),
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
            None => self.try_send_far(peer, frame, extent.len, fill),
        }
    }

    #[inline(never)]
    fn try_send_far(
        &mut self,
        peer: usize,
        frame: Frame,
        len: usize,
        fill: impl FnOnce(&mut [u8], Stores),
    ) -> bool {
        let network = self.network.as_mut().expect("a job that spans hosts has a network");
        network
            .try_send(peer, Frame::BYTES + len, |packet| fill(frame.prefix(packet), Stores::Cached))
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
        match &mut self.network {
            None => Ok(moved),
            Some(network) => Ok(poll_network(network, sink)? || moved),
        }
    }
}

#[inline(never)]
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
