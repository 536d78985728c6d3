//! Room for long packets, which all the channels from one rank share.
//!
//! The more ranks a host has, the shorter each channel is. So a packet that its channel could hold
//! only in small pieces lies in a *block*, and the channel carries the block's number. A slow reader
//! can hold only a few blocks, and a writer that finds none free falls back on small pieces.

use std::collections::VecDeque;

use crate::copy::LINE;

/// The longest payload that a block takes, at any skew.
pub(crate) const BLOCK_PAYLOAD: usize = 32 << 10;
pub(super) const BLOCK_BYTES: usize = BLOCK_PAYLOAD + 2 * LINE;
pub(super) const BLOCKS: usize = 48;
/// So that the longest eager message leaves at once.
const MOST_FOR_A_READER: usize = 8;

/// Which blocks a writer has given out.
pub(super) struct Blocks {
    free: VecDeque<u16>,
    /// Oldest first.
    lent: VecDeque<Loan>,
}

#[derive(Clone, Copy)]
pub(super) struct Loan {
    pub(super) reader: usize,
    /// The block is free once the reader has read so many packets.
    pub(super) packets: u32,
    pub(super) block: u16,
}

/// What a writer should do with a long payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Supply {
    Block(u16),
    /// This reader has enough to be getting on with.
    Wait,
    /// Other readers hold them all.
    None,
}

impl Blocks {
    pub(super) fn new() -> Self {
        Self { free: (0..BLOCKS as u16).collect(), lent: VecDeque::with_capacity(BLOCKS) }
    }

    /// The block for the next packet to `reader`. It stays free until it is [lent](Self::lend).
    pub(super) fn supply(
        &mut self,
        reader: usize,
        mut is_read: impl FnMut(Loan) -> bool,
    ) -> Supply {
        let held = |lent: &VecDeque<Loan>| lent.iter().filter(|it| it.reader == reader).count();
        if self.free.is_empty() || held(&self.lent) >= MOST_FOR_A_READER {
            let Self { free, lent } = self;
            lent.retain(|&loan| {
                !is_read(loan) || {
                    free.push_back(loan.block);
                    false
                }
            });
        }
        match (self.free.front(), held(&self.lent)) {
            (Some(&block), ..MOST_FOR_A_READER) => Supply::Block(block),
            (None, 0) => Supply::None,
            _ => Supply::Wait,
        }
    }

    pub(super) fn lend(&mut self, loan: Loan) {
        assert_eq!(self.free.pop_front(), Some(loan.block));
        self.lent.push_back(loan);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_readers_hold_a_few_blocks_each_and_stop_nobody() {
        let (mut blocks, slow) = (Blocks::new(), BLOCKS / MOST_FOR_A_READER);
        for reader in 0..slow {
            for packets in 0..MOST_FOR_A_READER as u32 {
                let Supply::Block(block) = blocks.supply(reader, |_| false) else { panic!() };
                blocks.lend(Loan { reader, packets, block });
            }
            assert_eq!(blocks.supply(reader, |_| false), Supply::Wait);
        }
        assert_eq!(blocks.supply(slow, |_| false), Supply::None);
        let second_has_read_one = |loan: Loan| (loan.reader, loan.packets) == (1, 0);
        assert_eq!(blocks.supply(slow, second_has_read_one), Supply::Block(8));
    }
}
