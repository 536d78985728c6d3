//! The launcher's events that the program has not yet taken.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::client::lock;
use crate::wire::Event;

#[derive(Default)]
pub(super) struct Events {
    queue: Mutex<VecDeque<Event>>,
    has_grown: Condvar,
}

impl Events {
    pub(super) fn push(&self, event: Event) {
        lock(&self.queue).push_back(event);
        self.has_grown.notify_one();
    }

    /// The oldest event, if there is one within `timeout`.
    pub(super) fn take(&self, timeout: Duration) -> Option<Event> {
        let queue = lock(&self.queue);
        let waited = self.has_grown.wait_timeout_while(queue, timeout, |queue| queue.is_empty());
        waited.unwrap_or_else(PoisonError::into_inner).0.pop_front()
    }
}
