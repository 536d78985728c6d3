//! Asking about communicators, making them, and recovering them.

use std::sync::Arc;

use crate::collective::Collectives;
use crate::communicator::Mode;
use crate::create::{self, Locality};
use crate::engine::{Communicator, Engine};
use crate::neighbours::{DistGraph, Edge, Topology};
use crate::request::Request;
use crate::{Group, Result, recovery};

impl Communicator {
    /// This rank's number in its group.
    #[inline]
    pub fn rank(&self) -> usize {
        self.inner.rank()
    }

    /// How many ranks its group has.
    #[inline]
    pub fn size(&self) -> usize {
        self.inner.size()
    }

    /// The group that this rank is in.
    pub fn group(&self) -> &Group {
        self.inner.group()
    }

    /// The other group, if this is an intercommunicator.
    #[inline]
    pub fn remote_group(&self) -> Option<&Group> {
        self.inner.remote_group()
    }

    /// Whether it joins two groups.
    #[inline]
    pub fn is_inter(&self) -> bool {
        self.inner.is_inter()
    }

    /// How many ranks can be sent to: the remote group's size, if there is one.
    #[inline]
    pub fn peer_count(&self) -> usize {
        self.inner.peer_count()
    }

    /// The neighbourhood that it was made with.
    pub fn topology(&self) -> Option<&Topology> {
        self.inner.topology()
    }

    /// The rank that [`with_topology`](Self::with_topology) would give this one, if free to reorder.
    pub fn rank_in(&self, topology: &Topology) -> Result<Option<usize>> {
        match self.inner.process().reorders {
            true => create::reordered_rank_in(&self.inner, topology),
            false => create::rank_in(&self.inner, topology),
        }
    }

    /// Whether both are the same communicator, rather than only the same ranks.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.inner, &other.inner)
    }

    /// What error messages call it; empty until it is named.
    pub fn name(&self) -> String {
        self.inner.with_state(|state| state.summary.name.clone())
    }

    /// Names it, on this rank.
    pub fn set_name(&self, name: &str) {
        self.inner.with_state(|state| state.summary.name = name.into());
    }

    /// Whether its reductions follow the one fixed tree.
    pub fn is_reproducible(&self) -> bool {
        self.inner.with_state(|state| state.reproducible)
    }

    /// Makes its reductions follow the one fixed tree, or leaves that to `RIPSTOP_REPRODUCIBLE`.
    /// All ranks must do so between the same two collectives. Communicators made from it inherit
    /// that, except by [`connect`](Self::connect).
    pub fn set_reproducible(&self, reproducible: bool) {
        self.inner.set_reproducible(reproducible || self.inner.process().tuning.reproducible);
    }

    fn child(&self, inner: Arc<Collectives>) -> Self {
        self.engine().handle(inner)
    }
}

/// Each of these is collective over the communicator, unless it says otherwise.
impl Communicator {
    /// The same ranks and neighbourhood, with messages and collectives of their own.
    pub fn duplicate(&self) -> Result<Self> {
        let (duplicate, mut request) = create::duplicate(&self.inner, Mode::Blocking)?;
        request.wait().map(|_| self.child(duplicate))
    }

    /// Starts a [`duplicate`](Self::duplicate), which can be used once the request has been
    /// waited for.
    pub fn start_duplicate(&self) -> Result<(Self, Request)> {
        let (duplicate, request) = create::duplicate(&self.inner, Mode::Nonblocking)?;
        Ok((self.child(duplicate), request))
    }

    /// One communicator for each colour, its ranks in order of key and then of present rank. A
    /// rank with no colour gets none; nor, on an intercommunicator, does one whose colour is
    /// missing from the other group.
    pub fn split(&self, colour: Option<u32>, key: i64) -> Result<Option<Self>> {
        Ok(create::split(&self.inner, colour, key, None)?.map(|it| self.child(it)))
    }

    /// Like [`split`](Self::split), into the ranks that share `locality`.
    pub fn split_by(&self, locality: Option<Locality>, key: i64) -> Result<Option<Self>> {
        Ok(create::split_by(&self.inner, locality, key)?.map(|it| self.child(it)))
    }

