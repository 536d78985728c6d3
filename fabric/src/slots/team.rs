//! One member's count of a team's turns, and of the room that its readers have left.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::control::{CELLS, Cell, ControlRef, Place};
use super::memory::CHUNK_BYTES;
use crate::copy::{LINE, prepare_to_read, prepare_to_write};

/// Posts go back to the start of a ring after so many bytes, if so many like them would fit.
const SHORT_LAP: u64 = 256 << 10;
const SHORT_POSTS: u64 = 512;

/// This rank's view of some ranks on its host that take turns together.
///
/// Each turn is posted or passed, and later finished, in order.
pub struct Team {
    pub(super) members: Box<[Member]>,
    pub(super) own: ControlRef,
    posted: u64,
    finished: u64,
    /// Every member is known to have finished the turns below this, so their room is free.
    horizon: u64,
    pub(super) ring: Option<Ring>,
    /// The turn after the last that used the ring.
    ring_used_until: u64,
    /// How many bytes of rings have ever been used, the gaps at their ends included.
    head: u64,
    /// `head` as it was before each of the latest turns was posted.
    heads: [u64; CELLS],
    /// The pair buffers that the turn being read brings, each with its poster's local rank.
    pub(super) gained: Vec<(u32, u8)>,
}

/// A post whose flag has been seen.
#[derive(Clone, Copy)]
pub struct Arrival {
    /// What its poster gave with it.
    pub stamp: u64,
    pub(super) place: Place,
    pub(super) body: *const u8,
}

