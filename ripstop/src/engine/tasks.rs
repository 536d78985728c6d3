//! Collectives in flight. Any thread that waits advances all of them.

use slab::Slab;

use super::{Engine, Guard, State};
use crate::collective::Execution;
use crate::communicator::Communicator;
use crate::{Error, Result, board};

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
    pub(super) fn into_result(self) -> Result<()> {
        self.result.expect("only a finished task is collected")
    }
}

impl Tasks {
    #[inline]
    pub(crate) fn add(&mut self, communicator: Option<&Communicator>, work: Work) -> TaskId {
        let task = Task { communicator: communicator.cloned(), work, result: None };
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
            Work::Slots(run) => run.advance(engine, &mut self.channels, &mut self.temporaries),
            Work::Plan(Some(execution)) => execution.advance(&mut self.fabric),
            Work::Plan(None) => unreachable!(),
        }
    }

    /// Ends a task with an error, unless it has ended. False if it is away and cannot be, yet.
    pub(super) fn fail_task(&mut self, id: TaskId, error: &Error) -> bool {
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
            self.seats[communicator.seat()].break_with(error);
        }
        task.result = Some(result);
    }
}
