//! The one way to wait: spin, then yield, then sleep.

use std::time::{Duration, Instant};
use std::{hint, thread};

/// Pauses that spin. With a look at the fabric between them, they last some tens of microseconds.
const SPINS: u32 = 1024;
/// The shortest sleep takes about 60 µs, so it is a small fraction only of waits longer than this.
const YIELDING: Duration = Duration::from_millis(2);
const SLEEP_FRACTION: u32 = 64;
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

/// Paces a loop that polls for something.
///
/// Sleeps are timed, and nobody wakes the sleeper. That spares senders a fence and a system call,
/// and delays the waiter by a small fraction of the time that it has waited anyway.
#[derive(Clone, Debug)]
pub struct Backoff {
    spin_limit: u32,
    spins: u32,
    stopped_spinning: Option<Instant>,
}

impl Backoff {
    /// Starts a wait. A `crowded` one never spins, since the awaited rank may need this CPU.
    #[inline]
    pub fn new(crowded: bool) -> Self {
        Self { spin_limit: if crowded { 0 } else { SPINS }, spins: 0, stopped_spinning: None }
    }

    /// Lets some time pass after a poll that found nothing.
    #[inline]
    pub fn pause(&mut self) {
        if self.spins < self.spin_limit {
            self.spins += 1;
            hint::spin_loop();
        } else {
            self.give_way();
        }
    }

    /// Starts again, after a poll that found something.
    #[inline]
    pub fn reset(&mut self) {
        self.spins = 0;
        self.stopped_spinning = None;
    }

    /// Puts off sleeping, as if spinning had just ended.
    pub fn stay_awake(&mut self) {
        self.stopped_spinning = None;
    }

    /// Whether the next [`pause`](Self::pause) keeps the CPU.
    #[inline]
    pub fn is_spinning(&self) -> bool {
        self.spins < self.spin_limit
    }

    /// The time since spinning ended. Until then it is zero, and no clock is read.
    #[inline]
    pub fn waited(&self) -> Duration {
        self.stopped_spinning.map_or(Duration::ZERO, |since| since.elapsed())
    }

    #[cold]
    fn give_way(&mut self) {
        let now = Instant::now();
        let waited = now - *self.stopped_spinning.get_or_insert(now);
        if waited < YIELDING {
            thread::yield_now();
        } else {
            thread::sleep((waited / SLEEP_FRACTION).min(LONGEST_SLEEP));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_starts_when_spinning_ends() {
        let mut backoff = Backoff::new(false);
        (0..SPINS).for_each(|_| backoff.pause());
        assert_eq!(backoff.waited(), Duration::ZERO);
        backoff.pause();
        thread::sleep(YIELDING);
        assert!(backoff.waited() >= YIELDING);
        backoff.reset();
        assert!(backoff.is_spinning() && backoff.waited().is_zero());
    }

    #[test]
    fn a_crowded_wait_never_spins() {
        assert!(!Backoff::new(true).is_spinning());
    }
}
