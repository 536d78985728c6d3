//! Carrying on after ranks have died: the agreements of MPI's user-level failure mitigation.
//!
//! An [`agreement`] travels in notices, so it works on a communicator that is revoked, or whose
//! members have died.

mod agreement;
mod vote;

use std::sync::Arc;

use agreement::{Agreements, Motion};
use vote::{Decision, Vote};

use crate::collective::Collectives;
use crate::communicator::{Communicator, Members};
use crate::create::{Offer, Reservation, found};
use crate::error::ensure;
use crate::process::Process;
use crate::progress::{Guarded, Incoming, Listener, Need, Notice, Progress};
use crate::{Error, Group, Result};

/// This rank's agreements, on all communicators.
pub(crate) struct Recovery {
    process: &'static Process,
    agreements: Guarded<Agreements>,
}

impl Notice for Motion {
    const PROTOCOL: u8 = b'a';
}

/// The members that this rank knows to be dead, in the order in which it heard.
pub(crate) fn failed(on: &Communicator) -> Result<Group> {
    on.worker().poll()?;
    Ok(Group::from_job_ranks(on.worker().lock().failures.dead_in(&on.members.everyone).collect()))
}

/// Acknowledges up to the first `count` of the [`failed`], and gives all that have been.
pub(crate) fn acknowledge(on: &Communicator, count: usize) -> Group {
    let progress = on.worker().lock();
    let (mut state, dead) =
        (on.state(&progress.held), progress.failures.dead_in(&on.members.everyone));
    let acknowledged = Vec::from_iter(dead.take(count.max(state.acknowledged)));
    state.acknowledged = acknowledged.len();
    Group::from_job_ranks(acknowledged)
}

impl Recovery {
    pub(crate) fn new(process: &'static Process) -> Self {
        Self { process, agreements: Guarded::default() }
    }

    /// See [`raw::Communicator::agree`](crate::raw::Communicator::agree).
    pub(crate) fn agree(&self, on: &Communicator, flags: &mut u32) -> Result<()> {
        let side = |first: usize| usize::from(first != 0);
        let mut both = [!0; 2];
        both[side(on.members.first_local)] = *flags;
        let decision = self.decide(on, both, None)?;
        *flags = decision.flags[side(on.members.first_peer)];
        decision.unacknowledged.map_or(Ok(()), |rank| on.worker().lock().failures.check_rank(rank))
    }

    /// See [`raw::Communicator::shrink`](crate::raw::Communicator::shrink).
    pub(crate) fn shrink(&self, parent: &Collectives) -> Result<Arc<Collectives>> {
        let reservation = Reservation::under(parent, None);
        let offer = bytemuck::bytes_of(&reservation.offer()).to_vec();
        let decision = self.decide(parent, [!0; 2], Some(offer))?;
        let dead = Group::from_job_ranks(decision.dead.into_iter().collect());
        let local = parent.group().difference(&dead);
        let remote = parent.remote_group().map(|remote| remote.difference(&dead));
        let is_bereft = remote.as_ref().is_some_and(|remote| remote.size() == 0);
        ensure!(!is_bereft, RankFailed, "every rank of the remote group has died");

        let members = Members::new(parent.process(), local, remote);
        let mut offers: Vec<Offer> = bytemuck::pod_collect_to_vec(&decision.offers.concat());
        let is_unanimous = offers.len() == members.everyone.size();
        ensure!(is_unanimous, Mismatch, "some ranks called agree where others called shrink");
        // Which of two groups comes first depends on their first ranks, who may have died.
        let survivors = parent.members.everyone.difference(&dead);
        offers.rotate_left(survivors.rank_of(members.everyone.job_rank(0)).unwrap_or(0));
        let shrunk = reservation.build(members, None);
        found(&shrunk, &offers).map(|()| shrunk)
    }

    fn decide(
        &self,
        on: &Communicator,
        flags: [u32; 2],
        offer: Option<Vec<u8>>,
    ) -> Result<Decision> {
        let (worker, everyone) = (on.worker(), &on.members.everyone);
        let (topic, acknowledged) = on.with_state(|state| {
            let topic = (state.identity()?, state.agreements);
            state.agreements += 1;
            Ok::<_, Error>((topic, state.acknowledged))
        })?;
        let mut progress = worker.lock();
        let dead = progress.failures.dead_in(everyone).collect();
        let vote = Vote { flags, dead, acknowledged, offer };
        let (members, me) = (everyone.job_ranks().collect(), worker.process.rank());
        self.step(&mut progress, |agreements| agreements.begin(topic, members, me, vote));
        drop(progress);
        let decision = worker.wait(
            || Need::Agreement(everyone.clone()),
            |progress| self.agreements.borrow_mut(&progress.held).take_decision(topic),
        )?;
        let mut progress = worker.lock();
        decision.dead.iter().for_each(|&rank| worker.declare_dead(&mut progress, rank, "has died"));
        Ok(decision)
    }

    /// Changes the agreements, and sends what that has given them to say.
    fn step(&self, progress: &mut Progress, change: impl FnOnce(&mut Agreements)) {
        let mut agreements = self.agreements.borrow_mut(&progress.held);
        change(&mut agreements);
        for (ranks, motion) in agreements.take_outbox() {
            motion.send(self.process, &mut progress.fabric, ranks);
        }
    }
}

impl Listener for Recovery {
    fn on_notice(&self, progress: &mut Progress, notice: &Incoming) {
        if let Some(motion) = notice.read() {
            self.step(progress, |agreements| agreements.receive(notice.from, motion));
        }
    }

    fn on_death(&self, progress: &mut Progress, rank: usize, _: &Error) {
        self.step(progress, |agreements| agreements.note_death(rank));
    }
}
