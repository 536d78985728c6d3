//! Whether a writer should put long pieces in its cache or straight in memory.
//!
//! If writer and reader share a cache, cached stores are twice as fast. If they do not, each line
//! must first be won back from the reader's cache, and streaming stores are twice as fast.

use std::time::Instant;

use crate::contest::Contest;
use crate::copy::Stores;

/// Shorter pieces are always cached.
pub(crate) const LONG_PIECE: usize = 4 << 10;
/// What streaming costs the reader, which the writer does not see: a share of the writer's own
/// time, and the wait for memory at the start of each piece.
const READERS_SHARE: f32 = 0.2;
const READERS_NANOSECONDS: f32 = 250.0;

/// The longest way round a ring, or round the blocks that a rank lends.
const LAP_BYTES: usize = 3 << 20;

/// The second way is to stream.
pub(crate) struct Pace(Contest<LAP_BYTES>);

impl Pace {
    pub(crate) fn new() -> Self {
        Self(Contest::new())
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
        (if self.0.uses_second() { Stores::Streaming } else { Stores::Shared }, self.0.begin(len))
    }

    /// Takes in the time of a piece that has just been written.
    #[inline(never)]
    pub(crate) fn end(&mut self, start: Instant, len: usize) {
        let mut nanoseconds = start.elapsed().as_nanos() as f32;
        if self.0.uses_second() {
            nanoseconds += READERS_SHARE * nanoseconds + READERS_NANOSECONDS;
        }
        self.0.end(nanoseconds, len);
    }
}
