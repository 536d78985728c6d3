//! Collectives in flight. Any thread that waits advances all of them.

use std::time::{Duration, Instant};

use slab::Slab;

use super::{Engine, Guard, State};
use crate::collective::Execution;
use crate::communicator::Communicator;
use crate::watch::{Ledger, Partners};
use crate::{Error, ErrorKind, Result, board};

/// How long a call whose partner has broken off waits to be told why.
pub(crate) const EXPLANATION_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct TaskId(usize);

#[derive(Default)]
pub(crate) struct Tasks {
    all: Slab<Task>,
    /// The unfinished ones, oldest first: a channel serves its calls in that order.
    running: Vec<TaskId>,
}

pub(crate) struct Task {
    /// Kept alive until the task is collected. `None` while one is being made from a group.
    communicator: Option<Communicator>,
    work: Work,
    /// Its call's stamp, by which the call is found in the history.
    stamp: u64,
    /// A failure that is held back while the other ranks are asked for its cause, and since when.
    dispute: Option<Box<(Error, Instant)>>,
    result: Option<Result<()>>,
}

/// The two ways in which a collective is carried out.
pub(crate) enum Work {
    /// Straight out of shared slots.
    Slots(board::Run),
    /// By messages. `None` while a thread has taken it away to call the user's function.
    Plan(Option<Execution>),
}

/// What one attempt to advance a task achieved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Advance {
    Blocked,
    Moved,
    /// Its next step is the user's function, which must run without the lock.
    NeedsUser,
    Finished,
}

impl Task {
    /// Keeps the task alive after a failure that another rank's mistake or death may explain.
    #[cold]
    fn hold_back(&mut self, error: Error) -> Result<Advance> {
        let is_symptom = matches!(
            error.kind(),
            ErrorKind::Mismatch | ErrorKind::Transport | ErrorKind::RankFailed
        );
        if !is_symptom || self.communicator.is_none() {
            return Err(error);
        }
        self.dispute = Some(Box::new((error, Instant::now())));
        Ok(Advance::Blocked)
    }

    pub(super) fn into_result(self) -> Result<()> {
        self.result.expect("only a finished task is collected")
    }
}

impl Tasks {
    #[inline]
    pub(crate) fn add(&mut self, communicator: Option<&Communicator>, work: Work) -> TaskId {
        let stamp = match &work {
            Work::Slots(run) => run.stamp(),
            Work::Plan(execution) => execution.as_ref().map_or(0, Execution::stamp),
        };
        let communicator = communicator.cloned();
        let task = Task { communicator, work, stamp, dispute: None, result: None };
        let id = TaskId(self.all.insert(task));
        self.running.push(id);
        id
    }

    #[inline]
    pub(crate) fn is_finished(&self, id: TaskId) -> bool {
        self.all[id.0].result.is_some()
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    #[inline]
    pub(super) fn collect(&mut self, id: TaskId) -> Task {
        self.all.remove(id.0)
    }

    pub(crate) fn running(&self) -> impl DoubleEndedIterator<Item = TaskId> + Clone {
        self.running.iter().copied()
    }

    pub(crate) fn stamp(&self, id: TaskId) -> u64 {
        self.all[id.0].stamp
    }

    pub(crate) fn dispute(&self, id: TaskId) -> Option<(&Error, Instant)> {
        self.all[id.0].dispute.as_deref().map(|(error, since)| (error, *since))
    }

    /// A value that changes when the task moves in a way that the fabric does not count.
    pub(crate) fn position(&self, id: TaskId) -> (u64, usize) {
        let Task { stamp, work, .. } = &self.all[id.0];
        (*stamp, if let Work::Slots(run) = work { run.position() } else { 0 })
    }
}

impl Engine {
    /// Advances every task as far as it can go now. Says whether any moved.
    pub(crate) fn advance_tasks(&self, state: &mut Guard<'_, State>) -> bool {
        let (mut moved, mut index) = (false, 0);
        while let Some(&id) = state.tasks.running.get(index) {
            let advance = state.advance_task(self, id);
            moved |= !matches!(advance, Ok(Advance::Blocked));
            match advance {
                Ok(Advance::Blocked | Advance::Moved) => index += 1,
                // Other threads may change the list meanwhile; a task missed is met next time.
                Ok(Advance::NeedsUser) => call_user(state, id),
                Ok(Advance::Finished) => state.end_task(index, Ok(())),
                Err(error) => state.end_task(index, Err(error)),
            }
        }
        moved
    }
}

fn call_user(state: &mut Guard<'_, State>, id: TaskId) {
    let Work::Plan(slot) = &mut state.tasks.all[id.0].work else { unreachable!() };
    let mut execution = slot.take().expect("it has just asked for this");
    let result = state.unlocked(|| execution.run_user_steps());
    state.tasks.all[id.0].work = Work::Plan(Some(execution));
    if let Err(error) = result {
        state.fail_task(id, &error);
    }
}

impl State {
    #[inline]
    fn advance_task(&mut self, engine: &Engine, id: TaskId) -> Result<Advance> {
        let task = &mut self.tasks.all[id.0];
        if matches!(task.work, Work::Plan(None)) {
            return Ok(Advance::Blocked);
        }
        if let Some(communicator) = &task.communicator {
            self.seats[communicator.seat()].check()?;
        }
        match &mut task.work {
            _ if task.dispute.is_some() => Ok(Advance::Blocked),
            Work::Slots(run) => run.advance(engine, &mut self.channels, &mut self.temporaries),
            Work::Plan(Some(execution)) => execution.advance(&mut self.fabric),
            Work::Plan(None) => unreachable!(),
        }
        .or_else(|error| task.hold_back(error))
    }

