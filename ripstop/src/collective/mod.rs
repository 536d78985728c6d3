//! From a collective call to work in flight: shared slots where they apply, or else a plan.

mod call;
mod execution;
mod persistent;
mod plans;
pub(crate) mod quick;
mod roll;
mod signature;

use std::sync::Arc;

use ripstop_coll::{Collective as Shape, Tuning};

pub(crate) use call::Call;
use execution::Route;
pub(crate) use execution::{Execution, Workspaces};
pub(crate) use persistent::Persistent;
use plans::KeptPlan;
pub(crate) use plans::PlanCache;
pub(crate) use roll::{Roll, allgather_by_key};
pub(crate) use signature::{Combine, Kind, Mode, Signature, Size, Stamp, Ticket};

use crate::Result;
use crate::board::Exchange;
use crate::communicator::{Communicator, Seat};
use crate::engine::{Advance, Guard, State, TaskId, Work};

/// How often a blocking call polls for its messages before it becomes a task: over a network, as
/// long as a few of them take.
const QUICK_POLLS: usize = 256;

impl Call {
    /// Gives the call its number and starts it. `None` if it has finished already.
    ///
    /// # Safety
    /// Its buffers are lent until the task is collected.
    pub(crate) unsafe fn begin(self, communicator: &Communicator) -> Result<Option<TaskId>> {
        let mut state = communicator.engine().lock();
        let State { seats, watch, .. } = &mut *state;
        let seat = &mut seats[communicator.seat()];
        let (ticket, channel) =
            (seat.admit(&self.signature, self.label, &mut watch.history)?, seat.channel);
        // SAFETY: the caller lends the buffers.
        unsafe { self.launch(communicator, &mut state, ticket, channel) }
    }

    /// Starts the call under a ticket that it has been given before.
    unsafe fn resume(
        self,
        communicator: &Communicator,
        ticket: Ticket,
        channel: Option<usize>,
    ) -> Result<Option<TaskId>> {
        let mut state = communicator.engine().lock();
        state.seats[communicator.seat()].check()?;
        // SAFETY: the caller lends the buffers.
        unsafe { self.launch(communicator, &mut state, ticket, channel) }
    }

    #[inline(always)]
    unsafe fn launch(
        self,
        communicator: &Communicator,
        state: &mut Guard<'_, State>,
        ticket: Ticket,
        channel: Option<usize>,
    ) -> Result<Option<TaskId>> {
        if self.signature.moves_nothing() {
            return Ok(None);
        }
        // SAFETY: the caller lends the buffers.
        unsafe {
            if let Some(channel) = channel
                && let Some(exchange) = Exchange::of(&self, communicator)
            {
                let mode = self.signature.mode;
                return Ok(exchange.begin(communicator, state, channel, ticket.stamp, mode));
            }
            self.launch_plan(communicator, state, ticket)
        }
    }

    #[inline(always)]
    unsafe fn launch_plan(
        self,
        communicator: &Communicator,
        state: &mut Guard<'_, State>,
        ticket: Ticket,
    ) -> Result<Option<TaskId>> {
        let State { seats, workspaces, .. } = &mut **state;
        let (seat, members) = (&mut seats[communicator.seat()], communicator.members());
        let plan = self.plan(communicator, seat);
        let route = Route {
            everyone: members.everyone.clone(),
            directory: seat.directory()?.clone(),
            me: members.flat_rank(),
            first: if self.signature.kind.spans_both_groups() { 0 } else { members.first_local },
            ticket,
        };
        let (engine, mode) = (communicator.engine(), self.signature.mode);
        // SAFETY: the caller lends the buffers.
        let mut execution = unsafe { Execution::new(self, plan, route, workspaces) };
        let hurried = match mode {
            Mode::Blocking if !engine.crowded() => hurry(&mut execution, state),
            _ => Ok(false),
        };
        let State { fabric, workspaces, tasks, .. } = &mut **state;
        if let Ok(true) = hurried {
            execution.release(fabric, workspaces);
            return Ok(None);
        }
        let task = tasks.add(Some(communicator), Work::Plan(Some(execution)));
        if let Err(error) = hurried {
            state.interrupt_task(task, error);
        }
        // The first round goes out now, even if the caller computes before it waits.
        engine.advance_tasks(state);
        Ok(Some(task))
    }

    #[inline]
    fn plan(&self, communicator: &Communicator, seat: &mut Seat) -> Arc<KeptPlan> {
        let flat = self.signature.kind.spans_both_groups();
        let kept = seat.plans.get(&self.shape, self.in_place, flat);
        kept.unwrap_or_else(|| self.new_plan(communicator, seat))
    }

    #[cold]
    fn new_plan(&self, communicator: &Communicator, seat: &mut Seat) -> Arc<KeptPlan> {
        let flat = self.signature.kind.spans_both_groups();
        let members = communicator.members();
        let (rank, layout) = match flat {
            true => (members.flat_rank(), &members.flat_layout),
            false => (communicator.rank(), &members.layout),
        };
        let tuning = communicator.engine().tuning();
        // Shared slots follow the fixed tree, and the bits must not depend on getting any.
        let forced = tuning.allreduce.is_some() && matches!(self.shape, Shape::Allreduce { .. });
        let reproducible = seat.reproducible || (communicator.suits_slots() && !forced);
        let tuning = Tuning { reproducible, ..*tuning };
        let plan = ripstop_coll::plan(&self.shape, self.in_place, rank, layout, &tuning);
        seat.plans.put((self.shape.clone(), self.in_place, flat), plan)
    }

    pub(crate) fn algorithm(&self, communicator: &Communicator) -> &'static str {
        let state = &mut *communicator.engine().lock();
        let seat = &mut state.seats[communicator.seat()];
        match seat.channel.and_then(|_| Exchange::of(self, communicator)) {
            _ if self.signature.moves_nothing() => "none",
            Some(exchange) => exchange.name(),
            None => self.plan(communicator, seat).plan.algorithm(),
        }
    }
}

/// Runs a plan for a short while, if nothing else needs attention. Says whether it has finished.
#[inline(always)]
fn hurry(execution: &mut Execution, state: &mut Guard<'_, State>) -> Result<bool> {
    for _ in 0..QUICK_POLLS {
        match execution.advance(&mut state.fabric)? {
            Advance::Finished => return Ok(true),
            Advance::NeedsUser => break,
            Advance::Moved | Advance::Blocked => state.unlocked(|| ()),
        }
        if !state.tasks.is_idle() || state.fabric.has_notice() {
            break;
        }
        state.fabric.progress()?;
    }
    Ok(false)
}
