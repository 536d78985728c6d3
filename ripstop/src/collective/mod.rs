//! From a collective call to work in flight: shared slots where they apply, or else a plan.

mod call;
mod execution;
mod persistent;
mod plans;
mod quick;
pub(crate) mod setup;
mod state;

use std::sync::Arc;

use ripstop_coll::{Collective as Shape, Tuning};

pub(crate) use call::Call;
use execution::{Execution, Route};
pub(crate) use persistent::Persistent;
use plans::KeptPlan;
pub(crate) use state::{Collectives, Offer, Reservation, Resources, Slots};

use crate::Result;
use crate::arguments::Collective;
use crate::board::Exchange;
use crate::communicator::{Label, Mode, Ticket};
use crate::progress::{Advance, Guard, Held, Progress, Task, TaskId};

/// How often a blocking call polls for its messages before it becomes a task: over a network, as
/// long as a few of them take.
const QUICK_POLLS: usize = 256;

/// Checks a call and starts it. `None` if it has finished already.
///
/// # Safety
/// Its buffers are lent until the task is collected.
#[inline(always)]
pub(crate) unsafe fn begin(
    on: &Arc<Collectives>,
    collective: Collective<'_>,
    mode: Mode,
) -> Result<Option<TaskId>> {
    // SAFETY: the caller lends the buffers.
    unsafe {
        match quick::begin(on, collective, mode) {
            Some(task) => Ok(task),
            None => begin_any(on, collective, mode),
        }
    }
}

#[inline(never)]
unsafe fn begin_any(
    on: &Arc<Collectives>,
    collective: Collective<'_>,
    mode: Mode,
) -> Result<Option<TaskId>> {
    // SAFETY: the caller lends the buffers.
    unsafe { Call::new(on, collective, mode)?.begin(on) }
}

/// Checks a call, and gives its label and the name of the algorithm that it would use.
pub(crate) fn describe(
    on: &Collectives,
    collective: Collective<'_>,
    mode: Mode,
) -> Result<(Label, &'static str)> {
    let call = Call::new(on, collective, mode)?;
    let held = &on.worker().lock().held;
    let channel = on.own.borrow(held).channel;
    let algorithm = match channel.and_then(|_| Exchange::of(&call, on)) {
        _ if call.signature.moves_nothing() => "none",
        Some(exchange) => exchange.name(),
        None => call.plan(on, held).plan.algorithm(),
    };
    Ok((call.label, algorithm))
}

impl Call {
    /// Gives the call its number and starts it.
    unsafe fn begin(self, on: &Arc<Collectives>) -> Result<Option<TaskId>> {
        let mut progress = on.worker().lock();
        let ticket = on.admit(&progress.held, &self.signature, self.label)?;
        let channel = on.own.borrow(&progress.held).channel;
        // SAFETY: the caller lends the buffers.
        unsafe { self.launch(on, &mut progress, ticket, channel) }
    }

    /// Starts the call under a ticket that it has been given before.
    unsafe fn resume(
        self,
        on: &Arc<Collectives>,
        ticket: Ticket,
        channel: Option<usize>,
    ) -> Result<Option<TaskId>> {
        let mut progress = on.worker().lock();
        on.state(&progress.held).check()?;
        // SAFETY: the caller lends the buffers.
        unsafe { self.launch(on, &mut progress, ticket, channel) }
    }

    #[inline(always)]
    unsafe fn launch(
        self,
        on: &Arc<Collectives>,
        progress: &mut Guard<'_, Progress>,
        ticket: Ticket,
        channel: Option<usize>,
    ) -> Result<Option<TaskId>> {
        if self.signature.moves_nothing() {
            return Ok(None);
        }
        // SAFETY: the caller lends the buffers.
        unsafe {
            if let Some(channel) = channel
                && let Some(exchange) = Exchange::of(&self, on)
            {
                let mode = self.signature.mode;
                return Ok(exchange.begin(on, progress, channel, ticket.stamp, mode));
            }
            self.launch_plan(on, progress, ticket)
        }
    }

    #[inline(always)]
    unsafe fn launch_plan(
        self,
        on: &Arc<Collectives>,
        progress: &mut Guard<'_, Progress>,
        ticket: Ticket,
    ) -> Result<Option<TaskId>> {
        let (held, members, mode) = (&progress.held, &on.members, self.signature.mode);
        let plan = self.plan(on, held);
        let route = Route {
            everyone: members.everyone.clone(),
            directory: on.state(held).directory()?.clone(),
            me: members.flat_rank(),
            first: if self.signature.kind.spans_both_groups() { 0 } else { members.first_local },
            ticket,
        };
        // SAFETY: the caller lends the buffers.
        let mut execution = unsafe { Execution::new(self, plan, route, on.resources, held) };
        let hurried = match mode {
            Mode::Blocking if !on.process().crowded => hurry(&mut execution, progress),
            _ => Ok(false),
        };
        if let Ok(true) = hurried {
            execution.release(progress);
            return Ok(None);
        }
        execution.owner = Some(on.clone());
        let task = on.spawn(progress, ticket.stamp, execution);
        if let Err(error) = hurried {
            progress.tasks.interrupt(task, error);
        }
        // The first round goes out now, even if the caller computes before it waits.
        on.worker().run_tasks(progress);
        Ok(Some(task))
    }

    #[inline]
    fn plan(&self, on: &Collectives, held: &Held) -> Arc<KeptPlan> {
        let flat = self.signature.kind.spans_both_groups();
        let kept = on.own.borrow(held).plans.get(&self.shape, self.in_place, flat);
        kept.unwrap_or_else(|| self.new_plan(on, held))
    }

    #[cold]
    fn new_plan(&self, on: &Collectives, held: &Held) -> Arc<KeptPlan> {
        let flat = self.signature.kind.spans_both_groups();
        let (rank, layout) = match flat {
            true => (on.members.flat_rank(), &on.members.flat_layout),
            false => (on.rank(), &on.members.layout),
        };
        let tuning = &on.process().tuning;
        // Shared slots follow the fixed tree, and the bits must not depend on getting any.
        let forced = tuning.allreduce.is_some() && matches!(self.shape, Shape::Allreduce { .. });
        let reproducible = on.state(held).reproducible || (on.team.is_some() && !forced);
        let tuning = Tuning { reproducible, ..*tuning };
        let plan = ripstop_coll::plan(&self.shape, self.in_place, rank, layout, &tuning);
        on.own.borrow_mut(held).plans.put((self.shape.clone(), self.in_place, flat), plan)
    }
}

/// Runs a plan for a short while, if nothing else needs attention. Says whether it has finished.
#[inline(always)]
fn hurry(execution: &mut Execution, progress: &mut Guard<'_, Progress>) -> Result<bool> {
    for _ in 0..QUICK_POLLS {
        match execution.step(&mut progress.fabric)? {
            Advance::Finished => return Ok(true),
            Advance::Work => break,
            Advance::Poll { .. } | Advance::Park { .. } => progress.unlocked(|| ()),
        }
        if !progress.tasks.is_idle() || progress.fabric.has_notice() {
            break;
        }
        progress.fabric.progress()?;
    }
    Ok(false)
}
