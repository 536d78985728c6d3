//! Joining two groups into an intercommunicator, and merging one.

use std::cmp::Ordering;

use bytemuck::Pod;

use super::create::check_disjoint;
use super::{Communicator, Members, Reservation};
use crate::collective::{Kind, Mode, Roll};
use crate::error::ensure;
use crate::raw::{Buffer, Collective, Root};
use crate::{Error, ErrorKind, Group, Result};

/// Each of these is collective over both groups.
impl Communicator {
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
        // It inherits nothing, since the two groups' own communicators may differ.
        let reservation = Reservation::new(engine, None);
        // Not by tag, which other threads may be using on other bridges between the same groups.
        Self::by_key(reservation, members, meeting)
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
                reservation.withdraw();
                let message = format!("ranks 0 and {rank} of the {side} group differ in `high`");
                return Err(Error::new(ErrorKind::Argument, message));
            }
        }
        let group = match ours[0].colour.cmp(&theirs[0].colour) {
            Ordering::Less => self.group().union(remote),
            Ordering::Greater => remote.union(self.group()),
            Ordering::Equal => self.members().everyone.clone(),
        };
        Ok(self.elect(reservation.seat(Members::new(self.engine(), group, None), None), &ballots))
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
        groups[pair.rank()] = self.group().job_ranks().collect();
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
}
