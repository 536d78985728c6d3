//! Small packets: reliable, in order for each pair of ranks, and under credits.
//!
//! Packets travel in [frames](frame). All peers' frames land in one pool of posted buffers, and
//! any frame fits any buffer. A buffer is posted again before the provider is next driven, so no
//! frame ever waits for a later one.
//!
//! A rank may send a peer nothing but a bare header until that peer grants it [credit]. Every header
//! carries the latest terms. The pool stops growing at [`POOL_BYTES`]. Should more bare headers
//! arrive at once than there are buffers, the provider holds them back.

mod credit;
mod link;
mod pool;

use std::collections::VecDeque;
use std::time::Instant;

use super::endpoint::{Address, Completion, Direction, Endpoint, Label, Refusal};
use super::frame::{self, HEADER_BYTES, Header, Kind, PREFIX_BYTES};
use super::offer::Limits;
use crate::Error;
use credit::{Credits, FIRST_WINDOW};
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
/// What a window may grow to. It fills a link of 400 Gb/s whose round trip takes 40 µs.
const WINDOW_BYTES: usize = 2 << 20;
/// The buffers that are posted for a new peer: its window, and a bare header for each half of that.
const FIRST_BUFFERS: usize = FIRST_WINDOW as usize + 2;

/// The packet endpoint, and this rank's standing with each peer.
pub(super) struct Packets {
    /// Closes before the pools are unmapped.
    endpoint: Endpoint,
    inbox: Pool,
    outbox: Pool,
    bare_headers: Pool,
    key: [u8; 16],
    rank: u32,
    addresses: Vec<Address>,
    /// Made on first use.
    links: Vec<Option<Box<Link>>>,
    /// The links on which something has arrived.
    connections: usize,
    credits: Credits,
    /// Receive buffers that are not posted just now.
    unposted: Vec<usize>,
    receives_wanted: usize,
    /// The frame that is being filled, and for whom.
    open: Option<(usize, Outgoing)>,
    corked: bool,
    /// Peers that are owed credit, or whose frames or controls are waiting to leave.
    pending: VecDeque<usize>,
    losses: Vec<(usize, Error)>,
    /// What the provider has reported, and frames and reads that are still to be handed on.
    completions: Vec<Completion>,
    arrivals: Vec<(usize, usize)>,
    reads: Vec<Completion>,
    /// Whether a send has been posted since the provider was last asked.
    may_reap: bool,
    /// What the provider answered then, if that could not be passed on.
    failure: Option<Error>,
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
    let share = POOL_BYTES / (ranks * FIRST_BUFFERS);
    let message = 1 << share.clamp(NARROWEST_FRAME, WIDEST_FRAME).ilog2();
    limits.eager_bytes.min(message + HEADERS_BYTES) / PREFIX_BYTES * PREFIX_BYTES
}

impl Packets {
    /// `addresses` has each rank's place in the table of `endpoint`, on which nothing is posted.
    pub fn new(
        endpoint: Endpoint,
        addresses: Vec<Address>,
        rank: usize,
        key: [u8; 16],
        frame_bytes: usize,
    ) -> Result<Self, Error> {
        let pool = |most: usize| Pool::new(frame_bytes, most.min(POOL_BYTES / frame_bytes));
        // Frames leave room in the provider's queue for bare headers and for reads.
        let sends = endpoint.room(Direction::Send);
        let inbox = pool(endpoint.room(Direction::Receive))?;
        let mut packets = Self {
            credits: Credits::new(inbox.capacity(), addresses.len() - 1),
            inbox,
            outbox: pool(sends.div_ceil(2))?,
            bare_headers: Pool::new(HEADER_BYTES, sends.div_ceil(2))?,
            endpoint,
            key,
            rank: rank as u32,
            links: addresses.iter().map(|_| None).collect(),
            addresses,
            connections: 0,
            unposted: Vec::new(),
            receives_wanted: 0,
            open: None,
            corked: false,
            pending: VecDeque::new(),
            losses: Vec::new(),
            completions: Vec::new(),
            arrivals: Vec::new(),
            reads: Vec::new(),
            may_reap: false,
            failure: None,
        };
        // For the greetings of peers not yet met.
        packets.grow_inbox(FIRST_WINDOW as usize);
        packets.post_receives()?;
        Ok(packets)
    }

