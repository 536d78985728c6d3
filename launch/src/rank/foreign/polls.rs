//! Polls and their replies on the tree of sockets. Each rank merges the replies that pass it.

use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use super::tree::{Message, Neighbour, Tree};
use crate::gatherer::Gatherer;
use crate::linux;
use crate::rank::client::lock;
use crate::rank::events::Events;
use crate::wire::{Frame, Parcel, Replies};

pub(super) struct Polls {
    tree: Arc<Tree>,
    events: Arc<Events>,
    gatherer: Mutex<Gatherer>,
    is_holding: Condvar,
    /// Whether the thread that passes on held replies could be started. A job that is never
    /// polled has none.
    has_timer: OnceLock<bool>,
}

impl Polls {
    pub(super) fn new(tree: &Arc<Tree>, events: &Arc<Events>) -> Arc<Self> {
        let (tree, events) = (Arc::clone(tree), Arc::clone(events));
        let (gatherer, is_holding, has_timer) = Default::default();
        Arc::new(Self { tree, events, gatherer, is_holding, has_timer })
    }

    /// Notes a poll that is about to be passed on.
    pub(super) fn expect(&self, poll: &Parcel, came_from: Option<&Neighbour>) {
        let is_behind = |&rank: &usize| came_from.is_none_or(|it| !it.leads_to.contains(rank));
        lock(&self.gatherer).expect(poll.from, poll.to.iter().filter(is_behind));
    }

    pub(super) fn add(self: &Arc<Self>, replies: Replies) {
        lock(&self.gatherer).add(replies, Instant::now());
        self.pass_on(Instant::now());
        let Some(due) = lock(&self.gatherer).next_due() else { return };
        let start = || {
            let this = Arc::clone(self);
            linux::spawn_without_signals("ripstop-launch", move || this.keep_time()).is_ok()
        };
        if *self.has_timer.get_or_init(start) {
            self.is_holding.notify_one();
        } else {
            self.pass_on(due);
        }
    }

    fn keep_time(&self) {
        loop {
            let gatherer = lock(&self.gatherer);
            let left = gatherer.next_due().map_or(Duration::MAX, |due| due - Instant::now());
            drop(
                self.is_holding
                    .wait_timeout(gatherer, left)
                    .unwrap_or_else(PoisonError::into_inner),
            );
            self.pass_on(Instant::now());
        }
    }

    fn pass_on(&self, now: Instant) {
        let due = lock(&self.gatherer).take_due(now);
        for replies in due {
            match self.tree.neighbours.iter().find(|it| it.leads_to.contains(replies.to)) {
                Some(next) => _ = next.send(&Frame::of(&Message::Replies(replies))),
                None => replies.into_events().for_each(|event| self.events.push(event)),
            }
        }
    }
}
