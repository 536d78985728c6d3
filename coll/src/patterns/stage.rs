//! A round among the ranks of a host: on shared slots, or else as messages that give the same bits.

use crate::call::{Call, Operands};
use crate::cut::whole_lines;
use crate::patterns::combine::Inbox;
use crate::script::{Round, Script};
use crate::step::{Operand, Region, Space, Step};

/// The size of a stage. All ranks of a host must give the same, since they take its turns together.
#[derive(Clone, Copy)]
pub(crate) struct Size {
    /// No region in it is longer.
    pub(crate) longest: usize,
    /// No rank fills more slots.
    pub(crate) slots: usize,
    /// No fold has more posts among its operands.
    pub(crate) folded: usize,
}

/// The stage being written.
pub(crate) struct Stage<'a, 'b> {
    pub(crate) round: &'a mut Round<'b>,
    /// Without slots, where a fold's operands are received.
    inbox: Option<Region>,
}

/// The next round. Every rank of the host must name it, even one that has no part in it.
pub(crate) fn stage(script: &mut Script, call: &Call, size: Size, body: impl FnOnce(&mut Stage)) {
    if !call.slots {
        return script.with_scratch(size.folded * size.longest, |script, inbox| {
            script.round(|round| body(&mut Stage { round, inbox: Some(inbox) }));
        });
    }
    let piece = piece(call, size);
    script.stage(size.longest.div_ceil(piece).max(1), piece, |round| {
        body(&mut Stage { round, inbox: None });
    });
}

fn piece(call: &Call, size: Size) -> usize {
    let room = call.post_bytes / size.slots.max(1);
    if size.longest <= room {
        return size.longest.next_multiple_of(call.element_bytes).max(call.element_bytes);
    }
    let lines = whole_lines(call.element_bytes);
    let unit = if lines <= room { lines } else { call.element_bytes };
    (room - room % unit).max(unit)
}

/// The slot that member `poster` of a team fills for member `reader`, if each gets its own.
pub(crate) fn slot_for(poster: usize, reader: usize) -> usize {
    reader - usize::from(reader > poster)
}

impl Stage<'_, '_> {
    pub(crate) fn post(&mut self, to: usize, slot: usize, data: Region) {
        match self.inbox {
            None => self.round.push(Step::Post { to, slot, data, declared: None }),
            Some(_) => self.round.send(to, data),
        }
    }

    pub(crate) fn read(&mut self, from: usize, slot: usize, into: Region) {
        match self.inbox {
            None => self.round.push(Step::Read { from, slot, into, declared: None }),
            Some(_) => self.round.receive(from, into),
        }
    }

    /// Reduces `operands` along the canonical tree. Without slots, at most one may be this rank's.
    pub(crate) fn fold(&mut self, into: Region, operands: impl Iterator<Item = Operand> + Clone) {
        let count = operands.clone().count();
        let own = operands.clone().enumerate().find_map(|(index, operand)| match operand {
            Operand::Own(region) => Some((index, region)),
            Operand::Posted { .. } => None,
        });
        match (self.inbox, own) {
            (_, Some((_, only))) if count == 1 => self.round.copy(into, only),
            (None, _) => {
                operands.for_each(|operand| self.round.push(Step::Operand(operand)));
                self.round.push(Step::Fold { into });
            }
            (Some(scratch), _) => {
                let (me, mine) = own.unwrap_or((count, Region::new(Space::Input, 0..into.len)));
                let inbox = Inbox::within(scratch, count, me, Operands { mine, result: into });
                for (index, operand) in operands.enumerate() {
                    if let Operand::Posted { from, .. } = operand {
                        self.round.receive(from, inbox.of(index));
                    }
                }
                inbox.combine(self.round);
            }
        }
    }
}
