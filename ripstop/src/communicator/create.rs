//! The ways to make one communicator from another, or from groups.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::founding::{Offer, Reservation};
use super::{Communicator, Members, job_ranks, joined};
use crate::collective::{Kind, Mode, Roll};
use crate::engine::Engine;
use crate::error::ensure;
use crate::raw::{Buffer, Collective, Request, Root};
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
struct Ballot {
    offer: Offer,
    /// Negative for a rank that stays out.
    colour: i64,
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
    pub fn split_with_topology(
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
            let mut chosen: Vec<_> = (job_ranks(group).zip(&ballots[first..]))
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

    /// An intercommunicator between this group and another that makes the same call. The two
    /// leaders pass `bridge`: a communicator that holds both, and the other one's rank in it.
    pub fn connect(&self, leader: usize, bridge: Option<(&Self, usize)>, tag: u32) -> Result<Self> {
        ensure!(!self.is_inter(), Communicator, "it must not be an intercommunicator already");
        self.peer(leader)?;
        let engine = self.engine();
        let (mut meeting, mut remote) = (0, Vec::new());
        if self.rank() == leader {
            let Some((bridge, other)) = bridge else {
                let message = "the leader needs a communicator that reaches the other leader";
                return Err(Error::new(ErrorKind::Communicator, message));
            };
            (meeting, remote) = self.swap_groups(bridge.peer(other)?, (bridge.identity(), tag))?;
        }
        let mut news = [meeting, remote.len() as u64];
        self.bcast_plain(&mut news, leader)?;
        let [meeting, size] = news;
        remote.resize(size as usize, 0);
        self.bcast_plain(&mut remote, leader)?;

        let remote = Group::from_job_ranks(remote);
        check_disjoint(self.group(), &remote)?;
        let members = Members::new(engine, self.group().clone(), Some(remote));
        // Not by tag, which other threads may be using on other bridges between the same groups.
        Self::by_key(Reservation::new(engine, Some(self)), members, meeting)
    }

    /// Both groups of an intercommunicator as one: first the group that is not `high`.
    pub fn merge(&self, high: bool) -> Result<Self> {
        let Some(remote) = self.remote_group() else {
            let message = "only an intercommunicator can be merged";
            return Err(Error::new(ErrorKind::Communicator, message));
        };
        let (reservation, ballots) = self.vote(Kind::Merge, high.into(), 0)?;
        let ours = &ballots[self.members().first_local..][..self.size()];
        let theirs = &ballots[self.first_peer()..][..remote.size()];
        for (side, ballots) in [("local", ours), ("remote", theirs)] {
            if let Some(rank) = ballots.iter().position(|it| it.colour != ballots[0].colour) {
                let message = format!("ranks 0 and {rank} of the {side} group differ in `high`");
                return Err(Error::new(ErrorKind::Argument, message));
            }
        }
        let group = match ours[0].colour.cmp(&theirs[0].colour) {
            std::cmp::Ordering::Less => joined(self.group(), remote),
            std::cmp::Ordering::Greater => joined(remote, self.group()),
            std::cmp::Ordering::Equal => self.members().everyone.clone(),
        };
        Ok(self.elect(reservation.seat(Members::new(self.engine(), group, None), None), &ballots))
    }

    fn vote(&self, kind: Kind, colour: i64, key: i64) -> Result<(Reservation, Vec<Ballot>)> {
        let reservation = Reservation::new(self.engine(), Some(self));
        let ballot = Ballot { offer: reservation.offer, colour, key };
        Ok((reservation, Roll::call(self, kind, Mode::Blocking, ballot)?.wait()?))
    }

    /// Founds `child` from the ballots of this communicator's members.
    fn elect(&self, child: Self, ballots: &[Ballot]) -> Self {
        let voter = |rank| self.members().everyone.rank_of(rank).expect("a child's ranks voted");
        let offers = job_ranks(&child.members().everyone).map(|rank| ballots[voter(rank)].offer);
        child.found(&offers.collect::<Vec<_>>());
        child
    }

    /// Tells the leader with job rank `other` this group's job ranks, and learns its group's,
    /// with a number that belongs to this meeting alone.
    fn swap_groups(&self, other: usize, key: (u64, u32)) -> Result<(u64, Vec<usize>)> {
        let engine = self.engine();
        let me = engine.job_rank();
        ensure!(other != me, Rank, "the two leaders are the same rank");
        let pair = Group::from_job_ranks(vec![me.min(other), me.max(other)]);
        let pair =
            Self::by_key(Reservation::new(engine, None), Members::new(engine, pair, None), key)?;

        let mut groups = [Vec::new(), Vec::new()];
        groups[pair.rank()] = job_ranks(self.group()).collect();
        let sizes = Roll::call(&pair, Kind::Split, Mode::Blocking, self.size())?.wait()?;
        for (leader, group) in groups.iter_mut().enumerate() {
            group.resize(sizes[leader], 0);
            pair.bcast_plain(group, leader)?;
        }
        Ok((pair.identity(), std::mem::take(&mut groups[1 - pair.rank()])))
    }

    fn bcast_plain<T: Pod>(&self, values: &mut [T], root: usize) -> Result<()> {
        let buffer = Buffer::of_bytes(values.as_mut_ptr().cast(), size_of_val(values));
        // SAFETY: the slice is borrowed for the whole call, and any bytes are valid in it.
        unsafe { self.run(Collective::Bcast { buffer, root: Root::Rank(root) }) }
    }

    fn identity(&self) -> u64 {
        self.engine().lock().seats[self.seat()].ledger.identity
    }

    fn check_subgroup(&self, group: &Group) -> Result<()> {
        match job_ranks(group).position(|rank| self.group().rank_of(rank).is_none()) {
            None => Ok(()),
            Some(rank) => Err(Error::new(
                ErrorKind::Group,
                format_args!("rank {rank} of the group is not in the communicator"),
            )),
        }
    }
}

fn check_disjoint(local: &Group, remote: &Group) -> Result<()> {
    ensure!(remote.size() > 0, Group, "the remote group is empty");
    let shared = job_ranks(remote).find(|&rank| local.rank_of(rank).is_some());
    ensure!(shared.is_none(), Group, "job rank {} is in both groups", shared.unwrap_or_default());
    Ok(())
}
