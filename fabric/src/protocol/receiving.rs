//! Starting receives and probes, and joining a receive to its message.

use super::Protocol;
use super::budget::Budget;
use super::peer::Target;
use super::store::{Body, Message};
use super::transfers::{ANY_PEER, Stage};
use crate::copy::Stores;
use crate::links::Links;
use crate::matching::Key;
use crate::wire::{Header, Loan};
use crate::{Claimed, Delivery, Envelope, Outcome, Pattern, Span, Transfer};

impl Protocol {
    /// # Safety
    /// `span` stays writable, and nothing else uses it, until the transfer ends.
    #[inline(always)]
    pub(crate) unsafe fn receive(
        &mut self,
        links: &mut Links,
        pattern: &Pattern,
        span: Span,
    ) -> Transfer {
        let (context, key) = (pattern.context, Key::new(pattern.source, pattern.tag));
        let Some(space) = self.contexts.get(context) else {
            return self.transfers.insert_failed(&crate::Error::ContextFreed);
        };
        if let Some(id) = space.unexpected.find(key) {
            // SAFETY: the caller vouches for the span.
            return unsafe { self.receive_stored(links, id, span) };
        }
        let known = pattern.peer.and_then(|peer| self.peers.existing(peer));
        if let Some(error) = known.and_then(|peer| peer.failure.as_ref()) {
            return self.transfers.insert_failed(error);
        }
        let peer = pattern.peer.unwrap_or(ANY_PEER);
        self.transfers.insert_with(
            peer,
            span,
            #[inline(always)]
            |receive| Stage::Posted { context, position: space.posted.push(key, receive) },
        )
    }

    /// Copies a message from this rank to itself straight into its receive, if that is posted and no
    /// earlier message is on the way. Says whether it has.
    ///
    /// # Safety
    /// `data` is readable.
    #[inline(never)]
    pub(crate) unsafe fn hand_over(
        &mut self,
        links: &Links,
        envelope: Envelope,
        data: &Span,
    ) -> bool {
        let is_next =
            self.peers.get(links.rank).outbox.is_empty() && !links.shared.has_own_packet();
        let space = self.contexts.get(envelope.context).filter(|_| is_next);
        let Some(receive) = space.and_then(|space| space.posted.take(Key::of(&envelope))) else {
            return false;
        };
        let entry = self.transfers.get(receive).expect("a posted receive exists");
        // SAFETY: as the caller says, and a span is writable until its transfer ends.
        unsafe { entry.span.fill_from(data) };
        self.transfers.finish(receive, Outcome::Received(envelope.delivery(data.len())));
        true
    }

    pub(crate) fn probe(&mut self, pattern: &Pattern) -> Option<Delivery> {
        self.find(pattern).map(|id| self.store.messages[id].delivery)
    }

    pub(crate) fn claim(&mut self, pattern: &Pattern) -> Option<(Claimed, Delivery)> {
        let id = self.find(pattern)?;
        self.dequeue(id);
        Some((Claimed(id), self.store.messages[id].delivery))
    }

    pub(crate) fn has_message(&self, pattern: &Pattern) -> bool {
        let space = self.contexts.peek(pattern.context);
        space.is_some_and(|space| space.unexpected.has(Key::new(pattern.source, pattern.tag)))
    }

    pub(crate) fn stored_messages(&self) -> usize {
        self.store.messages.len()
    }

    fn find(&mut self, pattern: &Pattern) -> Option<usize> {
        self.contexts.get(pattern.context)?.unexpected.find(Key::new(pattern.source, pattern.tag))
    }

    /// # Safety
    /// As for [`receive`](Self::receive).
    #[inline(never)]
    pub(crate) unsafe fn receive_stored(
        &mut self,
        links: &mut Links,
        id: usize,
        span: Span,
    ) -> Transfer {
        let Message { peer, delivery, body, .. } = self.unstore(id);
        let receive = match body {
            Body::Bytes(bytes) => {
                let receive = self.transfers.insert(peer, span, Stage::Trailing { delivery });
                self.deliver(receive, peer, delivery, &bytes);
                self.store.recycle(bytes);
                receive
            }
            Body::Offer { send, loan } => {
                let stage = Stage::Matched { delivery, send };
                let receive = self.transfers.insert(peer, span, stage);
                self.accept(links, receive, loan);
                receive
            }
            Body::Lost(error) => self.transfers.insert_failed(&error),
        };
        if !self.peers.get(peer).outbox.is_empty() {
            self.flush_to(links, peer);
        }
        receive
    }

