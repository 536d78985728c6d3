//! The states of all of this rank's communicators.

use ripstop_fabric::Awaited;
use slab::Slab;

use super::history::History;
use super::state::State;
use super::summary::{Retired, Summary};

pub(crate) struct Table {
    pub(crate) history: History,
    pub(super) states: Slab<State>,
    pub(super) retired: Retired,
    /// How many communicators this rank has offered to join.
    pub(super) offers_made: u32,
}

impl Table {
    pub(super) fn new() -> Self {
        let (states, retired) = (Slab::new(), Retired::default());
        Self { history: History::new(), states, retired, offers_made: 0 }
    }

    /// The index of the live communicator of this identity.
    pub(super) fn find(&self, identity: u64) -> Option<usize> {
        let mut founded = self.states.iter().filter(|_| identity != 0);
        founded.find(|(_, state)| state.summary.identity == identity).map(|(index, _)| index)
    }

    /// Whether some communicator is being made, whose identity this rank does not know yet.
    pub(super) fn has_unfounded(&self) -> bool {
        self.states.iter().any(|(_, state)| state.summary.identity == 0)
    }

    /// The communicator that a message travels on, unless that has been freed or revoked.
    pub(crate) fn carrier(&self, awaited: &Awaited) -> Option<&State> {
        self.states.iter().find_map(|(_, state)| {
            let (receiver, context) = match awaited {
                Awaited::Message(pattern) => (state.summary.place, pattern.context),
                Awaited::Receive { peer, envelope } => {
                    (state.summary.everyone.rank_of(*peer)?, envelope.context)
                }
            };
            (state.directory.as_ref()?.of(receiver).messages == context.0).then_some(state)
        })
    }

    /// The summaries of all live communicators, and of those lately freed.
    pub(crate) fn summaries(&self) -> impl Iterator<Item = &Summary> {
        let live = self.states.iter().map(|(_, state)| &state.summary);
        live.chain(&self.retired.latest).filter(|summary| summary.identity != 0)
    }

    pub(crate) fn summary(&self, identity: u64) -> Option<&Summary> {
        self.summaries().find(|summary| summary.identity == identity)
    }

    /// Whether a collective has ever failed on this rank.
    pub(crate) fn has_broken(&self) -> bool {
        self.retired.any_broken || self.summaries().any(|summary| summary.is_broken)
    }

    /// The sum of this rank's [shares](Summary::share) in all communicators that ever were.
    pub(crate) fn balance(&self) -> u64 {
        let live = self.states.iter().map(|(_, state)| state.summary.share());
        live.fold(self.retired.balance, u64::wrapping_add)
    }
}
