//! The table of sends and receives.

use crate::matching::Spot;
use crate::{Awaited, Context, Delivery, Envelope, Outcome, Span, Transfer};

/// Transfers by id. An id is an index and a generation, so a stale one finds nothing.
#[derive(Default)]
pub(crate) struct Transfers {
    entries: Vec<Entry>,
    free: Vec<u32>,
}

pub(super) struct Entry {
    /// Goes up when the entry is freed.
    generation: u32,
    /// Whether to free the entry when it is done.
    detached: bool,
    /// The other rank, or [`ANY_PEER`] until a wildcard receive has matched.
    pub(super) peer: usize,
    pub(super) span: Span,
    pub(super) stage: Stage,
}

pub(super) const ANY_PEER: usize = usize::MAX;

/// How far a transfer has come. `send` and `receive` are the ids of its other end.
pub(super) enum Stage {
    Free,
    Done(Outcome),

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
    /// A send that is about to go as a bulk transfer.
    ToPush {
        receive: Transfer,
        len: usize,
    },
    /// A send that the network is moving.
    Pushing {
        receive: Transfer,
    },

    /// A receive that waits for a message.
    Posted {
        context: Context,
        spot: Spot,
    },
    /// A receive that waits for the rest of an eager message.
    Trailing {
        delivery: Delivery,
    },
    /// A receive that is about to accept an offer.
    Matched {
        delivery: Delivery,
        send: Transfer,
        can_push: bool,
    },
    /// A receive that waits for `Data` packets.
    Filling {
        delivery: Delivery,
        send: Transfer,
        arrived: usize,
    },
    /// A receive that the network is filling.
    Exposed {
        delivery: Delivery,
        send: Transfer,
    },
}

impl Transfers {
    /// The id that the next [`insert`](Self::insert) returns.
    #[inline(always)]
    pub(super) fn next_id(&mut self) -> Transfer {
        let index = match self.free.last() {
            Some(&index) => index,
            None => self.grow(),
        };
        id(index, self.entries[index as usize].generation)
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        let index = u32::try_from(self.entries.len()).expect("memory runs out first");
        let (span, stage) = (Span::EMPTY, Stage::Free);
        self.entries.push(Entry { generation: 0, detached: false, peer: ANY_PEER, span, stage });
        self.free.push(index);
        index
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, peer: usize, span: Span, stage: Stage) -> Transfer {
        let transfer = self.next_id();
        self.free.pop();
        let entry = &mut self.entries[index(transfer)];
        (entry.detached, entry.peer) = (false, peer);
        // A free entry owns nothing, so there is nothing to drop.
        std::mem::forget(std::mem::replace(&mut entry.span, span));
        std::mem::forget(std::mem::replace(&mut entry.stage, stage));
        transfer
    }

    /// A transfer that ended as it began.
    #[inline(always)]
    pub(super) fn insert_done(&mut self, outcome: Outcome) -> Transfer {
        self.insert(ANY_PEER, Span::EMPTY, Stage::Done(outcome))
    }

    #[inline(always)]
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
            Stage::Posted { context, spot } => {
                let peer = (entry.peer != ANY_PEER).then_some(entry.peer);
                Some(Awaited::Message(spot.pattern(context, peer)))
            }
            _ => None,
        }
    }

    pub(crate) fn peer_of(&self, transfer: Transfer) -> Option<usize> {
        let entry = self.entries.get(index(transfer)).filter(|entry| entry.is(transfer))?;
        (entry.peer != ANY_PEER).then_some(entry.peer)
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
    #[inline(always)]
    pub(super) fn finish(&mut self, transfer: Transfer, outcome: Outcome) {
        let Some(entry) = self.get(transfer) else { return };
        (entry.peer, entry.span, entry.stage) = (ANY_PEER, Span::EMPTY, Stage::Done(outcome));
        if entry.detached {
            self.discard(transfer);
        }
    }

    #[inline(always)]
    pub(crate) fn is_done(&self, transfer: Transfer) -> bool {
        let entry = self.entries.get(index(transfer));
        entry.is_some_and(|entry| matches!(entry.stage, Stage::Done(_)) && entry.is(transfer))
    }

    #[inline(always)]
    pub(crate) fn take(&mut self, transfer: Transfer) -> Option<Outcome> {
        let entry = self.get(transfer).filter(|entry| matches!(entry.stage, Stage::Done(_)))?;
        let Stage::Done(outcome) = std::mem::replace(&mut entry.stage, Stage::Free) else {
            unreachable!()
        };
        entry.generation = entry.generation.wrapping_add(1);
        self.free.push(index(transfer) as u32);
        Some(outcome)
    }

    /// Frees a transfer now if it is done, and otherwise when it is.
    #[inline(never)]
    pub(crate) fn discard(&mut self, transfer: Transfer) {
        if self.take(transfer).is_none()
            && let Some(entry) = self.get(transfer)
        {
            entry.detached = true;
        }
    }
}

impl Entry {
    #[inline(always)]
    fn is(&self, transfer: Transfer) -> bool {
        self.generation == (transfer.0 >> 32) as u32
    }
}

#[inline(always)]
fn id(index: u32, generation: u32) -> Transfer {
    Transfer(u64::from(generation) << 32 | u64::from(index))
}

#[inline(always)]
fn index(transfer: Transfer) -> usize {
    transfer.0 as u32 as usize
}
