//! Small packets: reliable, in order for each pair of ranks, and under credits.
//!
//! Packets travel in [frames](frame). All peers' frames land in one pool of posted buffers, and
//! any frame fits any buffer. A buffer is posted again in the poll that finds it full, so no frame
//! ever waits for a later one.
//!
//! A rank may send a peer nothing but a bare header until that peer grants it a window of frames,
//! for which the peer first posts more buffers. Every frame renews the grant. The pool stops
//! growing at [`POOL_BYTES`]; windows then narrow, and should more frames arrive at once than there
//! are buffers, the provider holds them back until the same poll has posted buffers again.

mod link;
mod pool;

use std::collections::VecDeque;

use super::endpoint::{Address, Completion, Direction, Endpoint, Refusal};
use super::frame::{self, HEADER_BYTES, Header, Kind, PREFIX_BYTES};
use super::offer::Limits;
use crate::Error;
use link::{Link, Outgoing};
use pool::Pool;

/// The most memory for received frames, and again for frames being sent.
const POOL_BYTES: usize = 8 << 20;
/// Bounds on the message that a frame takes, if the provider allows. Beyond the upper one, copies
/// cost more than a rendezvous.
const NARROWEST_FRAME: usize = 64 << 10;
const WIDEST_FRAME: usize = 256 << 10;
/// What a frame has room for besides.
const HEADERS_BYTES: usize = 192;
/// Frames that may be on their way from one peer, while there are few peers.
const WIDEST_WINDOW: usize = 8;
const NARROWEST_WINDOW: usize = 4;
/// Bare headers take no credit, but each needs half a window to have been used since the last.
const BARE_HEADERS: usize = 2;

/// The packet endpoint, and this rank's standing with each peer.
pub(super) struct Packets {
    /// Closes before the pools are unmapped.
    endpoint: Endpoint<Label>,
    inbox: Pool,
    outbox: Pool,
    key: [u8; 16],
    rank: u32,
    inject_bytes: usize,
    addresses: Vec<Address>,
    /// Made on first use.
    links: Vec<Option<Box<Link>>>,
    link_count: usize,
    /// The links on which something has arrived.
    connections: usize,
    window: u32,
    /// Receive buffers that are not posted just now.
    unposted: Vec<usize>,
    receives_wanted: usize,
    /// The frame that is being filled, and for whom.
    open: Option<(usize, Outgoing)>,
    corked: bool,
    /// Peers that are owed credit, or whose frames or controls are waiting to leave.
    pending: VecDeque<usize>,
    losses: Vec<(usize, Error)>,
    completions: Vec<Completion<Label>>,
}

/// What a posted operation was for.
#[derive(Clone, Copy)]
pub(super) enum Label {
    Receive { buffer: usize },
    Send { peer: usize, buffer: usize },
}

