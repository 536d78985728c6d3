//! A rank's slots: the teams that it is in, and the memory that they share out.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Release};

use slab::Slab;

use super::control::ControlRef;
use super::memory::{BLOCKS, Mapped, Memory};
use super::rings::Rings;
use super::team::{Member, Team};
use super::turns::{Common, Turns};
use crate::{Error, SharedHeap};

/// This rank's end of all the slots on its host.
pub struct Pool<M = Mapped> {
    teams: Slab<Team>,
    /// Each team's control block.
    blocks: Vec<u32>,
    unused_blocks: Vec<u32>,
    /// How many blocks have ever been laid out.
    made_blocks: usize,
    /// Closed teams that this rank has yet to leave, since their rings are still being read.
    closing: VecDeque<usize>,
    /// Teams that other members may still be reading, oldest first.
    closed: VecDeque<Closed>,
    rings: Rings,
    next_chunk: u32,
    common: Common<M>,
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

    /// Takes over a host's heap. It is `crowded` if its ranks outnumber its CPUs.
    pub fn new(heap: SharedHeap, crowded: bool) -> Result<Self, Error> {
        let mut memory = Mapped::new(heap)?;
        // So that the first block, which the other ranks take for granted, cannot fail.
        memory.chunk(memory.local_rank(), 0)?;
        Ok(Self::within(memory, crowded))
    }
}

impl<M: Memory> Pool<M> {
    pub(super) fn within(memory: M, crowded: bool) -> Self {
        Self {
            teams: Slab::new(),
            blocks: Vec::new(),
            unused_blocks: Vec::new(),
            made_blocks: 0,
            closing: VecDeque::new(),
            closed: VecDeque::new(),
            rings: Rings::default(),
            next_chunk: 0,
            common: Common::new(memory, crowded),
        }
    }

    /// An unused control block, unless this rank is in too many teams. Every rank's first has the
    /// same number.
    pub fn reserve(&mut self) -> Result<Option<Reserved>, Error> {
        self.reclaim();
        if self.unused_blocks.is_empty() && self.made_blocks < Pool::TEAM_LIMIT {
            self.common.memory.chunk(self.common.memory.local_rank(), self.next_chunk)?;
            let first = self.next_chunk * BLOCKS;
            let count = BLOCKS.min((Pool::TEAM_LIMIT - self.made_blocks) as u32);
            self.unused_blocks.extend((first..first + count).rev());
            self.next_chunk += 1;
            self.made_blocks += count as usize;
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
            let block = self.common.memory.block(local_rank, block / BLOCKS, block % BLOCKS)?;
            // SAFETY: references to it are kept only in this pool, which owns the memory.
            let control = unsafe { ControlRef::new(block.cast()) };
            Ok(Member { control, local_rank: local_rank as u32 })
        };
        let members = members.map(locate).collect::<Result<Box<[_]>, Error>>()?;
        let is_me = |member: &Member| member.local_rank as usize == self.common.memory.local_rank();
        let me = members.iter().position(is_me).expect("this rank is in its own team");
        let id = self.teams.insert(Team::new(members, me));
        self.blocks.resize(self.blocks.len().max(id + 1), 0);
        self.blocks[id] = own.0;
        Ok(TeamId(id))
    }

    /// A team's turns.
    #[inline]
    pub fn turns(&mut self, id: TeamId) -> Turns<'_, M> {
        Turns { team: &mut self.teams[id.0], common: &mut self.common }
    }

    /// Finds a ring for a team that has none. False if it has to wait, and ask again.
    pub fn lend_ring(&mut self, id: TeamId) -> Result<bool, Error> {
        self.rings.lend(id.0, &mut self.teams, &mut self.common.memory, &mut self.next_chunk)
    }

    /// Ends a team. Its ring is used again once it has been read, and its block once all members
    /// have left.
    pub fn close(&mut self, id: TeamId) {
        self.teams[id.0].finish_all_turns();
        self.closing.push_front(id.0);
        self.reclaim();
    }

    /// Gives back the memory that a burst of posts has taken, as far as they have been read.
    pub fn trim(&mut self) {
        self.reclaim();
        self.rings.trim(&mut self.teams, &mut self.common.memory);
    }

    fn reclaim(&mut self) {
        let Self { teams, blocks, unused_blocks, closing, closed, rings, common, .. } = self;
        sift(closing, |&id| {
            let has_no_ring = rings.collect(id, teams, &mut common.memory);
            closed.extend(has_no_ring.then(|| Closed::leave(teams.remove(id), blocks[id])));
            has_no_ring
        });
        sift(closed, |team| {
            // Acquire: pairs with the releases in `leave`.
            let is_empty = team.control.get().departures.0.load(Acquire) == team.members;
            if is_empty {
                team.control.get().clear(team.turns);
                unused_blocks.push(team.block);
            }
            is_empty
        });
    }
}

impl Closed {
    fn leave(team: Team, block: u32) -> Self {
        for member in &team.members {
            // Release: pairs with the acquire in `reclaim`, so our reads precede its next use.
            member.control.get().departures.0.fetch_add(1, Release);
        }
        Self { block, control: team.own, members: team.members.len() as u32, turns: team.posted() }
    }
}

/// Drops the items that are done. It passes over one that is not and stops at the second, so that
/// a team with a dead member holds up no other, and a call's work is bounded.
fn sift<T>(queue: &mut VecDeque<T>, mut is_done: impl FnMut(&T) -> bool) {
    let mut misses = 0;
    while misses < 2
        && let Some(item) = queue.pop_front()
    {
        if !is_done(&item) {
            queue.push_back(item);
            misses += 1;
        }
    }
}
