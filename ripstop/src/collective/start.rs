//! Starts a call. A short blocking one runs in place, and becomes a task only if it has to wait long.

use std::sync::Arc;
use std::thread;

use ripstop_coll::Collective as Shape;

use super::call::Call;
use super::data::{Data, View};
use super::execution::{Execution, LONG_WORK};
use super::host::Slots;
use super::key::{Key, Plain};
use super::schedule::Schedule;
use super::stage::Arrivals;
use super::state::Collectives;
use crate::Result;
use crate::arguments::Collective;
use crate::buffer::Stream;
use crate::communicator::{Label, Mode, Stamp, Ticket};
use crate::progress::{Advance, Guard, Held, Progress, Task, TaskId, Worker};

/// How often a blocking call of one turn looks for its posts: a few microseconds, which covers
/// ranks that arrive together.
const LOOKS: usize = 1024;

/// Where ranks outnumber CPUs it yields between looks instead, so each costs the others' turns.
const CROWDED_LOOKS: usize = 4;

/// How often any other blocking call is advanced in place: over a network, for as long as a few
/// messages take.
const STEPS: usize = 256;
const CROWDED_STEPS: usize = 16;

/// How far a call has got with nothing but its schedule.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Start {
    Nothing,
    Posted,
    Finished,
}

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
        let known =
            Plain::of(collective, mode).and_then(|it| begin_known(on, &it.key, it.addresses));
        known.unwrap_or_else(|| begin_new(on, collective, mode))
    }
}

/// Checks a call, and gives its label and the name of the algorithm that it would use.
pub(crate) fn describe(
    on: &Collectives,
    collective: Collective<'_>,
    mode: Mode,
) -> Result<(Label, &'static str)> {
    let call = Call::new(on, collective, mode)?;
    if call.signature.moves_nothing() {
        return Ok((call.label, "none"));
    }
    let schedule = on.schedule(&call, &on.worker().lock().held)?;
    let asked =
        on.process().tuning.allreduce.filter(|_| matches!(call.shape, Shape::Allreduce { .. }));
    let asked = asked.map(|it| it.name()).filter(|&name| name == schedule.plan.algorithm());
    Ok((call.label, asked.unwrap_or(schedule.plan.description())))
}

/// `None`, with nothing done, unless a call with this key is in the cache.
///
/// # Safety
/// As for [`begin`].
#[inline(never)]
unsafe fn begin_known(
    on: &Arc<Collectives>,
    key: &Key,
    addresses: [*mut u8; 2],
) -> Option<Result<Option<TaskId>>> {
    let worker = on.worker();
    let mut progress = worker.lock();
    let held = &progress.held;
    let mut cache = on.cache.borrow_mut(held);
    let call = cache.call(key)?;
    let ticket = match on.admit(held, &call.signature, call.label) {
        Ok(ticket) => ticket,
        Err(error) => return Some(Err(error)),
    };
    let (starts, mode) = (call.starts(addresses), call.signature.mode);
    // SAFETY: a call with this key has such buffers, which the caller lends.
    let view = unsafe { View::plain(starts, call.reducer.as_ref(), &worker.process.kernels) };
    let start = try_in_place(&call.schedule, &view, (ticket.stamp, mode), worker, held);
    if start == Start::Finished {
        return Some(Ok(None));
    }
    let [input, output] = starts.map(Stream::Contiguous);
    let (schedule, data) =
        (call.schedule.clone(), Data { input, output, reducer: call.reducer.clone() });
    drop(cache);
    // SAFETY: likewise.
    Some(Ok(unsafe { execute(on, &mut progress, (schedule, ticket), data, mode, start) }))
}

/// # Safety
/// As for [`begin`].
#[inline(never)]
unsafe fn begin_new(
    on: &Arc<Collectives>,
    collective: Collective<'_>,
    mode: Mode,
) -> Result<Option<TaskId>> {
    // SAFETY: the caller lends the buffers.
    unsafe { begin_call(on, Call::new(on, collective, mode)?, Plain::of(collective, mode)) }
}

/// Gives a call its number and starts it. If it is `plain`, the next like it will be known.
///
/// # Safety
/// As for [`begin`].
pub(super) unsafe fn begin_call(
    on: &Arc<Collectives>,
    call: Call,
    plain: Option<Plain>,
) -> Result<Option<TaskId>> {
    let mut progress = on.worker().lock();
    let ticket = on.admit(&progress.held, &call.signature, call.label)?;
    if call.signature.moves_nothing() {
        return Ok(None);
    }
    let schedule = on.schedule(&call, &progress.held)?;
    if let Some(plain) = plain {
        on.cache.borrow_mut(&progress.held).keep_call(&plain, &call, &schedule);
    }
    // SAFETY: the caller lends the buffers.
    Ok(unsafe { launch(on, &mut progress, (&schedule, ticket), &call.data, call.signature.mode) })
}

