//! Starts a call. A short blocking one runs in place, and becomes a task only if it has to wait long.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::thread;

use ripstop_coll::Collective as Shape;
use rustc_hash::FxBuildHasher;

use super::call::Call;
use super::data::{Data, View};
use super::execution::Execution;
use super::in_place::{self, Attempt, Start};
use super::key::{Key, Plain};
use super::repeats::Arguments;
use super::running::{Runner, Running};
use super::schedule::Schedule;
use super::state::Collectives;
use super::turn::SingleTurn;
use crate::arguments::Collective;
use crate::buffer::Stream;
use crate::communicator::{Label, Mode, Size, Ticket};
use crate::operation::UserFunction;
use crate::progress::{Advance, Guard, Progress, TaskId, Worker};
use crate::{Error, Result};

/// How often a blocking call is advanced before it becomes a task: over a network, for as long as a few
/// messages take.
const STEPS: usize = 256;
const CROWDED_STEPS: usize = 16;
/// How often a crowded rank looks for a reply from the network before it gives up its CPU, which it
/// gets back only after all the others have had it.
const CROWDED_LOOKS: usize = 4;

/// What came of looking a call up. It is flat, so that it is returned in registers.
enum Known {
    Finished,
    Begun(TaskId),
    Failed(Error),
    /// It is not in the cache, and nothing has been done.
    No,
}

impl Known {
    #[inline(always)]
    fn or_else(self, begin: impl FnOnce() -> Result<Option<TaskId>>) -> Result<Option<TaskId>> {
        match self {
            Self::Finished => Ok(None),
            Self::Begun(task) => Ok(Some(task)),
            Self::Failed(error) => Err(error),
            Self::No => begin(),
        }
    }
}

/// A user's function or, as `()`, none: then the code for one is left out.
trait Function: Copy {
    fn get(&self) -> Option<&Arc<dyn UserFunction>>;
}

impl Function for () {
    fn get(&self) -> Option<&Arc<dyn UserFunction>> {
        None
    }
}

impl Function for &Arc<dyn UserFunction> {
    fn get(&self) -> Option<&Arc<dyn UserFunction>> {
        Some(self)
    }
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
        let known = match Plain::of(collective, mode) {
            None => Known::No,
            Some(Plain { key, addresses: [send, receive], function, .. }) => match function {
                None => begin_known(on, &key, send, receive, ()),
                Some(function) => begin_known(on, &key, send, receive, function),
            },
        };
        known.or_else(|| begin_new(on, collective, mode))
    }
}

/// Like [`begin`], for a step of a call that messages show under a name of its own. It matches only
/// the steps of calls of the same family.
///
/// # Safety
/// As for [`begin`].
pub(crate) unsafe fn begin_named(
    on: &Arc<Collectives>,
    collective: Collective<'_>,
    mode: Mode,
    shown: &'static str,
    family: &str,
) -> Result<Option<TaskId>> {
    let mut call = Call::new(on, collective, mode)?;
    if call.signature.size != Size::Pairwise && !call.signature.moves_nothing() {
        call.signature.size = Size::Listed(FxBuildHasher.hash_one((family, call.signature.size)));
    }
    call.label = Label::step_of(shown, &call.signature);
    // SAFETY: the caller lends the buffers.
    unsafe { begin_call(on, call, None, None) }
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
    Ok((call.label, asked.unwrap_or(schedule.name)))
}

/// # Safety
/// As for [`begin`].
#[inline(never)]
unsafe fn begin_known(
    on: &Arc<Collectives>,
    key: &Key,
    send: *mut u8,
    receive: *mut u8,
    function: impl Function,
) -> Known {
    let worker = on.worker();
    let mut progress = worker.lock();
    let held = &progress.held;
    let mut cache = on.cache.borrow_mut(held);
    let Some(call) = cache.call(key) else { return Known::No };
    let starts = call.starts([send, receive]);
    // SAFETY: a call with this key has such buffers, which the caller lends.
    let view = unsafe { View::plain(starts, call.reducer.as_ref(), &worker.process.kernels) };
    let admission = match on.enter(held, &call.digest) {
        Ok(admission) => admission,
        Err(error) => return Known::Failed(error),
    };
    let (ticket, calls_user) = (admission.ticket, function.get().is_some());
    let attempt =
        Attempt { schedule: &call.schedule, stamp: ticket.stamp, view: &view, calls_user, worker };
    let start = in_place::attempt(
        attempt,
        held,
        #[inline(always)]
        || admission.record(&call.label),
    );
    drop(cache);
    if start == Start::Finished {
        return Known::Finished;
    }
    // SAFETY: likewise.
    let task = unsafe {
        resume_known(on, &mut progress, (key, starts), function.get(), ticket.number, start)
    };
    task.map_or(Known::Finished, Known::Begun)
}

