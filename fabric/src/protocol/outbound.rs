//! Starting sends, and moving queued packets into the transports.

use super::Protocol;
use super::budget::Budget;
use super::peer::{Outgoing, Peer};
use super::transfers::{ANY_PEER, Entry, Stage, Transfers};
use crate::copy::{Extent, Stores};
use crate::links::Links;
use crate::wire::{Header, Inbox, Loan, Terms};
use crate::{Envelope, Error, Mode, Outcome, Span, Traffic, Transfer, shm};

impl Protocol {
    /// Sends a message as one eager packet, if that is possible right now.
    #[inline(always)]
    pub(crate) fn try_send(
        &mut self,
        links: &mut Links,
        peer: usize,
        envelope: &Envelope,
        extent: Extent,
        fill: impl FnOnce(&mut [u8], Stores),
    ) -> bool {
        let len = extent.len;
        if !links.is_one_piece(peer, len) {
            return false;
        }
        let (state, cost) = (self.peers.get(peer), Budget::cost(len));
        // A failed peer has no credit.
        let sent = state.credit >= cost
            && state.outbox.is_empty()
            && links.try_send(
                peer,
                Header::Eager { envelope: *envelope, len }.encode(),
                extent,
                fill,
            );
        if sent {
            state.credit -= cost;
            state.traffic.sent += 1;
        }
        sent
    }

    /// # Safety
    /// `span` stays readable and unchanged until the transfer ends.
    #[inline]
    pub(crate) unsafe fn send(
        &mut self,
        links: &mut Links,
        peer: usize,
        envelope: &Envelope,
        span: Span,
        mode: Mode,
    ) -> Transfer {
        // SAFETY: the caller vouches for the span, and the payload is as long as it.
        let fill = |to: &mut [u8], stores| unsafe { span.load(0, to, stores) };
        // SAFETY: likewise.
        let is_out = peer == links.rank && unsafe { self.hand_over(links, *envelope, &span) }
            || mode == Mode::Standard
                && self.try_send(links, peer, envelope, span.extent(span.len()), fill);
        if is_out {
            return self.transfers.insert(ANY_PEER, Span::EMPTY, Stage::Sent);
        }
        self.queue_send(links, peer, *envelope, span, mode)
    }

    #[inline(never)]
    fn queue_send(
        &mut self,
        links: &mut Links,
        peer: usize,
        envelope: Envelope,
        span: Span,
        mode: Mode,
    ) -> Transfer {
        let is_short = span.len() <= links.eager_limit(peer);
        let cost = (mode == Mode::Standard && is_short).then(|| Budget::cost(span.len()));
        if cost.is_some_and(|cost| cost > self.peers.get(peer).credit) {
            // A rank that only sends has never looked for the credit that came back.
            self.progress_quietly(links);
        }
        let state = self.peers.get(peer);
        if let Some(error) = &state.failure {
            return self.transfers.insert_failed(error);
        }
        let stage = match cost.and_then(|cost| state.credit.checked_sub(cost)) {
            Some(left) => {
                state.credit = left;
                Stage::Eager { envelope, sent: 0 }
            }
            None => Stage::ToOffer { envelope },
        };
        let send = self.transfers.insert(peer, span, stage);
        self.pulls.latest_send = Some(send);
        self.peers.post(peer, Outgoing::Message(send));
        self.flush_to(links, peer);
        send
    }

    pub(crate) fn queue_unmatched(&mut self, peer: usize, inbox: Inbox, bytes: Vec<u8>) {
        self.peers.post(peer, Outgoing::Unmatched { inbox, bytes, sent: 0 });
    }

    pub(crate) fn failure_of(&self, peer: usize) -> Option<&Error> {
        self.peers.existing(peer)?.failure.as_ref()
    }

    pub(crate) fn traffic(&self, peer: usize) -> Traffic {
        let traffic = self.peers.traffic(peer);
        Traffic { sent: traffic.sent + self.pulls_from(peer) as u64, ..traffic }
    }

    /// Sends what the transports have room for, and says whether that was anything.
    pub(super) fn flush(&mut self, links: &mut Links) -> bool {
        let mut moved = false;
        for place in (0..self.peers.backlogged.len()).rev() {
            let peer = self.peers.backlogged[place];
            moved |= self.flush_to(links, peer);
            let state = self.peers.get(peer);
            if state.outbox.is_empty() && state.streams.is_empty() {
                state.is_backlogged = false;
                self.peers.backlogged.swap_remove(place);
            }
        }
        moved
    }

    pub(crate) fn flush_to(&mut self, links: &mut Links, peer: usize) -> bool {
        links.together(peer, |links| self.drain(links, peer))
    }

