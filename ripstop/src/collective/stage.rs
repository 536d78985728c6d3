//! A stage of a plan, resolved for the slots: what this rank posts and reads in each turn.

use std::ops::Range;

use ripstop_coll::{Operand, Region, Space, Step};
use ripstop_fabric::slots::{Draft, Pool, Post, Team, TeamId};
use ripstop_ops::Stores;

use super::data::View;
use super::fold::{Source, fold};
use super::workspace::Reading;
use crate::Result;
use crate::communicator::Stamp;

/// A declared length comes first in its slot.
const HEADER_BYTES: usize = size_of::<usize>();

/// Ranks are named here as members of the host's team.
#[derive(Default)]
pub(super) struct Stage {
    pub(super) turns: usize,
    piece: usize,
    writes: Vec<Write>,
    slots: usize,
    /// The longest of the writes.
    longest: usize,
    /// The bytes before the data of each slot.
    header: usize,
    /// As [`Post::partners`].
    partners: Vec<(usize, usize)>,
    origins: Vec<Origin>,
    actions: Vec<Action>,
    operands: Vec<Term>,
    /// The bytes that a turn's actions read.
    pub(super) work: usize,
    pub(super) reduces: bool,
    /// Whether it writes the call's result past the cache.
    is_streaming: bool,
    /// By member, while it is being resolved.
    is_origin: Vec<bool>,
}

/// What goes in one slot.
struct Write {
    slot: usize,
    /// The first of those that read it.
    reader: usize,
    data: Region,
    declared: usize,
}

/// A slot that this rank reads.
struct Origin {
    member: usize,
    slot: usize,
    declared: usize,
    /// The poster's type is that of its other blocks, if this one is empty.
    is_untyped: bool,
}

enum Action {
    Read { origin: usize, into: Region },
    Copy { into: Region, from: Region },
    Fold { into: Region, operands: Range<usize> },
}

#[derive(Clone, Copy)]
enum Term {
    Own(Region),
    Posted { origin: usize },
}

/// How many of the posts that a turn reads are there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrivals {
    Some,
    All,
    /// One belongs to another call.
    Foreign,
}

/// A member has declared another length than this rank expects.
pub(super) struct WrongLength {
    pub(super) member: usize,
    pub(super) sent: usize,
    pub(super) expected: usize,
}

/// Resolving.
impl Stage {
    /// Becomes the stage of these steps, keeping its memory. `member` numbers the host's ranks.
    pub(super) fn resolve(
        &mut self,
        steps: &[Step],
        member: impl Fn(usize) -> usize,
        stores: Stores,
    ) {
        self.writes.clear();
        self.origins.clear();
        self.actions.clear();
        self.operands.clear();
        (self.slots, self.longest, self.header, self.work, self.reduces) = (0, 0, 0, 0, false);
        self.is_streaming = stores == Stores::Streaming;
        let (mut posts, mut unfolded) = (0, 0);
        for &step in steps {
            match step {
                Step::Stage { turns, piece } => (self.turns, self.piece) = (turns, piece),
                Step::Post { to, slot, data, declared } => {
                    posts += 1;
                    self.add_write(Write { slot, reader: member(to), data, declared: 0 }, declared);
                }
                Step::Read { from, slot, into, declared } => {
                    let origin = self.add_origin(member(from), slot, declared);
                    self.origins[origin].is_untyped = declared.unwrap_or(into.len) == 0;
                    self.add_action(Action::Read { origin, into }, into, 1);
                }
                Step::Copy { into, from } => self.add_action(Action::Copy { into, from }, into, 1),
                Step::Operand(Operand::Own(region)) => self.operands.push(Term::Own(region)),
                Step::Operand(Operand::Posted { from, slot }) => {
                    let origin = self.add_origin(member(from), slot, None);
                    self.operands.push(Term::Posted { origin });
                }
                Step::Fold { into } => unfolded = self.add_fold(into, unfolded),
                Step::Reduce { into, left, right } => {
                    self.operands.extend([left, right].map(Term::Own));
                    unfolded = self.add_fold(into, unfolded);
                }
                Step::Send { .. } | Step::Receive { .. } => unreachable!("a stage has no messages"),
            }
        }
        self.find_partners(posts == self.writes.len());
    }

    fn add_write(&mut self, write: Write, declared: Option<usize>) {
        if self.writes.last().is_none_or(|last| last.slot != write.slot) {
            self.slots = self.slots.max(write.slot + 1);
            self.longest = self.longest.max(write.data.len);
            self.header = declared.map_or(0, |_| HEADER_BYTES);
            self.writes.push(Write { declared: declared.unwrap_or(0), ..write });
        }
    }

    fn add_origin(&mut self, member: usize, slot: usize, declared: Option<usize>) -> usize {
        self.header = declared.map_or(0, |_| HEADER_BYTES);
        let declared = declared.unwrap_or(0);
        self.origins.push(Origin { member, slot, declared, is_untyped: false });
        self.origins.len() - 1
    }

    /// Folds the operands from `first` on, and returns where the next fold's begin.
    fn add_fold(&mut self, into: Region, first: usize) -> usize {
        let operands = first..self.operands.len();
        self.reduces |= into.len > 0;
        self.add_action(Action::Fold { into, operands: operands.clone() }, into, operands.len());
        operands.end
    }

    fn add_action(&mut self, action: Action, into: Region, operands: usize) {
        if into.len > 0 {
            self.work += operands * into.len.min(self.piece);
            self.actions.push(action);
        }
    }

