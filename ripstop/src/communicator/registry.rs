//! What befalls communicators: a failed call, a member's death, or a revocation.
//!
//! Each *breaks* the communicator, which fails its collectives now and later. A revocation ends its
//! messages too.

use std::cell::Ref;

use ripstop_fabric::{Awaited, Pattern};

use super::revocation::{Revocation, Revocations};
use super::table::Table;
use crate::progress::{Guarded, Held, Incoming, Listener, Origin, Progress, Worker, revoked};
use crate::{Error, Group};

/// All of this process's communicators.
pub(crate) struct Registry {
    pub(crate) worker: &'static Worker,
    pub(super) table: Guarded<Table>,
    revocations: Guarded<Revocations>,
}

impl Registry {
    pub(crate) fn new(worker: &'static Worker) -> Self {
        Self { worker, table: Guarded::new(Table::new()), revocations: Guarded::default() }
    }

    pub(crate) fn table<'a>(&'a self, held: &'a Held) -> Ref<'a, Table> {
        self.table.borrow(held)
    }

    /// Breaks the communicator of this identity, unless it has been freed.
    pub(crate) fn fail(&self, progress: &mut Progress, identity: u64, error: &Error) {
        let index = self.table(&progress.held).find(identity);
        index.into_iter().for_each(|index| self.break_at(progress, index, error));
    }

    /// Revokes a communicator at this rank's own word.
    pub(super) fn revoke(&self, progress: &mut Progress, index: usize) {
        let table = self.table(&progress.held);
        let (state, me) = (&table.states[index], self.worker.process.rank());
        if !state.is_revoked {
            let revocation = Revocation::new(
                state.summary.identity,
                &state.summary.everyone,
                &self.worker.process.roster,
            );
            drop(table);
            revocation.announce(&self.worker.process, &mut progress.fabric);
            self.take_revocation(progress, revocation, me);
        }
    }

    /// Applies to a newly founded communicator what happened while it was being made.
    pub(super) fn catch_up(&self, progress: &mut Progress, index: usize, everyone: &Group) {
        if let Err(error) = progress.failures.check_group(everyone) {
            self.break_at(progress, index, &error);
        }
        let identity = self.table(&progress.held).states[index].summary.identity;
        if self.revocations.borrow(&progress.held).contains(identity) {
            self.close(progress, index);
        }
    }

    /// Forgets a communicator that has been freed.
    pub(super) fn retire(&self, Progress { fabric, held, .. }: &mut Progress, index: usize) {
        let (mut table, mut revocations) =
            (self.table.borrow_mut(held), self.revocations.borrow_mut(held));
        let state = table.states.remove(index);
        table.retired.push(state.summary);
        if revocations.has_excess() && !table.has_unfounded() {
            // Their announcers may yet die, and this rank will no longer be there to take over.
            let survives = self.worker.process.job.survives();
            revocations
                .take_excess()
                .filter(|_| survives)
                .for_each(|it| it.announce(&self.worker.process, fabric));
        }
    }

    fn take_revocation(&self, progress: &mut Progress, revocation: Revocation, announcer: usize) {
        let members = revocation.members(&self.worker.process.roster).collect();
        progress.failures.note_revocation(&Group::from_job_ranks(members));
        let (table, mut revocations) =
            (self.table(&progress.held), self.revocations.borrow_mut(&progress.held));
        let index = table.find(revocation.communicator);
        let is_news = match index {
            Some(index) => !table.states[index].is_revoked,
            None => table.has_unfounded() && !revocations.contains(revocation.communicator),
        };
        if !is_news {
            return;
        }
        if !progress.failures.lives(announcer) {
            revocation.announce(&self.worker.process, &mut progress.fabric);
        }
        revocations.push(revocation, announcer);
        drop((table, revocations));
        index.into_iter().for_each(|index| self.close(progress, index));
    }

    /// Fails a communicator's unmatched transfers and its collectives, now and later.
    fn close(&self, progress: &mut Progress, index: usize) {
        let (mut table, error) = (self.table.borrow_mut(&progress.held), revoked());
        let identity = table.states[index].summary.identity;
        for (transfer, awaited) in progress.fabric.unmatched() {
            if table.carrier(&awaited).is_some_and(|it| it.summary.identity == identity) {
                progress.failures.give_up(&mut progress.fabric, transfer, &error);
            }
        }
        let state = &mut table.states[index];
        if let Ok(context) = state.message_context(state.summary.place) {
            progress.fabric.free_context(context);
        }
        // Collectives and sends now fail by way of tests that they make anyway.
        (state.is_revoked, state.directory, state.broken) = (true, None, None);
        drop(table);
        self.break_at(progress, index, &error);
    }

    fn break_at(&self, Progress { tasks, held, .. }: &mut Progress, index: usize, error: &Error) {
        let state = &mut self.table.borrow_mut(held).states[index];
        if state.broken.is_none() {
            (state.broken, state.summary.is_broken) = (Some(error.clone()), true);
            tasks.fail_all_on(state.summary.identity, error);
        }
    }
}

impl Listener for Registry {
    fn on_notice(&self, progress: &mut Progress, notice: &Incoming) {
        if let Some(revocation) = notice.read() {
            self.take_revocation(progress, revocation, notice.from);
        }
    }

    fn on_death(&self, progress: &mut Progress, rank: usize, error: &Error) {
        let table = self.table(&progress.held);
        let bereaved = table.states.iter().filter(|(_, it)| it.summary.everyone.contains(rank));
        let bereaved = Vec::from_iter(bereaved.map(|(index, _)| index));
        drop(table);
        bereaved.into_iter().for_each(|index| self.break_at(progress, index, error));
        self.revocations.borrow(&progress.held).repeat_for(
            &self.worker.process,
            &mut progress.fabric,
            rank,
        );
    }

    fn on_task_failure(&self, progress: &mut Progress, origin: Origin, error: &Error) {
        let Some(index) = self.table(&progress.held).find(origin.communicator) else { return };
        self.break_at(progress, index, error);
        self.table.borrow_mut(&progress.held).states[index].summary.is_told = true;
    }

    /// Fails the receives from any rank that a dead rank might have been meant to match. It is
    /// done here so that posting a receive needs no test.
    fn on_tick(&self, Progress { fabric, failures, held, .. }: &mut Progress) {
        if !failures.has_dead() {
            return;
        }
        for (transfer, awaited) in fabric.unmatched() {
            if let Awaited::Message(pattern @ Pattern { peer: None, .. }) = awaited
                && let Some(state) = self.table(held).carrier(&awaited)
                && let Err(error) = state.check_senders(failures, &pattern)
            {
                failures.give_up(fabric, transfer, &error);
            }
        }
    }
}