/// Starts a call that has its ticket.
///
/// # Safety
/// `data` is that of the call which the schedule was made for, and is lent until the task is
/// collected.
pub(super) unsafe fn launch(
    on: &Arc<Collectives>,
    progress: &mut Guard<'_, Progress>,
    (schedule, ticket): (&Arc<Schedule>, Ticket),
    data: &Data,
    mode: Mode,
) -> Option<TaskId> {
    let worker = on.worker();
    // SAFETY: as the caller says; a single turn needs no scratch.
    let view = unsafe { data.view(std::ptr::null_mut(), &worker.process.kernels) };
    let start = match data.calls_user() {
        true => Start::Nothing,
        false => try_in_place(schedule, &view, (ticket.stamp, mode), worker, &progress.held),
    };
    if start == Start::Finished {
        return None;
    }
    // SAFETY: as the caller says.
    unsafe { execute(on, progress, (schedule.clone(), ticket), data.clone(), mode, start) }
}

/// Tries a schedule of one turn from start to end. Whatever is wrong is left for an execution to
/// find again, so that there is one way to fail.
#[inline(always)]
fn try_in_place(
    schedule: &Schedule,
    view: &View,
    (stamp, mode): (Stamp, Mode),
    worker: &Worker,
    held: &Held,
) -> Start {
    let Some((stage, team)) = schedule.single_turn() else { return Start::Nothing };
    let (crowded, is_shared) = (worker.process.crowded, worker.is_shared());
    let Slots { pool, reading } = &mut *team.slots.borrow_mut(held);
    if (is_shared && stage.work + stage.posted_bytes() > LONG_WORK)
        || !team.queue.borrow(held).is_empty()
        || !matches!(stage.post((pool, team.id), 0, view, stamp), Ok(true))
    {
        return Start::Nothing;
    }
    let mut looks = match (mode, crowded) {
        (Mode::Blocking, false) => LOOKS,
        // The lock is held here, and no other thread must be kept waiting for it.
        (Mode::Blocking, true) if !is_shared => CROWDED_LOOKS,
        _ => 1,
    };
    let slots = pool.team(team.id);
    let turn = slots.finished();
    stage.prefetch(slots);
    while stage.arrivals(slots, stamp) != Arrivals::All {
        looks -= 1;
        if looks == 0 {
            return Start::Posted;
        } else if crowded {
            thread::yield_now();
        }
    }
    let is_located = matches!(stage.locate((pool, team.id), reading), Ok(Ok(())));
    // SAFETY: the posts have just been located.
    if !is_located || unsafe { stage.read(0, view, reading) }.is_err() {
        return Start::Posted;
    }
    pool.finish_turn(team.id);
    if schedule.hears_whole_host {
        pool.team(team.id).heard_from_all(turn);
    }
    Start::Finished
}

/// # Safety
/// As for [`launch`].
#[inline(never)]
unsafe fn execute(
    on: &Arc<Collectives>,
    progress: &mut Guard<'_, Progress>,
    call: (Arc<Schedule>, Ticket),
    data: Data,
    mode: Mode,
    start: Start,
) -> Option<TaskId> {
    let (worker, stamp, has_posted) = (on.worker(), call.1.stamp, start == Start::Posted);
    // SAFETY: as the caller says.
    let mut execution = unsafe { Execution::new(call, data, has_posted, worker, &progress.held) };
    let hurried = match mode {
        Mode::Blocking if !has_posted => hurry(&mut execution, progress, worker),
        _ => Ok(false),
    };
    if let Ok(true) = hurried {
        execution.release(progress);
        return None;
    }
    execution.owner = Some(on.clone());
    let task = on.spawn(progress, stamp, execution);
    if let Err(error) = hurried {
        progress.tasks.interrupt(task, error);
    }
    if !has_posted {
        // The first round goes out now, even if the caller computes before it waits.
        worker.run_tasks(progress);
    }
    Some(task)
}

/// Runs a plan for a short while, if nothing else needs attention. Says whether it has finished.
fn hurry(
    execution: &mut Execution,
    progress: &mut Guard<'_, Progress>,
    worker: &Worker,
) -> Result<bool> {
    let crowded = worker.process.crowded;
    for _ in 0..if crowded { CROWDED_STEPS } else { STEPS } {
        let mut moved = match execution.step(progress)? {
            None => break,
            Some(Advance::Finished) => return Ok(true),
            Some(Advance::Work) => progress.unlocked(|| execution.work()).map(|()| true)?,
            // A step goes on until it is blocked.
            Some(Advance::Poll { .. } | Advance::Park { .. }) => false,
        };
        if !progress.tasks.is_idle() || progress.fabric.has_notice() {
            break;
        }
        // Looking at the network can cost a system call, which a rank that waits on slots is spared.
        if execution.transfers().next().is_some() {
            moved |= progress.fabric.progress()?;
        }
        progress.unlocked(|| {
            if crowded && !moved {
                thread::yield_now();
            }
        });
    }
    Ok(false)
}
