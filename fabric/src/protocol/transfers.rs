//! The table of sends and receives.

use std::collections::VecDeque;

use slab::Slab;

use crate::matching::Position;
use crate::{Awaited, Context, Delivery, Envelope, Error, Outcome, Span, Transfer};

/// Transfers by id. An id is an index and a generation, so a stale one finds nothing.
#[derive(Default)]
pub(crate) struct Transfers {
    entries: Vec<Entry>,
    free: Vec<u32>,
    /// Kept apart, so that a stage owns nothing and is cheap to overwrite.
    unusual: Slab<Outcome>,
    /// The tokens of watched transfers that are done, oldest first.
    pub(crate) completions: VecDeque<u64>,
}

pub(super) struct Entry {
    /// Goes up when the entry is freed.
    generation: u32,
    when_done: WhenDone,
    /// The other rank, or [`ANY_PEER`] until a wildcard receive has matched.
    pub(super) peer: usize,
    pub(super) span: Span,
    pub(super) stage: Stage,
}

/// What becomes of an entry when its transfer is done.
#[derive(Clone, Copy)]
enum WhenDone {
    Keep,
    Free,
    /// Keep it, and add this token to the completions.
    Report(u64),
}

pub(super) const ANY_PEER: usize = usize::MAX;

/// How far a transfer has come. `send` and `receive` are the ids of its other end.
#[derive(Clone, Copy)]
pub(super) enum Stage {
    Free,
    Sent,
    Received(Delivery),
    /// Ended otherwise, as this one of the unusual outcomes says.
    Ended(usize),

    /// An eager send in its peer's outbox.
    Eager {
        envelope: Envelope,
        sent: usize,
    },
    /// A send whose offer is in its peer's outbox.
    ToOffer {
        envelope: Envelope,
    },
    /// A send that waits for a receive to match it.
    Offered {
        envelope: Envelope,
    },
    /// A send that goes as `Data` packets.
    Streaming {
        receive: Transfer,
        len: usize,
        sent: usize,
    },

    /// A receive that waits for a message.
    Posted {
        context: Context,
        position: Position,
    },
    /// A receive that waits for the rest of an eager message.
    Trailing {
        delivery: Delivery,
    },
    /// A receive that is about to accept an offer.
    Matched {
        delivery: Delivery,
        send: Transfer,
    },
    /// A receive that is filled by `Data` packets from its start, by pulling from its end, or both.
    /// It lacks the bytes between `arrived` and `pulled`.
    Filling {
        delivery: Delivery,
        send: Transfer,
        arrived: usize,
        pulled: usize,
    },
    /// A receive that the network is reading into.
    Reading {
        delivery: Delivery,
        send: Transfer,
    },
}

impl Transfers {
    #[cold]
    fn grow(&mut self) -> u32 {
        let index = u32::try_from(self.entries.len()).expect("memory runs out first");
        let (when_done, span, stage) = (WhenDone::Keep, Span::EMPTY, Stage::Free);
        self.entries.push(Entry { generation: 0, when_done, peer: ANY_PEER, span, stage });
        index
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, peer: usize, span: Span, stage: Stage) -> Transfer {
        self.insert_with(peer, span, |_| stage)
    }

    /// Like [`insert`](Self::insert), for a stage that depends on the new id.
    #[inline(always)]
    pub(super) fn insert_with(
        &mut self,
        peer: usize,
        span: Span,
        stage: impl FnOnce(Transfer) -> Stage,
    ) -> Transfer {
        let index = self.free.pop().unwrap_or_else(|| self.grow());
        let entry = &mut self.entries[index as usize];
        let transfer = id(index, entry.generation);
        (entry.when_done, entry.peer, entry.span) = (WhenDone::Keep, peer, span);
        entry.stage = stage(transfer);
        transfer
    }

    /// A transfer that failed as it began.
    #[cold]
    pub(super) fn insert_failed(&mut self, error: &Error) -> Transfer {
        let stage = Stage::after(Outcome::Failed(error.clone()), &mut self.unusual);
        self.insert(ANY_PEER, Span::EMPTY, stage)
    }

    #[inline]
    pub(super) fn get(&mut self, transfer: Transfer) -> Option<&mut Entry> {
        self.entries.get_mut(index(transfer)).filter(|entry| entry.is(transfer))
    }

    /// The transfer that `peer` names, if it still exists and is with that peer.
    pub(super) fn get_for(&mut self, peer: usize, transfer: Transfer) -> Option<&mut Entry> {
        self.get(transfer).filter(|entry| entry.peer == peer)
    }

    /// What `transfer` waits for, if only a call on some rank can take it further.
    pub(crate) fn awaited(&self, transfer: Transfer) -> Option<Awaited> {
        let entry = self.entries.get(index(transfer)).filter(|entry| entry.is(transfer))?;
        match entry.stage {
            Stage::Offered { envelope } => Some(Awaited::Receive { peer: entry.peer, envelope }),
            Stage::Posted { context, position } => {
                let peer = (entry.peer != ANY_PEER).then_some(entry.peer);
                Some(Awaited::Message(position.pattern(context, peer)))
            }
            _ => None,
        }
    }

