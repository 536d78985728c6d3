//! A rank's slots: the teams that it is in, and the memory that they share out.

use std::collections::VecDeque;
use std::slice;
use std::sync::atomic::Ordering::{Acquire, Release};

use slab::Slab;

use super::control::{BODY_BYTES, ControlRef, InRing, Place};
use super::memory::{BLOCKS, CHUNK_BYTES, Mapped, Memory};
use super::pairs::Pair;
use super::post::{Draft, Post, Spread};
use super::rings::Rings;
use super::team::{Member, Ring, Team};
use crate::copy::{Extent, LINE, Stores};
use crate::pace::{LONG_PIECE, Pace};
use crate::{Error, SharedHeap};

/// This rank's end of all the slots on its host.
pub struct Pool<M = Mapped> {
    teams: Slab<Team>,
    /// Each team's control block.
    blocks: Vec<u32>,
    unused_blocks: Vec<u32>,
    /// How many blocks have ever been laid out.
    made_blocks: usize,
    /// Teams that other members may still be reading, oldest first.
    closed: VecDeque<Closed>,
    /// By local rank.
    pairs: Box<[Pair]>,
    rings: Rings,
    next_chunk: u32,
    /// Of writes to rings, whose lines must first be won back from their readers.
    pace: Pace,
    memory: M,
}

/// One of this rank's control blocks, set aside for a team yet to be opened.
pub struct Reserved(u32);

/// An open team.
#[derive(Clone, Copy)]
pub struct TeamId(usize);

struct Closed {
    block: u32,
    control: ControlRef,
    members: u32,
    turns: u64,
    ring: Option<Ring>,
}

impl Reserved {
    /// What the other members must be told.
    pub fn number(&self) -> u32 {
        self.0
    }
}

impl Pool {
    /// The most teams that a rank can be in. Each takes up to 8 KiB.
    pub const TEAM_LIMIT: usize = 16_384;

    /// Takes over a host's heap.
    pub fn new(heap: SharedHeap) -> Result<Self, Error> {
        let mut memory = Mapped::new(heap)?;
        // So that the first block, which the other ranks take for granted, cannot fail.
        memory.chunk(memory.local_rank(), 0)?;
        Ok(Self::within(memory))
    }
}

/// Opening and closing teams.
impl<M: Memory> Pool<M> {
    pub(super) fn within(memory: M) -> Self {
        Self {
            teams: Slab::new(),
            blocks: Vec::new(),
            unused_blocks: Vec::new(),
            made_blocks: 0,
            closed: VecDeque::new(),
            pairs: (0..memory.ranks()).map(|other| Pair::new(&memory, other)).collect(),
            rings: Rings::default(),
            next_chunk: 0,
            pace: Pace::new(),
            memory,
        }
    }

    /// An unused control block, unless this rank is in too many teams. Every rank's first has the
    /// same number.
    pub fn reserve(&mut self) -> Result<Option<Reserved>, Error> {
        self.reclaim();
        if self.unused_blocks.is_empty() && self.made_blocks < Pool::TEAM_LIMIT {
            self.memory.chunk(self.memory.local_rank(), self.next_chunk)?;
            let first = self.next_chunk * BLOCKS;
            self.unused_blocks.extend((first..first + BLOCKS).rev());
            self.next_chunk += 1;
            self.made_blocks += BLOCKS as usize;
        }
        Ok(self.unused_blocks.pop().map(Reserved))
    }

    /// Takes back a block that no member will use.
    pub fn give_back(&mut self, block: Reserved) {
        self.unused_blocks.push(block.0);
    }

