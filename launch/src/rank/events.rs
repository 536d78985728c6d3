//! The launcher's events that the program has not yet taken.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::client::lock;
use crate::wire::Event;

#[derive(Default)]
pub(super) struct Events {
    queue: Mutex<VecDeque<Event>>,
    /// Whether the queue holds anything. It changes only under the queue's lock.
    pending: AtomicBool,
}

impl Events {
    pub(super) fn push(&self, event: Event) {
        let mut queue = lock(&self.queue);
        queue.push_back(event);
        self.pending.store(true, Ordering::Relaxed);
    }

    /// The oldest event. When there is none, this is one atomic load.
    #[inline]
    pub(super) fn take(&self) -> Option<Event> {
        // Relaxed: the flag is a hint, and the queue's lock orders the events themselves.
        if self.pending.load(Ordering::Relaxed) { self.pop() } else { None }
    }

    #[cold]
    fn pop(&self) -> Option<Event> {
        let mut queue = lock(&self.queue);
        self.pending.store(queue.len() > 1, Ordering::Relaxed);
        queue.pop_front()
    }
}
