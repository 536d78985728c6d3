//! What the lock guards, and the traits by which the parts above work on it.

use std::any::{Any, TypeId};

use ripstop_fabric::Fabric;

use super::failures::Failures;
use super::lock::Held;
use super::scheduler::{Origin, Scheduler, TaskId};
use super::waits::{self, Waits};
use crate::{Error, Result};

/// All that is in flight.
pub(crate) struct Progress {
    pub(crate) fabric: Fabric,
    pub(crate) tasks: Scheduler<Box<dyn Storage>>,
    pub(crate) failures: Failures,
    pub(crate) waits: Waits<dyn Condition>,
    /// Set when the first requests can be expected.
    pub(crate) server: Option<&'static dyn Server>,
    /// The key to every [`Guarded`](super::lock::Guarded).
    pub(crate) held: Held,
    /// The latest tick that some thread has attended to.
    pub(super) tick: u32,
    /// The empty boxes of collected tasks, by their type.
    spares: Vec<(TypeId, Vec<Box<dyn Storage>>)>,
}

/// An operation that takes more than one step. Any thread that waits for anything advances it.
///
/// It is dropped with the lock released.
pub(crate) trait Task: Send + 'static {
    /// Goes as far as it can now. Tasks get their first call in the order in which they started.
    /// After an error it gets no other.
    fn advance(&mut self, progress: &mut Progress, me: TaskId) -> Result<Advance>;

    /// Does what [`Advance::Work`] asked for, with the lock released.
    fn work(&mut self) -> Result<()>;

    /// Called once as it ends, for whatever reason. Nothing may touch its buffers afterwards.
    fn release(&mut self, progress: &mut Progress);

    /// Where it stands, for those who ask why it is slow.
    fn report(&self, progress: &Progress) -> Report;

    /// For one that is no collective: what the program did to start it, and on which communicator.
    fn describe(&self, _: &Progress) -> Option<(String, u64)> {
        None
    }
}

/// Takes the fabric's requests. Unlike a task it never ends, and no call of the program's is its.
pub(crate) trait Server: Sync {
    /// Called in every pass. It says whether anything moved.
    fn serve(&self, progress: &mut Progress) -> bool;
}

/// A wait whose end only a part above progress can tell. Each method is called with the lock held.
pub(crate) trait Condition: Send + Sync {
    /// Whether the wait is over, for better or worse.
    fn is_settled(&self, progress: &Progress) -> bool;

    /// Why it is not, for those who ask.
    fn obstacle(&self, progress: &Progress) -> Obstacle;

    /// Settles it with `error`.
    fn give_up(&self, progress: &mut Progress, error: &Error);
}

/// What has to happen for a wait to end.
pub(crate) type Need = waits::Need<dyn Condition>;

/// What a [`Condition`] is waiting for.
pub(crate) struct Obstacle {
    /// The name of the call that waits, and the identity of the communicator that it is on.
    pub(crate) call: &'static str,
    pub(crate) communicator: u64,
    /// What follows those in a sentence.
    pub(crate) detail: String,
    /// The job ranks of which one must make another call; none if no call is known to be missing.
    pub(crate) callers: Vec<usize>,
    /// The job rank that must be inside ripstop, and that has said who the callers are.
    pub(crate) server: Option<usize>,
}

/// What a task wants next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Advance {
    /// To be advanced in every pass, since nothing announces what it waits for.
    Poll {
        moved: bool,
    },
    /// To be left alone until it is woken, by [`TaskId::wake_on`] or [`Scheduler::wake`]. It may be
    /// woken for no reason.
    Park {
        moved: bool,
    },
    /// A call of [`Task::work`], and then to be advanced again.
    Work,
    Finished,
}

/// Where an unfinished task stands.
#[derive(Default)]
pub(crate) struct Report {
    /// A value that changes when it moves in a way that the fabric does not count.
    pub(crate) position: usize,
    /// The job ranks with which it has messages unfinished.
    pub(crate) peers: Vec<usize>,
    /// `None` if it may go on, or end, with no help.
    pub(crate) blocked_by: Option<Partners>,
}

/// The job ranks that a blocked task waits for.
pub(crate) struct Partners {
    /// It cannot end without each of these.
    pub(crate) each: Vec<usize>,
    /// It cannot move without one of these.
    pub(crate) any: Vec<usize>,
}

/// Room for one type of task, which is used again so that starting a task allocates nothing.
pub(crate) trait Storage: Any + Send {
    fn task(&self) -> &dyn Task;
    fn task_mut(&mut self) -> &mut dyn Task;
    fn clear(&mut self);
}

impl<T: Task> Storage for Option<T> {
    fn task(&self) -> &dyn Task {
        self.as_ref().expect("only a collected task is cleared")
    }

    fn task_mut(&mut self) -> &mut dyn Task {
        self.as_mut().expect("only a collected task is cleared")
    }

    fn clear(&mut self) {
        *self = None;
    }
}

impl Progress {
    pub(super) fn new(fabric: Fabric, held: Held) -> Self {
        let (tasks, failures, waits) = (Scheduler::default(), Failures::default(), Waits::new());
        Self { fabric, tasks, failures, waits, server: None, held, tick: 0, spares: Vec::new() }
    }

    /// Adds a task, which first runs in the next pass.
    #[inline]
    pub(crate) fn spawn<T: Task>(&mut self, origin: Origin, task: T) -> TaskId {
        let spare = self.spares_of(TypeId::of::<Option<T>>()).pop();
        let spare = spare.and_then(|it| (it as Box<dyn Any>).downcast().ok());
        let mut storage: Box<Option<T>> = spare.unwrap_or_default();
        *storage = Some(task);
        self.tasks.add(origin, storage)
    }

    /// Where a task stands. One that has failed, or is about to, is blocked by nobody.
    pub(crate) fn report(&self, id: TaskId) -> Report {
        let mut report = self.tasks.body(id).map(|it| it.task().report(self)).unwrap_or_default();
        if self.tasks.failure(id).is_some() || self.tasks.dispute(id).is_some() {
            report.blocked_by = None;
        }
        report
    }

    /// What [`Task::describe`] says.
    pub(crate) fn describe(&self, id: TaskId) -> Option<(String, u64)> {
        self.tasks.body(id)?.task().describe(self)
    }

    pub(super) fn recycle(&mut self, storage: Box<dyn Storage>) {
        self.spares_of((&*storage as &dyn Any).type_id()).push(storage);
    }

    fn spares_of(&mut self, kind: TypeId) -> &mut Vec<Box<dyn Storage>> {
        let index = self.spares.iter().position(|(other, _)| *other == kind).unwrap_or_else(|| {
            self.spares.push((kind, Vec::new()));
            self.spares.len() - 1
        });
        &mut self.spares[index].1
    }
}
