//! Whether a writer should put long pieces in its cache or straight in memory.
//!
//! If writer and reader share a cache, cached stores are twice as fast. If they do not, each line
//! must first be won back from the reader's cache, and streaming stores are twice as fast. A virtual
//! machine hides which is the case, and changes it, so the writer times a few of its own copies.
//! The choice affects only speed.

use std::time::Instant;

use crate::copy::Stores;

/// Shorter pieces are always cached.
pub(crate) const LONG_PIECE: usize = 4 << 10;
/// One piece is timed in each stretch of this many bytes.
const STRETCH: usize = 64 << 10;
/// The samples of a round, which is then about one lap of the largest ring.
const SAMPLES: usize = 7;
/// Bounds on the rounds after which the other kind of store is tried again.
const SOONEST_TRIAL: u32 = 4;
const LATEST_TRIAL: u32 = 256;
/// What streaming costs the reader, which the writer does not see: a share of the writer's own
/// time, and the wait for memory at the start of each piece.
const READERS_SHARE: f32 = 0.2;
const READERS_NANOSECONDS: f32 = 250.0;

pub(crate) struct Pace {
    stores: Stores,
    untimed_bytes: usize,
    /// This round's times, in nanoseconds a byte.
    samples: [f32; SAMPLES],
    sampled: usize,
    /// Rounds since `stores` changed. The first finds the ring as the other kind left it.
    rounds: u32,
    /// The latest time of the other kind, or zero before its first trial.
    other: f32,
    /// The rounds until the next trial. It grows as trials are lost, since one round proves little.
    interval: u32,
    /// Whether `stores` began as a trial, and not as the return from a lost one.
    is_trial: bool,
}

impl Pace {
    pub(crate) fn new() -> Self {
        let (stores, samples) = (Stores::Cached, [0.0; SAMPLES]);
        Self {
            stores,
            untimed_bytes: 0,
            samples,
            sampled: 0,
            rounds: 0,
            other: 0.0,
            interval: SOONEST_TRIAL,
            is_trial: false,
        }
    }

    /// Has `fill` write a long piece with the better kind of store.
    #[inline(never)]
    pub(crate) fn write(&mut self, piece: &mut [u8], fill: impl FnOnce(&mut [u8], Stores)) {
        let (stores, timer) = self.begin(piece.len());
        fill(piece, stores);
        if let Some(start) = timer {
            self.end(start, piece.len());
        }
    }

    /// The better kind of store for a long piece and, if this piece is timed, when it began.
    #[inline(never)]
    pub(crate) fn begin(&mut self, len: usize) -> (Stores, Option<Instant>) {
        self.untimed_bytes += len;
        (self.stores, (self.untimed_bytes >= STRETCH).then(Instant::now))
    }

    /// Takes in the time of a piece that has just been written.
    #[inline(never)]
    pub(crate) fn end(&mut self, start: Instant, len: usize) {
        self.untimed_bytes = 0;
        let mut nanoseconds = start.elapsed().as_nanos() as f32;
        if self.stores == Stores::Streaming {
            nanoseconds += READERS_SHARE * nanoseconds + READERS_NANOSECONDS;
        }
        self.record(nanoseconds / len as f32);
    }

    fn record(&mut self, sample: f32) {
        self.samples[self.sampled] = sample;
        self.sampled = (self.sampled + 1) % SAMPLES;
        if self.sampled > 0 {
            return;
        }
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
            (self.other, self.rounds) = (time, 0);
            self.stores = match self.stores {
                Stores::Cached => Stores::Streaming,
                Stores::Streaming => Stores::Cached,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of samples that were streamed, on a machine where each kind takes a fixed time.
    fn share_streamed(pace: &mut Pace, cached: f32, streaming: f32) -> f32 {
        let samples = 40 * LATEST_TRIAL as usize * SAMPLES;
        let streamed = (0..samples).filter(|sample| {
            let is_streaming = pace.stores == Stores::Streaming;
            let interruption = if sample % 10 == 0 { 100.0 } else { 0.0 };
            pace.record(interruption + if is_streaming { streaming } else { cached });
            is_streaming
        });
        streamed.count() as f32 / samples as f32
    }

    #[test]
    fn the_faster_kind_is_followed_as_placement_changes() {
        let mut pace = Pace::new();
        assert!(share_streamed(&mut pace, 0.04, 0.09) < 0.02);
        assert!(share_streamed(&mut pace, 0.18, 0.09) > 0.95);
        assert!(share_streamed(&mut pace, 0.04, 0.09) < 0.05);
    }
}
