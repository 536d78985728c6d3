//! Which task runs next. A pass costs what is ready or polling; a parked task costs nothing.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ripstop_fabric::{Fabric, Transfer};
use slab::Slab;

use crate::{Error, ErrorKind, Result};

/// How long a call whose partner has broken off waits to be told why.
pub(crate) const EXPLANATION_TIME: Duration = Duration::from_secs(3);

/// A task's place in the table, under the low half of its serial. It is stale once collected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TaskId(pub(super) u64);

/// The call that a task carries out.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    /// The identity of its communicator, or 0 if it has none.
    pub(crate) communicator: u64,
    pub(crate) stamp: u64,
}

/// The tasks in flight, each a `T`.
pub(crate) struct Scheduler<T> {
    entries: Slab<Entry<T>>,
    /// To run in this pass.
    ready: VecDeque<TaskId>,
    /// To run in the next.
    polling: Vec<TaskId>,
    started: u64,
    unfinished: usize,
}

struct Entry<T> {
    serial: u64,
    origin: Origin,
    phase: Phase,
    /// `None` while it runs.
    body: Option<T>,
    /// A failure that is held back while the other ranks are asked for its cause, and since when.
    dispute: Option<Box<(Error, Instant)>>,
    /// What it has ended with, or will when it next runs.
    failure: Option<Error>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Queued,
    Running { is_woken: bool },
    Parked,
    Finished,
}

impl TaskId {
    /// Has the task woken when `transfer` is done.
    #[inline]
    pub(crate) fn wake_on(self, fabric: &mut Fabric, transfer: Transfer) {
        fabric.watch(transfer, self.0);
    }

    fn new(index: usize, serial: u64) -> Self {
        Self(serial << 32 | index as u64)
    }

    #[inline]
    fn index(self) -> usize {
        self.0 as u32 as usize
    }
}

impl<T> Default for Scheduler<T> {
    fn default() -> Self {
        let (entries, ready, polling) = (Slab::new(), VecDeque::new(), Vec::new());
        Self { entries, ready, polling, started: 0, unfinished: 0 }
    }
}

/// Waking and failing tasks.
impl<T> Scheduler<T> {
    /// Makes a parked task run again. It does no harm to any other, even one that is gone.
    pub(crate) fn wake(&mut self, id: TaskId) {
        let entry = self.entries.get_mut(id.index());
        let Some(entry) = entry.filter(|it| TaskId::new(id.index(), it.serial) == id) else {
            return;
        };
        match &mut entry.phase {
            Phase::Parked => {
                entry.phase = Phase::Queued;
                self.ready.push_back(id);
            }
            Phase::Running { is_woken } => *is_woken = true,
            Phase::Queued | Phase::Finished => {}
        }
    }

    /// Makes a task end with `error` when it next runs, unless it has ended or failed already.
    pub(crate) fn fail(&mut self, id: TaskId, error: &Error) {
        let entry = &mut self.entries[id.index()];
        if entry.phase != Phase::Finished {
            entry.failure.get_or_insert_with(|| error.clone());
            self.wake(id);
        }
    }

    /// [Fails](Self::fail) all tasks on the communicator of this identity.
    pub(crate) fn fail_all_on(&mut self, communicator: u64, error: &Error) {
        let theirs = self.unfinished().filter(|&id| self.origin(id).communicator == communicator);
        Vec::from_iter(theirs).into_iter().for_each(|id| self.fail(id, error));
    }

    /// Stops a task that has met an error. It fails, but not yet if another rank's mistake or death
    /// may be the cause, and would make a better message.
    #[cold]
    pub(crate) fn interrupt(&mut self, id: TaskId, error: Error) {
        use ErrorKind::{Mismatch, RankFailed, Transport};
        let entry = &mut self.entries[id.index()];
        if matches!(error.kind(), Mismatch | Transport | RankFailed)
            && entry.origin.communicator != 0
        {
            entry.dispute = Some(Box::new((error, Instant::now())));
        } else {
            self.fail(id, &error);
        }
    }

    /// Fails the interrupted tasks for which no better reason can be expected any more.
    pub(super) fn expire_disputes(&mut self, spares_mismatches: bool) {
        let expired = self.unfinished().filter_map(|id| {
            let (error, since) = self.dispute(id)?;
            let is_spared = spares_mismatches && error.kind() == ErrorKind::Mismatch;
            (!is_spared && since.elapsed() >= EXPLANATION_TIME).then(|| (id, error.clone()))
        });
        Vec::from_iter(expired).into_iter().for_each(|(id, error)| self.fail(id, &error));
    }
}