    /// For the reads that share it. Their ends come by way of [`take_reads`](Self::take_reads).
    pub fn endpoint(&mut self) -> &mut Endpoint {
        &mut self.endpoint
    }

    pub fn address(&self, peer: usize) -> Address {
        self.addresses[peer]
    }

    pub fn take_reads(&mut self) -> impl Iterator<Item = Completion> {
        self.reads.drain(..)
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
        // Not as soon as they are free, when the caller has a message to answer.
        self.post_receives()?;
        let moved = self.reap()? || !self.arrivals.is_empty();
        for index in 0..self.arrivals.len() {
            let (buffer, len) = self.arrivals[index];
            self.accept(buffer, len, &mut on);
            self.unposted.push(buffer);
        }
        self.arrivals.clear();
        while let Some((peer, error)) = self.losses.pop() {
            on(peer, Arrival::Loss(error));
        }
        Ok(moved)
    }

    /// Drives the provider and frees the buffers of sends, but keeps arrivals for the next poll.
    /// Says whether an operation ended.
    #[inline]
    pub fn reap(&mut self) -> Result<bool, Error> {
        self.may_reap = false;
        self.endpoint.poll(&mut self.completions)?;
        let moved = !self.completions.is_empty();
        if moved {
            self.sort_completions();
        }
        Ok(moved)
    }

    fn sort_completions(&mut self) {
        let mut completions = std::mem::take(&mut self.completions);
        for (label, result) in completions.drain(..) {
            let peer = match label {
                Label::Receive { buffer } => {
                    // A failed receive was a stranger's, or its sender's send fails as well.
                    self.arrivals.push((buffer, result.unwrap_or(0)));
                    continue;
                }
                Label::Read { .. } | Label::Trial { .. } | Label::Write | Label::Signal { .. } => {
                    self.reads.push((label, result));
                    continue;
                }
                Label::Send { peer, buffer } => {
                    self.outbox.free(buffer);
                    self.link(peer).sends_posted -= 1;
                    peer
                }
                Label::Grant { peer, buffer } => {
                    self.bare_headers.free(buffer);
                    peer
                }
            };
            if let Err(error) = result {
                self.lose(peer, error);
            }
        }
        self.completions = completions;
    }

