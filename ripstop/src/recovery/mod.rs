//! Carrying on after ranks have died: MPI's user-level failure mitigation.
//!
//! The launcher tells every living rank of every death, and never of one that has not happened.
//! All of this rests on that, and runs where the watch attends to news, or on the way to returning
//! an error:
//!
//! - A death breaks each communicator that held the rank, which fails its collectives.
//! - A [`Revocation`] does the same, and ends the communicator's messages too.
//! - An [`agreement`] travels in notices, so it works on a communicator in any state.

mod agreement;
mod calls;
mod revocation;
mod vote;

use std::time::Instant;

use ripstop_fabric::{Awaited, Error as Failure, Pattern, Transfer};
use rustc_hash::FxHashMap;

use agreement::Agreements;
pub(crate) use agreement::Motion;
use revocation::Revocation;
pub(crate) use revocation::revoked;

use crate::communicator::Seat;
use crate::engine::{EXPLANATION_TIME, Engine, State};
use crate::watch::{Need, Notice};
use crate::{Error, ErrorKind, Group, Result};

/// What this rank knows of the job's misfortunes.
#[derive(Default)]
pub(crate) struct Recovery {
    /// Job ranks, in the order in which this rank heard of their deaths.
    dead: Vec<usize>,
    /// What a call that needs one of them fails with.
    causes: FxHashMap<usize, Error>,
    /// By communicator, which may have been freed here or not be founded yet.
    revocations: FxHashMap<u64, Revocation>,
    agreements: Agreements,
}

/// A communicator's part of [`Recovery`].
#[derive(Default)]
pub(crate) struct Health {
    pub(crate) is_revoked: bool,
    /// How many of its dead the program has acknowledged, oldest first.
    acknowledged: usize,
    /// How many agreements this rank has begun on it.
    agreements: u64,
}

impl Recovery {
    /// Whether this rank has not heard of the death of a job rank.
    pub(crate) fn lives(&self, rank: usize) -> bool {
        !self.causes.contains_key(&rank)
    }

    /// Fails if one of these ranks is known to be dead.
    pub(crate) fn check_alive(&self, group: &Group) -> Result<()> {
        self.dead_in(group).next().map_or(Ok(()), |rank| Err(self.causes[&rank].clone()))
    }

    /// Fails if a wait for a matching message that has not arrived could be in vain.
    pub(crate) fn check_senders(&self, seat: &Seat, pattern: &Pattern) -> Result<()> {
        if seat.health.is_revoked {
            return Err(revoked());
        }
        let sender = pattern.peer.or_else(|| self.unacknowledged_sender(seat));
        sender.and_then(|rank| self.causes.get(&rank)).map_or(Ok(()), |cause| Err(cause.clone()))
    }

    fn dead_in<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = usize> + 'a {
        self.dead.iter().copied().filter(|&rank| group.contains(rank))
    }

    fn unacknowledged_sender(&self, seat: &Seat) -> Option<usize> {
        let mut news = self.dead_in(&seat.ledger.everyone).skip(seat.health.acknowledged);
        news.find(|&rank| seat.ledger.peers.contains(rank))
    }

    /// The death or revocation behind a failed transfer, if this rank has heard of one.
    fn cause_of(&self, failure: &Failure) -> Option<Error> {
        match failure {
            Failure::PeerFailed { peer } | Failure::Unreachable { peer, .. } => {
                self.causes.get(peer).cloned()
            }
            Failure::Abandoned { peer } => {
                self.revocation_with(*peer).or_else(|| self.causes.get(peer).cloned())
            }
            // Only a revocation frees a context that can still be received on.
            Failure::ContextFreed => Some(revoked()),
            _ => None,
        }
    }

    fn revocation_with(&self, peer: usize) -> Option<Error> {
        self.revocations.values().any(|it| it.members.contains(peer)).then(revoked)
    }
}

impl State {
    /// Takes in the death of a job rank. `cause` is worded to follow "rank 3".
    pub(crate) fn bury(&mut self, rank: usize, cause: &str) {
        if !self.recovery.lives(rank) {
            return;
        }
        let error = Error::new(ErrorKind::RankFailed, format_args!("rank {rank} {cause}"));
        self.fabric.fail_peer(rank);
        for (_, seat) in self.seats.iter_mut().filter(|(_, it)| it.ledger.everyone.contains(rank)) {
            seat.break_with(&error);
        }
        self.recovery.dead.push(rank);
        self.recovery.causes.insert(rank, error);
        self.repeat_revocations_of(rank);
        self.recovery.agreements.bury(rank);
        self.send_motions();
    }

    /// Applies to a newly founded communicator what happened while it was being made.
    pub(crate) fn catch_up(&mut self, seat: usize) {
        if let Err(error) = self.recovery.check_alive(&self.seats[seat].ledger.everyone) {
            self.seats[seat].break_with(&error);
        }
        if self.recovery.revocations.contains_key(&self.seats[seat].ledger.identity) {
            self.close_seat(seat);
        }
    }

    /// Fails the receives from any rank that a dead rank might have been meant to match. It is
    /// done at each beat, so that posting a receive needs no test.
    pub(crate) fn fail_wildcards(&mut self) {
        if self.recovery.dead.is_empty() {
            return;
        }
        for (transfer, awaited) in self.fabric.unmatched() {
            if let Awaited::Message(pattern @ Pattern { peer: None, .. }) = awaited
                && let Some(seat) = self.seat_for(&awaited)
                && let Err(error) = self.recovery.check_senders(seat, &pattern)
            {
                self.give_up(transfer, &error);
            }
        }
    }

    pub(crate) fn take_motion(&mut self, from: usize, motion: Motion) {
        self.recovery.agreements.receive(from, motion);
        self.send_motions();
    }

    fn send_motions(&mut self) {
        for (ranks, motion) in self.recovery.agreements.take_outbox() {
            self.notify(ranks, &Notice::Motion(motion));
        }
    }
}

impl Engine {
    /// The error of a failed transfer, in terms of the deadlock, death or revocation behind it.
    #[cold]
    pub(crate) fn explain(&self, transfer: Transfer, failure: Failure) -> Error {
        if let Some(error) = self.lock().watch.take_reason(transfer) {
            return error;
        }
        // The symptom may outrun the news, which the program will ask for next. Only a job that
        // survives hears of deaths, but any may hear of a revocation.
        let expects_news = self.job().survives() || matches!(failure, Failure::Abandoned { .. });
        let since = Instant::now();
        let is_late = || !expects_news || since.elapsed() >= EXPLANATION_TIME;
        let cause = |State { recovery, .. }: &mut State| match recovery.cause_of(&failure) {
            None if !is_late() => None,
            // The peer lives, so it has closed an endpoint to stop what was revoked.
            None => Some(match failure {
                Failure::Unreachable { peer, .. } => recovery.revocation_with(peer),
                _ => None,
            }),
            cause => Some(cause),
        };
        let cause = self.wait(|| Need::Nothing, cause);
        cause.ok().flatten().unwrap_or_else(|| failure.into())
    }
}
