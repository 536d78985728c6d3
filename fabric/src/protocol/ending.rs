//! Ending things early: cancelled and abandoned transfers, freed contexts and failed peers.

use super::Protocol;
use super::budget::Budget;
use super::peer::{Outgoing, Target};
use super::store::{Body, Message};
use super::transfers::Stage;
use crate::links::Links;
use crate::wire::Header;
use crate::{Context, Error, Outcome, Transfer};

impl Protocol {
    pub(crate) fn cancel(&mut self, links: &mut Links, transfer: Transfer) {
        let Some(entry) = self.transfers.get(transfer) else { return };
        match entry.stage {
            Stage::Posted { .. } | Stage::ToOffer { .. } | Stage::Eager { sent: 0, .. } => {
                self.stop(links, transfer, Outcome::Cancelled);
            }
            // Only the receiver knows whether it is too late.
            Stage::Offered { .. } => {
                self.peers.tell(entry.peer, Header::Withdraw { send: transfer })
            }
            _ => {}
        }
        self.flush(links);
    }

    pub(crate) fn abandon(&mut self, links: &mut Links, transfer: Transfer) {
        self.stop(links, transfer, Outcome::Cancelled);
        self.transfers.discard(transfer);
        self.flush(links);
    }

    /// Ends a transfer whose other end has gone.
    pub(crate) fn abort(&mut self, links: &mut Links, transfer: Transfer) {
        if let Some(peer) = self.transfers.get(transfer).map(|entry| entry.peer) {
            let error = self.peers.abandoned(peer);
            self.stop(links, transfer, Outcome::Failed(error));
        }
    }

    /// Tells the peers that this rank is about to let down why, if `error` is a lack of memory.
    #[cold]
    pub(super) fn pass_on(&mut self, links: &mut Links, error: &Error) {
        if let Error::OutOfMemory(_) = error {
            for peer in self.peers.in_bulk_transfers() {
                self.peers.tell(peer, Header::OutOfMemory);
            }
            self.flush(links);
        }
    }

    /// Ends a transfer at whatever stage: nothing touches its span after this, and the other end
    /// is told if it might be waiting. What is still on its way finds the transfer gone.
    pub(super) fn stop(&mut self, links: &mut Links, transfer: Transfer, outcome: Outcome) {
        let Some(entry) = self.transfers.get(transfer) else { return };
        let peer = entry.peer;
        let is_lent = matches!(entry.stage, Stage::Offered { .. } | Stage::Streaming { .. });
        if is_lent && links.local_rank(peer).is_some() {
            links.shared.recall();
        }
        match entry.stage {
            Stage::Free | Stage::Sent | Stage::Received(_) | Stage::Ended(_) => return,
            Stage::Trailing { .. } => {}
            Stage::ToOffer { .. } => links.retract(peer, transfer),
            Stage::Posted { context, position } => {
                self.contexts.get(context).expect("it has a receive").posted.remove(position);
            }
            Stage::Eager { sent: 0, .. } => {
                self.peers.get(peer).credit += Budget::cost(entry.span.len());
            }
            // It is first in the outbox, and the news must come before the next message.
            Stage::Eager { .. } => {
                self.peers.backlog(peer).outbox.push_front(Outgoing::Control(Header::Broken));
            }
            Stage::Offered { .. } => {
                if let Some(network) = links.network_to(peer) {
                    network.abandon(transfer.0);
                }
                self.peers.tell(peer, Header::Withdraw { send: transfer });
            }
            Stage::Streaming { receive: other_end, .. }
            | Stage::Matched { send: other_end, .. } => {
                self.peers.tell(peer, Header::Abort { transfer: other_end });
            }
            Stage::Filling { delivery, send, .. } => {
                self.filling_bytes -= delivery.len.min(entry.span.len());
                self.peers.tell(peer, Header::Abort { transfer: send });
            }
            Stage::Reading { send: other_end, .. } => {
                links.network_to(peer).expect("it has a bulk transfer").abandon(transfer.0);
                self.peers.get(peer).bulk_transfers -= 1;
                self.peers.tell(peer, Header::Abort { transfer: other_end });
            }
        }
        self.transfers.finish(transfer, outcome);
    }

    /// Closes `context`, and any freed earlier, unless receives are still posted to it.
    pub(crate) fn free_context(&mut self, context: Context) {
        let mut lingering = std::mem::take(&mut self.lingering);
        lingering.push(context);
        lingering.retain(|&context| !self.try_close(context));
        self.lingering = lingering;
    }

    fn try_close(&mut self, context: Context) -> bool {
        if self.contexts.get(context).is_some_and(|space| !space.posted.is_empty()) {
            return false;
        }
        while let Some(id) = self.contexts.get(context).and_then(|space| space.unexpected.any()) {
            self.drop_stored(id);
        }
        self.contexts.close(context);
        true
    }

    pub(crate) fn fail_peer(&mut self, links: &mut Links, peer: usize, error: Error) {
        let error = self.peers.get(peer).failure.get_or_insert(error).clone();
        self.break_inflow(peer, error.clone());
        for transfer in self.transfers.with_peer(peer) {
            self.stop(links, transfer, Outcome::Failed(error.clone()));
        }
        let is_its_offer =
            |message: &Message| message.peer == peer && matches!(message.body, Body::Offer { .. });
        let stored = self.store.messages.iter();
        let offers: Vec<_> = stored.filter(|(_, m)| is_its_offer(m)).map(|(id, _)| id).collect();
        offers.into_iter().for_each(|id| self.lose(id, error.clone()));

        let state = self.peers.get(peer);
        state.credit = 0;
        state.outbox.clear();
        state.streams.clear();
        links.fail_peer(peer);
        self.flush(links);
    }

    /// Gives up on the rest of the eager message that `peer` is sending, if there is one.
    pub(super) fn break_inflow(&mut self, peer: usize, error: Error) {
        match self.peers.get(peer).inflow.take().map(|inflow| inflow.target) {
            Some(Target::Receive(receive)) if !self.transfers.is_done(receive) => {
                self.transfers.finish(receive, Outcome::Failed(error));
            }
            Some(Target::Stored(id)) => self.lose(id, error),
            _ => {}
        }
    }

    /// Disposes of a stored message whose bytes will never all come.
    fn lose(&mut self, id: usize, error: Error) {
        let Message { peer, delivery, queued, ref body } = self.store.messages[id];
        if queued.is_some() {
            return self.drop_stored(id);
        }
        if matches!(body, Body::Bytes(_)) {
            self.release(peer, delivery.len);
        }
        self.store.mark_lost(id, error);
    }

    fn drop_stored(&mut self, id: usize) {
        let Message { peer, delivery, body, .. } = self.unstore(id);
        match body {
            Body::Bytes(_) => self.release(peer, delivery.len),
            Body::Offer { send, .. } => self.peers.tell(peer, Header::Abort { transfer: send }),
            Body::Lost(_) => {}
        }
        if let Some(inflow) = &mut self.peers.get(peer).inflow
            && inflow.target == Target::Stored(id)
        {
            inflow.target = Target::Nowhere;
        }
    }
}
