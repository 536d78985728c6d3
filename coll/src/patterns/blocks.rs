//! Blocks go straight from rank to rank: in one stage within a host, and as messages otherwise.
//!
//! In a v or w call only the two ends know a block's length, so the stage cannot grow to fit it.
//! There a slot holds the length, and the block too if it is short.

use crate::call::Call;
use crate::collective::{Blocks, Collective};
use crate::patterns::stage::{Size, slot_for, stage};
use crate::script::{Round, Script};
use crate::step::{Region, Step};

/// The part of a collective that stays on this rank's host.
#[derive(Clone, Copy)]
pub(crate) struct Local<'a> {
    call: &'a Call,
    /// How many slots a poster has for each reader; 0 if all readers share one.
    slots_each: usize,
    /// The longest block that a slot takes.
    longest: usize,
}

impl<'a> Local<'a> {
    /// Each poster has one block, of at most `longest` bytes if all ranks know that.
    pub(crate) fn shared(call: &'a Call, longest: usize) -> Self {
        Local::new(call, 0, longest)
    }

    /// Each poster has `slots_each` blocks for each reader.
    pub(crate) fn personal(call: &'a Call, slots_each: usize, longest: usize) -> Self {
        Local::new(call, slots_each, longest)
    }

    fn new(call: &'a Call, slots_each: usize, longest: usize) -> Self {
        let local = Local { call, slots_each, longest };
        match local.declares_lengths() {
            true => Local { longest: call.post_bytes / local.slots(), ..local },
            false => local,
        }
    }

    /// Whether the stage moves a block of this length between this rank and `peer`.
    pub(crate) fn carries(self, peer: usize, block: Region) -> bool {
        self.reaches(peer) && block.len <= self.longest
    }

    /// Whether `peer` is another rank of the stage.
    pub(crate) fn reaches(self, peer: usize) -> bool {
        self.call.slots && peer != self.call.rank && self.call.shares_host_with(peer)
    }

    /// The stage, in which `visit` names the blocks for each rank of the host, this one included.
    /// Without slots there is none.
    pub(crate) fn exchange(self, script: &mut Script, mut visit: impl FnMut(&mut Round, usize)) {
        let ranks = self.call.layout.host_ranks(self.call.rank);
        if self.call.slots {
            self.stage(script, |round| ranks.iter().for_each(|&rank| visit(round, rank)));
        }
    }

    /// The stage, or without slots a round for its copies.
    pub(crate) fn stage(self, script: &mut Script, body: impl FnOnce(&mut Round)) {
        let size = Size { longest: self.longest, slots: self.slots(), folded: 0 };
        stage(script, self.call, size, |stage| body(stage.round));
    }

    /// Posts the `index`th block for a rank that the stage [reaches](Self::reaches).
    pub(crate) fn post(self, round: &mut Round, to: usize, index: usize, block: Region) {
        let (slot, (data, declared)) = (self.slot(self.call.rank, to, index), self.fit(block));
        round.push(Step::Post { to, slot, data, declared });
    }

    pub(crate) fn read(self, round: &mut Round, from: usize, index: usize, block: Region) {
        let (slot, (into, declared)) = (self.slot(from, self.call.rank, index), self.fit(block));
        round.push(Step::Read { from, slot, into, declared });
    }

    /// Copies this rank's block for itself, if the stage's turns cover it.
    pub(crate) fn copy(self, round: &mut Round, into: Region, from: Region) {
        if into.len.min(from.len) <= self.longest {
            round.copy(into, from);
        }
    }

    /// Copies that block if the stage has not.
    pub(crate) fn copy_late(self, round: &mut Round, into: Region, from: Region) {
        if !self.call.slots || into.len.min(from.len) > self.longest {
            round.copy(into, from);
        }
    }

    pub(crate) fn slot(self, poster: usize, reader: usize, index: usize) -> usize {
        let [poster, reader] = [poster, reader].map(|rank| self.call.layout.host_index(rank));
        slot_for(poster, reader) * self.slots_each + index
    }

    fn slots(self) -> usize {
        ((self.call.layout.host_ranks(self.call.rank).len() - 1) * self.slots_each).max(1)
    }

    fn fit(self, block: Region) -> (Region, Option<usize>) {
        let part = if block.len <= self.longest { block } else { block.first(0) };
        (part, self.declares_lengths().then_some(block.len))
    }

    fn declares_lengths(self) -> bool {
        matches!(
            self.call.collective,
            Collective::Neighbours { .. }
                | Collective::Gather { blocks: Blocks::Varying(_), .. }
                | Collective::Scatter { blocks: Blocks::Varying(_), .. }
                | Collective::Alltoall { receive: Blocks::Varying(_), .. }
        )
    }
}