    /// Opens the team of `members`, each a local rank with the number of the block that it has
    /// reserved. This rank is among them.
    pub fn open(
        &mut self,
        own: Reserved,
        members: impl Iterator<Item = (usize, u32)>,
    ) -> Result<TeamId, Error> {
        let locate = |(local_rank, block): (usize, u32)| {
            let block = self.memory.block(local_rank, block / BLOCKS, block % BLOCKS)?;
            // SAFETY: references to it are kept only in this pool, which owns the memory.
            let control = unsafe { ControlRef::new(block.cast()) };
            Ok(Member { control, local_rank: local_rank as u32 })
        };
        let members = members.map(locate).collect::<Result<Box<[_]>, Error>>()?;
        let is_me = |member: &Member| member.local_rank as usize == self.memory.local_rank();
        let me = members.iter().position(is_me).expect("this rank is in its own team");
        let id = self.teams.insert(Team::new(members, me));
        self.blocks.resize(self.blocks.len().max(id + 1), 0);
        self.blocks[id] = own.0;
        Ok(TeamId(id))
    }

    /// Leaves a team. Its block and its ring are used again once all members have left.
    pub fn close(&mut self, id: TeamId) {
        let team = self.teams.remove(id.0);
        for member in &team.members {
            // Release: pairs with the acquire in `reclaim`, so our reads precede its next use.
            member.control.get().departures.0.fetch_add(1, Release);
        }
        if team.ring.is_some() {
            self.rings.forget(id.0);
        }
        self.closed.push_back(Closed {
            block: self.blocks[id.0],
            control: team.own,
            members: team.members.len() as u32,
            turns: team.posted(),
            ring: team.ring,
        });
        self.reclaim();
    }

    /// Takes in closed teams that all have left. It passes over one that they have not, so that a
    /// team with a dead member holds up no other and a call's work is bounded.
    fn reclaim(&mut self) {
        let mut misses = 0;
        while misses < 2
            && let Some(closed) = self.closed.pop_front()
        {
            // Acquire: pairs with the releases in `close`.
            if closed.control.get().departures.0.load(Acquire) < closed.members {
                self.closed.push_back(closed);
                misses += 1;
                continue;
            }
            closed.control.get().clear(closed.turns);
            self.unused_blocks.push(closed.block);
            if let Some(ring) = closed.ring {
                self.rings.take_back(ring, &mut self.memory);
            }
        }
    }
}

/// Taking turns.
impl<M: Memory> Pool<M> {
    /// The state of a team's turns.
    #[inline]
    pub fn team(&mut self, id: TeamId) -> &mut Team {
        &mut self.teams[id.0]
    }

    /// Makes the team's next post, unless readers still need the room. `write` fills its slots.
    ///
    /// # Panics
    /// If it is longer than a ring, which holds at least 256 KiB and a line for each slot.
    #[inline]
    pub fn try_post(
        &mut self,
        id: TeamId,
        post: Post,
        stamp: u64,
        write: impl FnOnce(&Draft),
    ) -> Result<bool, Error> {
        let team = &mut self.teams[id.0];
        if !team.has_free_cell() {
            return Ok(false);
        }
        if post.slots.max(1).saturating_mul(post.len) > BODY_BYTES {
            return self.try_long_post(id, post, stamp, write);
        }
        let (first, stores) = (team.cell_to_write().body(), Stores::Cached);
        write(&Draft { post, spread: Spread::Evenly { first, stride: post.len, stores } });
        team.publish(Place::body(post.len), stamp);
        Ok(true)
    }

    #[inline(never)]
    fn try_long_post(
        &mut self,
        id: TeamId,
        post: Post,
        stamp: u64,
        write: impl FnOnce(&Draft),
    ) -> Result<bool, Error> {
        let Self { teams, pairs, memory, .. } = self;
        let (team, skew) = (&mut teams[id.0], Extent::like(post.like, post.len).skew);
        let pair = |member: usize| team.members[member].local_rank as usize;
        let in_pairs = !post.partners.is_empty()
            && post.slots < BODY_BYTES
            && skew + post.len <= memory.buffer_bytes()
            && post.partners.iter().all(|&(_, member)| pairs[pair(member)].has_buffer());
        if !in_pairs {
            return self.try_post_in_ring(id, post, skew, stamp, write);
        }
        // SAFETY: the cell is free, so nobody reads its body before it is published.
        let body = unsafe { slice::from_raw_parts_mut(team.cell_to_write().body(), BODY_BYTES) };
        body[0] = skew as u8;
        for &(slot, member) in post.partners {
            body[1 + slot] = pairs[pair(member)].take();
        }
        let spread = Spread::InPairs { pairs, members: &team.members, buffers: &body[1..], skew };
        write(&Draft { post, spread });
        team.publish(Place::PAIRS, stamp);
        Ok(true)
    }