    /// Deals with an error that a task's work met before it became one.
    #[cold]
    pub(crate) fn interrupt_task(&mut self, id: TaskId, error: Error) {
        if let Err(error) = self.tasks.all[id.0].hold_back(error) {
            self.fail_task(id, &error);
        }
    }

    /// Fails the tasks whose partners broke off, once no better reason can be expected.
    pub(crate) fn expire_disputes(&mut self) {
        // Backwards, since failing a task takes it off the list.
        for index in (0..self.tasks.running.len()).rev() {
            let id = self.tasks.running[index];
            if let Some((error, since)) = self.tasks.dispute(id)
                && error.kind() != ErrorKind::Mismatch
                && since.elapsed() >= EXPLANATION_TIME
            {
                self.fail_task(id, &error.clone());
            }
        }
    }

    pub(crate) fn ledger_of(&self, id: TaskId) -> Option<&Ledger> {
        Some(&self.seats[self.tasks.all[id.0].communicator.as_ref()?.seat()].ledger)
    }

    /// Whom a task waits for; `None` if it may go on, or end, with no help.
    pub(crate) fn partners(&self, id: TaskId) -> Option<Partners> {
        let task = &self.tasks.all[id.0];
        let is_broken = self.ledger_of(id).is_some_and(|ledger| ledger.is_broken);
        match &task.work {
            _ if task.result.is_some() || task.dispute.is_some() || is_broken => None,
            Work::Slots(run) => Some(run.partners(&self.channels, task.communicator.as_ref()?)),
            Work::Plan(execution) => execution.as_ref()?.partners(&self.fabric),
        }
    }

    /// The ranks with which a task has messages unfinished.
    pub(crate) fn peers(&self, id: TaskId) -> Vec<usize> {
        match &self.tasks.all[id.0].work {
            Work::Plan(Some(execution)) => execution.peers(&self.fabric),
            _ => Vec::new(),
        }
    }

    /// Ends a task with an error, unless it has ended. False if it is away and cannot be, yet.
    pub(crate) fn fail_task(&mut self, id: TaskId, error: &Error) -> bool {
        if matches!(self.tasks.all[id.0].work, Work::Plan(None)) {
            return false;
        }
        if let Some(index) = self.tasks.running.iter().position(|&running| running == id) {
            self.end_task(index, Err(error.clone()));
        }
        true
    }

    fn end_task(&mut self, index: usize, result: Result<()>) {
        let task = &mut self.tasks.all[self.tasks.running.remove(index).0];
        if let Work::Plan(Some(execution)) = &mut task.work {
            execution.release(&mut self.fabric, &mut self.workspaces);
        }
        if let (Err(error), Some(communicator)) = (&result, &task.communicator) {
            let seat = &mut self.seats[communicator.seat()];
            seat.break_with(error);
            seat.ledger.is_told = true;
        }
        task.result = Some(result);
    }
}
