//! A set of ranks, with a space of its own for messages and collectives.

mod create;
mod founding;
mod inter;
mod seat;

use std::sync::Arc;

use ripstop_coll::{Layout, Place, Root};
use ripstop_fabric::Context;

pub use create::Locality;
pub(crate) use founding::{NO_PAGE, Offer, Reservation};
pub(crate) use seat::{Directory, Inboxes, Seat};

use crate::board::Team;
use crate::engine::Engine;
use crate::error::ensure;
use crate::{Group, Result, Topology};

/// A communicator for untyped calls. Clones are the same communicator, which lives until the last
/// clone and the last call on it have gone.
#[derive(Clone)]
pub struct Communicator(Arc<Inner>);

struct Inner {
    reservation: Reservation,
    members: Members,
    topology: Option<Arc<Topology>>,
}

/// Who is in a communicator. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Members {
    rank: usize,
    size: usize,
    local: Group,
    /// Whom messages go to: the remote group of an intercommunicator, or else the local one.
    peers: Group,
    /// Both groups, in an order that both agree on.
    pub(crate) everyone: Group,
    /// Where the local group and the peers start in `everyone`.
    pub(crate) first_local: usize,
    first_peer: usize,
    /// For the user's collectives.
    pub(crate) layout: Layout,
    /// For collectives among `everyone`.
    pub(crate) flat_layout: Layout,
    /// `None` unless its collectives could run out of shared slots.
    pub(crate) team: Option<Team>,
}

impl Members {
    /// `local` holds this rank, and shares no rank with `remote`.
    pub(crate) fn new(engine: &Engine, local: Group, remote: Option<Group>) -> Self {
        let places = |group: &Group| -> Vec<Place> {
            group.job_ranks().map(|rank| engine.place(rank)).collect()
        };
        let (everyone, first_local, first_peer) = match &remote {
            None => (local.clone(), 0, 0),
            Some(remote) if local.job_rank(0) < remote.job_rank(0) => {
                (local.union(remote), 0, local.size())
            }
            Some(remote) => (remote.union(&local), remote.size(), 0),
        };
        let all_places = places(&everyone);
        let flat_layout = Layout::new(&all_places);
        let rank = local.rank_of(engine.job_rank()).expect("this rank is in its own group");
        let on_one_host = all_places.iter().all(|place| place.host == all_places[0].host);
        Self {
            rank,
            size: local.size(),
            layout: match &remote {
                None => flat_layout.clone(),
                Some(remote) => Layout::inter(&places(&local), &places(remote)),
            },
            flat_layout,
            team: Team::new(rank, local.size(), engine.host())
                .filter(|_| on_one_host && remote.is_none()),
            peers: remote.unwrap_or_else(|| local.clone()),
            local,
            everyone,
            first_local,
            first_peer,
        }
    }

    #[inline]
    fn is_inter(&self) -> bool {
        self.first_local != self.first_peer
    }

    /// This rank's place in `everyone`.
    pub(crate) fn flat_rank(&self) -> usize {
        self.first_local + self.rank
    }
}

impl Communicator {
    /// This rank's number in its group.
    #[inline]
    pub fn rank(&self) -> usize {
        self.0.members.rank
    }

    /// How many ranks its group has.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.members.size
    }

    /// The group that this rank is in.
    pub fn group(&self) -> &Group {
        &self.0.members.local
    }

    /// The other group, if this is an intercommunicator.
    #[inline]
    pub fn remote_group(&self) -> Option<&Group> {
        self.is_inter().then_some(&self.0.members.peers)
    }

    /// Whether it joins two groups.
    #[inline]
    pub fn is_inter(&self) -> bool {
        self.0.members.is_inter()
    }

    /// How many ranks can be sent to: the remote group's size, if there is one.
    #[inline]
    pub fn peer_count(&self) -> usize {
        self.0.members.peers.size()
    }

    /// The neighbourhood that it was made with.
    pub fn topology(&self) -> Option<&Topology> {
        self.0.topology.as_deref()
    }

    /// Whether both are the same communicator, rather than only the same ranks.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The engine that it runs on.
    #[inline]
    pub fn engine(&self) -> &'static Engine {
        self.0.reservation.engine
    }

    /// What error messages call it; empty until it is named.
    pub fn name(&self) -> String {
        self.engine().lock().seats[self.seat()].ledger.name.clone()
    }

    /// Names it, on this rank.
    pub fn set_name(&self, name: &str) {
        self.engine().lock().seats[self.seat()].ledger.name = name.into();
    }

    /// Whether its reductions follow the one fixed tree.
    pub fn is_reproducible(&self) -> bool {
        self.engine().lock().seats[self.seat()].reproducible
    }

    /// Makes its reductions follow the one fixed tree, or leaves that to `RIPSTOP_REPRODUCIBLE`.
    /// All ranks must do so between the same two collectives. Communicators made from it inherit
    /// that, except by [`connect`](Self::connect).
    pub fn set_reproducible(&self, reproducible: bool) {
        let reproducible = reproducible || self.engine().tuning().reproducible;
        self.engine().lock().seats[self.seat()].set_reproducible(reproducible);
    }

    #[inline]
    pub(crate) fn members(&self) -> &Members {
        &self.0.members
    }

    /// The index of its [`Seat`].
    #[inline]
    pub(crate) fn seat(&self) -> usize {
        self.0.reservation.seat
    }

    /// Where this rank's messages arrive.
    #[inline]
    pub(crate) fn inbox(&self) -> Context {
        Context(self.0.reservation.offer.inboxes.messages)
    }

    #[inline]
    pub(crate) fn first_peer(&self) -> usize {
        self.0.members.first_peer
    }

    /// Whether `root` names this rank.
    #[inline]
    pub(crate) fn is_root(&self, root: Root) -> bool {
        root == if self.is_inter() { Root::Here } else { Root::Rank(self.rank()) }
    }

    /// The job rank of a destination or source.
    #[inline(always)]
    pub(crate) fn peer(&self, rank: usize) -> Result<usize> {
        let size = self.peer_count();
        ensure!(rank < size, Rank, "there is no rank {rank} among these {size}");
        Ok(self.0.members.peers.job_rank(rank))
    }
}
