//! What a call holds from its start to its end, however it is run.

use std::any::Any;
use std::sync::Arc;

use ripstop_fabric::slots::Turns;

use super::data::{Data, View};
use super::host::{HostTeam, Position};
use super::schedule::Schedule;
use super::stage::{ANY_TURN, Arrivals, Stage, WrongLength};
use super::workspace::Reading;
use crate::Result;
use crate::communicator::{Stamp, Ticket};
use crate::progress::{Advance, Held, Progress, Task, TaskId, Worker};

/// Work on more bytes than this is done with the lock released, if other threads may want it.
pub(super) const LONG_WORK: usize = 16 << 10;

pub(super) struct Running {
    pub(super) schedule: Arc<Schedule>,
    pub(super) ticket: Ticket,
    pub(super) worker: &'static Worker,
    /// In the queue of the schedule's team, if it has one.
    pub(super) position: Position,
    /// Keeps the communicator alive, once the call is a task.
    pub(super) owner: Option<Arc<dyn Any + Send + Sync>>,
    data: Data,
}

/// A way to run a call, which its caller can also drive before it is a task.
pub(super) trait Runner: Task {
    fn call(&mut self) -> &mut Running;

    /// Goes as far as it can now. `None` if earlier calls still have the team's slots.
    fn step(&mut self, progress: &mut Progress) -> Result<Option<Advance>>;

    fn has_transfers(&self) -> bool;
}

/// Where the turn being read stands.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Read {
    #[default]
    Awaited,
    /// Its posts have been found, and are to be read with the lock released.
    Located,
    Done,
}

impl Running {
    /// Joins the team's queue.
    ///
    /// # Safety
    /// `data` is that of the call which the schedule was made for, and is lent until the call's
    /// runner has been [released](Task::release).
    #[inline]
    pub(super) unsafe fn new(
        (schedule, ticket): (Arc<Schedule>, Ticket),
        data: Data,
        worker: &'static Worker,
        held: &Held,
    ) -> Self {
        let position = schedule.team.as_ref().map(|team| team.join(held)).unwrap_or_default();
        Self { schedule, ticket, worker, position, owner: None, data }
    }

    /// # Safety
    /// `scratch` is as long as the rounds that it is used for need, and is theirs alone.
    #[inline]
    pub(super) unsafe fn view(&self, scratch: *mut u8) -> View<'_> {
        // SAFETY: the data is lent as `new` asks, and the scratch as the caller says.
        unsafe { self.data.view(scratch, &self.worker.process.kernels) }
    }

    #[inline]
    pub(super) fn team(&self) -> &HostTeam {
        self.schedule.team.as_deref().expect("a plan with stages has a team")
    }

    /// Parks the call's task until the team serves it.
    pub(super) fn wait_for_team(&mut self, task: TaskId, held: &Held) -> Advance {
        let team = self.schedule.team.as_ref().expect("only a team has a queue");
        team.wait(&mut self.position, task, held);
        Advance::Park { moved: false }
    }

    /// `work` gives the bytes of some work, and whether it reduces.
    #[inline]
    pub(super) fn must_unlock(&self, work: impl FnOnce() -> (usize, bool)) -> bool {
        let (calls_user, is_shared) = (self.data.calls_user(), self.worker.is_shared());
        (calls_user || is_shared) && {
            let (bytes, reduces) = work();
            (calls_user && reduces) || (is_shared && bytes > LONG_WORK)
        }
    }

    /// Locates the posts of the turn being read, and says whether they were all there.
    #[inline(always)]
    pub(super) fn find_posts(
        &self,
        stage: &Stage,
        turns: &mut Turns,
        reading: &mut Reading,
    ) -> Result<bool> {
        let sources = stage.sources(ANY_TURN, reading);
        match stage.arrivals(ANY_TURN, turns, self.ticket.stamp, sources) {
            Arrivals::Some => return Ok(false),
            Arrivals::Foreign => return Err(Stamp::mismatch()),
            Arrivals::All { are_located: true } => return Ok(true),
            Arrivals::All { are_located: false } => {}
        }
        let mismatch = |WrongLength { member, sent, expected }| {
            self.schedule.route.wrong_length(self.team().job_ranks[member], sent, expected)
        };
        stage.locate(ANY_TURN, turns, sources, mismatch).map(|()| true)
    }
}
