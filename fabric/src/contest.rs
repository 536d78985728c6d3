//! Finds the faster of two ways to copy, by timing a few of the copies that have to be made anyway.
//!
//! Which is faster depends on the processor, and on which caches the two cores share. A virtual
//! machine hides that, and changes it. The choice affects only speed.

use std::time::Instant;

/// The samples of a round.
const SAMPLES: usize = 7;
/// Bounds on the rounds after which the other way is tried again.
const SOONEST_TRIAL: u32 = 4;
const LATEST_TRIAL: u32 = 256;

/// A way shows its real cost only after a round of `ROUND_BYTES` has replaced the other's lines.
pub(crate) struct Contest<const ROUND_BYTES: usize> {
    uses_second: bool,
    untimed_bytes: usize,
    /// This round's times, in nanoseconds a byte.
    samples: [f32; SAMPLES],
    sampled: usize,
    /// Rounds since the way changed. The first finds the caches as the other way left them.
    rounds: u32,
    /// The latest time of the other way, or zero before its first trial.
    other: f32,
    /// The rounds until the next trial. It grows as trials are lost, since one round proves little.
    interval: u32,
    /// Whether this way began as a trial, and not as the return from a lost one.
    is_trial: bool,
}

impl<const ROUND_BYTES: usize> Contest<ROUND_BYTES> {
    pub(crate) const fn new() -> Self {
        Self {
            uses_second: false,
            untimed_bytes: 0,
            samples: [0.0; SAMPLES],
            sampled: 0,
            rounds: 0,
            other: 0.0,
            interval: SOONEST_TRIAL,
            is_trial: false,
        }
    }

    /// Whether the next piece should be copied in the second way.
    #[inline]
    pub(crate) fn uses_second(&self) -> bool {
        self.uses_second
    }

    /// When a piece began, if it is one of those that are timed.
    #[inline]
    pub(crate) fn begin(&mut self, len: usize) -> Option<Instant> {
        self.untimed_bytes += len;
        (self.untimed_bytes >= ROUND_BYTES / SAMPLES).then(Instant::now)
    }

    /// Takes in what a timed piece has cost.
    pub(crate) fn end(&mut self, nanoseconds: f32, len: usize) {
        self.untimed_bytes = 0;
        self.samples[self.sampled] = nanoseconds / len as f32;
        self.sampled = (self.sampled + 1) % SAMPLES;
        if self.sampled == 0 {
            self.end_round();
        }
    }

    #[cold]
    fn end_round(&mut self) {
        self.rounds += 1;
        self.samples.sort_unstable_by(f32::total_cmp);
        let time = self.samples[SAMPLES / 2];
        let is_slower = self.rounds > 1 && time > self.other;
        if self.is_trial && self.rounds == 2 {
            self.interval =
                if is_slower { LATEST_TRIAL.min(4 * self.interval) } else { SOONEST_TRIAL };
        }
        if is_slower || self.rounds >= self.interval {
            self.is_trial = !self.is_trial || self.rounds > 2;
            (self.other, self.rounds, self.uses_second) = (time, 0, !self.uses_second);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of samples that went the second way, on a machine where each takes a fixed time.
    fn share_of_second(contest: &mut Contest<1>, times: [f32; 2]) -> f32 {
        let samples = 40 * LATEST_TRIAL as usize * SAMPLES;
        let seconds = (0..samples).filter(|sample| {
            let is_second = contest.uses_second();
            let interruption = if sample % 10 == 0 { 100.0 } else { 0.0 };
            contest.end(interruption + times[usize::from(is_second)], 1);
            is_second
        });
        seconds.count() as f32 / samples as f32
    }

    #[test]
    fn the_faster_way_is_followed_as_placement_changes() {
        let mut contest = Contest::new();
        assert!(share_of_second(&mut contest, [0.04, 0.09]) < 0.02);
        assert!(share_of_second(&mut contest, [0.18, 0.09]) > 0.95);
        assert!(share_of_second(&mut contest, [0.04, 0.09]) < 0.05);
    }
}