/// It looks the call up again, so that one which finishes in place keeps nothing for this.
///
/// # Safety
/// As for [`begin`].
#[inline(never)]
unsafe fn resume_known(
    on: &Arc<Collectives>,
    progress: &mut Guard<'_, Progress>,
    (key, starts): (&Key, [*mut u8; 2]),
    function: Option<&Arc<dyn UserFunction>>,
    number: u64,
    start: Start,
) -> Option<TaskId> {
    let mut cache = on.cache.borrow_mut(&progress.held);
    let call = cache.call(key).expect("it has just been found");
    let [input, output] = starts.map(Stream::Contiguous);
    let reducer = function.map(|it| call.bind(it)).or_else(|| call.reducer.clone());
    let call = (call.schedule.clone(), call.digest.ticket(number));
    drop(cache);
    // SAFETY: a call with this key has such buffers, which the caller lends.
    unsafe { execute(on, progress, call, Data { input, output, reducer }, start) }
}

/// # Safety
/// As for [`begin`].
#[inline(never)]
unsafe fn begin_new(
    on: &Arc<Collectives>,
    collective: Collective<'_>,
    mode: Mode,
) -> Result<Option<TaskId>> {
    let arguments = Arguments::of(&collective, mode);
    // SAFETY: the caller lends the buffers.
    unsafe {
        arguments.as_ref().map_or(Known::No, |it| begin_repeat(on, it)).or_else(|| {
            begin_call(on, Call::new(on, collective, mode)?, Plain::of(collective, mode), arguments)
        })
    }
}

/// # Safety
/// As for [`begin`].
#[inline]
unsafe fn begin_repeat(on: &Arc<Collectives>, arguments: &Arguments) -> Known {
    let worker = on.worker();
    let mut progress = worker.lock();
    let cache = on.cache.borrow(&progress.held);
    let Some(call) = cache.repeats.find(arguments) else { return Known::No };
    let admission = match on.enter(&progress.held, &call.digest) {
        Ok(admission) => admission,
        Err(error) => return Known::Failed(error),
    };
    // SAFETY: a call with these arguments has these buffers, which the caller lends.
    let view = unsafe { call.data.view(std::ptr::null_mut(), &worker.process.kernels) };
    let (ticket, schedule) = (admission.ticket, &call.schedule);
    let attempt = Attempt { schedule, stamp: ticket.stamp, view: &view, calls_user: false, worker };
    let start = in_place::attempt(attempt, &progress.held, || admission.record(&call.label));
    if start == Start::Finished {
        return Known::Finished;
    }
    let (call, data) = ((schedule.clone(), ticket), call.data.clone());
    drop(cache);
    // SAFETY: likewise.
    unsafe { execute(on, &mut progress, call, data, start) }.map_or(Known::Finished, Known::Begun)
}

