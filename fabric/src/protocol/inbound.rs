//! Handling each packet that arrives. Nothing in one is believed before it is checked.

use std::time::Instant;

use super::budget::Budget;
use super::peer::{Inflow, Target};
use super::store::{Body, Message};
use super::transfers::Stage;
use super::{Deferred, Protocol};
use crate::copy::{Stores, copy};
use crate::matching::Key;
use crate::sink::{Flow, Sink};
use crate::wire::{Flaw, Frame, Header, Inbox, Terms};
use crate::{Envelope, Error, Outcome, Transfer};

impl Sink for Protocol {
    #[inline]
    fn packet(&mut self, peer: usize, frame: Frame, payload: &[u8]) -> Flow {
        if self.peers.get(peer).failure.is_some() {
            return Flow::Continue;
        }
        let handled = match Header::decode(frame) {
            Ok(Header::Eager { envelope, len }) => self.on_eager(peer, &envelope, len, payload),
            _ => self.on_other(peer, frame, payload),
        };
        handled.unwrap_or_else(|what| {
            self.reject(peer, what);
            Flow::Pause
        })
    }

    fn malformed(&mut self, peer: usize, what: Flaw) {
        self.reject(peer, what);
    }

    fn pulled(&mut self, token: u64, is_whole: bool) {
        let receive = Transfer(token);
        let Some(entry) = self.transfers.get(receive) else { return };
        let Stage::Reading { delivery, send } = entry.stage else { return };
        self.peers.get(entry.peer).bulk_transfers -= 1;
        if is_whole {
            self.peers.tell(entry.peer, Header::Taken { send });
            self.transfers.finish(receive, Outcome::Received(delivery));
        } else {
            // The sender answers in packets, or says that it has given up.
            entry.stage = Stage::Matched { delivery, send };
            self.deferred.push_back(Deferred::Accept(receive, None));
        }
    }

    fn unreachable(&mut self, peer: usize, error: Error) {
        self.deferred.push_back(Deferred::Fail(peer, error.towards(peer)));
    }
}

impl Protocol {
    /// Stops listening to a peer that broke the protocol, and has `progress` say so.
    #[cold]
    pub(super) fn reject(&mut self, peer: usize, what: Flaw) {
        let error = Error::Malformed { peer, what };
        self.peers.get(peer).failure.get_or_insert(error.clone());
        self.deferred.extend([Deferred::Fail(peer, error.clone()), Deferred::Report(error)]);
    }

    #[inline]
    fn on_eager(
        &mut self,
        peer: usize,
        envelope: &Envelope,
        len: usize,
        piece: &[u8],
    ) -> Result<Flow, Flaw> {
        let state = self.peers.get(peer);
        state.traffic.received += 1;
        state.spent += Budget::cost(len);
        if piece.len() > len || state.inflow.is_some() || state.spent > state.budget.for_a_pair() {
            return Err("an eager message is too long, out of turn or over budget");
        }
        let Some(space) = self.contexts.get(envelope.context) else {
            self.release(peer, len);
            self.expect_rest(peer, Target::Nowhere, len, piece.len());
            return Ok(Flow::Continue);
        };
        let Some(receive) = space.posted.take(Key::of(envelope)) else {
            self.store_eager(peer, envelope, len, piece);
            return Ok(Flow::Continue);
        };
        let is_last = space.posted.is_empty() && piece.len() == len;
        self.deliver(receive, peer, envelope.delivery(len), piece);
        Ok(if is_last { Flow::Pause } else { Flow::Continue })
    }

    #[inline(never)]
    fn store_eager(&mut self, peer: usize, envelope: &Envelope, len: usize, piece: &[u8]) {
        let mut bytes = self.store.buffer(len);
        append(&mut bytes, piece);
        let id = self.store_message(peer, envelope, len, Body::Bytes(bytes));
        self.expect_rest(peer, Target::Stored(id), len, piece.len());
    }

    fn store_message(&mut self, peer: usize, envelope: &Envelope, len: usize, body: Body) -> usize {
        let space = self.contexts.get(envelope.context).expect("it was just searched");
        let position = space.unexpected.push(Key::of(envelope), self.store.next_id());
        let queued = Some((envelope.context, position));
        self.store.insert(Message { peer, delivery: envelope.delivery(len), queued, body })
    }

