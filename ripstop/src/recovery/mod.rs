//! Carrying on after ranks have died: the agreements of MPI's user-level failure mitigation.
//!
//! An [`agreement`] travels in notices, so it works on a communicator that is revoked, or whose
//! members have died. It knows them by their names, since they may be of several jobs.

mod agreement;
mod vote;

use std::sync::Arc;

use agreement::{Agreements, Motion, Topic};
use vote::{Decision, Vote};

use crate::collective::Collectives;
use crate::communicator::{Communicator, Members};
use crate::create::{Offer, Reservation, found};
use crate::error::ensure;
use crate::process::Process;
use crate::progress::{Condition, Guarded, Incoming, Listener, Need, Notice, Obstacle, Progress};
use crate::request::{Pending, Request, Status};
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
        self.conclude(on, self.propose_flags(on, *flags)?, flags)
    }

    /// Like [`agree`](Self::agree), but `store` is given the flags when the result is waited for.
    pub(crate) fn start_agreement(
        &'static self,
        on: &Arc<Collectives>,
        mut flags: u32,
        store: impl FnOnce(u32) + Send + 'static,
    ) -> Result<Pending> {
        let (topic, on) = (self.propose_flags(on, flags)?, on.clone());
        let decided = Pending::Condition(Arc::new(Decided { recovery: self, topic }));
        Ok(Request::new(on.worker(), decided).wrap(move |_, _| {
            let outcome = self.conclude(&on, topic, &mut flags);
            store(flags);
            outcome.map(|()| Status::default())
        }))
    }

    fn propose_flags(&self, on: &Communicator, flags: u32) -> Result<Topic> {
        let mut both = [!0; 2];
        both[side(on.members.first_local)] = flags;
        self.propose(on, both, None)
    }

    fn conclude(&self, on: &Communicator, topic: Topic, flags: &mut u32) -> Result<()> {
        let decision = self.await_decision(on, topic)?;
        *flags = decision.flags[side(on.members.first_peer)];
        decision
            .unacknowledged
            .map_or(Ok(()), |name| on.worker().lock().failures.check_rank(self.job_rank(name)))
    }

    /// See [`raw::Communicator::shrink`](crate::raw::Communicator::shrink).
    pub(crate) fn shrink(&self, parent: &Collectives) -> Result<Arc<Collectives>> {
        let reservation = Reservation::under(parent, None);
        let offer = bytemuck::bytes_of(&reservation.offer()).to_vec();
        let decision = self.await_decision(parent, self.propose(parent, [!0; 2], Some(offer))?)?;
        let dead =
            Group::from_job_ranks(decision.dead.iter().map(|&name| self.job_rank(name)).collect());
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

    fn propose(&self, on: &Communicator, flags: [u32; 2], offer: Option<Vec<u8>>) -> Result<Topic> {
        let (worker, everyone) = (on.worker(), &on.members.everyone);
        let (topic, acknowledged) = on.with_state(|state| {
            let topic = (state.identity()?, state.agreements);
            state.agreements += 1;
            Ok::<_, Error>((topic, state.acknowledged))
        })?;
        let mut progress = worker.lock();
        let dead = progress.failures.dead_in(everyone).map(|rank| self.name(rank)).collect();
        let vote = Vote { flags, dead, acknowledged, offer };
        let members = everyone.job_ranks().map(|rank| self.name(rank)).collect();
        let me = self.name(worker.process.rank());
        self.step(&mut progress, |agreements| agreements.begin(topic, members, me, vote));
        Ok(topic)
    }

    fn await_decision(&self, on: &Communicator, topic: Topic) -> Result<Decision> {
        let (worker, everyone) = (on.worker(), &on.members.everyone);
        let decision = worker.wait(
            || Need::Agreement(everyone.clone()),
            |progress| self.agreements.borrow_mut(&progress.held).take_decision(topic),
        )?;
        let mut progress = worker.lock();
        for &name in &decision.dead {
            worker.declare_dead(&mut progress, self.job_rank(name), "has died");
        }
        Ok(decision)
    }

    /// Changes the agreements, and sends what that has given them to say.
    fn step(&self, progress: &mut Progress, change: impl FnOnce(&mut Agreements)) {
        let mut agreements = self.agreements.borrow_mut(&progress.held);
        change(&mut agreements);
        for (names, motion) in agreements.take_outbox() {
            let ranks = names.into_iter().map(|name| self.job_rank(name));
            motion.send(self.process, &mut progress.fabric, ranks);
        }
    }

    fn name(&self, job_rank: usize) -> usize {
        self.process.roster.name(job_rank) as usize
    }

    fn job_rank(&self, name: usize) -> usize {
        self.process.roster.job_rank(name as u64).expect("members have met each other")
    }
}

/// Which of an agreement's two words of flags belongs to the group that begins at this member.
fn side(first: usize) -> usize {
    usize::from(first != 0)
}

/// That an agreement has been decided.
struct Decided {
    recovery: &'static Recovery,
    topic: Topic,
}

impl Condition for Decided {
    fn is_settled(&self, progress: &Progress) -> bool {
        self.recovery.agreements.borrow(&progress.held).is_decided(self.topic)
    }

    fn obstacle(&self, _: &Progress) -> Obstacle {
        let (detail, callers, server) = Default::default();
        Obstacle { call: "MPIX_Comm_iagree", communicator: self.topic.0, detail, callers, server }
    }

    /// It names nobody that it waits for, and so is never part of a deadlock.
    fn give_up(&self, _: &mut Progress, _: &Error) {}
}

impl Listener for Recovery {
    fn on_notice(&self, progress: &mut Progress, notice: &Incoming) {
        if let Some(motion) = notice.read() {
            self.step(progress, |agreements| agreements.receive(self.name(notice.from), motion));
        }
    }

    fn on_death(&self, progress: &mut Progress, rank: usize, _: &Error) {
        self.step(progress, |agreements| agreements.note_death(self.name(rank)));
    }
}