    /// Sends what has been waiting, and credit to the peers that no frame has carried it to.
    #[inline]
    pub fn return_credits(&mut self) {
        if self.credits.has_waiting() {
            self.credits.serve(Instant::now());
        }
        while let Some(peer) = self.credits.next_affected() {
            self.remember(peer);
        }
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

    /// Fails if the provider has reported an error in itself.
    pub fn sweep(&mut self) -> Result<(), Error> {
        self.failure.take().map_or_else(|| self.endpoint.sweep(), Err)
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
    pub fn buffers(&self) -> usize {
        self.receives_wanted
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
        self.credits.meet(peer);
        self.grow_inbox(FIRST_BUFFERS);
        // The next poll greets the peer with its first credits.
        self.remember(peer);
    }

    fn grow_inbox(&mut self, buffers: usize) {
        let wanted = (self.receives_wanted + buffers).min(self.inbox.capacity());
        self.unposted.extend(self.receives_wanted..wanted);
        self.receives_wanted = wanted;
    }

    #[inline]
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
        let link = self.link(peer);
        if link.failed {
            return;
        }
        let is_new = !std::mem::replace(&mut link.is_heard, true);
        self.connections += usize::from(is_new);
        let deliver = |kind, contents: &[u8]| match kind {
            Kind::Packet => on(peer, Arrival::Packet(contents)),
            Kind::Control => on(peer, Arrival::Control(contents)),
        };
        let accepted = (self.credits.hear(peer, &header.terms))
            .and_then(|credit| self.link(peer).accept((header.number, records), credit, deliver));
        match accepted {
            Ok(frames) => {
                self.credits.count(peer, frames);
                self.remember(peer);
            }
            Err(what) => self.lose(peer, Error::Malformed { peer, what }),
        }
    }

    /// Makes room for a record in the open frame, or in a new one if `peer` can take another.
    fn begin_record(&mut self, peer: usize, kind: Kind, len: usize) -> Option<&mut [u8]> {
        let bytes = frame::record_bytes(len);
        let room = self.outbox.buffer_bytes() - bytes;
        if !self.open.is_some_and(|(to, frame)| to == peer && frame.len <= room) {
            self.seal();
            if !self.link(peer).may_send() {
                return None;
            }
            if !self.credits.may_send(peer) {
                self.remember(peer);
                return None;
            }
            let buffer = self.take_buffer(peer).or_else(|| self.take_buffer_after_reaping(peer))?;
            self.credits.spend(peer);
            let number = self.link(peer).take_number();
            self.open = Some((peer, Outgoing { buffer, number, len: HEADER_BYTES }));
        }
        let (_, frame) = self.open.as_mut()?;
        // SAFETY: the open frame's buffer is not posted.
        let room = unsafe { &mut (&mut *self.outbox.bytes(frame.buffer))[frame.len..] };
        frame.len += bytes;
        Some(frame::begin_record(room, kind, len))
    }

    #[inline]
    fn take_buffer(&mut self, peer: usize) -> Option<usize> {
        // Half the buffers are kept for peers that hold none, so that a few ranks that are not
        // polling cannot cut this one off from the rest.
        let scarce = self.outbox.in_use() >= self.outbox.capacity() / 2;
        if scarce && self.link(peer).sends_posted > 0 { None } else { self.outbox.take() }
    }

    /// A rank that only sends has not looked for the ends of its sends.
    #[cold]
    fn take_buffer_after_reaping(&mut self, peer: usize) -> Option<usize> {
        if self.may_reap
            && let Err(error) = self.reap()
        {
            self.failure = Some(error);
        }
        if self.link(peer).failed { None } else { self.take_buffer(peer) }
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
            // SAFETY: a frame that is waiting is not posted.
            let bytes = unsafe { &mut (&mut *self.outbox.bytes(buffer))[..len] };
            // SAFETY: the buffer is freed by its completion, and outlives the endpoint.
            if !unsafe { self.post(peer, number, bytes, Label::Send { peer, buffer }) } {
                break;
            }
            let link = self.link(peer);
            link.sends_posted += 1;
            link.frames.pop_front();
        }
    }

    /// Sends a bare header if `peer` must hear of credit now.
    fn grant(&mut self, peer: usize) {
        if !self.credits.needs_header(peer) {
            return;
        }
        // A peer whose frames are short does better to wait for credit, since packets that queue
        // share a frame.
        let frame_bytes = self.inbox.buffer_bytes();
        let are_full = self.link(peer).latest_bytes >= frame_bytes / 2;
        let widest = are_full.then_some((WINDOW_BYTES / frame_bytes) as u32);
        let growth = self.credits.resize(peer, widest);
        self.grow_inbox(growth as usize);
        let Some(buffer) = self.bare_headers.take() else { return };
        // SAFETY: the buffer was free; it is freed by its completion, and outlives the endpoint.
        let is_out = unsafe {
            self.post(peer, 0, &mut *self.bare_headers.bytes(buffer), Label::Grant { peer, buffer })
        };
        if !is_out {
            self.bare_headers.free(buffer);
        }
    }

    /// Fills in the header of `frame` and sends it, and says whether it left.
    ///
    /// # Safety
    /// As for [`Endpoint::send`].
    #[inline]
    unsafe fn post(&mut self, peer: usize, number: u32, frame: &mut [u8], label: Label) -> bool {
        let terms = self.credits.terms(peer);
        let header = Header { key: self.key, source: self.rank, number, terms };
        frame[..HEADER_BYTES].copy_from_slice(bytemuck::bytes_of(&header));
        // SAFETY: the caller's promise.
        let sent = unsafe { self.endpoint.send(self.addresses[peer], frame, label) };
        let is_out = sent.is_ok();
        self.credits.note_header(peer, is_out);
        self.may_reap |= is_out;
        if let Err(Refusal::Failed(error)) = sent {
            self.lose(peer, error);
        }
        is_out
    }

    /// Puts `peer` among the pending if there is something to send it.
    fn remember(&mut self, peer: usize) {
        let link = self.link(peer);
        if !link.remembered && (!link.is_clear() || self.credits.needs_header(peer)) {
            self.link(peer).remembered = true;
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
        self.credits.fail(peer);
    }
}
