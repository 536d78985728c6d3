//! How any communicator comes to be: each member reserves what it needs and offers it to the
//! others, in one allgather.

use std::hash::BuildHasher;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use ripstop_fabric::Context;
use rustc_hash::FxBuildHasher;

use super::{Communicator, Directory, Inboxes, Inner, Members, Seat};
use crate::collective::allgather_by_key;
use crate::engine::{Engine, State};
use crate::{Group, Result, Topology};

/// Stands for "no page" in an offer.
pub(crate) const NO_PAGE: u32 = u32::MAX;

/// What a rank tells the other members of a new communicator.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Offer {
    pub(super) inboxes: Inboxes,
    page: u32,
    serial: u32,
}

/// A seat with its contexts and page, given back when this is dropped. But a page is lost if the
/// founding fails here: it may have succeeded on other ranks, which then use the page.
pub(crate) struct Reservation {
    pub(super) engine: &'static Engine,
    pub(super) seat: usize,
    pub(crate) offer: Offer,
}

impl Reservation {
    pub(crate) fn new(engine: &'static Engine, parent: Option<&Communicator>) -> Self {
        let state = &mut *engine.lock();
        let inherited = parent.is_some_and(|parent| state.seats[parent.seat()].reproducible);
        let page = state.pool.take(0);
        state.offers_made = state.offers_made.wrapping_add(1);
        let inboxes = Inboxes {
            messages: state.fabric.new_context().0,
            collectives: state.fabric.new_context().0,
        };
        Self {
            engine,
            seat: state.seats.insert(Seat::new(page, inherited || engine.tuning().reproducible)),
            offer: Offer { inboxes, page: page.unwrap_or(NO_PAGE), serial: state.offers_made },
        }
    }

    /// Ends a reservation whose offer all ranks know to have been passed over.
    pub(super) fn withdraw(self) {
        let state = &mut *self.engine.lock();
        if let Some(page) = state.seats[self.seat].page.take() {
            state.pool.give_back(page);
        }
    }

    /// A communicator that can be used once it has been [founded](Communicator::found).
    pub(crate) fn seat(self, members: Members, topology: Option<Arc<Topology>>) -> Communicator {
        Communicator(Arc::new(Inner { reservation: self, members, topology }))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let state = &mut *self.engine.lock();
        let seat = state.seats.remove(self.seat);
        state.fabric.free_context(Context(self.offer.inboxes.messages));
        state.fabric.free_context(Context(self.offer.inboxes.collectives));
        if let Some(channel) = seat.channel {
            state.close_channel(channel);
        }
        state.watch.retired.push(seat.ledger);
    }
}

impl Communicator {
    pub(crate) fn whole_job(engine: &'static Engine) -> Self {
        // It is every rank's first, so all offers are alike and need not be sent.
        Self::of_equal_offers(engine, Group::whole_job(engine.job_size()), "MPI_COMM_WORLD")
    }

    pub(crate) fn this_rank(engine: &'static Engine) -> Self {
        let group = Group::from_job_ranks(vec![engine.job_rank()]);
        Self::of_equal_offers(engine, group, "MPI_COMM_SELF")
    }

    fn of_equal_offers(engine: &'static Engine, group: Group, name: &str) -> Self {
        let reservation = Reservation::new(engine, None);
        let offers = vec![reservation.offer; group.size()];
        let communicator = reservation.seat(Members::new(engine, group, None), None);
        communicator.found(&offers);
        communicator.set_name(name);
        communicator
    }

    /// Makes a communicator among `members` alone, who all pass the same `key`.
    pub(super) fn by_key(
        reservation: Reservation,
        members: Members,
        key: impl std::hash::Hash,
    ) -> Result<Self> {
        let everyone: Vec<_> = members.everyone.job_ranks().collect();
        let key = FxBuildHasher.hash_one((key, everyone));
        let offers = allgather_by_key(reservation.engine, &members, key, reservation.offer)?;
        let communicator = reservation.seat(members, None);
        communicator.found(&offers);
        Ok(communicator)
    }

    /// Takes in the offers of all members, in the order of `everyone`.
    pub(crate) fn found(&self, offers: &[Offer]) {
        let state = &mut *self.engine().lock();
        let page = state.seats[self.seat()].page.take();
        let channel = state.open_channel(self, page, offers.iter().map(|offer| offer.page));
        let seat = &mut state.seats[self.seat()];
        let Members { everyone, peers, .. } = self.members();
        let identity = (everyone.job_rank(0) as u64) << 32 | u64::from(offers[0].serial);
        seat.ledger.open(identity, everyone, peers, self.members().flat_rank());
        seat.directory = Some(Directory::new(offers.iter().map(|offer| offer.inboxes)));
        seat.channel = channel;
        state.catch_up(self.seat());
    }

    /// Whether its collectives could run out of shared slots.
    pub(crate) fn suits_slots(&self) -> bool {
        self.members().team.is_some()
    }
}

impl State {
    /// Joins the members' pages into a channel if all offered one, or else gives `mine` back.
    pub(crate) fn open_channel(
        &mut self,
        communicator: &Communicator,
        mine: Option<u32>,
        pages: impl Iterator<Item = u32> + Clone,
    ) -> Option<usize> {
        let mine = mine?;
        if !communicator.suits_slots() || pages.clone().any(|page| page == NO_PAGE) {
            self.pool.give_back(mine);
            return None;
        }
        let members = communicator.group().job_ranks().zip(pages);
        let channel = self.pool.open(&self.fabric, communicator.rank(), members);
        Some(self.channels.insert(channel))
    }

    pub(crate) fn close_channel(&mut self, channel: usize) {
        self.pool.close(self.channels.remove(channel));
    }
}
