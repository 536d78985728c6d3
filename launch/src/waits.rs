//! Waiting on several descriptors and deadlines at once, and for locks.

use std::os::fd::BorrowedFd;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::error::{Attempt, Error};

/// Locks even after a panic elsewhere: a job must still be able to abort.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The things that one turn of an event loop waits for, each known by a token.
pub(crate) struct Waits<'a, T> {
    descriptors: Vec<PollFd<'a>>,
    tokens: Vec<T>,
    deadline: Option<Instant>,
}

impl<'a, T> Waits<'a, T> {
    pub(crate) fn new() -> Self {
        Self { descriptors: Vec::new(), tokens: Vec::new(), deadline: None }
    }

    pub(crate) fn add(&mut self, descriptor: BorrowedFd<'a>, flags: PollFlags, token: T) {
        self.descriptors.push(PollFd::from_borrowed_fd(descriptor, flags));
        self.tokens.push(token);
    }

    pub(crate) fn readable(&mut self, descriptor: BorrowedFd<'a>, token: T) {
        self.add(descriptor, PollFlags::IN, token);
    }

    /// Ends the wait at `deadline`, unless an earlier one is set.
    pub(crate) fn until(&mut self, deadline: Option<Instant>) {
        self.deadline = self.deadline.into_iter().chain(deadline).min();
    }

    /// Returns the tokens of what is ready, in the order in which they were added.
    pub(crate) fn wait(mut self) -> Result<Vec<T>, Error> {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        match poll(&mut self.descriptors, timeout.as_ref()) {
            Err(Errno::INTR) => {}
            result => drop(result.to("wait for the job's processes")?),
        }
        let all = self.descriptors.iter().zip(self.tokens);
        Ok(all
            .filter(|(descriptor, _)| !descriptor.revents().is_empty())
            .map(|(_, token)| token)
            .collect())
    }
}

/// The period at which a launcher and its remote agents show each other that they are there.
///
/// Silence is counted in beats of the listener rather than read off a clock, so that a listener
/// which was itself stopped or starved accuses nobody when it wakes.
pub(crate) struct Heartbeat {
    period: Duration,
    next: Instant,
}

impl Heartbeat {
    /// An agent that is silent for this many beats, one host timeout, is given up.
    pub(crate) const TIMEOUT_BEATS: u32 = 10;
    /// The longer wait for a login, and for a launcher, whose loss ends the whole job.
    pub(crate) const PATIENT_BEATS: u32 = 3 * Self::TIMEOUT_BEATS;

    pub(crate) fn new(host_timeout: Duration) -> Self {
        let period = host_timeout / Self::TIMEOUT_BEATS;
        Self { period, next: Instant::now() + period }
    }

    pub(crate) fn next(&self) -> Instant {
        self.next
    }

    pub(crate) fn duration_of(&self, beats: u32) -> Duration {
        self.period * beats
    }

    /// Whether a beat is due, which this call then uses up.
    pub(crate) fn beat(&mut self) -> bool {
        let now = Instant::now();
        let due = now >= self.next;
        if due {
            self.next = now + self.period;
        }
        due
    }
}