    fn try_post_in_ring(
        &mut self,
        id: TeamId,
        post: Post,
        skew: usize,
        stamp: u64,
        write: impl FnOnce(&Draft),
    ) -> Result<bool, Error> {
        // Short slots share lines, so that a post for hundreds of readers stays short.
        let stride = if post.len < LINE { post.len } else { post.len.next_multiple_of(LINE) };
        let len = post.slots.saturating_mul(stride).saturating_add(skew);
        assert!(len <= CHUNK_BYTES, "a post of {len} bytes does not fit a ring");
        if self.teams[id.0].ring.is_none() {
            self.rings.lend(id.0, &mut self.teams, &mut self.memory, &mut self.next_chunk)?;
        }
        let team = &mut self.teams[id.0];
        let Some(ring) = team.ring else { return Ok(false) };
        let Some((start, end)) = team.find_stretch(len) else { return Ok(false) };

        let paced = post.len >= LONG_PIECE;
        let (stores, timer) = if paced { self.pace.begin(len) } else { (Stores::Cached, None) };
        let first = ring.start.as_ptr().wrapping_add(start + skew);
        write(&Draft { post, spread: Spread::Evenly { first, stride, stores } });
        if let Some(began) = timer {
            self.pace.end(began, len);
        }
        let place =
            InRing { chunk: ring.chunk, offset: (start + skew) as u32, stride: stride as u32 };
        // SAFETY: the cell is free, and its body is aligned and longer than this.
        unsafe { team.cell_to_write().body().cast::<InRing>().write(place) };
        team.publish(Place::RING, stamp);
        team.take_stretch(end);
        Ok(true)
    }

    /// Where a slot of a member's post lies, in the turn being read. If the post has that slot for
    /// this rank, its bytes stay there until the turn is [finished](Self::finish_turn).
    ///
    /// # Panics
    /// Unless the post's [stamp](Team::stamp) has been seen.
    #[inline]
    pub fn locate(&mut self, id: TeamId, member: usize, slot: usize) -> Result<*const u8, Error> {
        let team = &mut self.teams[id.0];
        let cell = team.cell_to_read(member);
        let (place, body) = (cell.place(team.finished()).expect("the post is there"), cell.body());
        if let Some(stride) = place.stride() {
            return Ok(body.wrapping_add(slot * stride));
        }
        let poster = team.members[member].local_rank;
        if place == Place::PAIRS {
            assert!(1 + slot < BODY_BYTES);
            // SAFETY: both lie in the body, which its poster leaves alone until we have finished.
            let (skew, buffer) = unsafe { (body.read(), body.add(1 + slot).read()) };
            team.gained.push((poster, buffer));
            return Ok(self.pairs[poster as usize].address(buffer).wrapping_add(skew.into()));
        }
        // SAFETY: likewise.
        let InRing { chunk, offset, stride } = unsafe { body.cast::<InRing>().read() };
        let ring = self.memory.chunk(poster as usize, chunk)?;
        Ok(ring.as_ptr().wrapping_add(offset as usize + slot * stride as usize))
    }

    /// Says that this rank has read all that it needs of the turn.
    #[inline]
    pub fn finish_turn(&mut self, id: TeamId) {
        let team = &mut self.teams[id.0];
        while let Some((poster, buffer)) = team.gained.pop() {
            self.pairs[poster as usize].gain(buffer);
        }
        team.finish_turn();
    }
}
