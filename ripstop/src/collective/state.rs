//! What collectives keep for each communicator.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use ripstop_coll::Tuning;

use super::cache::Cache;
use super::call::Call;
use super::host::{HostTeam, Resources};
use super::route::Route;
use super::schedule::{Schedule, Site};
use super::teams::{Offer, Reservation, Teams};
use crate::Result;
use crate::communicator::Communicator;
use crate::progress::{Guarded, Held, Progress};

/// A communicator with the state of its collectives. Dropping it takes the lock.
pub(crate) struct Collectives {
    communicator: Communicator,
    pub(crate) resources: &'static Resources,
    /// Until it has been founded.
    reservation: Guarded<Option<Reservation>>,
    teams: OnceLock<Teams>,
    pub(super) cache: Guarded<Cache>,
}

impl Collectives {
    /// They can be used once they have been [founded](Self::found).
    pub(crate) fn new(communicator: Communicator, reservation: Reservation) -> Self {
        Self {
            communicator,
            resources: reservation.resources(),
            reservation: Guarded::new(Some(reservation)),
            teams: OnceLock::new(),
            cache: Guarded::default(),
        }
    }

    /// Takes in the offers of all members, in the order of `everyone`.
    pub(crate) fn found(&self, progress: &Progress, offers: &[Offer]) -> Result<()> {
        let reservation = self.reservation.borrow_mut(&progress.held).take();
        let teams = reservation.expect("it is founded once").open(self, progress, offers)?;
        self.teams.get_or_init(|| teams);
        Ok(())
    }

    pub(crate) fn set_reproducible(&self, reproducible: bool) {
        let held = &self.worker().lock().held;
        self.state(held).reproducible = reproducible;
        *self.cache.borrow_mut(held) = Cache::default();
    }

    /// The team that serves such a call, unless it is persistent.
    pub(super) fn team(&self, call: &Call) -> Option<&Arc<HostTeam>> {
        self.teams.get()?.of(call)
    }

    /// The schedule of a call, on the communicator's own slots.
    pub(super) fn schedule(&self, call: &Call, held: &Held) -> Result<Arc<Schedule>> {
        self.cache
            .borrow_mut(held)
            .schedule(call, || self.new_schedule(call, self.team(call), held))
    }

    #[cold]
    pub(super) fn new_schedule(
        &self,
        call: &Call,
        team: Option<&Arc<HostTeam>>,
        held: &Held,
    ) -> Result<Schedule> {
        let (members, process, state) = (&self.members, self.process(), self.state(held));
        let route = Route {
            everyone: members.everyone.clone(),
            directory: state.directory()?.clone(),
            me: members.flat_rank(),
            first: members.first_local,
        };
        let is_alone = members.layout.host_ranks(self.rank()).len() == 1;
        let has_slots = team.is_some() || (is_alone && self.resources.wants_slots);
        let site = match call.signature.kind.spans_both_groups() && self.is_inter() {
            // The team holds only one of the two groups.
            true => Site::of_both_groups(members, Route { first: 0, ..route }),
            false => Site { layout: &members.layout, rank: self.rank(), route, team, has_slots },
        };
        let tuning = Tuning {
            reproducible: state.reproducible,
            user_operation: call.data.calls_user(),
            ..members.tuning(process)
        };
        Ok(Schedule::new((&call.shape, call.in_place), site, &tuning, &process.kernels))
    }
}

impl Deref for Collectives {
    type Target = Communicator;

    #[inline]
    fn deref(&self) -> &Communicator {
        &self.communicator
    }
}