impl Arrival {
    /// A slot's address, if the post came with its flag. Otherwise it must be
    /// [located](super::Turns::locate).
    #[inline]
    pub fn short_slot(self, slot: usize) -> Option<*const u8> {
        self.place.stride().map(|stride| self.body.wrapping_add(slot * stride))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Member {
    pub(super) control: ControlRef,
    pub(super) local_rank: u32,
}

/// One of this rank's chunks.
#[derive(Clone, Copy)]
pub(super) struct Ring {
    pub(super) chunk: u32,
    pub(super) start: NonNull<u8>,
}

// SAFETY: the ring is shared memory that belongs to no thread.
unsafe impl Send for Ring {}

impl Team {
    pub(super) fn new(members: Box<[Member]>, me: usize) -> Self {
        Self {
            own: members[me].control,
            members,
            posted: 0,
            finished: 0,
            horizon: 0,
            ring: None,
            ring_used_until: 0,
            head: 0,
            heads: [0; CELLS],
            gained: Vec::new(),
        }
    }

    /// How many turns this rank has posted or passed.
    #[inline]
    pub fn posted(&self) -> u64 {
        self.posted
    }

    /// How many turns it has finished. The next is the one that it reads.
    #[inline]
    pub fn finished(&self) -> u64 {
        self.finished
    }

    /// Lets a turn go by with no post, because nobody will read one.
    #[inline]
    pub fn pass(&mut self) {
        self.heads[self.posted as usize % CELLS] = self.head;
        self.posted += 1;
    }

    /// A member's post in the turn being read, once it is there.
    #[inline(always)]
    pub fn arrival(&self, member: usize) -> Option<Arrival> {
        let cell = self.cell_to_read(member);
        let place = cell.place(self.finished)?;
        Some(Arrival { stamp: cell.stamp.load(Relaxed), place, body: cell.body() })
    }

    /// Starts fetching the flag of a member's post, so many turns `ahead` of that one.
    #[inline]
    pub fn prefetch(&self, member: usize, ahead: u64) {
        let cell = self.members[member].control.get().cell(self.finished + ahead);
        prepare_to_read(ptr::from_ref(cell).cast());
    }

    /// Records that every member has finished the turns below `turn`, as is known once all have
    /// joined a call that began there. A stream of such calls never has to look at anybody's count.
    #[inline]
    pub fn heard_from_all(&mut self, turn: u64) {
        self.horizon = self.horizon.max(turn.min(self.posted));
    }

    #[inline]
    fn cell_to_read(&self, member: usize) -> &Cell {
        self.members[member].control.get().cell(self.finished)
    }

    #[inline]
    pub(super) fn cell_to_write(&self) -> &Cell {
        self.own.get().cell(self.posted)
    }

    #[inline(always)]
    pub(super) fn has_free_cell(&mut self) -> bool {
        self.once_known(|team| team.posted - team.horizon < CELLS as u64)
    }

    #[inline(always)]
    pub(super) fn publish(&mut self, place: Place, stamp: u64) {
        self.cell_to_write().publish(self.posted, place, stamp);
        self.pass();
        if self.posted + 1 - self.horizon < CELLS as u64 {
            // Take a cell back from its old readers now, rather than when they are waiting for it.
            prepare_to_write(ptr::from_ref(self.own.get().cell(self.posted + 1)).cast());
        }
    }

    #[inline]
    pub(super) fn finish_turn(&mut self) {
        self.finished += 1;
        // Release: pairs with the acquire in `look_ahead`, so our reads precede the next writes.
        self.own.get().finished.0.store(self.finished, Release);
    }

    /// Tells the members that this rank will read no more, even if a call has failed half-way.
    pub(super) fn finish_all_turns(&self) {
        // Release: as in `finish_turn`.
        self.own.get().finished.0.store(u64::MAX, Release);
    }

    /// Where in the ring the next post would start and end, if readers have left that stretch.
    /// There must be a free cell.
    pub(super) fn find_stretch(&mut self, len: usize, crowded: bool) -> Option<(usize, u64)> {
        let len = len.next_multiple_of(LINE) as u64;
        let lap = self.ring_bytes() as u64;
        let lap_end = (self.head | (lap - 1)) + 1;
        // Ranks that share CPUs share caches too, so their posts use no more lines than they need.
        // Others' short posts would spend their first thousands on the page faults of a long lap.
        let enough = if crowded { CELLS as u64 * len } else { SHORT_LAP.max(SHORT_POSTS * len) };
        let has_gone_far = self.head & (lap - 1) > enough;
        let start = if self.head + len > lap_end || has_gone_far { lap_end } else { self.head };
        let is_free = |team: &Self| {
            team.horizon >= team.ring_used_until
                || start + len - team.heads[team.horizon as usize % CELLS] <= lap
        };
        self.once_known(is_free).then_some(((start & (lap - 1)) as usize, start + len))
    }

    /// How much of its ring it uses, which is a power of two. Every member maps every other's, and
    /// they all share a cache, so a larger team uses less.
    pub(super) fn ring_bytes(&self) -> usize {
        match self.members.len() {
            ..=2 => CHUNK_BYTES,
            3..=4 => CHUNK_BYTES / 2,
            _ => CHUNK_BYTES / 4,
        }
    }

    /// Notes that the post just published took the ring up to `end`.
    pub(super) fn take_stretch(&mut self, end: u64) {
        (self.head, self.ring_used_until) = (end, self.posted);
    }

    /// It starts at the ring's first byte, so that short posts touch few pages.
    pub(super) fn borrow_ring(&mut self, ring: Ring) {
        (self.ring, self.head, self.heads) = (Some(ring), 0, [0; CELLS]);
    }

    /// Its ring, if every member has read all that was posted there.
    pub(super) fn return_ring(&mut self) -> Option<Ring> {
        self.once_known(|team| team.horizon >= team.ring_used_until).then(|| self.ring.take())?
    }

    /// Whether something that waits on the horizon holds, after a look at the members if need be.
    #[inline(always)]
    fn once_known(&mut self, holds: impl Fn(&Self) -> bool) -> bool {
        holds(self) || {
            self.look_ahead();
            holds(self)
        }
    }

    /// Reads how far the slowest member has got.
    #[cold]
    fn look_ahead(&mut self) {
        // Acquire: pairs with the release in `finish_turn`.
        let finished = |member: &Member| member.control.get().finished.0.load(Acquire);
        let slowest = self.members.iter().map(finished).fold(self.posted, u64::min);
        self.horizon = self.horizon.max(slowest);
    }
}
