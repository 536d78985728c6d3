//! A stage of a plan, resolved for the slots: what this rank posts and reads in each turn.

use std::ops::Range;

use ripstop_coll::{Operand, Region, Space, Step};
use ripstop_fabric::slots::{Post, Refusal, Team, Turns};
use ripstop_ops::Stores;

use super::data::View;
use super::fold::{Source, fold, fold_two};
use super::workspace::Reading;
use crate::communicator::Stamp;
use crate::{Error, Result};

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
    /// Whether a post can have more than one reader.
    has_shared_posts: bool,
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

#[repr(usize)]
enum Action {
    Read { origin: usize, into: Region },
    Copy { into: Region, from: Region },
    FoldTwo { into: Region, left: Term, right: Term },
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
    All {
        are_located: bool,
    },
    /// One belongs to another call.
    Foreign,
}

/// Which part of its regions a turn works on.
pub(super) trait Turn: Copy {
    /// Whether the call can be so long that its result should bypass the cache.
    const MAY_STREAM: bool;
    /// The stage's [`counts`](Stage::counts), or [`ANY`].
    const COUNTS: (usize, usize) = (ANY, ANY);

    fn part(self, region: Region, piece: usize) -> Region;
}

/// The one turn of a stage that has no other. Where the stage is known to have so many `WRITES` and
/// `ORIGINS`, its loops fall away.
#[derive(Clone, Copy)]
pub(super) struct Only<const WRITES: usize = ANY, const ORIGINS: usize = ANY>;

pub(super) const ANY: usize = usize::MAX;

impl<const WRITES: usize, const ORIGINS: usize> Turn for Only<WRITES, ORIGINS> {
    const MAY_STREAM: bool = false;
    const COUNTS: (usize, usize) = (WRITES, ORIGINS);

    #[inline]
    fn part(self, region: Region, _: usize) -> Region {
        region
    }
}

/// For what is the same in every turn.
pub(super) const ANY_TURN: usize = 0;

/// The turn of this number.
impl Turn for usize {
    const MAY_STREAM: bool = true;

    #[inline]
    fn part(self, region: Region, piece: usize) -> Region {
        region.piece(self, piece)
    }
}

/// A member has declared another length than this rank expects.
pub(super) struct WrongLength {
    pub(super) member: usize,
    pub(super) sent: usize,
    pub(super) expected: usize,
}

/// Resolving.
impl Stage {
    /// Becomes the stage of these steps, keeping its memory. `member` numbers the host's `ranks`.
    pub(super) fn resolve(
        &mut self,
        steps: &[Step],
        (ranks, member): (usize, impl Fn(usize) -> usize),
        stores: Stores,
    ) {
        self.writes.clear();
        self.origins.clear();
        self.actions.clear();
        self.operands.clear();
        (self.slots, self.longest, self.header, self.work, self.reduces) = (0, 0, 0, 0, false);
        self.is_streaming = stores == Stores::Streaming;
        self.has_shared_posts = ranks > 2;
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
        self.reduces |= into.len > 0 && operands.len() > 1;
        let action = match self.operands[first..] {
            [Term::Posted { origin }] => Action::Read { origin, into },
            [Term::Own(from)] => Action::Copy { into, from },
            [left, right] => Action::FoldTwo { into, left, right },
            _ => Action::Fold { into, operands: operands.clone() },
        };
        self.add_action(action, into, operands.len());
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
// A small call is some 600 instructions. Out of line, these add half as many.
impl Stage {
    /// Posts or passes the team's next turn.
    #[inline(always)]
    pub(super) fn post<const PLAIN: bool>(
        &self,
        turns: &mut Turns,
        turn: impl Turn,
        view: &View<PLAIN>,
        stamp: Stamp,
    ) -> Result<(), Refusal> {
        let Some(first) = self.writes(turn).first() else {
            turns.pass();
            return Ok(());
        };
        let draft = turns.draft(Post {
            slots: self.slots,
            len: self.header
                + turn.part(Region { len: self.longest, ..first.data }, self.piece).len,
            like: view.run(first.data).unwrap_or_default().wrapping_sub(self.header),
            partners: self.partners.get(..self.writes(turn).len()).unwrap_or_default(),
        })?;
        for write in self.writes(turn) {
            let room = draft.room(write.slot, write.reader);
            // SAFETY: the post has this slot, with room for a header and the longest piece.
            unsafe {
                if self.header > 0 {
                    room.address().cast::<usize>().write_unaligned(write.declared);
                }
                view.write(turn.part(write.data, self.piece), room.after(self.header));
            }
        }
        draft.publish(stamp.word);
        Ok(())
    }

    pub(super) fn uses_scratch(&self) -> bool {
        let mut written = self.actions.iter().map(|action| match *action {
            Action::Read { into, .. }
            | Action::Copy { into, .. }
            | Action::FoldTwo { into, .. }
            | Action::Fold { into, .. } => into,
        });
        // Scratch holds nothing until some step has written it.
        written.any(|region| region.space == Space::Scratch)
    }

    /// How many slots it writes, and how many it reads.
    #[inline]
    pub(super) fn counts(&self) -> (usize, usize) {
        (self.writes.len(), self.origins.len())
    }

    #[inline(always)]
    fn writes<T: Turn>(&self, _: T) -> &[Write] {
        if T::COUNTS.0 == ANY { &self.writes } else { &self.writes[..T::COUNTS.0] }
    }

    #[inline(always)]
    fn origins<T: Turn>(&self, _: T) -> &[Origin] {
        if T::COUNTS.1 == ANY { &self.origins } else { &self.origins[..T::COUNTS.1] }
    }

    /// A measure of its memory, in steps.
    pub(super) fn weight(&self) -> usize {
        self.writes.len() + self.origins.len()
    }

    /// The most that a turn posts.
    pub(super) fn posted_bytes(&self) -> usize {
        self.writes.len() * self.longest.min(self.piece)
    }

    /// Starts fetching the flags that the turn needs. A rank that posts nothing holds nobody up, so
    /// the next ones may well be there already too.
    #[inline(always)]
    pub(super) fn prefetch(&self, turn: impl Turn, team: &Team) {
        for origin in self.origins(turn) {
            team.prefetch(origin.member, self.writes(turn).is_empty().into());
        }
    }

    /// Looks for the posts of the turn being read, and notes in `sources` where short ones lie.
    #[inline(always)]
    pub(super) fn arrivals(
        &self,
        turn: impl Turn,
        team: &Team,
        stamp: Stamp,
        sources: &mut [*const u8],
    ) -> Arrivals {
        let (mut has_all, mut are_located) = (true, self.header == 0);
        // No early exit: the cache misses on all of them overlap.
        for (origin, source) in self.origins(turn).iter().zip(sources) {
            let Some(post) = team.arrival(origin.member) else {
                has_all = false;
                continue;
            };
            let theirs = if origin.is_untyped { Stamp::untyped(post.stamp) } else { post.stamp };
            if !stamp.accepts(theirs) {
                return Arrivals::Foreign;
            }
            match post.short_slot(origin.slot) {
                Some(address) => *source = address,
                None => are_located = false,
            }
        }
        if has_all { Arrivals::All { are_located } } else { Arrivals::Some }
    }

    /// Room in `reading` for this stage's sources.
    #[inline(always)]
    pub(super) fn sources<'a>(
        &self,
        turn: impl Turn,
        reading: &'a mut Reading,
    ) -> &'a mut [*const u8] {
        reading.sources(self.origins(turn).len())
    }