    fn drain(&mut self, links: &mut Links, peer: usize) -> bool {
        let Peer { outbox, streams, traffic, has_rkeys, .. } = self.peers.get(peer);
        let mut sender =
            Sender { links, peer, traffic, has_rkeys, moved: false, is_patient: false };
        while let Some(outgoing) = outbox.front_mut() {
            let is_out = match outgoing {
                Outgoing::Message(send) => sender.advance(&mut self.transfers, *send),
                Outgoing::Control(header) => sender.put(*header, [&[]; 2]),
                Outgoing::Unmatched { inbox, bytes, sent } => {
                    sender.put_unmatched(*inbox, bytes, sent)
                }
            };
            if !is_out {
                return sender.moved;
            }
            outbox.pop_front();
        }
        // Ranks that share a CPU do better to send all that they can before they give it up.
        sender.is_patient = !self.pulls.crowded;
        while streams.front().is_some_and(|&send| sender.advance(&mut self.transfers, send)) {
            streams.pop_front();
        }
        sender.moved
    }
}

/// The way to one peer. Each method says whether all that it was given went out.
struct Sender<'a> {
    links: &'a mut Links,
    peer: usize,
    traffic: &'a mut Traffic,
    has_rkeys: &'a mut bool,
    moved: bool,
    /// Whether pieces may wait for the best room, or should leave as soon as they can.
    is_patient: bool,
}

impl Sender<'_> {
    /// Sends the packets that are due for `send`.
    fn advance(&mut self, transfers: &mut Transfers, send: Transfer) -> bool {
        let Some(Entry { span, stage, .. }) = transfers.get(send) else { return true };
        // SAFETY: a span is readable until its transfer ends, and pieces stay within its length.
        let load = |at, to: &mut [u8], stores| unsafe { span.load(at, to, stores) };
        let is_out = match stage {
            Stage::Eager { envelope, sent } => {
                let first = Header::Eager { envelope: *envelope, len: span.len() };
                self.put_pieces([first, Header::More], span.extent(span.len()), sent, load)
            }
            Stage::Streaming { receive, len, sent } => {
                let headers = [Header::Data { receive: *receive }; 2];
                let is_out = self.put_pieces(headers, span.extent(*len), sent, load);
                shm::end_loan();
                is_out
            }
            &mut Stage::ToOffer { envelope } => {
                let is_out = self.put_offer(send, envelope, span);
                if is_out {
                    *stage = Stage::Offered { envelope };
                }
                return is_out;
            }
            _ => return true,
        };
        if is_out {
            transfers.finish(send, Outcome::Sent);
        }
        is_out
    }

    fn put_offer(&mut self, send: Transfer, envelope: Envelope, span: &Span) -> bool {
        // SAFETY: a span is readable until its transfer ends, which ends the loan.
        let loan = unsafe { self.links.lend(self.peer, send, span) };
        *self.has_rkeys |= matches!(loan, Some(Loan::Far(_)));
        let terms = Terms { send: send.0, len: span.len() as u64 };
        let payload = [bytemuck::bytes_of(&terms), loan.as_ref().map_or(&[], Loan::bytes)];
        self.put(Header::Offer { envelope }, payload)
    }

    fn put_unmatched(&mut self, inbox: Inbox, bytes: &[u8], sent: &mut usize) -> bool {
        let load = |at, to: &mut [u8], _| to.copy_from_slice(&bytes[at..at + to.len()]);
        self.put_pieces(
            [Header::Unmatched { inbox, len: bytes.len() }; 2],
            Extent::aligned(bytes.len()),
            sent,
            load,
        )
    }

    /// Sends bytes `sent..len` in at least one packet, the first piece under its own header.
    #[inline]
    fn put_pieces(
        &mut self,
        [first, later]: [Header; 2],
        whole: Extent,
        sent: &mut usize,
        load: impl Fn(usize, &mut [u8], Stores),
    ) -> bool {
        loop {
            if self.is_patient && self.links.should_hold_back(self.peer) {
                return false;
            }
            let (at, header) = (*sent, if *sent == 0 { first } else { later });
            let fill = |to: &mut [u8], stores| load(at, to, stores);
            let Some(len) =
                self.links.try_send_piece(self.peer, header.encode(), (whole, at), fill)
            else {
                return false;
            };
            self.count(header);
            *sent += len;
            if *sent == whole.len {
                return true;
            }
        }
    }

    fn put(&mut self, header: Header, [head, tail]: [&[u8]; 2]) -> bool {
        let fill = |to: &mut [u8], _| {
            to[..head.len()].copy_from_slice(head);
            to[head.len()..].copy_from_slice(tail);
        };
        let extent = Extent::aligned(head.len() + tail.len());
        let is_out = self.links.try_send(self.peer, header.encode(), extent, fill);
        if is_out {
            self.count(header);
        }
        is_out
    }

    #[inline]
    fn count(&mut self, header: Header) {
        self.moved = true;
        self.traffic.sent += u64::from(header.is_traffic());
    }
}
