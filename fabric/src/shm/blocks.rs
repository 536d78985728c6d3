//! Room for long packets outside the channels. The channel then carries only a block's number.
//!
//! A *roaming* block passes to its reader, who sends its own next packet in it. Its lines are in that
//! reader's cache by then, so ranks that exchange data move each line once where a ring moves it twice.
//!
//! A *lent* block comes back once it has been read, and is used again as late as possible. By then
//! its lines have left the reader's own cache and need not be won back from it, which makes a stream
//! in one direction twice as fast. A slow reader can hold only a few.
//!
//! A writer that has neither waits only for its reader, or falls back on its channel. So no
//! third rank can hold it up.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bytemuck::{Pod, Zeroable};

use super::AtomicU64;
use crate::copy::LINE;

/// Shorter payloads are not worth a block.
pub(super) const SHORTEST_IN_BLOCK: usize = 1024;
/// The longest payload that a block takes, at any skew.
pub(super) const BLOCK_PAYLOAD: usize = 32 << 10;
pub(super) const BLOCK_BYTES: usize = BLOCK_PAYLOAD + 2 * LINE;
/// How many blocks each rank is home to. The first of them roam.
pub(super) const BLOCKS: u16 = ROAMING + 96;
const ROAMING: u16 = 24;
/// A rank sends any more roaming blocks than this home.
const MOST_KEPT: usize = 12;
/// So that the longest eager message leaves at once.
const MOST_LENT_TO_ONE: usize = 8;
/// How many a rank lends, however small its cache and however many ranks its host has.
const FEWEST_LENT: usize = 24;
/// What a host's ranks otherwise lend together, since each may come to map all of it.
const LENT_BY_ALL: usize = 192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Block {
    pub(super) home: u16,
    pub(super) index: u16,
}

/// A bit for each of a rank's roaming blocks that has been sent home, in shared memory.
#[derive(Default)]
#[repr(transparent)]
pub(super) struct Returns(AtomicU64);

/// The blocks that this rank may write to, now or later.
pub(super) struct Blocks {
    home: u16,
    /// The roaming blocks that it has read, oldest first, and how much of each.
    kept: Vec<(Block, u16)>,
    /// A bit for each of its own that is at home.
    at_home: u64,
    /// By how many long packets it has received more than it has sent, within bounds. A rank that
    /// only sends would never get a roaming block back warm.
    surplus: usize,
    unlent: VecDeque<u16>,
    /// Oldest first.
    lent: VecDeque<Loan>,
}

#[derive(Clone, Copy)]
pub(super) struct Loan {
    pub(super) reader: usize,
    /// The block is free once the reader has read so many packets.
    pub(super) packets: u32,
    index: u16,
    /// Further packets for the same reader go after these bytes.
    used: usize,
}

/// Where in a block a payload can go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Room {
    pub(super) block: Block,
    pub(super) offset: usize,
}

impl Block {
    fn roams(self) -> bool {
        self.index < ROAMING
    }
}

impl Returns {
    pub(super) fn add(&self, block: Block) {
        // Release: pairs with the acquire in `take`, so our reads precede its next use.
        self.0.fetch_or(1 << block.index, Release);
    }

    pub(super) fn take(&self) -> u64 {
        // Acquire: pairs with the releases in `add`.
        if self.0.load(Relaxed) == 0 { 0 } else { self.0.swap(0, Acquire) }
    }
}

impl Blocks {
    /// The lent blocks are to outlast a cache of `l2_bytes`.
    pub(super) fn new(home: usize, ranks: usize, l2_bytes: usize) -> Self {
        let lent = (2 * l2_bytes / BLOCK_PAYLOAD).min(LENT_BY_ALL / ranks).max(FEWEST_LENT);
        Self {
            home: home as u16,
            kept: Vec::with_capacity(MOST_KEPT + 1),
            at_home: (1 << ROAMING) - 1,
            surplus: 0,
            unlent: (ROAMING..BLOCKS).take(lent).collect(),
            lent: VecDeque::with_capacity(BLOCKS.into()),
        }
    }

    /// For a rank that is to use none of its own.
    pub(super) fn without_any(self) -> Self {
        Self { at_home: 0, unlent: VecDeque::new(), ..self }
    }

    #[inline]
    pub(super) fn has_warm(&self) -> bool {
        !self.kept.is_empty()
    }

    /// The roaming block of which the nearest to `len` bytes were read, since only those lines have
    /// come with it. Any room stays free until it is [used](Self::sent).
    #[inline]
    pub(super) fn warm(&self, len: usize) -> Option<Room> {
        // The oldest wins a tie: between distant cores, a line that has only just been read is slow.
        let best = self.kept.iter().min_by_key(|(_, read)| len.abs_diff(usize::from(*read)));
        best.map(|&(block, _)| Room { block, offset: 0 })
    }

