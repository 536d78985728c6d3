//! How a rank finds the channels that hold packets without looking at all of them.
//!
//! It *watches* a few busy channels, polling their next cell. The writers of all others *ring* its
//! doorbell, a bitmap with a bit for each of them. A writer publishes its packet and then looks whether
//! it is watched, with no fence between. So it can miss the end of a watch and not ring; the reader
//! makes up for that by looking at one formerly watched channel in each poll.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::AtomicU64;

/// The most channels that a rank watches.
const WATCHED: usize = 8;
/// Once that many are watched, one ring in this many wins a watch, so that an all-to-all exchange
/// does not change the set with every packet.
const RINGS_FOR_A_WATCH: u32 = 16;

/// The shared words of one reader. Writers are numbered by local rank.
pub(crate) trait Doorbell {
    /// A bit for each writer.
    fn bits(&self) -> &[AtomicU64];
    /// Non-zero while the channel from `writer` is watched.
    fn watch(&self, writer: usize) -> &AtomicU64;
}

/// Makes sure that the reader finds the packet which `writer` has just published.
#[inline(always)]
pub(crate) fn ring(doorbell: &impl Doorbell, writer: usize) {
    // Relaxed: a stale answer costs a needless ring, or leaves the packet to the reader's sweep.
    if doorbell.watch(writer).load(Relaxed) == 0 {
        // Release: pairs with the swap in `Poller::poll`, which then sees the packet.
        doorbell.bits()[writer / 64].fetch_or(1 << (writer % 64), Release);
    }
}

/// The channels of one reader.
pub(crate) trait Channels {
    /// Whether a packet from `writer` is waiting.
    fn is_ready(&self, writer: usize) -> bool;
    /// Reads some of the waiting packets.
    fn serve(&mut self, writer: usize);
}

/// The reading side of a doorbell.
pub(crate) struct Poller<B> {
    doorbell: B,
    watched: Vec<Watch>,
    /// Writers that were watched once, and the next of them to look at.
    former: Vec<usize>,
    sweep: usize,
    /// Unwatched writers that may have packets waiting, as in the doorbell.
    due: Vec<u64>,
    /// Counts the services given, as a clock.
    services: u64,
    rings: u32,
}

struct Watch {
    writer: usize,
    last_served: u64,
}

impl<B: Doorbell> Poller<B> {
    pub(crate) fn new(doorbell: B) -> Self {
        let due = vec![0; doorbell.bits().len()];
        let watched = Vec::with_capacity(WATCHED);
        Self { doorbell, watched, former: Vec::new(), sweep: 0, due, services: 0, rings: 0 }
    }

    /// Serves each channel that is known to hold packets, and says whether there was any.
    #[inline]
    pub(crate) fn poll(&mut self, channels: &mut impl Channels) -> bool {
        let before = self.services;
        for watch in &mut self.watched {
            if channels.is_ready(watch.writer) {
                channels.serve(watch.writer);
                self.services += 1;
                watch.last_served = self.services;
            }
        }
        if !self.former.is_empty() {
            self.sweep = if self.sweep + 1 < self.former.len() { self.sweep + 1 } else { 0 };
            self.note_if_ready(self.former[self.sweep], channels);
        }
        for word in 0..self.due.len() {
            let bits = &self.doorbell.bits()[word];
            if bits.load(Relaxed) != 0 {
                // Acquire: pairs with the ring in `ring`.
                self.due[word] |= bits.swap(0, Acquire);
            }
            if self.due[word] != 0 {
                self.answer(word, channels);
            }
        }
        self.services != before
    }

    /// Stops watching `writer`, if it is watched.
    pub(crate) fn unwatch(&mut self, writer: usize, channels: &impl Channels) {
        self.watched.retain(|watch| watch.writer != writer);
        self.doorbell.watch(writer).store(0, Relaxed);
        if !self.former.contains(&writer) {
            self.former.push(writer);
        }
        self.note_if_ready(writer, channels);
    }

    #[inline(never)]
    fn answer(&mut self, word: usize, channels: &mut impl Channels) {
        let mut bits = std::mem::take(&mut self.due[word]);
        while bits != 0 {
            let writer = word * 64 + bits.trailing_zeros() as usize;
            bits &= bits - 1;
            if channels.is_ready(writer) {
                channels.serve(writer);
                self.services += 1;
                if !self.try_watch(writer, channels) {
                    self.note_if_ready(writer, channels);
                }
            }
        }
    }

    fn try_watch(&mut self, writer: usize, channels: &impl Channels) -> bool {
        if self.watched.iter().any(|watch| watch.writer == writer) {
            return true;
        }
        if self.watched.len() == WATCHED {
            self.rings = (self.rings + 1) % RINGS_FOR_A_WATCH;
            let idlest = self.watched.iter().min_by_key(|watch| watch.last_served);
            match idlest {
                Some(watch) if self.rings == 0 => self.unwatch(watch.writer, channels),
                _ => return false,
            }
        }
        self.watched.push(Watch { writer, last_served: self.services });
        self.doorbell.watch(writer).store(1, Relaxed);
        true
    }

    #[inline]
    fn note_if_ready(&mut self, writer: usize, channels: &impl Channels) {
        if channels.is_ready(writer) {
            self.due[writer / 64] |= 1 << (writer % 64);
        }
    }
}