    /// Takes a message out of the store, and out of its queue if it is in one.
    pub(super) fn unstore(&mut self, id: usize) -> Message {
        self.dequeue(id);
        self.store.remove(id)
    }

    fn dequeue(&mut self, id: usize) {
        if let Some((context, position)) = self.store.messages[id].queued.take() {
            self.contexts.get(context).expect("it has a message").unexpected.remove(position);
        }
    }

    /// Gives `receive` what has arrived of the eager message that it matched.
    #[inline(always)]
    pub(super) fn deliver(
        &mut self,
        receive: Transfer,
        peer: usize,
        delivery: Delivery,
        so_far: &[u8],
    ) {
        let entry = self.transfers.get(receive).expect("a matched receive exists");
        // SAFETY: a span is writable until its transfer ends.
        unsafe { entry.span.store(0, so_far, Stores::Cached) };
        if so_far.len() == delivery.len {
            if entry.end_as(Stage::Received(delivery)) {
                self.transfers.follow_up(receive);
            }
        } else {
            (entry.peer, entry.stage) = (peer, Stage::Trailing { delivery });
            self.expect_rest(peer, Target::Receive(receive), delivery.len, so_far.len());
        }
        self.release(peer, delivery.len);
    }

    /// Notes that an eager message of `len` bytes takes no memory here any more.
    #[inline(always)]
    pub(super) fn release(&mut self, peer: usize, len: usize) {
        let state = self.peers.get(peer);
        state.released += Budget::cost(len);
        if state.released >= state.budget.instalment() {
            let bytes = std::mem::take(&mut state.released);
            state.spent -= bytes;
            self.peers.tell(peer, Header::Credit { bytes });
        }
    }

    /// Ends a receive that has all the bytes of its offer.
    pub(super) fn end_filling(&mut self, receive: Transfer) {
        let entry = self.transfers.get(receive).expect("it is being filled");
        let Stage::Filling { delivery, send, arrived, .. } = entry.stage else { return };
        let wanted = delivery.len.min(entry.span.len());
        if arrived < wanted {
            self.peers.tell(entry.peer, Header::Taken { send });
        }
        self.filling_bytes -= wanted;
        self.transfers.finish(receive, Outcome::Received(delivery));
    }

    /// Reads or asks for the bytes of the offer that `receive` has matched.
    pub(super) fn accept(&mut self, links: &mut Links, receive: Transfer, loan: Option<Loan>) {
        let Some(entry) = self.transfers.get(receive) else { return };
        let Stage::Matched { delivery, send } = entry.stage else { return };
        let (peer, len) = (entry.peer, delivery.len.min(entry.span.len()));
        let enclosed = if let Some(Loan::Enclosed(bytes)) = &loan { &bytes[..len] } else { &[] };
        if enclosed.len() == len {
            // SAFETY: a span is writable until its transfer ends.
            unsafe { entry.span.store(0, enclosed, Stores::Cached) };
            self.peers.tell(peer, Header::Taken { send });
            return self.transfers.finish(receive, Outcome::Received(delivery));
        }
        if let Some(Loan::Far(rkey)) = &loan
            && let Some((network, address)) = links.network_to(peer).zip(entry.span.address())
            // SAFETY: `len` is within the span, which stays writable until the network has let go.
            && unsafe { network.pull(peer, rkey, address, len, receive.0) }
        {
            entry.stage = Stage::Reading { delivery, send };
            self.peers.get(peer).bulk_transfers += 1;
            return;
        }
        entry.stage = Stage::Filling { delivery, send, arrived: 0, pulled: len };
        self.filling_bytes += len;
        if !matches!(loan, Some(Loan::Near(source)) if self.consider_pulling(links, receive, source))
        {
            self.peers.tell(peer, Header::Accept { send, receive, len });
        }
    }
}
