//! Posting and reading in a team's turns.

use std::ops::{Deref, DerefMut};
use std::time::Instant;

use super::control::{BODY_BYTES, InRing, Place};
use super::memory::{Mapped, Memory};
use super::pairs::Pair;
use super::team::{Arrival, Team};
use crate::Error;
use crate::copy::{Extent, LINE, Stores, copy};
use crate::pace::{LONG_PIECE, Pace};

/// One team, with what all of this rank's teams have in common.
pub struct Turns<'a, M = Mapped> {
    pub(super) team: &'a mut Team,
    pub(super) common: &'a mut Common<M>,
}

pub(super) struct Common<M> {
    pub(super) memory: M,
    /// By local rank.
    pairs: Box<[Pair]>,
    /// Of writes to rings, whose lines must first be won back from their readers.
    pace: Pace,
    /// That of the post being written, if it is in a ring.
    stretch: Stretch,
    crowded: bool,
}

#[derive(Clone, Copy, Default)]
struct Stretch {
    place: InRing,
    end: u64,
    len: usize,
    /// When writing began, if it is timed.
    began: Option<Instant>,
}

/// The shape of a post.
#[derive(Clone, Copy)]
pub struct Post<'a> {
    /// How many slots it has.
    pub slots: usize,
    /// How many bytes each holds.
    pub len: usize,
    /// Where the bytes come from, or null. Only its place in a cache line matters.
    pub like: *const u8,
    /// If each slot has one reader, who in this turn has a post for this rank too: the slots in
    /// use, each with that member. Otherwise empty.
    pub partners: &'a [(usize, usize)],
}

/// Why a post cannot be made yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Readers still need the room.
    Full,
    /// The team must first be [lent a ring](super::Pool::lend_ring).
    NeedsRing,
}

/// A post that is being written.
///
/// Where a long one lies is written in its cell only with the flag. Readers are watching that line,
/// and would take it away again while the data is copied.
pub struct Draft<'t, 'a, M = Mapped> {
    turns: &'t mut Turns<'a, M>,
    partners: &'t [(usize, usize)],
    spot: Spot,
}

#[derive(Clone, Copy)]
struct Spot {
    place: Place,
    stores: Stores,
    /// The first slot, unless they are pair buffers.
    first: *mut u8,
    /// From one slot to the next, or how far into each pair buffer the data starts.
    stride: usize,
}

/// Where one slot's bytes are to be written.
#[derive(Clone, Copy)]
pub struct Room {
    address: *mut u8,
    stores: Stores,
}

impl<M: Memory> Common<M> {
    pub(super) fn new(memory: M, crowded: bool) -> Self {
        let pairs = (0..memory.ranks()).map(|other| Pair::new(&memory, other)).collect();
        Self { memory, pairs, pace: Pace::new(), stretch: Stretch::default(), crowded }
    }
}