    /// The ranks of `group`, in its order. Ranks may pass different groups that share no rank.
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        Ok(create::of_group(&self.inner, group)?.map(|it| self.child(it)))
    }

    /// Like [`create`](Self::create), but collective over `group` alone. Calls that may run at the
    /// same time need different tags.
    pub fn create_among(&self, group: &Group, tag: u32) -> Result<Option<Self>> {
        Ok(create::among(&self.inner, group, tag)?.map(|it| self.child(it)))
    }

    /// A communicator of `local`, or an intercommunicator between it and `remote`, with no parent.
    /// It is collective over those groups, who all pass the same `label`.
    pub fn from_groups(
        engine: &'static Engine,
        local: &Group,
        remote: Option<&Group>,
        label: &str,
    ) -> Result<Self> {
        Ok(engine.handle(create::from_groups(engine.resources, local, remote, label)?))
    }

    /// An intercommunicator between this group and another that makes the same call. The two
    /// leaders pass `bridge`: a communicator that holds both, and the other one's rank in it.
    pub fn connect(&self, leader: usize, bridge: Option<(&Self, usize)>, tag: u32) -> Result<Self> {
        let bridge = bridge.map(|(bridge, other)| (&**bridge.inner, other));
        Ok(self.child(create::connect(&self.inner, leader, bridge, tag)?))
    }

    /// Both groups of an intercommunicator as one: first the group that is not `high`.
    pub fn merge(&self, high: bool) -> Result<Self> {
        Ok(self.child(create::merge(&self.inner, high)?))
    }

    /// A communicator of as many of the first ranks as `topology` has room for; the rest get none.
    /// They are numbered anew if they `may_move` and `RIPSTOP_REORDER` is on.
    pub fn with_topology(&self, topology: Topology, may_move: bool) -> Result<Option<Self>> {
        let made = match may_move && self.inner.process().reorders {
            true => create::with_reordered_topology(&self.inner, topology)?,
            false => create::with_topology(&self.inner, topology)?,
        };
        Ok(made.map(|it| self.child(it)))
    }

    /// Where its ranks are bound now, of those that take part.
    pub fn bindings(&self, takes_part: bool) -> Result<create::Bindings> {
        create::Bindings::gather(&self.inner, takes_part)
    }

    /// The slice of this communicator's grid that holds this rank and spans the dimensions to
    /// `keep`.
    pub fn slice_grid(&self, keep: &[bool]) -> Result<Self> {
        Ok(self.child(create::slice_grid(&self.inner, keep)?))
    }

    /// Tells each edge, given with the rank that it leaves, to both of its ends, and returns this
    /// rank's part of the graph. Edges are listed in the order of the ranks that gave them.
    pub fn deal_edges(&self, edges: &[(usize, Edge)]) -> Result<DistGraph> {
        create::deal_edges(&self.inner, edges)
    }
}

/// These work on a communicator that is revoked, or whose members have died.
impl Communicator {
    /// Makes every member's messages and collectives on it fail, now and later, with
    /// [`Revoked`](crate::ErrorKind::Revoked). One rank's call is enough, and it does not wait.
    pub fn revoke(&self) -> Result<()> {
        self.inner.revoke()
    }

    /// Whether this rank has heard that it is revoked.
    pub fn is_revoked(&self) -> Result<bool> {
        self.engine().progress().map(|()| self.inner.with_state(|state| state.is_revoked))
    }

    /// The members that this rank knows to be dead, in the order in which it heard.
    pub fn failed(&self) -> Result<Group> {
        recovery::failed(&self.inner)
    }

    /// Acknowledges up to the first `count` of the [`failed`](Self::failed), and gives all that
    /// have been. These no longer fail an [`agree`](Self::agree) or a receive from any rank.
    pub fn acknowledge_failed(&self, count: usize) -> Group {
        recovery::acknowledge(&self.inner, count)
    }

    /// A collective that sets `flags` to their bitwise and over the living; over those of the
    /// remote group, if there is one. Having done so, it fails if it met a death that some rank had
    /// not acknowledged. All ranks get the same flags, and all fail or none does.
    pub fn agree(&self, flags: &mut u32) -> Result<()> {
        self.engine().recovery.agree(&self.inner, flags)
    }

    /// Starts to [`agree`](Self::agree). `store` is given the flags as the request completes.
    pub fn start_agreement(
        &self,
        flags: u32,
        store: impl FnOnce(u32) + Send + 'static,
    ) -> Result<Request> {
        let engine = self.engine();
        Ok(engine.request(engine.recovery.start_agreement(&self.inner, flags, store)?))
    }

    /// A collective that gives all the living the same new communicator, of themselves in their
    /// present order. A rank that dies during the call may still be in it.
    pub fn shrink(&self) -> Result<Self> {
        Ok(self.child(self.engine().recovery.shrink(&self.inner)?))
    }
}
