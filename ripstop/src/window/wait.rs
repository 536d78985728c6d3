//! What the calls on a window wait for, and how that is explained when it takes long.

use std::sync::Arc;

use ripstop_fabric::locks::{Holder, Sharing};

use super::handle::Window;
use super::outbound::Mark;
use super::state::State;
use super::wire::Delay;
use crate::progress::{Condition, Failures, Need, Obstacle, Progress};
use crate::request::{Pending, Request};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy)]
pub(super) enum Goal {
    /// That the lock of a near target is free.
    Lock(usize, Sharing),
    /// That the commands to a target have got so far.
    Commands(usize, Mark),
    /// That a near target has posted.
    Post(usize),
    /// That all origins to which this rank has posted have completed.
    Completions,
    /// That no long data is on its way to or from this rank's part.
    Quiet,
}

/// A goal, and the call that waits for it.
#[derive(Clone)]
struct Wait {
    window: Arc<Window>,
    call: &'static str,
    goal: Goal,
}

/// Why a goal has not been reached.
enum Cause {
    /// This target has commands to carry out.
    Busy(usize),
    Delayed(usize, Delay),
    /// These origins have not completed.
    Incomplete(Vec<usize>),
    Transfers,
}

impl Window {
    /// Whether or not it succeeds, the commands that it waited for have let go of their buffers.
    pub(super) fn wait_for(self: &Arc<Self>, call: &'static str, goal: Goal) -> Result<()> {
        let need = || Need::Condition(Arc::new(Wait { window: self.clone(), call, goal }));
        let outcome = self.worker().wait(need, |progress| self.outcome(progress, goal));
        let refusal = self.with_state(|state, fabric| match (&outcome, goal) {
            (Ok(Ok(())), Goal::Commands(target, _)) => state.link(target).outbound.refusal.take(),
            (Ok(Err(error)), Goal::Commands(target, _)) => {
                let outbound = &mut state.link(target).outbound;
                outbound.fail(fabric, error);
                let _ = outbound.report_failure();
                None
            }
            (Ok(_), _) => None,
            (Err(error), _) => {
                state.fail(fabric, error);
                None
            }
        });
        refusal.map_or(outcome.flatten(), |it| Err(self.error(ErrorKind::Range, it)))
    }

    /// A request that completes with the goal.
    pub(super) fn pending(self: &Arc<Self>, goal: Goal) -> Pending {
        let wait = Wait { window: self.clone(), call: "MPI_Wait", goal };
        let request = Request::new(self.worker(), Pending::Condition(Arc::new(wait.clone())));
        request.wrap(move |request, _| {
            let Wait { window, call, goal } = wait;
            let is_open = window.is_open(&window.worker().lock().held);
            if is_open { window.wait_for(call, goal) } else { Ok(()) }.map(|()| request.status())
        })
    }

    /// `None` while the goal may yet be reached.
    pub(super) fn outcome(&self, progress: &Progress, goal: Goal) -> Option<Result<()>> {
        let state = self.state(&progress.held);
        let lost = match goal {
            Goal::Commands(target, _) | Goal::Post(target) | Goal::Lock(target, _) => {
                state.links.get(&target).and_then(|link| link.outbound.failure.as_ref())
            }
            Goal::Completions | Goal::Quiet => None,
        };
        if let Some(error) = state.failure.as_ref().or(lost) {
            return Some(Err(error.clone()));
        }
        if self.has_reached(&state, goal) {
            return Some(Ok(()));
        }
        let check = |failures: &Failures| {
            let mut callers = self.cause(&state, goal).callers(&state).into_iter();
            callers.try_for_each(|rank| failures.check_rank(rank))
        };
        progress.failures.has_dead().then(|| check(&progress.failures)).filter(Result::is_err)
    }