    /// Says where the pieces of an eager message go that have not arrived yet.
    pub(super) fn expect_rest(&mut self, peer: usize, target: Target, len: usize, arrived: usize) {
        if arrived < len {
            self.peers.get(peer).inflow = Some(Inflow { target, len, arrived });
        }
    }

    #[inline(never)]
    fn on_other(&mut self, peer: usize, frame: Frame, payload: &[u8]) -> Result<Flow, Flaw> {
        let header = Header::decode(frame)?;
        self.peers.get(peer).traffic.received += u64::from(header.is_traffic());
        if let Some(send) = header.answered_offer().filter(|_| self.peers.get(peer).has_rkeys) {
            self.deferred.push_back(Deferred::Retract(peer, send));
        }
        match header {
            Header::Eager { .. } => unreachable!("it has its own path"),
            Header::More => return self.on_more(peer, payload),
            Header::Broken => self.break_inflow(peer, Error::Abandoned { peer }),
            Header::Offer { envelope } => self.on_offer(peer, &envelope, payload)?,
            Header::Accept { send, receive, len } => self.on_accept(peer, [send, receive], len)?,
            Header::Data { receive } => self.on_data(peer, receive, payload)?,
            Header::Taken { send } => self.on_taken(peer, send),
            Header::Withdraw { send } => self.on_withdraw(peer, send),
            Header::Withdrawn { send } => self.on_withdrawn(peer, send),
            Header::Abort { transfer } => {
                if self.transfers.get_for(peer, transfer).is_some() {
                    self.deferred.push_back(Deferred::Abort(transfer));
                }
            }
            Header::Credit { bytes } => {
                let state = self.peers.get(peer);
                if bytes > state.budget.for_a_pair().saturating_sub(state.credit) {
                    return Err("it returns credit that was not spent");
                }
                state.credit += bytes;
            }
            Header::Unmatched { inbox, len } => {
                return self.on_unmatched(peer, inbox, len, payload);
            }
            Header::OutOfMemory => self.peers.get(peer).has_lacked_memory = true,
        }
        Ok(Flow::Continue)
    }

    fn on_more(&mut self, peer: usize, piece: &[u8]) -> Result<Flow, Flaw> {
        let slot = &mut self.peers.get(peer).inflow;
        let Inflow { target, len, arrived } = slot
            .filter(|inflow| piece.len() <= inflow.len - inflow.arrived)
            .ok_or("a piece runs past the end of its message")?;
        let is_last = arrived + piece.len() == len;
        *slot = (!is_last).then_some(Inflow { target, len, arrived: arrived + piece.len() });
        match target {
            Target::Receive(receive) => {
                if let Some(entry) = self.transfers.get(receive)
                    && let Stage::Trailing { delivery } = entry.stage
                {
                    // SAFETY: a span is writable until its transfer ends.
                    unsafe { entry.span.store(arrived, piece, Stores::Cached) };
                    if is_last {
                        self.transfers.finish(receive, Outcome::Received(delivery));
                        return Ok(Flow::Pause);
                    }
                }
            }
            Target::Stored(id) => {
                if let Body::Bytes(bytes) = &mut self.store.messages[id].body {
                    append(bytes, piece);
                }
            }
            Target::Nowhere => {}
        }
        Ok(Flow::Continue)
    }

    fn on_offer(&mut self, peer: usize, envelope: &Envelope, payload: &[u8]) -> Result<(), Flaw> {
        let (terms, loan) = Terms::decode(payload)?;
        let (send, len) = (Transfer(terms.send), terms.len as usize);
        if self.store.find_offer(peer, send).is_some() {
            return Err("an offer is made twice");
        }
        let Some(space) = self.contexts.get(envelope.context) else {
            self.peers.tell(peer, Header::Abort { transfer: send });
            return Ok(());
        };
        if let Some(receive) = space.posted.take(Key::of(envelope)) {
            let entry = self.transfers.get(receive).expect("a posted receive exists");
            entry.peer = peer;
            entry.stage = Stage::Matched { delivery: envelope.delivery(len), send };
            self.deferred.push_back(Deferred::Accept(receive, loan));
        } else {
            self.store_message(peer, envelope, len, Body::Offer { send, loan });
        }
        Ok(())
    }