// A small collective is some 600 instructions. Out of line, these add a quarter to that.
impl<'a, M: Memory> Turns<'a, M> {
    /// Begins the team's next post.
    ///
    /// # Panics
    /// If it is longer than a ring, which holds at least 256 KiB and a line for each slot.
    #[inline(always)]
    pub fn draft<'t>(&'t mut self, post: Post<'t>) -> Result<Draft<'t, 'a, M>, Refusal> {
        if !self.team.has_free_cell() {
            return Err(Refusal::Full);
        }
        let (first, stores) = (self.team.cell_to_write().body(), Stores::Shared);
        let spot = if post.len <= BODY_BYTES && post.slots.saturating_mul(post.len) <= BODY_BYTES {
            Spot { place: Place::body(post.len), stores, first, stride: post.len }
        } else if self.take_pair_buffers(post)? {
            Spot {
                place: Place::PAIRS,
                stores,
                first,
                stride: Extent::like(post.like, post.len).skew,
            }
        } else {
            self.take_stretch(post.slots, post.len, post.like)?
        };
        Ok(Draft { turns: self, partners: post.partners, spot })
    }

    /// Takes a buffer for each partner, and says so, if the post is to go in pair buffers.
    #[inline(always)]
    fn take_pair_buffers(&mut self, post: Post) -> Result<bool, Refusal> {
        let (Common { pairs, memory, .. }, members) = (&mut *self.common, &self.team.members);
        let skew = Extent::like(post.like, post.len).skew;
        if post.partners.is_empty()
            || post.slots >= BODY_BYTES
            || skew + post.len > memory.buffer_bytes()
        {
            return Ok(false);
        }
        for &(slot, member) in post.partners {
            if slot >= post.slots || !pairs[members[member].local_rank as usize].has_buffer() {
                // The turns that this rank has yet to read will bring some, warmer than a ring.
                let is_ahead = self.team.posted() > self.team.finished();
                return if is_ahead { Err(Refusal::Full) } else { Ok(false) };
            }
        }
        for &(_, member) in post.partners {
            pairs[members[member].local_rank as usize].take();
        }
        Ok(true)
    }

    #[inline(never)]
    fn take_stretch(
        &mut self,
        slots: usize,
        each: usize,
        like: *const u8,
    ) -> Result<Spot, Refusal> {
        // Short slots share lines, so that a post for hundreds of readers stays short.
        let stride = if each < LINE { each } else { each.next_multiple_of(LINE) };
        let skew = Extent::like(like, each).skew;
        let len = slots.saturating_mul(stride).saturating_add(skew);
        assert!(len <= self.team.ring_bytes(), "a post of {len} bytes does not fit a ring");
        let ring = self.team.ring.ok_or(Refusal::NeedsRing)?;
        let (start, end) = self.team.find_stretch(len, self.common.crowded).ok_or(Refusal::Full)?;

        let offset = start + skew;
        let place = InRing { chunk: ring.chunk, offset: offset as u32, stride: stride as u32 };
        let (stores, began) =
            if each >= LONG_PIECE { self.common.pace.begin(len) } else { (Stores::Shared, None) };
        self.common.stretch = Stretch { place, end, len, began };
        Ok(Spot {
            place: Place::RING,
            stores,
            first: ring.start.as_ptr().wrapping_add(offset),
            stride,
        })
    }

    /// Where a slot of a member's post lies, in the turn being read. If the post has that slot for
    /// this rank, its bytes stay there until the turn is [finished](Self::finish_turn).
    ///
    /// # Panics
    /// Unless the post has [arrived](Team::arrival).
    #[inline(always)]
    pub fn locate(&mut self, member: usize, slot: usize) -> Result<*const u8, Error> {
        let arrival @ Arrival { place, body, .. } =
            self.team.arrival(member).expect("the post is there");
        if let Some(address) = arrival.short_slot(slot) {
            return Ok(address);
        }
        let poster = self.team.members[member].local_rank;
        if place == Place::PAIRS {
            assert!(1 + slot < BODY_BYTES);
            // SAFETY: both lie in the body, which the poster leaves alone until we have finished.
            let (skew, buffer) = unsafe { (body.read().into(), body.add(1 + slot).read()) };
            self.team.gained.push((poster, buffer));
            return Ok(self.common.pairs[poster as usize].address(buffer).wrapping_add(skew));
        }
        // SAFETY: likewise.
        let InRing { chunk, offset, stride } = unsafe { body.cast::<InRing>().read() };
        let ring = self.common.memory.chunk(poster as usize, chunk)?;
        Ok(ring.as_ptr().wrapping_add(offset as usize + slot * stride as usize))
    }

    /// Says that this rank has read all that it needs of the turn.
    #[inline(always)]
    pub fn finish_turn(&mut self) {
        while let Some((poster, buffer)) = self.team.gained.pop() {
            self.common.pairs[poster as usize].gain(buffer);
        }
        self.team.finish_turn();
    }
}

impl<M> Deref for Turns<'_, M> {
    type Target = Team;

    #[inline]
    fn deref(&self) -> &Team {
        self.team
    }
}

impl<M> DerefMut for Turns<'_, M> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Team {
        self.team
    }
}

impl<M> Draft<'_, '_, M> {
    /// A slot, and one of the members that will read it.
    #[inline(always)]
    pub fn room(&self, slot: usize, reader: usize) -> Room {
        let (Spot { place, stores, first, stride }, Turns { team, common }) =
            (self.spot, &*self.turns);
        if place != Place::PAIRS {
            return Room { address: first.wrapping_add(slot * stride), stores };
        }
        let pair = &common.pairs[team.members[reader].local_rank as usize];
        Room { address: pair.address(pair.taken()).wrapping_add(stride), stores }
    }

    /// Raises the flag.
    #[inline(always)]
    pub fn publish(self, stamp: u64) {
        let (Turns { team, common }, Spot { place, stride, .. }) = (self.turns, self.spot);
        let body = team.cell_to_write().body();
        // SAFETY: the cell is free. Its body is aligned, and has a byte for each partner's slot.
        unsafe {
            if place == Place::RING {
                body.cast::<InRing>().write(common.stretch.place);
            } else if place == Place::PAIRS {
                body.write(stride as u8);
                for &(slot, member) in self.partners {
                    let pair = &common.pairs[team.members[member].local_rank as usize];
                    body.add(1 + slot).write(pair.taken());
                }
            }
        }
        team.publish(place, stamp);
        if place == Place::RING {
            let Stretch { end, len, began, .. } = common.stretch;
            team.take_stretch(end);
            began.into_iter().for_each(|began| common.pace.end(began, len));
        }
    }
}

impl Room {
    /// Its first byte.
    #[inline]
    pub fn address(self) -> *mut u8 {
        self.address
    }

    /// The same room, from so many bytes further on.
    #[inline]
    pub fn after(self, bytes: usize) -> Room {
        Room { address: self.address.wrapping_add(bytes), ..self }
    }

    /// Copies `len` bytes in.
    ///
    /// # Safety
    /// The slot is one of the post's, which is still being written. It has room for `len` bytes,
    /// and `from` holds them.
    #[inline]
    pub unsafe fn fill(self, from: *const u8, len: usize) {
        // SAFETY: as the caller says; nothing else lies in a post's room.
        unsafe { copy(from, self.address, len, self.stores) }
    }
}
