//! The calls with which a program recovers.

use super::vote::{Decision, OfferWords, Vote};
use crate::communicator::{Communicator, Members, Offer, Reservation};
use crate::error::ensure;
use crate::watch::Need;
use crate::{Group, Result};

/// These work on a communicator that is revoked, or whose members have died.
impl Communicator {
    /// Makes every member's messages and collectives on it fail, now and later, with
    /// [`Revoked`](crate::ErrorKind::Revoked). One rank's call is enough, and it does not wait.
    pub fn revoke(&self) -> Result<()> {
        let engine = self.engine();
        let mut state = engine.lock();
        let identity = state.seats[self.seat()].identity()?;
        if state.take_revocation(engine.job_rank(), identity, self.members().everyone.clone()) {
            state.announce(identity);
        }
        drop(state);
        engine.progress()
    }

    /// Whether this rank has heard that it is revoked.
    pub fn is_revoked(&self) -> Result<bool> {
        self.engine().progress()?;
        Ok(self.engine().lock().seats[self.seat()].health.is_revoked)
    }

    /// The members that this rank knows to be dead, in the order in which it heard.
    pub fn failed(&self) -> Result<Group> {
        self.engine().progress()?;
        let dead = self.engine().lock().recovery.dead_in(&self.members().everyone).collect();
        Ok(Group::from_job_ranks(dead))
    }

    /// Acknowledges up to the first `count` of the [`failed`](Self::failed), and gives all that
    /// have been. These no longer fail an [`agree`](Self::agree) or a receive from any rank.
    pub fn acknowledge_failed(&self, count: usize) -> Group {
        let state = &mut *self.engine().lock();
        let health = &mut state.seats[self.seat()].health;
        let dead = state.recovery.dead_in(&self.members().everyone);
        let acknowledged = Vec::from_iter(dead.take(count.max(health.acknowledged)));
        health.acknowledged = acknowledged.len();
        Group::from_job_ranks(acknowledged)
    }

    /// A collective that sets `flags` to their bitwise and over the living; over those of the
    /// remote group, if there is one. Having done so, it fails if it met a death that some rank had
    /// not acknowledged. All ranks get the same flags, and all fail or none does.
    pub fn agree(&self, flags: &mut u32) -> Result<()> {
        let side = |first: usize| usize::from(first != 0);
        let mut both = [!0; 2];
        both[side(self.members().first_local)] = *flags;
        let decision = self.decide(both, None)?;
        *flags = decision.flags[side(self.first_peer())];
        let cause = |rank| Err(self.engine().lock().recovery.causes[&rank].clone());
        decision.unacknowledged.map_or(Ok(()), cause)
    }

    /// A collective that gives all the living the same new communicator, of themselves in their
    /// present order. A rank that dies during the call may still be in it.
    pub fn shrink(&self) -> Result<Self> {
        let reservation = Reservation::new(self.engine(), Some(self));
        let decision = self.decide([!0; 2], Some(bytemuck::cast(reservation.offer)))?;
        let dead = Group::from_job_ranks(decision.dead.into_iter().collect());
        let local = self.group().difference(&dead);
        let remote = self.remote_group().map(|remote| remote.difference(&dead));
        let is_bereft = remote.as_ref().is_some_and(|remote| remote.size() == 0);
        ensure!(!is_bereft, RankFailed, "every rank of the remote group has died");

        let members = Members::new(self.engine(), local, remote);
        let mut offers: Vec<Offer> = decision.offers.into_iter().map(bytemuck::cast).collect();
        let is_unanimous = offers.len() == members.everyone.size();
        ensure!(is_unanimous, Mismatch, "some ranks called agree where others called shrink");
        // Which of two groups comes first depends on their first ranks, who may have died.
        let survivors = self.members().everyone.difference(&dead);
        offers.rotate_left(survivors.rank_of(members.everyone.job_rank(0)).unwrap_or(0));
        let shrunk = reservation.seat(members, None);
        shrunk.found(&offers);
        Ok(shrunk)
    }

    fn decide(&self, flags: [u32; 2], offer: Option<OfferWords>) -> Result<Decision> {
        let (engine, everyone) = (self.engine(), &self.members().everyone);
        let topic = {
            let state = &mut *engine.lock();
            let seat = &mut state.seats[self.seat()];
            let topic = (seat.identity()?, seat.health.agreements);
            seat.health.agreements += 1;
            let dead = state.recovery.dead_in(everyone).collect();
            let vote = Vote { flags, dead, acknowledged: seat.health.acknowledged, offer };
            let members = everyone.job_ranks().collect();
            state.recovery.agreements.begin(topic, members, engine.job_rank(), vote);
            state.send_motions();
            topic
        };
        let decision = engine.wait(
            || Need::Agreement(everyone.clone()),
            |state| state.recovery.agreements.take_decision(topic),
        )?;
        let mut state = engine.lock();
        decision.dead.iter().for_each(|&rank| state.bury(rank, "has died"));
        Ok(decision)
    }
}
