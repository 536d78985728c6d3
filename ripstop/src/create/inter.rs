//! Joining two groups into an intercommunicator, and merging one. Both groups take part.

use std::cmp::Ordering;
use std::sync::Arc;

use super::founding::by_key;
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
    let (mut meeting, mut remote) = (0, Vec::new());
    if local.rank() == leader {
        let Some((bridge, other)) = bridge else {
            let message = "the leader needs a communicator that reaches the other leader";
            return Err(Error::new(ErrorKind::Communicator, message));
        };
        (meeting, remote) = swap_groups(local, bridge.peer(other)?, (identity(bridge), tag))?;
    }
    let mut news = [meeting, remote.len() as u64];
    bcast(local, &mut news, leader)?;
    let [meeting, size] = news;
    remote.resize(size as usize, 0);
    bcast(local, &mut remote, leader)?;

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

/// Tells the leader with job rank `other` this group's job ranks, and learns its group's, with a
/// number that belongs to this meeting alone.
fn swap_groups(local: &Collectives, other: usize, key: (u64, u32)) -> Result<(u64, Vec<usize>)> {
    let me = local.process().rank();
    ensure!(other != me, Rank, "the two leaders are the same rank");
    let pair = Group::from_job_ranks(vec![me.min(other), me.max(other)]);
    let pair = by_key(local.resources, None, Members::new(local.process(), pair, None), key)?;

    let mut groups = [Vec::new(), Vec::new()];
    groups[pair.rank()] = local.group().job_ranks().collect();
    let sizes = Allgather::start(&pair, Kind::Split, Mode::Blocking, local.size())?.wait()?;
    for (leader, group) in groups.iter_mut().enumerate() {
        group.resize(sizes[leader], 0);
        bcast(&pair, group, leader)?;
    }
    Ok((identity(&pair), std::mem::take(&mut groups[1 - pair.rank()])))
}
