//! What collectives keep: for the process, and for each communicator.

use std::collections::VecDeque;
use std::ops::Deref;

use bytemuck::{Pod, Zeroable};
use ripstop_fabric::slots::{Channel, Pool};
use slab::Slab;

use super::execution::Workspaces;
use super::plans::PlanCache;
use crate::board::{Host, Team, Temporaries};
use crate::communicator::{Communicator, Registry};
use crate::progress::{Guarded, Progress, TaskId};

/// Stands for "no page" in an offer.
pub(super) const NO_PAGE: u32 = u32::MAX;

/// What the collectives of all communicators share.
pub(crate) struct Resources {
    pub(crate) registry: &'static Registry,
    pub(crate) slots: Guarded<Slots>,
    pub(super) workspaces: Guarded<Workspaces>,
}

pub(crate) struct Slots {
    pub(super) pool: Pool,
    /// Each with the tasks that wait for their turns on it, oldest first.
    pub(crate) channels: Slab<(Channel, VecDeque<TaskId>)>,
    pub(crate) temporaries: Temporaries,
}

/// A communicator with the state of its collectives. Dropping it takes the lock.
pub(crate) struct Collectives {
    communicator: Communicator,
    pub(crate) resources: &'static Resources,
    /// `None` unless its collectives could run out of shared slots.
    pub(crate) team: Option<Team>,
    pub(super) own: Guarded<Own>,
}

#[derive(Default)]
pub(super) struct Own {
    /// The page that this rank has offered, until it is put to use or returned.
    page: Option<u32>,
    /// Its index among the channels, if all members had a page.
    pub(super) channel: Option<usize>,
    pub(super) plans: PlanCache,
}

/// What a rank's collectives tell the other members of a new communicator.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Offer {
    page: u32,
}

/// What has been set aside for a new communicator. It is lost if the founding fails here: that may
/// have succeeded on other ranks, which then use it.
pub(crate) struct Reservation {
    resources: &'static Resources,
    pub(crate) offer: Offer,
}

impl Resources {
    pub(crate) fn new(registry: &'static Registry, pool: Pool) -> Self {
        let slots = Slots { pool, channels: Slab::new(), temporaries: Temporaries::default() };
        Self { registry, slots: Guarded::new(slots), workspaces: Guarded::default() }
    }

    pub(crate) fn reserve(&'static self) -> Reservation {
        let page = self.with_slots(|slots| slots.pool.take(0));
        Reservation { resources: self, offer: Offer { page: page.unwrap_or(NO_PAGE) } }
    }

    pub(super) fn close_channel(&self, channel: usize) {
        self.with_slots(|slots| slots.pool.close(slots.channels.remove(channel).0));
    }

    pub(super) fn with_slots<T>(&self, work: impl FnOnce(&mut Slots) -> T) -> T {
        work(&mut self.slots.borrow_mut(&self.registry.worker.lock().held))
    }
}

impl Reservation {
    /// Ends a reservation whose offer all ranks know to have been passed over.
    pub(crate) fn withdraw(self) {
        if self.offer.page != NO_PAGE {
            self.resources.with_slots(|slots| slots.pool.give_back(self.offer.page));
        }
    }
}

impl Collectives {
    /// They can be used once they have been [founded](Self::found).
    pub(crate) fn new(communicator: Communicator, reservation: Reservation) -> Self {
        let process = communicator.process();
        let host = |rank: usize| process.places[rank].host;
        let is_local = communicator.group().job_ranks().all(|it| host(it) == host(process.rank()));
        let host = Host { piece_bytes: process.piece_bytes, crowded: process.crowded };
        let team = Team::new(communicator.rank(), communicator.size(), host)
            .filter(|_| is_local && !communicator.is_inter());
        let page = Some(reservation.offer.page).filter(|&page| page != NO_PAGE);
        let own = Guarded::new(Own { page, ..Own::default() });
        Self { communicator, resources: reservation.resources, team, own }
    }

    /// Takes in the offers of all members, in the order of `everyone`.
    pub(crate) fn found(&self, progress: &mut Progress, offers: &[Offer]) {
        let mut own = self.own.borrow_mut(&progress.held);
        let (mine, pages) = (own.page.take(), offers.iter().map(|offer| offer.page));
        own.channel = self.open_channel(progress, mine, pages);
    }

    pub(crate) fn set_reproducible(&self, reproducible: bool) {
        let held = &self.worker().lock().held;
        self.state(held).reproducible = reproducible;
        self.own.borrow_mut(held).plans = PlanCache::default();
    }

    /// Joins the members' pages into a channel if all offered one, or else gives `mine` back.
    pub(super) fn open_channel(
        &self,
        progress: &Progress,
        mine: Option<u32>,
        pages: impl Iterator<Item = u32> + Clone,
    ) -> Option<usize> {
        let (mine, mut slots) = (mine?, self.resources.slots.borrow_mut(&progress.held));
        if self.team.is_none() || pages.clone().any(|page| page == NO_PAGE) {
            slots.pool.give_back(mine);
            return None;
        }
        let members = self.group().job_ranks().zip(pages);
        let channel = slots.pool.open(&progress.fabric, self.rank(), members);
        Some(slots.channels.insert((channel, VecDeque::new())))
    }
}

impl Deref for Collectives {
    type Target = Communicator;

    #[inline]
    fn deref(&self) -> &Communicator {
        &self.communicator
    }
}

impl Drop for Collectives {
    fn drop(&mut self) {
        let channel = self.own.borrow(&self.worker().lock().held).channel;
        channel.into_iter().for_each(|channel| self.resources.close_channel(channel));
    }
}