    pub(crate) fn peer_of(&self, transfer: Transfer) -> Option<usize> {
        let entry = self.entries.get(index(transfer)).filter(|entry| entry.is(transfer))?;
        (entry.peer != ANY_PEER).then_some(entry.peer)
    }

    /// Whether any transfer has been started and not yet taken.
    pub(crate) fn has_any(&self) -> bool {
        self.free.len() < self.entries.len()
    }

    pub(crate) fn unmatched(&self) -> Vec<(Transfer, Awaited)> {
        let ids = (0..).zip(&self.entries).map(|(index, entry)| id(index, entry.generation));
        ids.filter_map(|transfer| Some((transfer, self.awaited(transfer)?))).collect()
    }

    /// All unfinished transfers with `peer`.
    pub(super) fn with_peer(&self, peer: usize) -> Vec<Transfer> {
        let entries = (0..).zip(&self.entries).filter(|(_, entry)| entry.peer == peer);
        entries.map(|(index, entry)| id(index, entry.generation)).collect()
    }

    /// Ends a transfer to which no queue or transport will write any more.
    #[inline]
    pub(super) fn finish(&mut self, transfer: Transfer, outcome: Outcome) {
        let Some(entry) = self.entries.get_mut(index(transfer)).filter(|entry| entry.is(transfer))
        else {
            return;
        };
        if entry.end_as(Stage::after(outcome, &mut self.unusual)) {
            self.follow_up(transfer);
        }
    }

    /// Frees or reports a transfer that is done, if that has been asked for.
    #[inline(never)]
    pub(super) fn follow_up(&mut self, transfer: Transfer) {
        match self.entries[index(transfer)].when_done {
            WhenDone::Keep => {}
            WhenDone::Free => drop(self.take(transfer)),
            WhenDone::Report(token) => self.completions.push_back(token),
        }
    }

    pub(crate) fn watch(&mut self, transfer: Transfer, token: u64) {
        match self.get(transfer) {
            Some(entry) if entry.stage.is_done() => self.completions.push_back(token),
            Some(entry) => entry.when_done = WhenDone::Report(token),
            None => {}
        }
    }

    #[inline]
    pub(crate) fn is_done(&self, transfer: Transfer) -> bool {
        let entry = self.entries.get(index(transfer));
        entry.is_some_and(|entry| entry.stage.is_done() && entry.is(transfer))
    }

    #[inline]
    pub(crate) fn take(&mut self, transfer: Transfer) -> Option<Outcome> {
        let outcome = match self.get(transfer)?.stage {
            Stage::Sent => Outcome::Sent,
            Stage::Received(delivery) => Outcome::Received(delivery),
            Stage::Ended(key) => self.unusual.remove(key),
            _ => return None,
        };
        self.vacate(transfer);
        Some(outcome)
    }

    #[inline]
    pub(crate) fn take_delivery(&mut self, transfer: Transfer, len: usize) -> Option<Delivery> {
        let Stage::Received(delivery) = self.get(transfer)?.stage else { return None };
        (delivery.len <= len).then(|| {
            self.vacate(transfer);
            delivery
        })
    }

    #[inline]
    fn vacate(&mut self, transfer: Transfer) {
        let entry = &mut self.entries[index(transfer)];
        (entry.generation, entry.stage) = (entry.generation.wrapping_add(1), Stage::Free);
        self.free.push(index(transfer) as u32);
    }

    /// Frees a transfer now if it is done, and otherwise when it is.
    #[inline(never)]
    pub(crate) fn discard(&mut self, transfer: Transfer) {
        if self.take(transfer).is_none()
            && let Some(entry) = self.get(transfer)
        {
            entry.when_done = WhenDone::Free;
        }
    }
}

impl Stage {
    #[inline]
    fn after(outcome: Outcome, unusual: &mut Slab<Outcome>) -> Self {
        match outcome {
            Outcome::Sent => Self::Sent,
            Outcome::Received(delivery) => Self::Received(delivery),
            other => Self::Ended(unusual.insert(other)),
        }
    }

    #[inline]
    fn is_done(&self) -> bool {
        matches!(self, Self::Sent | Self::Received(_) | Self::Ended(_))
    }
}

impl Entry {
    /// Says whether the entry needs a [follow-up](Transfers::follow_up).
    #[inline(always)]
    pub(super) fn end_as(&mut self, stage: Stage) -> bool {
        (self.peer, self.span, self.stage) = (ANY_PEER, Span::EMPTY, stage);
        !matches!(self.when_done, WhenDone::Keep)
    }

    #[inline]
    fn is(&self, transfer: Transfer) -> bool {
        self.generation == (transfer.0 >> 32) as u32
    }
}

#[inline]
fn id(index: u32, generation: u32) -> Transfer {
    Transfer(u64::from(generation) << 32 | u64::from(index))
}

#[inline]
fn index(transfer: Transfer) -> usize {
    transfer.0 as u32 as usize
}
