//! The ways to make one communicator from another, or from groups.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::founding::{Offer, Reservation};
use super::{Communicator, Members};
use crate::collective::{Kind, Mode, Roll};
use crate::engine::Engine;
use crate::error::ensure;
use crate::raw::Request;
use crate::{Error, ErrorKind, Group, Result, Topology};

/// What ranks may have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Locality {
    /// A host, and so memory that they could share.
    Host,
    /// A NUMA node.
    Numa,
    /// A last-level cache.
    Cache,
}

/// An offer, with the part that its rank wants to be in and its place there.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Ballot {
    offer: Offer,
    /// Negative for a rank that stays out.
    pub(super) colour: i64,
    key: i64,
}

/// Each of these is collective over the communicator, unless it says otherwise.
impl Communicator {
    /// The same ranks and neighbourhood, with messages and collectives of their own.
    pub fn duplicate(&self) -> Result<Self> {
        let (duplicate, mut request) = self.duplicate_in(Mode::Blocking)?;
        request.wait().map(|_| duplicate)
    }

    /// Starts a [`duplicate`](Self::duplicate), which can be used once the request has been
    /// waited for.
    pub fn start_duplicate(&self) -> Result<(Self, Request)> {
        self.duplicate_in(Mode::Nonblocking)
    }

    fn duplicate_in(&self, mode: Mode) -> Result<(Self, Request)> {
        let reservation = Reservation::new(self.engine(), Some(self));
        let roll = Roll::call(self, Kind::Duplicate, mode, reservation.offer)?;
        let duplicate = reservation.seat(self.members().clone(), self.0.topology.clone());
        let founded = duplicate.clone();
        Ok((duplicate, roll.then(move |offers| founded.found(offers))))
    }

    /// One communicator for each colour, its ranks in order of key and then of present rank. A
    /// rank with no colour gets none; nor, on an intercommunicator, does one whose colour is
    /// missing from the other group.
    pub fn split(&self, colour: Option<u32>, key: i64) -> Result<Option<Self>> {
        self.split_with_topology(colour, key, None)
    }

    /// Like [`split`](Self::split), giving this rank's part a neighbourhood.
    pub(crate) fn split_with_topology(
        &self,
        colour: Option<u32>,
        key: i64,
        topology: Option<Topology>,
    ) -> Result<Option<Self>> {
        let (reservation, ballots) = self.vote(Kind::Split, colour.map_or(-1, i64::from), key)?;
        let Some(colour) = colour else {
            reservation.withdraw();
            return Ok(None);
        };
        let part = |group: &Group, first: usize| {
            let mut chosen: Vec<_> = (group.job_ranks().zip(&ballots[first..]))
                .filter(|(_, ballot)| ballot.colour == i64::from(colour))
                .collect();
            chosen.sort_by_key(|(_, ballot)| ballot.key);
            Group::from_job_ranks(chosen.into_iter().map(|(rank, _)| rank).collect())
        };
        let local = part(self.group(), self.members().first_local);
        let remote = self.remote_group().map(|remote| part(remote, self.first_peer()));
        if remote.as_ref().is_some_and(|remote| remote.size() == 0) {
            reservation.withdraw();
            return Ok(None);
        }
        let members = Members::new(self.engine(), local, remote);
        Ok(Some(self.elect(reservation.seat(members, topology.map(Arc::new)), &ballots)))
    }

    /// Like [`split`](Self::split), into the ranks that share `locality`.
    pub fn split_by(&self, locality: Option<Locality>, key: i64) -> Result<Option<Self>> {
        let engine = self.engine();
        let colour = locality.map(|locality| {
            let domain = |rank| {
                let place = engine.place(rank);
                match locality {
                    Locality::Host => (place.host, 0),
                    Locality::Numa => (place.host, place.numa),
                    Locality::Cache => (place.host, place.cache),
                }
            };
            let mine = domain(engine.job_rank());
            (0..engine.job_size()).take_while(|&rank| domain(rank) != mine).count() as u32
        });
        self.split(colour, key)
    }

    /// The ranks of `group`, in its order. Ranks may pass different groups that share no rank.
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        self.check_subgroup(group)?;
        let rank = group.rank_of(self.engine().job_rank());
        let colour = rank.map(|_| if self.is_inter() { 0 } else { group.job_rank(0) as u32 });
        self.split(colour, rank.unwrap_or(0) as i64)
    }

    /// Like [`create`](Self::create), but collective over `group` alone. Calls that may run at the
    /// same time need different tags.
    pub fn create_among(&self, group: &Group, tag: u32) -> Result<Option<Self>> {
        ensure!(!self.is_inter(), Communicator, "it must not be an intercommunicator");
        self.check_subgroup(group)?;
        let engine = self.engine();
        if group.rank_of(engine.job_rank()).is_none() {
            return Ok(None);
        }
        let members = Members::new(engine, group.clone(), None);
        Self::by_key(Reservation::new(engine, Some(self)), members, (self.identity(), tag))
            .map(Some)
    }

    /// A communicator of `local`, or an intercommunicator between it and `remote`, with no parent.
    /// It is collective over those groups, who all pass the same `label`.
    pub fn from_groups(
        engine: &'static Engine,
        local: &Group,
        remote: Option<&Group>,
        label: &str,
    ) -> Result<Self> {
        let rank = engine.job_rank();
        ensure!(local.rank_of(rank).is_some(), Group, "rank {rank} is not in the group");
        remote.map(|remote| check_disjoint(local, remote)).transpose()?;
        let members = Members::new(engine, local.clone(), remote.cloned());
        Self::by_key(Reservation::new(engine, None), members, label)
    }

    pub(super) fn vote(
        &self,
        kind: Kind,
        colour: i64,
        key: i64,
    ) -> Result<(Reservation, Vec<Ballot>)> {
        let reservation = Reservation::new(self.engine(), Some(self));
        let ballot = Ballot { offer: reservation.offer, colour, key };
        Ok((reservation, Roll::call(self, kind, Mode::Blocking, ballot)?.wait()?))
    }

    /// Founds `child` from the ballots of this communicator's members.
    pub(super) fn elect(&self, child: Self, ballots: &[Ballot]) -> Self {
        let voter = |rank| self.members().everyone.rank_of(rank).expect("a child's ranks voted");
        let offers = child.members().everyone.job_ranks().map(|rank| ballots[voter(rank)].offer);
        child.found(&offers.collect::<Vec<_>>());
        child
    }

    pub(super) fn identity(&self) -> u64 {
        self.engine().lock().seats[self.seat()].ledger.identity
    }

    fn check_subgroup(&self, group: &Group) -> Result<()> {
        match group.job_ranks().position(|rank| self.group().rank_of(rank).is_none()) {
            None => Ok(()),
            Some(rank) => Err(Error::new(
                ErrorKind::Group,
                format_args!("rank {rank} of the group is not in the communicator"),
            )),
        }
    }
}

pub(super) fn check_disjoint(local: &Group, remote: &Group) -> Result<()> {
    ensure!(remote.size() > 0, Group, "the remote group is empty");
    let shared = remote.job_ranks().find(|&rank| local.rank_of(rank).is_some());
    ensure!(shared.is_none(), Group, "job rank {} is in both groups", shared.unwrap_or_default());
    Ok(())
}
