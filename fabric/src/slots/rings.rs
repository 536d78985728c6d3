//! Lends a rank's few rings to the teams that have long posts to make.
//!
//! A team keeps its ring until another needs one. A team must never wait for ever for a ring, since
//! the readers who hold up the others may be waiting for its post. So the pool grows if it has to,
//! and gives the extra memory back afterwards.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use slab::Slab;

use super::memory::Memory;
use super::team::{Ring, Team};
use crate::Error;

/// So many teams can alternate without passing a ring between them.
const UNSHARED: usize = if cfg!(loom) { 1 } else { 4 };
/// Beyond so many rings, a team waits a while for one before another is made.
const KEPT: usize = 8;
const PATIENCE: Duration = Duration::from_millis(1);
/// How many borrowers are asked for their ring at a time.
const ASKED: usize = 4;

#[derive(Default)]
pub(super) struct Rings {
    /// The teams that have one, in the order in which to ask for it.
    borrowers: VecDeque<usize>,
    spare: Vec<Ring>,
    /// Since when teams have been short of rings, with none returned.
    short_since: Option<Instant>,
}

impl Rings {
    /// Finds a ring for `team`, unless it has to wait. `next_chunk` is this rank's first unused one.
    #[cold]
    pub(super) fn lend(
        &mut self,
        team: usize,
        teams: &mut Slab<Team>,
        memory: &mut impl Memory,
        next_chunk: &mut u32,
    ) -> Result<bool, Error> {
        if teams[team].ring.is_some() {
            return Ok(true);
        }
        let idle = (self.borrowers.len() >= UNSHARED).then(|| self.recall(teams)).flatten();
        if idle.is_none() && self.borrowers.len() >= KEPT {
            let since = *self.short_since.get_or_insert_with(Instant::now);
            if since.elapsed() < PATIENCE {
                return Ok(false);
            }
        }
        if idle.is_some() || self.borrowers.len() < KEPT {
            self.short_since = None;
        }
        let ring = match idle.or_else(|| self.spare.pop()) {
            Some(ring) => ring,
            None => {
                let start = memory.chunk(memory.local_rank(), *next_chunk)?;
                *next_chunk += 1;
                Ring { chunk: *next_chunk - 1, start }
            }
        };
        self.trim(teams, memory);
        self.borrowers.push_back(team);
        teams[team].borrow_ring(ring);
        Ok(true)
    }

    /// Takes back the ring of a team that will post no more, and says whether it has none now.
    pub(super) fn collect(
        &mut self,
        team: usize,
        teams: &mut Slab<Team>,
        memory: &mut impl Memory,
    ) -> bool {
        if let Some(ring) = teams[team].return_ring() {
            self.borrowers.retain(|&borrower| borrower != team);
            self.take_back(ring, memory);
        }
        teams[team].ring.is_none()
    }

    /// Takes back the rings beyond the usual number that have been read.
    pub(super) fn trim(&mut self, teams: &mut Slab<Team>, memory: &mut impl Memory) {
        while self.borrowers.len() > KEPT
            && let Some(extra) = self.recall(teams)
        {
            self.take_back(extra, memory);
        }
    }

    fn take_back(&mut self, ring: Ring, memory: &mut impl Memory) {
        if self.borrowers.len() + self.spare.len() >= KEPT {
            memory.discard(ring.chunk);
        }
        self.spare.push(ring);
    }

    fn recall(&mut self, teams: &mut Slab<Team>) -> Option<Ring> {
        (0..ASKED.min(self.borrowers.len())).find_map(|_| {
            let borrower = self.borrowers.pop_front()?;
            let ring = teams[borrower].return_ring();
            self.borrowers.extend(ring.is_none().then_some(borrower));
            ring
        })
    }
}
