//! The ways to make one communicator from another, or from groups.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::founding::{Offer, Reservation, by_key, found};
use crate::collective::setup::Allgather;
use crate::collective::{Collectives, Resources};
use crate::communicator::{Communicator, Kind, Members, Mode};
use crate::error::ensure;
use crate::neighbours::Topology;
use crate::request::Request;
use crate::{Error, ErrorKind, Group, Result};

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
#[repr(C, packed)]
pub(super) struct Choice {
    offer: Offer,
    /// Negative for a rank that stays out.
    colour: i64,
    key: i64,
}

/// The choices of all members of a communicator, in the order of `everyone`.
pub(super) struct Choices<'a> {
    parent: &'a Collectives,
    pub(super) reservation: Reservation,
    all: Vec<Choice>,
}

impl<'a> Choices<'a> {
    pub(super) fn gather(
        parent: &'a Arc<Collectives>,
        kind: Kind,
        colour: i64,
        key: i64,
        place: Option<(&Topology, usize)>,
    ) -> Result<Self> {
        let reservation = Reservation::under(parent, place);
        let mine = Choice { offer: reservation.offer(), colour, key };
        let all = Allgather::start(parent, kind, Mode::Blocking, mine)?.wait()?;
        Ok(Self { parent, reservation, all })
    }

    pub(super) fn colour(&self, member: usize) -> i64 {
        self.all[member].colour
    }

    /// Founds a communicator of some of the ranks that chose.
    pub(super) fn found(
        self,
        members: Members,
        topology: Option<Topology>,
    ) -> Result<Arc<Collectives>> {
        let member =
            |rank| self.parent.members.everyone.rank_of(rank).expect("it is of the parent");
        let offers = members.everyone.job_ranks().map(|rank| self.all[member(rank)].offer);
        let offers = Vec::from_iter(offers);
        let child = self.reservation.build(members, topology.map(Arc::new));
        found(&child, &offers).map(|()| child)
    }
}

/// The duplicate can be used once the request has been waited for.
pub(crate) fn duplicate(
    parent: &Arc<Collectives>,
    mode: Mode,
) -> Result<(Arc<Collectives>, Request)> {
    let reservation = Reservation::under(parent, parent.topology().map(|it| (it, parent.rank())));
    let offers = Allgather::start(parent, Kind::Duplicate, mode, reservation.offer())?;
    let duplicate = reservation.build(parent.members.clone(), parent.topology.clone());
    let new = duplicate.clone();
    Ok((duplicate, Request::new(parent.worker(), offers.then(move |offers| found(&new, offers)))))
}

/// With a `place`, this rank's part gets that topology, in which this rank has that number.
pub(crate) fn split(
    parent: &Arc<Collectives>,
    colour: Option<u32>,
    key: i64,
    place: Option<(Topology, usize)>,
) -> Result<Option<Arc<Collectives>>> {
    let mine = colour.map_or(-1, i64::from);
    let shown = place.as_ref().map(|(topology, rank)| (topology, *rank));
    let choices = Choices::gather(parent, Kind::Split, mine, key, shown)?;
    let part = |group: &Group, first: usize| {
        let all = group.job_ranks().zip(&choices.all[first..]);
        let mut chosen = Vec::from_iter(all.filter(|(_, choice)| choice.colour == mine));
        chosen.sort_by_key(|(_, choice)| choice.key);
        Group::from_job_ranks(chosen.into_iter().map(|(rank, _)| rank).collect())
    };
    let remote = parent.remote_group().map(|remote| part(remote, parent.members.first_peer));
    if colour.is_none() || remote.as_ref().is_some_and(|remote| remote.size() == 0) {
        choices.reservation.withdraw();
        return Ok(None);
    }
    let local = part(parent.group(), parent.members.first_local);
    choices.found(Members::new(parent.process(), local, remote), place.map(|it| it.0)).map(Some)
}

pub(crate) fn split_by(
    parent: &Arc<Collectives>,
    locality: Option<Locality>,
    key: i64,
) -> Result<Option<Arc<Collectives>>> {
    let process = parent.process();
    let colour = locality.map(|locality| {
        let domain = |rank: usize| {
            let place = process.place(rank);
            match locality {
                Locality::Host => (place.host, 0),
                Locality::Numa => (place.host, place.numa),
                Locality::Cache => (place.host, place.cache),
            }
        };
        let mine = domain(process.rank());
        parent.members.everyone.job_ranks().take_while(|&rank| domain(rank) != mine).count() as u32
    });
    split(parent, colour, key, None)
}

pub(crate) fn of_group(
    parent: &Arc<Collectives>,
    group: &Group,
) -> Result<Option<Arc<Collectives>>> {
    check_subgroup(parent, group)?;
    let rank = group.rank_of(parent.process().rank());
    let first = || parent.group().rank_of(group.job_rank(0)).expect("it is a subgroup") as u32;
    let colour = rank.map(|_| if parent.is_inter() { 0 } else { first() });
    split(parent, colour, rank.unwrap_or(0) as i64, None)
}

/// It is collective over `group` alone.
pub(crate) fn among(
    parent: &Collectives,
    group: &Group,
    tag: u32,
) -> Result<Option<Arc<Collectives>>> {
    ensure!(!parent.is_inter(), Communicator, "it must not be an intercommunicator");
    check_subgroup(parent, group)?;
    if !group.contains(parent.process().rank()) {
        return Ok(None);
    }
    let members = Members::new(parent.process(), group.clone(), None);
    by_key(parent.resources, Some(parent), members, (identity(parent), tag)).map(Some)
}

/// It is collective over the groups.
pub(crate) fn from_groups(
    resources: &'static Resources,
    local: &Group,
    remote: Option<&Group>,
    label: &str,
) -> Result<Arc<Collectives>> {
    let process = &resources.registry.worker.process;
    let rank = process.rank();
    ensure!(local.contains(rank), Group, "rank {rank} is not in the group");
    remote.map(|remote| check_disjoint(local, remote)).transpose()?;
    by_key(resources, None, Members::new(process, local.clone(), remote.cloned()), label)
}

pub(super) fn identity(communicator: &Communicator) -> u64 {
    communicator.with_state(|state| state.summary.identity)
}

fn check_subgroup(parent: &Communicator, group: &Group) -> Result<()> {
    match group.job_ranks().position(|rank| !parent.group().contains(rank)) {
        None => Ok(()),
        Some(rank) => Err(Error::new(
            ErrorKind::Group,
            format_args!("rank {rank} of the group is not in the communicator"),
        )),
    }
}

pub(super) fn check_disjoint(local: &Group, remote: &Group) -> Result<()> {
    ensure!(remote.size() > 0, Group, "the remote group is empty");
    let shared = remote.job_ranks().find(|&rank| local.contains(rank));
    ensure!(shared.is_none(), Group, "job rank {} is in both groups", shared.unwrap_or_default());
    Ok(())
}
