//! Spreading the word that a communicator is revoked.
//!
//! The member that revokes it tells all others. Should it die, perhaps half-way, those who heard it
//! do so again. Where the launcher relays, it passes on just one of all these.

use std::collections::VecDeque;
use std::ops::Range;

use ripstop_fabric::Fabric;
use serde::{Deserialize, Serialize};

use crate::Group;
use crate::process::Process;
use crate::progress::Notice;
use crate::roster::Roster;

/// How many revocations a rank stands ready to repeat.
const REMEMBERED: usize = 256;

#[derive(Serialize, Deserialize)]
pub(super) struct Revocation {
    /// The communicator's identity.
    pub(super) communicator: u64,
    /// Runs of names.
    members: Vec<Range<u64>>,
}

impl Notice for Revocation {
    const PROTOCOL: u8 = b'r';

    fn key(&self) -> Option<u64> {
        Some(self.communicator)
    }
}

impl Revocation {
    pub(super) fn new(communicator: u64, members: &Group, roster: &Roster) -> Self {
        let members = Vec::from_iter(members.job_ranks().map(|rank| roster.name(rank)));
        let runs =
            members.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len() as u64);
        Self { communicator, members: runs.collect() }
    }

    /// Their job ranks.
    pub(super) fn members(&self, roster: &Roster) -> impl Iterator<Item = usize> {
        self.members.iter().cloned().flatten().filter_map(|name| roster.job_rank(name))
    }

    pub(super) fn announce(&self, process: &Process, fabric: &mut Fabric) {
        self.send(process, fabric, self.members(&process.roster));
    }
}

/// The latest revocations, each with the job rank that this one relies on to tell the rest.
#[derive(Default)]
pub(super) struct Revocations(VecDeque<(Revocation, usize)>);

impl Revocations {
    pub(super) fn contains(&self, communicator: u64) -> bool {
        self.0.iter().any(|(revocation, _)| revocation.communicator == communicator)
    }

    pub(super) fn push(&mut self, revocation: Revocation, announcer: usize) {
        self.0.push_back((revocation, announcer));
    }

    /// Takes over from a rank that has died.
    pub(super) fn repeat_for(&self, process: &Process, fabric: &mut Fabric, dead: usize) {
        let orphans = self.0.iter().filter(|(_, announcer)| *announcer == dead);
        orphans.for_each(|(revocation, _)| revocation.announce(process, fabric));
    }

    pub(super) fn has_excess(&self) -> bool {
        self.0.len() > REMEMBERED
    }

    /// Removes all but the latest.
    pub(super) fn take_excess(&mut self) -> impl Iterator<Item = Revocation> {
        self.0.drain(..self.0.len().saturating_sub(REMEMBERED)).map(|(revocation, _)| revocation)
    }
}
