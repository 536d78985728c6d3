//! What this rank knows of deaths and revocations, and why transfers were given up.
//!
//! The launcher tells every living rank of every death, and never of one that has not happened.

use ripstop_fabric::{Error as Failure, Fabric, Transfer};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Error, ErrorKind, Group, Result};

#[derive(Default)]
pub(crate) struct Failures {
    /// Job ranks, in the order in which this rank heard of their deaths.
    dead: Vec<usize>,
    /// What a call that needs one of them fails with.
    causes: FxHashMap<usize, Error>,
    /// The same for strangers that have ended, but not by dying.
    departed: FxHashMap<usize, Error>,
    /// The job ranks with which this one has shared a communicator that was revoked.
    revoked_with: FxHashSet<usize>,
    given_up: FxHashMap<Transfer, Error>,
}

/// What calls on a revoked communicator fail with.
#[cold]
pub(crate) fn revoked() -> Error {
    Error::new(ErrorKind::Revoked, "the communicator has been revoked; shrink it to go on")
}

impl Failures {
    pub(super) fn note_death(&mut self, rank: usize, error: Error) {
        self.dead.push(rank);
        self.causes.insert(rank, error);
    }

    pub(crate) fn note_departure(&mut self, rank: usize, error: Error) {
        self.departed.insert(rank, error);
    }

    pub(crate) fn note_revocation(&mut self, members: &Group) {
        self.revoked_with.extend(members.job_ranks());
    }

    pub(crate) fn has_dead(&self) -> bool {
        !self.dead.is_empty()
    }

    /// Whether this rank has not heard of the death of a job rank.
    pub(crate) fn lives(&self, rank: usize) -> bool {
        !self.causes.contains_key(&rank)
    }

    /// Fails if a job rank is known to be dead, or to have departed.
    pub(crate) fn check_rank(&self, rank: usize) -> Result<()> {
        let cause = self.causes.get(&rank).or_else(|| self.departed.get(&rank));
        cause.map_or(Ok(()), |cause| Err(cause.clone()))
    }

    /// Fails if that is so of all these ranks.
    pub(crate) fn check_any(&self, group: &Group) -> Result<()> {
        group.job_ranks().map(|rank| self.check_rank(rank)).reduce(Result::or).unwrap_or(Ok(()))
    }

    /// Fails if one of these ranks is known to be dead.
    pub(crate) fn check_group(&self, group: &Group) -> Result<()> {
        self.dead_in(group).try_for_each(|rank| self.check_rank(rank))
    }

    /// The dead of a group, in the order in which this rank heard of them.
    pub(crate) fn dead_in<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = usize> + 'a {
        self.dead.iter().copied().filter(|&rank| group.contains(rank))
    }

    /// Ends a transfer, so that the wait for it fails with `error`.
    pub(crate) fn give_up(&mut self, fabric: &mut Fabric, transfer: Transfer, error: &Error) {
        fabric.give_up(transfer);
        self.given_up.insert(transfer, error.clone());
    }

    /// Why this rank [gave up](Self::give_up) a transfer, if it did.
    pub(crate) fn take_reason(&mut self, transfer: Transfer) -> Option<Error> {
        self.given_up.remove(&transfer)
    }

    /// The death or revocation behind a failed transfer, if this rank has heard of one.
    pub(crate) fn cause_of(&self, failure: &Failure) -> Option<Error> {
        match *failure {
            Failure::PeerFailed { peer } | Failure::Unreachable { peer, .. } => {
                self.check_rank(peer).err()
            }
            Failure::Abandoned { peer } => {
                self.revocation_with(peer).or_else(|| self.check_rank(peer).err())
            }
            // Only a revocation frees a context that can still be received on.
            Failure::ContextFreed => Some(revoked()),
            _ => None,
        }
    }

    pub(crate) fn revocation_with(&self, peer: usize) -> Option<Error> {
        self.revoked_with.contains(&peer).then(revoked)
    }
}