/// What came from a peer.
pub(super) enum Arrival<'a> {
    Packet(&'a [u8]),
    Control(&'a [u8]),
    /// Frames to or from it were lost or malformed.
    Loss(Error),
}

/// The largest frame that suits a provider. In a small job it grows as far as narrows no window.
pub(super) fn frame_bytes(limits: &Limits, ranks: usize) -> usize {
    let share = POOL_BYTES / (ranks * (WIDEST_WINDOW + BARE_HEADERS));
    let message = 1 << share.clamp(NARROWEST_FRAME, WIDEST_FRAME).ilog2();
    limits.eager_bytes.min(message + HEADERS_BYTES) / PREFIX_BYTES * PREFIX_BYTES
}

impl Packets {
    /// `addresses` has each rank's place in the table of `endpoint`, on which nothing is posted.
    pub fn new(
        endpoint: Endpoint<Label>,
        addresses: Vec<Address>,
        rank: usize,
        key: [u8; 16],
        frame_bytes: usize,
        inject_bytes: usize,
    ) -> Result<Self, Error> {
        let pool = |direction| {
            Pool::new(frame_bytes, endpoint.room(direction).min(POOL_BYTES / frame_bytes))
        };
        let mut packets = Self {
            inbox: pool(Direction::Receive)?,
            outbox: pool(Direction::Send)?,
            endpoint,
            key,
            rank: rank as u32,
            inject_bytes,
            links: addresses.iter().map(|_| None).collect(),
            addresses,
            link_count: 0,
            connections: 0,
            window: 0,
            unposted: Vec::new(),
            receives_wanted: 0,
            open: None,
            corked: false,
            pending: VecDeque::new(),
            losses: Vec::new(),
            completions: Vec::new(),
        };
        packets.size_inbox();
        packets.post_receives()?;
        Ok(packets)
    }

    pub fn packet_bytes(&self) -> usize {
        self.outbox.buffer_bytes() - HEADER_BYTES - PREFIX_BYTES
    }

    #[inline]
    pub fn try_send(&mut self, peer: usize, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        assert!(len <= self.packet_bytes(), "a packet of {len} bytes is too large");
        let link = self.link(peer);
        // Controls that are waiting were sent first.
        if link.failed || !link.controls.is_empty() {
            return false;
        }
        let Some(contents) = self.begin_record(peer, Kind::Packet, len) else { return false };
        fill(contents);
        if !self.corked {
            self.seal();
        }
        true
    }

    /// Sends `control` now or in a later poll, and ahead of later packets.
    pub fn send_control(&mut self, peer: usize, control: Vec<u8>) {
        let link = self.link(peer);
        if !link.failed {
            link.controls.push_back(control);
            self.write_controls(peer);
            self.remember(peer);
        }
    }

    pub fn cork(&mut self) {
        self.corked = true;
    }

    pub fn uncork(&mut self) {
        self.corked = false;
        self.seal();
    }

    /// Hands each arrival to `on`, and says whether anything moved.
    pub fn poll(&mut self, mut on: impl FnMut(usize, Arrival<'_>)) -> Result<bool, Error> {
        let mut completions = std::mem::take(&mut self.completions);
        self.endpoint.poll(&mut completions)?;
        let moved = !completions.is_empty();
        for (label, result) in completions.drain(..) {
            match label {
                Label::Receive { buffer } => {
                    // A failed receive was a stranger's, or its sender's send fails as well.
                    if let Ok(len) = result {
                        self.accept(buffer, len, &mut on);
                    }
                    self.unposted.push(buffer);
                }
                Label::Send { peer, buffer } => {
                    self.outbox.free(buffer);
                    self.link(peer).sends_posted -= 1;
                    if let Err(error) = result {
                        self.lose(peer, error);
                    }
                }
            }
        }
        self.completions = completions;
        self.post_receives()?;
        while let Some((peer, error)) = self.losses.pop() {
            on(peer, Arrival::Loss(error));
        }
        Ok(moved)
    }

    /// Sends what has been waiting, and credit to the peers that no frame has carried it to.
    pub fn return_credits(&mut self) {
        for _ in 0..self.pending.len() {
            let Some(peer) = self.pending.pop_front() else { break };
            self.link(peer).remembered = false;
            self.post_frames(peer);
            self.write_controls(peer);
            self.grant(peer);
            self.remember(peer);
        }
    }

    pub fn connections(&self) -> usize {
        self.connections
    }

    pub fn check_health(&self) -> Result<(), Error> {
        self.endpoint.check_health()
    }

    pub fn fail_peer(&mut self, peer: usize) {
        self.seal();
        self.losses.retain(|&(lost, _)| lost != peer);
        self.cut(peer);
    }

    pub fn is_flushed(&self) -> bool {
        self.open.is_none() && self.links.iter().flatten().all(|link| link.is_flushed())
    }

    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    #[inline]
    fn link(&mut self, peer: usize) -> &mut Link {
        if self.links[peer].is_none() {
            self.meet(peer);
        }
        self.links[peer].as_mut().expect("just met")
    }

    #[cold]
    fn meet(&mut self, peer: usize) {
        self.links[peer] = Some(Box::default());
        self.link_count += 1;
        self.size_inbox();
        // The next poll posts the buffers, and then greets the peer with its first credits.
        self.remember(peer);
    }

    fn size_inbox(&mut self) {
        // One share more than there are links, for the greetings of peers not yet met.
        let shares = self.link_count + 1;
        let capacity = self.inbox.capacity();
        let window = (capacity / shares).saturating_sub(BARE_HEADERS);
        self.window = window.clamp(NARROWEST_WINDOW, WIDEST_WINDOW) as u32;
        let wanted = (shares * (WIDEST_WINDOW + BARE_HEADERS)).min(capacity);
        self.unposted.extend(self.receives_wanted..wanted);
        self.receives_wanted = wanted;
    }

    fn post_receives(&mut self) -> Result<(), Error> {
        while let Some(&buffer) = self.unposted.last() {
            let label = Label::Receive { buffer };
            // SAFETY: the buffer is not read until it completes, and outlives the endpoint.
            match unsafe { self.endpoint.receive(self.inbox.bytes(buffer), label) } {
                Ok(()) => self.unposted.pop(),
                Err(Refusal::Busy) => break,
                Err(Refusal::Failed(error)) => return Err(error),
            };
        }
        Ok(())
    }

    fn accept(&mut self, buffer: usize, len: usize, on: &mut impl FnMut(usize, Arrival<'_>)) {
        // SAFETY: the receive has completed, and is posted again only after this returns.
        let bytes = unsafe { &*self.inbox.bytes(buffer) };
        let Some((header, records)) = bytes.get(..len).and_then(frame::split) else { return };
        let peer = header.source as usize;
        if header.key != self.key || peer >= self.links.len() {
            return;
        }
        self.connections += usize::from(!std::mem::replace(&mut self.link(peer).heard, true));
        let accepted = self.link(peer).accept(&header, records, |kind, contents| match kind {
            Kind::Packet => on(peer, Arrival::Packet(contents)),
            Kind::Control => on(peer, Arrival::Control(contents)),
        });
        match accepted {
            Ok(()) => self.remember(peer),
            Err(what) => self.lose(peer, Error::Malformed { peer, what }),
        }
    }

    /// Makes room for a record in the open frame, or in a new one if `peer` can take another.
    fn begin_record(&mut self, peer: usize, kind: Kind, len: usize) -> Option<&mut [u8]> {
        let bytes = frame::record_bytes(len);
        let room = self.outbox.buffer_bytes() - bytes;
        if !self.open.is_some_and(|(to, frame)| to == peer && frame.len <= room) {
            self.seal();
            // Half the buffers are kept for peers that hold none, so that a few ranks that are not
            // polling cannot cut this one off from the rest.
            let scarce = self.outbox.in_use() >= self.outbox.capacity() / 2;
            let link = self.link(peer);
            if !link.may_send() || (scarce && link.sends_posted > 0) {
                return None;
            }
            let buffer = self.outbox.take()?;
            let number = self.link(peer).take_number();
            self.open = Some((peer, Outgoing { buffer, number, len: HEADER_BYTES }));
        }
        let (_, frame) = self.open.as_mut()?;
        // SAFETY: the open frame's buffer is not posted.
        let room = unsafe { &mut (&mut *self.outbox.bytes(frame.buffer))[frame.len..] };
        frame.len += bytes;
        Some(frame::begin_record(room, kind, len))
    }

    fn seal(&mut self) {
        if let Some((peer, frame)) = self.open.take() {
            self.link(peer).frames.push_back(frame);
            self.post_frames(peer);
            self.remember(peer);
        }
    }

    fn write_controls(&mut self, peer: usize) {
        while let Some(control) = self.link(peer).controls.pop_front() {
            let Some(contents) = self.begin_record(peer, Kind::Control, control.len()) else {
                self.link(peer).controls.push_front(control);
                break;
            };
            contents.copy_from_slice(&control);
        }
        if !self.corked {
            self.seal();
        }
    }

    fn post_frames(&mut self, peer: usize) {
        while let Some(&Outgoing { buffer, number, len }) = self.link(peer).frames.front() {
            let header = self.header(peer, number);
            // SAFETY: a frame that is waiting is not posted.
            let bytes = unsafe { &mut (&mut *self.outbox.bytes(buffer))[..len] };
            bytes[..HEADER_BYTES].copy_from_slice(bytemuck::bytes_of(&header));
            let to = self.addresses[peer];
            let posted = if len <= self.inject_bytes {
                self.endpoint.inject(to, bytes).map(|()| self.outbox.free(buffer))
            } else {
                // SAFETY: the buffer is freed by its completion, and outlives the endpoint.
                let sent = unsafe { self.endpoint.send(to, bytes, Label::Send { peer, buffer }) };
                sent.map(|()| self.link(peer).sends_posted += 1)
            };
            if !self.settle(peer, &header, posted) {
                break;
            }
            self.link(peer).frames.pop_front();
        }
    }

    /// Sends a bare header if `peer` is short of credit.
    fn grant(&mut self, peer: usize) {
        let window = self.window;
        if self.link(peer).is_owed_credit(window) && self.unposted.is_empty() {
            let header = self.header(peer, 0);
            let posted = self.endpoint.inject(self.addresses[peer], bytemuck::bytes_of(&header));
            self.settle(peer, &header, posted);
        }
    }

    fn header(&mut self, peer: usize, number: u32) -> Header {
        let window = self.window;
        let limit = self.link(peer).next_grant(window);
        Header { key: self.key, source: self.rank, number, limit, padding: 0 }
    }

    /// Records what came of posting `header`, and says whether it left.
    fn settle(&mut self, peer: usize, header: &Header, posted: Result<(), Refusal>) -> bool {
        let left = posted.is_ok();
        match posted {
            Ok(()) => self.link(peer).granted = header.limit,
            Err(Refusal::Busy) => {}
            Err(Refusal::Failed(error)) => self.lose(peer, error),
        }
        left
    }

    /// Puts `peer` among the pending if there is something to send it.
    fn remember(&mut self, peer: usize) {
        let window = self.window;
        let link = self.link(peer);
        if !link.remembered && link.has_work(window) {
            link.remembered = true;
            self.pending.push_back(peer);
        }
    }

    #[cold]
    fn lose(&mut self, peer: usize, error: Error) {
        if !self.link(peer).failed {
            self.cut(peer);
            self.losses.push((peer, error));
        }
    }

    fn cut(&mut self, peer: usize) {
        for frame in self.link(peer).fail() {
            self.outbox.free(frame.buffer);
        }
    }
}
