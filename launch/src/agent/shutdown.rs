//! How long a host's processes get to end by themselves.

use std::time::{Duration, Instant};

use rustix::process::{Pid, test_kill_process};

use crate::wire::Grace;

/// How often the handlers are looked for. They need not be the agent's own children.
const POLL_PERIOD: Duration = Duration::from_millis(20);

pub(super) struct Shutdown {
    /// The processes that handle the signal that they were sent.
    handlers: Vec<Pid>,
    usual_end: Instant,
    latest_end: Instant,
}

impl Shutdown {
    pub(super) fn begin(handlers: Vec<Pid>, grace: Grace) -> Self {
        let now = Instant::now();
        Self { handlers, usual_end: now + grace.usual, latest_end: now + grace.for_handlers }
    }

    /// A second order to stop can only hasten the end.
    pub(super) fn shorten(&mut self, grace: Grace) {
        let again = Self::begin(Vec::new(), grace);
        self.usual_end = self.usual_end.min(again.usual_end);
        self.latest_end = self.latest_end.min(again.latest_end);
    }

    /// When to ask [`Self::is_due`] again.
    pub(super) fn next_check(&self) -> Instant {
        self.usual_end.max(Instant::now() + POLL_PERIOD)
    }

    /// Whether it is time to kill what is left.
    pub(super) fn is_due(&self) -> bool {
        let now = Instant::now();
        let is_over = |&handler: &Pid| test_kill_process(handler).is_err();
        now >= self.usual_end && (now >= self.latest_end || self.handlers.iter().all(is_over))
    }
}