/// Gives a call its number and starts it. If it is `plain`, the next like it will be known; and
/// else, with its `arguments`, the next that has just those.
///
/// # Safety
/// As for [`begin`].
pub(super) unsafe fn begin_call(
    on: &Arc<Collectives>,
    call: Call,
    plain: Option<Plain>,
    arguments: Option<Arguments>,
) -> Result<Option<TaskId>> {
    let mut progress = on.worker().lock();
    let ticket = on.admit(&progress.held, &call.signature, call.label)?;
    if call.signature.moves_nothing() {
        return Ok(None);
    }
    let schedule = on.schedule(&call, &progress.held)?;
    let digest = on.digest(&progress.held, &call.signature);
    let mut cache = on.cache.borrow_mut(&progress.held);
    let is_kept = plain.is_some_and(|plain| cache.keep_call(&plain, &call, digest, &schedule));
    if let Some(arguments) = arguments.filter(|_| !is_kept) {
        cache.repeats.keep(arguments, &call, digest, &schedule);
    }
    drop(cache);
    // SAFETY: the caller lends the buffers.
    Ok(unsafe { launch(on, &mut progress, (&schedule, ticket), &call.data) })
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
) -> Option<TaskId> {
    let worker = on.worker();
    // SAFETY: as the caller says; a single turn needs no scratch.
    let view = unsafe { data.view(std::ptr::null_mut(), &worker.process.kernels) };
    let (stamp, calls_user) = (ticket.stamp, data.calls_user());
    let attempt = Attempt { schedule, stamp, view: &view, calls_user, worker };
    let start = in_place::attempt(attempt, &progress.held, || ());
    if start == Start::Finished {
        return None;
    }
    // SAFETY: as the caller says.
    unsafe { execute(on, progress, (schedule.clone(), ticket), data.clone(), start) }
}

/// # Safety
/// As for [`launch`].
#[inline(always)]
unsafe fn execute(
    on: &Arc<Collectives>,
    progress: &mut Guard<'_, Progress>,
    call: (Arc<Schedule>, Ticket),
    data: Data,
    start: Start,
) -> Option<TaskId> {
    let (is_single_turn, has_posted) = (call.0.single_turn().is_some(), start == Start::Posted);
    // A call that has posted has been waited for already, unless its work needs the lock released.
    let hurries = call.1.stamp.mode() == Mode::Blocking && (!has_posted || data.calls_user());
    // SAFETY: as the caller says.
    let call = unsafe { Running::new(call, data, on.worker(), &progress.held) };
    let task = match is_single_turn {
        true => run(on, progress, SingleTurn::new(call, has_posted), hurries),
        false => run(on, progress, Execution::new(call), hurries),
    };
    if task.is_some() && !has_posted {
        // The first round goes out now, even if the caller computes before it waits.
        on.worker().run_tasks(progress);
    }
    task
}

/// Makes a call a task, unless it `hurries` and finishes soon.
#[inline(always)]
fn run(
    on: &Arc<Collectives>,
    progress: &mut Guard<'_, Progress>,
    mut runner: impl Runner,
    hurries: bool,
) -> Option<TaskId> {
    let hurried = if hurries { hurry(&mut runner, progress, on.worker()) } else { Ok(false) };
    if let Ok(true) = hurried {
        runner.release(progress);
        return None;
    }
    runner.call().owner = Some(on.clone());
    let task = on.spawn(progress, runner.call().ticket.stamp, runner);
    if let Err(error) = hurried {
        progress.tasks.interrupt(task, error);
    }
    Some(task)
}

/// Runs a plan for a short while, if nothing else needs attention. Says whether it has finished.
fn hurry(
    runner: &mut impl Runner,
    progress: &mut Guard<'_, Progress>,
    worker: &Worker,
) -> Result<bool> {
    let crowded = worker.process.crowded;
    for _ in 0..if crowded { CROWDED_STEPS } else { STEPS } {
        match runner.step(progress)? {
            None => break,
            Some(Advance::Finished) => return Ok(true),
            Some(Advance::Work) => progress.unlocked(|| runner.work())?,
            Some(_) if !progress.tasks.is_idle() || progress.fabric.has_notice() => break,
            Some(Advance::Poll { .. } | Advance::Park { .. }) => {
                // A look at the network can cost a system call, which a wait for slots is spared.
                let looks = if crowded { CROWDED_LOOKS } else { 1 };
                let mut has_news = false;
                for _ in 0..if runner.has_transfers() { looks } else { 0 } {
                    has_news = has_news || progress.fabric.progress()?;
                }
                progress.unlocked(|| {
                    if crowded && !has_news {
                        thread::yield_now();
                    }
                });
            }
        }
    }
    Ok(false)
}