    /// One of this rank's own roaming blocks, if it is likely to get another for it.
    pub(super) fn cold(&mut self, returns: &Returns) -> Option<Room> {
        if self.surplus > 0 && self.at_home == 0 {
            self.at_home = returns.take() & ((1 << ROAMING) - 1);
        }
        let block = Block { home: self.home, index: self.at_home.trailing_zeros() as u16 };
        (self.surplus > 0 && self.at_home != 0).then_some(Room { block, offset: 0 })
    }

    /// Room to lend to `reader`, for so many `bytes`.
    pub(super) fn spare(
        &mut self,
        (reader, bytes): (usize, usize),
        mut is_read: impl FnMut(Loan) -> bool,
    ) -> Option<Room> {
        let Self { unlent, lent, home, .. } = self;
        let room = |index, offset| Room { block: Block { home: *home, index }, offset };
        if let Some(last) =
            lent.back().filter(|it| it.reader == reader && it.used + bytes <= BLOCK_BYTES)
        {
            return Some(room(last.index, last.used));
        }
        let is_at_limit = |lent: &VecDeque<Loan>| {
            lent.iter().filter(|it| it.reader == reader).count() >= MOST_LENT_TO_ONE
        };
        if unlent.is_empty() || is_at_limit(lent) {
            lent.retain(|&loan| {
                let is_back = is_read(loan);
                unlent.extend(is_back.then_some(loan.index));
                !is_back
            });
        }
        unlent.front().filter(|_| !is_at_limit(lent)).map(|&index| room(index, 0))
    }

    /// Whether `reader` may still be reading a lent block.
    pub(super) fn has_lent_to(&self, reader: usize) -> bool {
        self.lent.iter().any(|loan| loan.reader == reader)
    }

    /// Notes a long packet of so many `bytes`, in that room if any. It brings the reader's total to
    /// so many `packets`.
    #[inline]
    pub(super) fn sent(
        &mut self,
        room: Option<Room>,
        (reader, bytes): (usize, usize),
        packets: u32,
    ) {
        self.surplus = self.surplus.saturating_sub(1);
        match room {
            None => {}
            Some(Room { block, .. }) if block.roams() => {
                match self.kept.iter().position(|&(kept, _)| kept == block) {
                    Some(place) => _ = self.kept.remove(place),
                    None => self.at_home &= !(1 << block.index),
                }
            }
            Some(Room { block: Block { index, .. }, offset }) => {
                let earlier = match offset {
                    0 => self.unlent.pop_front(),
                    _ => self.lent.pop_back().map(|loan| loan.index),
                };
                assert_eq!(earlier, Some(index));
                let used = (offset + bytes).next_multiple_of(LINE);
                self.lent.push_back(Loan { reader, packets, index, used });
            }
        }
    }

    /// Notes that a long packet has been read, in so many bytes of that block if any. Gives any block
    /// that is now to be sent home.
    #[inline]
    pub(super) fn received(&mut self, place: Option<(Block, u16)>) -> Option<Block> {
        self.surplus = MOST_KEPT.min(self.surplus + 1);
        self.kept.extend(place.filter(|(block, _)| block.roams()));
        (self.kept.len() > MOST_KEPT).then(|| self.kept.remove(0).0)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn slow_readers_hold_a_few_blocks_each_and_short_packets_share_one() {
        const HALF: usize = BLOCK_PAYLOAD / 2;
        let (mut blocks, slow) = (Blocks::new(0, 2, 0), FEWEST_LENT / MOST_LENT_TO_ONE);
        for reader in 0..slow {
            for packets in 0..2 * MOST_LENT_TO_ONE as u32 {
                let room = blocks.spare((reader, HALF), |_| false).unwrap();
                assert_eq!(room.offset, packets as usize % 2 * HALF);
                blocks.sent(Some(room), (reader, HALF), packets);
            }
            assert_eq!(blocks.spare((reader, HALF), |_| false), None);
        }
        let second_has_read = |packets| move |it: Loan| it.reader == 1 && it.packets < packets;
        assert_eq!(blocks.spare((slow, HALF), second_has_read(1)), None);
        let its_first = Block { home: 0, index: ROAMING + MOST_LENT_TO_ONE as u16 };
        assert_eq!(blocks.spare((slow, HALF), second_has_read(2)).unwrap().block, its_first);
    }

    #[test]
    fn blocks_roam_only_from_a_rank_that_receives_and_come_home_from_one_that_does_not_send() {
        let (mut middle, mut last, returns) =
            (Blocks::new(0, 2, 0), Blocks::new(1, 2, 0), Returns::default());
        assert_eq!(middle.cold(&returns), None);
        for len in 0..10 * ROAMING {
            middle.received(None);
            let room @ Room { block, .. } = middle.cold(&returns).unwrap();
            assert!(last.kept.iter().all(|&(kept, _)| kept != block));
            middle.sent(Some(room), (1, BLOCK_PAYLOAD), 0);
            last.received(Some((block, len))).into_iter().for_each(|extra| returns.add(extra));
            assert_eq!(last.warm(len.into()), Some(room));
        }
    }
}
