//! One rank combines several members' vectors along the canonical tree.
//!
//! The canonical tree over members `lo..hi` splits them at `lo` plus the largest power of two
//! below `hi - lo`, and puts the lower part on the left.

use std::ops::Range;

use crate::Region;
use crate::call::Operands;
use crate::script::{Round, Script};

/// The vectors of `count` members: this rank's own, and a part of scratch for each of the others.
#[derive(Clone, Copy)]
pub(crate) struct Inbox {
    count: usize,
    me: usize,
    operands: Operands,
    scratch: Region,
}

impl Inbox {
    /// An inbox in scratch that the caller holds. If `me` is `count`, no vector is this rank's own.
    pub(crate) fn within(scratch: Region, count: usize, me: usize, operands: Operands) -> Inbox {
        Inbox { count, me, operands, scratch }
    }

    /// Lends an inbox to `phase`.
    pub(crate) fn with(
        script: &mut Script,
        count: usize,
        me: usize,
        operands: Operands,
        phase: impl FnOnce(&mut Script, Inbox),
    ) {
        script.with_scratch((count - 1) * operands.mine.len, |script, scratch| {
            phase(script, Inbox::within(scratch, count, me, operands));
        });
    }

    /// Where a member's vector lies.
    pub(crate) fn of(&self, member: usize) -> Region {
        if member == self.me {
            return self.operands.mine;
        }
        self.scratch.nth(member - usize::from(member > self.me), self.operands.mine.len)
    }

    /// Leaves the reduction of all the vectors in the result.
    pub(crate) fn combine(&self, round: &mut Round) {
        let value = self.subtree(round, 0..self.count);
        round.copy(self.operands.result, value);
    }

    fn subtree(&self, round: &mut Round, members: Range<usize>) -> Region {
        if members.len() == 1 {
            return self.of(members.start);
        }
        let middle = members.start + members.len().next_power_of_two() / 2;
        let left = self.subtree(round, members.start..middle);
        let right = self.subtree(round, middle..members.end);
        let spare = if left == self.operands.mine { right } else { left };
        let into = if members.len() == self.count { self.operands.result } else { spare };
        round.reduce(into, left, right);
        into
    }
}

/// One round in which `count` members send each other their vectors, and each combines them all.
pub(crate) fn exchange(
    script: &mut Script,
    count: usize,
    me: usize,
    rank: impl Fn(usize) -> usize,
    operands: Operands,
) {
    Inbox::with(script, count, me, operands, |script, inbox| {
        script.round(|round| {
            // Each member starts with a different peer, so that none is swamped.
            let others = (me + 1..count).chain(0..me);
            others.clone().for_each(|member| round.receive(rank(member), inbox.of(member)));
            others.for_each(|member| round.send(rank(member), operands.mine));
            inbox.combine(round);
        });
    });
}
