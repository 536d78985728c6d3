//! The teams that a communicator has on this host, and how its members set them up.
//!
//! Neighbourhood collectives have a team of their own, so that a halo exchange does not queue behind
//! a reduction that is in flight.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::call::Call;
use super::host::{self, HostTeam, Resources};
use crate::Result;
use crate::communicator::Communicator;
use crate::neighbours::Topology;
use crate::progress::Progress;

/// Each is `None` if its calls have no slots here.
pub(super) struct Teams {
    all: Option<Arc<HostTeam>>,
    neighbours: Option<Arc<HostTeam>>,
}

/// What a rank's collectives tell the other members of a new communicator.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct Offer {
    all: host::Offer,
    neighbours: host::Offer,
    /// As [`Topology::imbalance`].
    imbalance: u64,
}

/// What has been set aside for the teams of a new communicator.
pub(crate) struct Reservation {
    all: host::Reservation,
    neighbours: Option<host::Reservation>,
    imbalance: u64,
}

impl Reservation {
    /// `place` is the new communicator's topology, and this rank's number in it.
    pub(crate) fn new(resources: &'static Resources, place: Option<(&Topology, usize)>) -> Self {
        Self {
            all: resources.reserve(),
            neighbours: place.map(|_| resources.reserve()),
            imbalance: place.map_or(0, |(topology, rank)| topology.imbalance(rank)),
        }
    }

    pub(super) fn resources(&self) -> &'static Resources {
        self.all.resources
    }

    pub(crate) fn offer(&self) -> Offer {
        let neighbours = self.neighbours.as_ref().map_or(host::Offer::NONE, |it| it.offer);
        Offer { all: self.all.offer, neighbours, imbalance: self.imbalance }
    }

    /// Ends a reservation whose offer all ranks know to have been passed over.
    pub(crate) fn withdraw(self) {
        self.all.withdraw();
        self.neighbours.into_iter().for_each(host::Reservation::withdraw);
    }

    /// `offers` are in the order of `everyone`.
    pub(super) fn open(
        self,
        on: &Communicator,
        progress: &Progress,
        offers: &[Offer],
    ) -> Result<Teams> {
        // A reader cannot tell that a slot was not written for it. So where one rank lists an edge
        // and the other does not, messages are used, and the wait for the missing one is explained.
        let is_balanced = offers.iter().map(|it| it.imbalance).fold(0, u64::wrapping_add) == 0;
        let (all, neighbours): (Vec<_>, Vec<_>) = (offers.iter())
            .map(|it| (it.all, if is_balanced { it.neighbours } else { host::Offer::NONE }))
            .unzip();
        let neighbours = self.neighbours.map(|it| it.open(on, progress, &neighbours));
        Ok(Teams {
            neighbours: neighbours.transpose()?.flatten(),
            all: self.all.open(on, progress, &all)?,
        })
    }
}

impl Teams {
    pub(super) fn of(&self, call: &Call) -> Option<&Arc<HostTeam>> {
        if call.is_among_neighbours() { &self.neighbours } else { &self.all }.as_ref()
    }
}