    /// The members whose posts the turn being read still lacks.
    pub(super) fn missing(&self, team: &Team) -> impl Iterator<Item = usize> {
        let members = self.origins.iter().map(|origin| origin.member);
        members.filter(|&member| team.arrival(member).is_none())
    }

    /// Finds the posts of the turn being read, once [all](Arrivals::All) have arrived.
    #[inline(always)]
    pub(super) fn locate(
        &self,
        turn: impl Turn,
        turns: &mut Turns,
        sources: &mut [*const u8],
        mismatch: impl FnOnce(WrongLength) -> Error,
    ) -> Result<()> {
        for (source, origin) in sources.iter_mut().zip(self.origins(turn)) {
            let Origin { member, slot, declared: expected, .. } = *origin;
            let address = turns.locate(member, slot)?;
            if self.header > 0 {
                // SAFETY: the stamp says that the post is of this call, so its slots have headers.
                let sent = unsafe { address.cast::<usize>().read_unaligned() };
                if sent != expected {
                    return Err(mismatch(WrongLength { member, sent, expected }));
                }
            }
            *source = address.wrapping_add(self.header);
        }
        Ok(())
    }

    /// Does a turn's work.
    ///
    /// # Safety
    /// Its posts have been [located](Self::locate) in `reading`, and it has not been finished.
    #[inline(always)]
    pub(super) unsafe fn read<T: Turn, const PLAIN: bool>(
        &self,
        turn: T,
        view: &View<PLAIN>,
        Reading { sources, partials }: &mut Reading,
    ) -> Result<()> {
        let (sources, piece) = (sources.as_slice(), self.piece);
        let target = |into: Region| match T::MAY_STREAM
            && self.is_streaming
            && into.space == Space::Output
        {
            true => (turn.part(into, piece), Stores::Streaming),
            false => (turn.part(into, piece), Stores::Cached),
        };
        let source = move |term| match term {
            Term::Own(region) => Source::Own(turn.part(region, piece)),
            Term::Posted { origin } => {
                Source::Posted { address: sources[origin], is_shared: self.has_shared_posts }
            }
        };
        for action in &self.actions {
            // SAFETY: the stamp or the header says that each post holds this piece, and the plan's
            // own regions overlap only as each step allows.
            unsafe {
                match *action {
                    Action::Read { origin, into } => {
                        let (into, stores) = target(into);
                        view.store(into, sources[origin], stores);
                    }
                    Action::Copy { into, from } => {
                        let (into, stores) = target(into);
                        view.copy(into, turn.part(from, piece), stores);
                    }
                    Action::FoldTwo { into, left, right } => {
                        fold_two(view, target(into), [source(left), source(right)], partials)?;
                    }
                    Action::Fold { into, ref operands } => {
                        let terms = &self.operands[operands.clone()];
                        let operand = move |index| source(terms[index]);
                        fold(view.general(), target(into), terms.len(), &operand, partials)?;
                    }
                }
            }
        }
        Ok(())
    }
}