    fn has_reached(&self, state: &State, goal: Goal) -> bool {
        let outbound = |target| state.links.get(&target).map(|link| &link.outbound);
        match goal {
            Goal::Lock(target, sharing) => self.holder(target, sharing).is_none(),
            Goal::Commands(target, mark) => outbound(target).is_none_or(|it| it.has_reached(mark)),
            Goal::Post(target) => outbound(target).is_some_and(|it| it.posts > 0),
            Goal::Completions => state.own.posted.as_ref().is_none_or(|it| it.is_empty()),
            Goal::Quiet => !state.links.values().any(|link| link.inbound.has_transfers()),
        }
    }

    fn holder(&self, target: usize, sharing: Sharing) -> Option<Holder> {
        self.members[target].part.near?.locks().epoch.obstacle(sharing)
    }

    fn cause(&self, state: &State, goal: Goal) -> Cause {
        let held_up = |target, delay: Option<Delay>| {
            delay.map_or(Cause::Busy(target), |delay| Cause::Delayed(target, delay))
        };
        match goal {
            Goal::Lock(target, sharing) => {
                held_up(target, self.holder(target, sharing).map(Delay::Lock))
            }
            Goal::Commands(target, _) => {
                held_up(target, state.links.get(&target).and_then(|link| link.outbound.delay))
            }
            Goal::Post(target) => Cause::Delayed(target, Delay::Post),
            Goal::Completions => {
                let mut origins = Vec::from_iter(state.own.posted.iter().flatten().copied());
                origins.sort_unstable();
                Cause::Incomplete(origins)
            }
            Goal::Quiet => Cause::Transfers,
        }
    }
}

impl Cause {
    /// The job ranks of which one must make another call.
    fn callers(&self, State { members, .. }: &State) -> Vec<usize> {
        match *self {
            Self::Busy(_) | Self::Transfers => Vec::new(),
            Self::Delayed(rank, Delay::Post) | Self::Delayed(_, Delay::Lock(Holder::One(rank))) => {
                vec![members.job_rank(rank)]
            }
            Self::Delayed(_, Delay::Lock(Holder::Several)) => members.job_ranks().collect(),
            Self::Incomplete(ref origins) => {
                origins.iter().map(|&it| members.job_rank(it)).collect()
            }
        }
    }
}

impl Condition for Wait {
    fn is_settled(&self, progress: &Progress) -> bool {
        // A request may be collected after its window has been freed.
        !self.window.is_open(&progress.held) || self.window.outcome(progress, self.goal).is_some()
    }

    fn obstacle(&self, progress: &Progress) -> Obstacle {
        let state = self.window.state(&progress.held);
        let (cause, job_rank) =
            (self.window.cause(&state, self.goal), |it| state.members.job_rank(it));
        let server = match self.goal {
            Goal::Commands(target, _) => Some(job_rank(target)),
            _ => None,
        };
        let detail = match &cause {
            &Cause::Busy(target) => format!(", and waited for rank {}", job_rank(target)),
            &Cause::Delayed(target, Delay::Post) => {
                format!(", but rank {} has not called MPI_Win_post", job_rank(target))
            }
            &Cause::Delayed(target, Delay::Lock(holder)) => {
                let holder = match holder {
                    Holder::One(rank) => format!("rank {} holds", job_rank(rank)),
                    Holder::Several => "several ranks hold".into(),
                };
                format!(", but {holder} the lock on rank {}", job_rank(target))
            }
            Cause::Incomplete(origins) if !origins.is_empty() => {
                format!(", but rank {} has not called MPI_Win_complete", job_rank(origins[0]))
            }
            Cause::Incomplete(_) | Cause::Transfers => String::new(),
        };
        let (call, communicator) = (self.call, self.window.identity);
        Obstacle { call, communicator, detail, callers: cause.callers(&state), server }
    }

    fn give_up(&self, Progress { fabric, held, .. }: &mut Progress, error: &Error) {
        self.window.state(held).fail(fabric, error);
    }
}