    fn on_accept(
        &mut self,
        peer: usize,
        [send, receive]: [Transfer; 2],
        len: usize,
    ) -> Result<(), Flaw> {
        let entry = self.transfers.get_for(peer, send);
        let Some(entry) = entry.filter(|entry| matches!(entry.stage, Stage::Offered { .. })) else {
            self.peers.tell(peer, Header::Abort { transfer: receive });
            return Ok(());
        };
        if len > entry.span.len() {
            return Err("it asks for more than was offered");
        }
        entry.stage = Stage::Streaming { receive, len, sent: 0 };
        self.peers.backlog(peer).streams.push_back(send);
        Ok(())
    }

    fn on_data(&mut self, peer: usize, receive: Transfer, piece: &[u8]) -> Result<(), Flaw> {
        let Some(entry) = self.transfers.get_for(peer, receive) else { return Ok(()) };
        let Stage::Filling { delivery, ref mut arrived, pulled, .. } = entry.stage else {
            return Err("it brings data that was not asked for");
        };
        let (at, wanted) = (*arrived, delivery.len.min(entry.span.len()));
        if piece.len() > wanted - at {
            return Err("it brings more data than was asked for");
        }
        *arrived += piece.len();
        let is_full = *arrived >= pulled;
        let is_cacheable = self.filling_bytes <= self.cacheable_bytes;
        let stores = if is_cacheable { Stores::Cached } else { Stores::Streaming };
        // One piece from the middle stands for all.
        let began = (at..*arrived).contains(&(wanted / 2)).then(Instant::now);
        // SAFETY: a span is writable until its transfer ends.
        unsafe { entry.span.store(at, piece, stores) };
        if let Some(began) = began {
            self.pulls.costs.copied(wanted, piece.len(), began.elapsed());
            self.note_whether_sending();
        }
        if is_full {
            self.end_filling(receive);
        }
        Ok(())
    }

    fn on_taken(&mut self, peer: usize, send: Transfer) {
        let stage = self.transfers.get_for(peer, send).map(|entry| entry.stage);
        if let Some(Stage::Offered { .. } | Stage::Streaming { .. }) = stage {
            self.transfers.finish(send, Outcome::Sent);
        }
    }

    fn on_withdrawn(&mut self, peer: usize, send: Transfer) {
        let stage = self.transfers.get_for(peer, send).map(|entry| entry.stage);
        if let Some(Stage::Offered { .. }) = stage {
            self.transfers.finish(send, Outcome::Cancelled);
        }
    }

    fn on_withdraw(&mut self, peer: usize, send: Transfer) {
        let id = self.store.find_offer(peer, send);
        if let Some(id) = id.filter(|&id| self.store.messages[id].queued.is_some()) {
            self.unstore(id);
            self.peers.tell(peer, Header::Withdrawn { send });
        }
    }

    fn on_unmatched(
        &mut self,
        peer: usize,
        inbox: Inbox,
        len: usize,
        piece: &[u8],
    ) -> Result<Flow, Flaw> {
        let bytes = &mut self.peers.get(peer).unmatched;
        if bytes.len() + piece.len() > len {
            return Err("a piece runs past the end of its notice or request");
        }
        bytes.extend_from_slice(piece);
        if bytes.len() < len {
            return Ok(Flow::Continue);
        }
        let whole = (peer, std::mem::take(bytes));
        match inbox {
            Inbox::Notices => self.notices.push_back(whole),
            Inbox::Requests => self.requests.push_back(whole),
        }
        // Its sender is probably waiting for the answer to a request.
        Ok(if inbox == Inbox::Requests { Flow::Pause } else { Flow::Continue })
    }
}

fn append(bytes: &mut Vec<u8>, piece: &[u8]) {
    let room = &mut bytes.spare_capacity_mut()[..piece.len()];
    // SAFETY: the copy fills `room`, which then counts as part of the vector.
    unsafe {
        copy(piece.as_ptr(), room.as_mut_ptr().cast(), piece.len(), Stores::Cached);
        bytes.set_len(bytes.len() + piece.len());
    }
}
