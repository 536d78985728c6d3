//! How any communicator comes to be: each member reserves what it needs and offers it to the
//! others, in one allgather.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxBuildHasher;

use crate::collective::{self, Collectives, Resources, setup};
use crate::communicator::{self, Communicator, Members};
use crate::neighbours::Topology;
use crate::{Group, Result};

/// What a rank tells the other members of a new communicator.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Offer(communicator::Offer, collective::Offer);

/// All that a rank sets aside for a new communicator.
pub(crate) struct Reservation(communicator::Reservation, collective::Reservation);

impl Reservation {
    /// For a communicator that inherits from `parent`. If it has a topology, `place` is that and
    /// this rank's number in it.
    pub(crate) fn under(parent: &Collectives, place: Option<(&Topology, usize)>) -> Self {
        Self::new(parent.resources, Some(parent), place)
    }

    fn new(
        resources: &'static Resources,
        parent: Option<&Communicator>,
        place: Option<(&Topology, usize)>,
    ) -> Self {
        let contexts = communicator::Reservation::new(resources.registry, parent);
        Self(contexts, collective::Reservation::new(resources, place))
    }

    pub(crate) fn offer(&self) -> Offer {
        Offer(self.0.offer, self.1.offer())
    }

    /// Ends a reservation whose offer all ranks know to have been passed over.
    pub(super) fn withdraw(self) {
        self.1.withdraw();
    }

    /// A communicator that can be used once it has been [founded](found).
    pub(crate) fn build(
        self,
        members: Members,
        topology: Option<Arc<Topology>>,
    ) -> Arc<Collectives> {
        Arc::new(Collectives::new(Communicator::new(self.0, members, topology), self.1))
    }
}

/// Takes in the offers of all members, in the order of `everyone`.
pub(crate) fn found(new: &Collectives, offers: &[Offer]) -> Result<()> {
    let (ids, slots): (Vec<_>, Vec<_>) = offers.iter().map(|offer| (offer.0, offer.1)).unzip();
    let progress = &mut *new.worker().lock();
    new.found(progress, &slots)?;
    Communicator::found(new, progress, &ids)
}

/// Makes a communicator among `members` alone, who all pass the same `key`.
pub(super) fn by_key(
    resources: &'static Resources,
    parent: Option<&Communicator>,
    members: Members,
    key: impl Hash,
) -> Result<Arc<Collectives>> {
    let reservation = Reservation::new(resources, parent, None);
    let roster = &resources.registry.worker.process.roster;
    let names = Vec::from_iter(members.everyone.job_ranks().map(|rank| roster.name(rank)));
    let key = FxBuildHasher.hash_one((key, names));
    let offers = setup::allgather_by_key(resources, &members, key, reservation.offer())?;
    let new = reservation.build(members, None);
    found(&new, &offers).map(|()| new)
}

/// It must be every rank's first, so that all offers are alike and need not be sent.
pub(crate) fn whole_job(resources: &'static Resources) -> Result<Arc<Collectives>> {
    let group = Group::whole_job(resources.registry.worker.process.job_size());
    of_equal_offers(resources, group, "MPI_COMM_WORLD")
}

pub(crate) fn this_rank(resources: &'static Resources) -> Result<Arc<Collectives>> {
    let group = Group::from_job_ranks(vec![resources.registry.worker.process.rank()]);
    of_equal_offers(resources, group, "MPI_COMM_SELF")
}

fn of_equal_offers(
    resources: &'static Resources,
    group: Group,
    name: &str,
) -> Result<Arc<Collectives>> {
    let reservation = Reservation::new(resources, None, None);
    let offers = vec![reservation.offer(); group.size()];
    let new =
        reservation.build(Members::new(&resources.registry.worker.process, group, None), None);
    new.with_state(|state| state.summary.name = name.into());
    found(&new, &offers).map(|()| new)
}