    fn find_partners(&mut self, has_one_reader_each: bool) {
        let members = self.origins.iter().map(|origin| origin.member + 1).max().unwrap_or(0);
        self.is_origin.clear();
        self.is_origin.resize(members, false);
        self.origins.iter().for_each(|origin| self.is_origin[origin.member] = true);
        // Each mark is taken once, so a reader with two slots is no partner.
        let mut answers = |reader| self.is_origin.get_mut(reader).is_some_and(std::mem::take);
        self.partners.clear();
        if has_one_reader_each && self.writes.iter().all(|write| answers(write.reader)) {
            self.partners.extend(self.writes.iter().map(|write| (write.slot, write.reader)));
        }
    }
}

/// Taking a turn. `view` must be of the call that the stage's plan was made for.
// A small call is some 200 instructions, and calls between these would add half as many.
impl Stage {
    /// Posts or passes the team's next turn, unless readers still need the room.
    #[inline(always)]
    pub(super) fn post(
        &self,
        (pool, team): (&mut Pool, TeamId),
        turn: usize,
        view: &View,
        stamp: Stamp,
    ) -> Result<bool> {
        let Some(first) = self.writes.first() else {
            pool.team(team).pass();
            return Ok(true);
        };
        let post = Post {
            slots: self.slots,
            len: self.header + self.longest.saturating_sub(turn * self.piece).min(self.piece),
            like: view.run(first.data).unwrap_or_default().wrapping_sub(self.header),
            partners: &self.partners,
        };
        Ok(pool.try_post(
            team,
            post,
            stamp.word,
            #[inline(always)]
            |draft: &Draft| {
                for write in &self.writes {
                    let room = draft.room(write.slot, write.reader);
                    // SAFETY: the post has this slot, with room for a header and the longest piece.
                    unsafe {
                        if self.header > 0 {
                            room.address().cast::<usize>().write_unaligned(write.declared);
                        }
                        view.write(write.data.piece(turn, self.piece), room.after(self.header));
                    }
                }
            },
        )?)
    }

    pub(super) fn uses_scratch(&self) -> bool {
        let mut written = self.actions.iter().map(|action| match *action {
            Action::Read { into, .. } | Action::Copy { into, .. } | Action::Fold { into, .. } => {
                into
            }
        });
        // Scratch holds nothing until some step has written it.
        written.any(|region| region.space == Space::Scratch)
    }

    /// The most that a turn posts.
    pub(super) fn posted_bytes(&self) -> usize {
        self.writes.len() * self.longest.min(self.piece)
    }

    /// A rank that posts nothing holds nobody up, so the next posts may well be there already.
    #[inline]
    pub(super) fn prefetch(&self, team: &Team) {
        if self.writes.is_empty() {
            self.origins.iter().for_each(|origin| team.prefetch(origin.member));
        }
    }

    #[inline(always)]
    pub(super) fn arrivals(&self, team: &Team, stamp: Stamp) -> Arrivals {
        let mut arrivals = Arrivals::All;
        // No early exit: the cache misses on all of them overlap.
        for origin in &self.origins {
            match team.stamp(origin.member) {
                None => arrivals = Arrivals::Some,
                Some(theirs) if stamp.accepts(theirs) => {}
                Some(theirs) if origin.is_untyped && stamp.accepts(Stamp::untyped(theirs)) => {}
                Some(_) => return Arrivals::Foreign,
            }
        }
        arrivals
    }

    /// The members whose posts the turn being read still lacks.
    pub(super) fn missing(&self, team: &Team) -> impl Iterator<Item = usize> {
        let members = self.origins.iter().map(|origin| origin.member);
        members.filter(|&member| team.stamp(member).is_none())
    }

    /// Finds the posts of the turn being read, once [all](Arrivals::All) have arrived.
    #[inline(always)]
    pub(super) fn locate(
        &self,
        (pool, team): (&mut Pool, TeamId),
        reading: &mut Reading,
    ) -> Result<Result<(), WrongLength>> {
        reading.sources.clear();
        for &Origin { member, slot, declared: expected, .. } in &self.origins {
            let address = pool.locate(team, member, slot)?;
            if self.header > 0 {
                // SAFETY: the stamp says that the post is of this call, so its slots have headers.
                let sent = unsafe { address.cast::<usize>().read_unaligned() };
                if sent != expected {
                    return Ok(Err(WrongLength { member, sent, expected }));
                }
            }
            reading.sources.push(address.wrapping_add(self.header));
        }
        Ok(Ok(()))
    }

    /// Does a turn's work.
    ///
    /// # Safety
    /// Its posts have been [located](Self::locate) in `reading`, and it has not been finished.
    #[inline(always)]
    pub(super) unsafe fn read(
        &self,
        turn: usize,
        view: &View,
        reading: &mut Reading,
    ) -> Result<()> {
        let (Reading { sources, partials }, piece) =
            (reading, |it: Region| it.piece(turn, self.piece));
        let stores = |into: Region| match self.is_streaming && into.space == Space::Output {
            true => Stores::Streaming,
            false => Stores::Cached,
        };
        for action in &self.actions {
            match *action {
                // SAFETY: the stamp or the header says that the post holds this piece.
                Action::Read { origin, into } => unsafe {
                    view.store(piece(into), sources[origin], stores(into));
                },
                Action::Copy { into, from } => view.copy(piece(into), piece(from), stores(into)),
                Action::Fold { into, ref operands } => {
                    let terms = &self.operands[operands.clone()];
                    let operand = |index| match terms[index] {
                        Term::Own(region) => Source::Own(piece(region)),
                        Term::Posted { origin } => Source::Posted(sources[origin]),
                    };
                    // SAFETY: likewise, and the plan's own operands overlap only as a fold allows.
                    unsafe {
                        fold(view, (piece(into), stores(into)), terms.len(), operand, partials)
                    }?;
                }
            }
        }
        Ok(())
    }
}