/// Looking at tasks that have not been collected.
impl<T> Scheduler<T> {
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.unfinished == 0
    }

    #[inline]
    pub(crate) fn is_finished(&self, id: TaskId) -> bool {
        self.entries[id.index()].phase == Phase::Finished
    }

    /// In no order.
    pub(crate) fn unfinished(&self) -> impl Iterator<Item = TaskId> {
        let entries = self.entries.iter().filter(|(_, entry)| entry.phase != Phase::Finished);
        entries.map(|(index, entry)| TaskId::new(index, entry.serial)).take(self.unfinished)
    }

    /// Larger for a task that was started later.
    pub(crate) fn serial(&self, id: TaskId) -> u64 {
        self.entries[id.index()].serial
    }

    pub(crate) fn origin(&self, id: TaskId) -> Origin {
        self.entries[id.index()].origin
    }

    /// The error that [interrupted](Self::interrupt) a task, and when.
    pub(crate) fn dispute(&self, id: TaskId) -> Option<(&Error, Instant)> {
        self.entries[id.index()].dispute.as_deref().map(|(error, since)| (error, *since))
    }

    #[inline]
    pub(crate) fn failure(&self, id: TaskId) -> Option<&Error> {
        self.entries[id.index()].failure.as_ref()
    }

    /// `None` if it is running, or has finished.
    pub(super) fn body(&self, id: TaskId) -> Option<&T> {
        self.entries[id.index()].body.as_ref().filter(|_| !self.is_finished(id))
    }
}

/// A task's life: `add`; then `next` and one of `poll`, `park` and `finish`; at last `collect`.
impl<T> Scheduler<T> {
    pub(super) fn add(&mut self, origin: Origin, body: T) -> TaskId {
        (self.started, self.unfinished) = (self.started + 1, self.unfinished + 1);
        let (serial, phase, body) = (self.started, Phase::Queued, Some(body));
        let entry = Entry { serial, origin, phase, body, dispute: None, failure: None };
        let id = TaskId::new(self.entries.insert(entry), serial);
        self.ready.push_back(id);
        id
    }

    #[inline]
    pub(super) fn begin_pass(&mut self) {
        // They go first, being older than any that have just been added.
        while let Some(id) = self.polling.pop() {
            self.ready.push_front(id);
        }
    }

    #[inline]
    pub(super) fn next(&mut self) -> Option<(TaskId, T)> {
        let id = self.ready.pop_front()?;
        let entry = &mut self.entries[id.index()];
        entry.phase = Phase::Running { is_woken: false };
        Some((id, entry.body.take().expect("a task is queued only once")))
    }

    #[inline]
    pub(super) fn poll(&mut self, id: TaskId, body: T) {
        let entry = &mut self.entries[id.index()];
        (entry.phase, entry.body) = (Phase::Queued, Some(body));
        self.polling.push(id);
    }

    pub(super) fn park(&mut self, id: TaskId, body: T) {
        match &mut self.entries[id.index()] {
            Entry { phase: Phase::Running { is_woken: true }, .. } => self.poll(id, body),
            entry => (entry.phase, entry.body) = (Phase::Parked, Some(body)),
        }
    }

    pub(super) fn finish(&mut self, id: TaskId, body: T) {
        let entry = &mut self.entries[id.index()];
        (entry.phase, entry.body) = (Phase::Finished, Some(body));
        self.unfinished -= 1;
    }

    /// Removes a task, if it has finished.
    #[inline]
    pub(super) fn collect(&mut self, id: TaskId) -> Option<(T, Result<()>)> {
        let Entry { body, failure, .. } =
            self.is_finished(id).then(|| self.entries.remove(id.index()))?;
        Some((body?, failure.map_or(Ok(()), Err)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tasks that one pass runs. Those in `polling` ask to be polled, and the others park.
    fn pass(tasks: &mut Scheduler<usize>, polling: &[usize]) -> Vec<usize> {
        tasks.begin_pass();
        let run = || {
            let (id, body) = tasks.next()?;
            if polling.contains(&body) {
                tasks.poll(id, body)
            } else {
                tasks.park(id, body)
            }
            Some(body)
        };
        std::iter::from_fn(run).collect()
    }

    #[test]
    fn a_pass_runs_only_what_is_new_woken_or_polling() {
        let mut tasks = Scheduler::default();
        let ids = Vec::from_iter((0..1000).map(|body| tasks.add(Origin::default(), body)));
        assert!(pass(&mut tasks, &[3, 5]).into_iter().eq(0..1000));
        [700, 5, 700].into_iter().for_each(|body| tasks.wake(ids[body]));
        assert_eq!(pass(&mut tasks, &[3]), [3, 5, 700]);
        assert_eq!(pass(&mut tasks, &[]), [3]);
        assert!(pass(&mut tasks, &[]).is_empty());
    }

    #[test]
    fn a_wake_is_kept_while_its_task_runs_and_lost_once_it_is_collected() {
        let mut tasks = Scheduler::default();
        tasks.add(Origin::default(), 1);
        let (first, body) = tasks.next().unwrap();
        tasks.wake(first);
        tasks.park(first, body);
        tasks.begin_pass();
        assert_eq!(tasks.next(), Some((first, 1)));
        tasks.finish(first, 1);
        assert!(tasks.is_idle() && matches!(tasks.collect(first), Some((1, Ok(())))));

        tasks.add(Origin::default(), 2);
        assert_eq!(pass(&mut tasks, &[]), [2]);
        tasks.wake(first);
        assert!(pass(&mut tasks, &[]).is_empty());
    }
}
