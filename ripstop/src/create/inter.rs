//! Joining two groups into an intercommunicator, and merging one. Both groups take part.

use std::cmp::Ordering;
use std::sync::Arc;

use super::founding::by_key;
use super::introduction::{Liaison, announce, introduce};
use super::split::{Choices, check_disjoint, identity};
use crate::collective::Collectives;
use crate::collective::setup::{Allgather, bcast};
use crate::communicator::{Communicator, Kind, Members, Mode};
use crate::error::ensure;
use crate::{Error, ErrorKind, Group, Result};

pub(crate) fn connect(
    local: &Arc<Collectives>,
    leader: usize,
    bridge: Option<(&Communicator, usize)>,
    tag: u32,
) -> Result<Arc<Collectives>> {
    ensure!(!local.is_inter(), Communicator, "it must not be an intercommunicator already");
    local.peer(leader)?;
    let mut leaders = None;
    if local.rank() == leader {
        let Some((bridge, other)) = bridge else {
            let message = "the leader needs a communicator that reaches the other leader";
            return Err(Error::new(ErrorKind::Communicator, message));
        };
        leaders = Some(Leaders::meet(local, bridge.peer(other)?, (identity(bridge), tag))?);
    }
    let met = "the leader has met the other";
    let swapped = announce(local, leader, || leaders.as_mut().expect(met).swap_groups(local))?;
    let Some((meeting, remote)) = swapped else {
        return introduce(local, leader, || Ok(leaders.expect(met)));
    };

    let remote = Group::from_job_ranks(remote);
    check_disjoint(local.group(), &remote)?;
    let members = Members::new(local.process(), local.group().clone(), Some(remote));
    // It inherits nothing, since the two groups' own communicators may differ. The key is not the
    // tag, which other threads may be using on other bridges between the same groups.
    by_key(local.resources, None, members, meeting)
}

pub(crate) fn merge(parent: &Arc<Collectives>, high: bool) -> Result<Arc<Collectives>> {
    let Some(remote) = parent.remote_group() else {
        let message = "only an intercommunicator can be merged";
        return Err(Error::new(ErrorKind::Communicator, message));
    };
    let choices = Choices::gather(parent, Kind::Merge, high.into(), 0, None)?;
    let (ours, theirs) = (parent.members.first_local, parent.members.first_peer);
    for (side, first, size) in [("local", ours, parent.size()), ("remote", theirs, remote.size())] {
        if let Some(rank) = (0..size).find(|it| choices.colour(first + it) != choices.colour(first))
        {
            choices.reservation.withdraw();
            let message = format!("ranks 0 and {rank} of the {side} group differ in `high`");
            return Err(Error::new(ErrorKind::Argument, message));
        }
    }
    let group = match choices.colour(ours).cmp(&choices.colour(theirs)) {
        Ordering::Less => parent.group().union(remote),
        Ordering::Greater => remote.union(parent.group()),
        Ordering::Equal => parent.members.everyone.clone(),
    };
    choices.found(Members::new(parent.process(), group, None), None)
}

/// A communicator of the two groups' leaders.
struct Leaders(Arc<Collectives>);

impl Leaders {
    /// `other` is a job rank.
    fn meet(local: &Collectives, other: usize, key: (u64, u32)) -> Result<Self> {
        let process = local.process();
        ensure!(other != process.rank(), Rank, "the two leaders are the same rank");
        let mut pair = vec![process.rank(), other];
        pair.sort_by_key(|&rank| process.roster.name(rank));
        let members = Members::new(process, Group::from_job_ranks(pair), None);
        by_key(local.resources, None, members, key).map(Self)
    }

    /// A number that belongs to this meeting alone, and the other group's job ranks. `None` if
    /// those would mean nothing here, since not all ranks are of one job.
    fn swap_groups(&mut self, local: &Collectives) -> Result<Option<(u64, Vec<usize>)>> {
        let is_one_job = !local.members.spans_jobs && !self.0.members.spans_jobs;
        let ours = Vec::from_iter(local.group().job_ranks().filter(|_| is_one_job));
        let theirs = bytemuck::pod_collect_to_vec(&self.swap(bytemuck::cast_slice(&ours))?);
        Ok((is_one_job && !theirs.is_empty()).then(|| (identity(&self.0), theirs)))
    }
}

impl Liaison for Leaders {
    fn swap(&mut self, mine: &[u8]) -> Result<Vec<u8>> {
        let (Self(pair), mut parts) = (&*self, [Vec::new(), Vec::new()]);
        parts[pair.rank()] = mine.into();
        let lengths = Allgather::start(pair, Kind::Split, Mode::Blocking, mine.len())?.wait()?;
        for (leader, part) in parts.iter_mut().enumerate() {
            part.resize(lengths[leader], 0);
            bcast(pair, part, leader)?;
        }
        Ok(std::mem::take(&mut parts[1 - pair.rank()]))
    }
}
