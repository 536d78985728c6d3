//! The one loop in which every call waits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use ripstop_fabric::{Backoff, Fabric};
use ripstop_launch::Event;

use super::listener::Listener;
use super::lock::{Guard, Held, Lock};
use super::notice::Incoming;
use super::scheduler::TaskId;
use super::state::{Advance, Need, Progress, Storage};
use super::ticker::Ticker;
use crate::process::Process;
use crate::{Error, ErrorKind, Result, threads};

/// How long the progress thread sleeps while nothing is in flight.
const IDLE_NAP: Duration = Duration::from_millis(1);

/// A process's progress engine. It lives until the process exits.
pub(crate) struct Worker {
    pub(crate) process: Process,
    ticker: Ticker,
    listeners: OnceLock<Vec<&'static dyn Listener>>,
    progress: Lock<Progress>,
    /// How many things other ranks may make requests about at any time. It is only a hint.
    served: AtomicIsize,
}

/// A waiting thread's own state.
struct Waiter {
    /// The latest tick that it has seen.
    tick: u32,
    /// Its serial among the long waits, once it is one.
    serial: Option<u64>,
}

/// Starting, and the lock.
impl Worker {
    /// # Safety
    /// No two threads use it at once until both have seen [`allow_threads`](Self::allow_threads)
    /// return.
    pub(crate) unsafe fn new(process: Process, fabric: Fabric) -> Self {
        let progress = Progress::new(fabric, Held::take().expect("a process has one worker"));
        // SAFETY: the caller's promise is the same.
        let progress = unsafe { Lock::new(progress) };
        Self {
            process,
            ticker: Ticker::default(),
            listeners: OnceLock::new(),
            served: 0.into(),
            progress,
        }
    }

    /// Starts the clock. The listeners hear of each event in their order here.
    pub(crate) fn start(&'static self, listeners: Vec<&'static dyn Listener>) -> Result<()> {
        self.listeners.get_or_init(|| listeners);
        self.ticker.start(self.process.job)
    }

    /// Starts the thread that moves nonblocking calls while the program computes.
    pub(crate) fn start_thread(&'static self) -> Result<()> {
        self.allow_threads();
        threads::spawn("ripstop-progress", || self.run_in_background())
    }

    pub(crate) fn allow_threads(&self) {
        self.progress.engage();
    }

    /// Whether other threads may want the lock.
    #[inline]
    pub(crate) fn is_shared(&self) -> bool {
        self.progress.is_engaged()
    }

    #[inline]
    pub(crate) fn lock(&self) -> Guard<'_, Progress> {
        self.progress.lock()
    }
}

/// Waiting.
impl Worker {
    /// Moves whatever can move now, without waiting.
    pub(crate) fn poll(&self) -> Result<()> {
        if !self.pass()? && self.process.crowded {
            // The caller is probably polling, for a rank that needs this CPU.
            thread::yield_now();
        }
        Ok(())
    }

    /// Makes one pass if other ranks may be waiting for this one to serve them.
    #[inline(always)]
    pub(crate) fn keep_serving(&self) -> Result<()> {
        if self.has_served() { self.pass().map(drop) } else { Ok(()) }
    }

    /// Counts more, or fewer, things that the [server](Progress::server) offers to other ranks.
    pub(crate) fn count_served(&self, change: isize) {
        self.served.fetch_add(change, Relaxed);
    }

    #[inline(always)]
    fn has_served(&self) -> bool {
        self.served.load(Relaxed) > 0
    }

    /// Says whether anything moved.
    #[inline(never)]
    fn pass(&self) -> Result<bool> {
        let mut progress = self.lock();
        let moved = self.step(&mut progress)?;
        self.attend_if_due(&mut progress);
        Ok(moved)
    }

    /// Drives all pending work until `ready` gives a value. If that takes long, `need` says why.
    #[inline]
    pub(crate) fn wait<T>(
        &self,
        need: impl Fn() -> Need,
        ready: impl FnMut(&mut Progress) -> Option<T>,
    ) -> Result<T> {
        self.wait_with(need, ready, |_| ())
    }

    /// [`wait`](Self::wait), which between passes tells `meanwhile` the tick, with the lock released.
    #[inline(always)]
    pub(crate) fn wait_with<T>(
        &self,
        need: impl Fn() -> Need,
        mut ready: impl FnMut(&mut Progress) -> Option<T>,
        mut meanwhile: impl FnMut(u32),
    ) -> Result<T> {
        let mut progress = self.lock();
        let mut backoff = Backoff::new(self.process.crowded);
        let mut moved = true;
        let mut waiter = Waiter { tick: progress.tick, serial: None };
        let result = loop {
            if let Some(value) = ready(&mut progress) {
                break Ok(value);
            }
            if !backoff.is_spinning() && progress.fabric.needs_driving() {
                backoff.stay_awake();
            }
            progress.unlocked(|| {
                meanwhile(waiter.tick);
                if moved { backoff.reset() } else { backoff.pause() }
            });
            match self.step_in_wait(&mut progress, &mut waiter, &need) {
                Ok(any) => moved = any,
                Err(error) => break Err(error),
            }
        };
        if let Some(serial) = waiter.serial {
            progress.waits.end(serial);
        }
        result
    }

    /// Waits for a task and collects it. Its buffers are free afterwards, whatever the result.
    pub(crate) fn wait_for_task(&self, task: TaskId) -> Result<()> {
        let collected = self.wait(|| Need::Task(task), |progress| progress.tasks.collect(task));
        let (mut storage, result) = collected.unwrap_or_else(|error| self.cut_short(task, &error));
        // It may hold the last reference to a communicator or a user's function.
        storage.clear();
        self.lock().recycle(storage);
        result
    }

    /// Waits in the launcher's barrier, still serving the other ranks. The inner result is the
    /// fabric's, whose failure must not keep this rank from leaving with the rest.
    pub(crate) fn wait_for_all_to_finish(&self) -> Result<Result<()>> {
        let (mut waiter, mut served) = (Waiter { tick: self.lock().tick, serial: None }, Ok(true));
        let barrier = self.process.job.barrier(&mut || {
            if served.is_ok() {
                served = self.step_in_wait(&mut self.lock(), &mut waiter, &|| Need::Finish);
            }
        });
        if let Some(serial) = waiter.serial {
            self.lock().waits.end(serial);
        }
        Ok(barrier.map(|()| served.map(drop))?)
    }

    /// Fails a task and collects it, with no help from the fabric.
    #[cold]
    fn cut_short(&self, task: TaskId, error: &Error) -> (Box<dyn Storage>, Result<()>) {
        let mut progress = self.lock();
        progress.tasks.fail(task, error);
        loop {
            self.run_tasks(&mut progress);
            if let Some(collected) = progress.tasks.collect(task) {
                return collected;
            }
            // Another thread is doing its work.
            progress.unlocked(thread::yield_now);
        }
    }

    #[inline(always)]
    fn step_in_wait(
        &self,
        progress: &mut Guard<'_, Progress>,
        waiter: &mut Waiter,
        need: &dyn Fn() -> Need,
    ) -> Result<bool> {
        let moved = self.step(progress)?;
        if self.is_due(progress, waiter.tick) {
            self.attend_in_wait(progress, waiter, need)?;
        }
        Ok(moved)
    }

    fn run_in_background(&self) {
        // It shares the rank's core, so it never spins.
        let mut backoff = Backoff::new(true);
        loop {
            let mut progress = self.lock();
            // A failed fabric fails the program's own next wait too.
            let Ok(moved) = self.step(&mut progress) else { return };
            // A waiting thread can also say where in the program it is.
            if progress.waits.long.is_empty() {
                self.attend_if_due(&mut progress);
            }
            let is_idle =
                progress.tasks.is_idle() && !progress.fabric.has_transfers() && !self.has_served();
            drop(progress);
            if !moved && !is_idle {
                backoff.pause();
                continue;
            }
            backoff.reset();
            if !moved {
                thread::sleep(IDLE_NAP);
            }
        }
    }
}

/// One pass. Each of these says whether anything moved.
impl Worker {
    #[inline]
    fn step(&self, progress: &mut Guard<'_, Progress>) -> Result<bool> {
        let mut moved = progress.fabric.progress()?;
        if let Some(server) = progress.server {
            moved |= server.serve(progress);
        }
        Ok(if progress.tasks.is_idle() { moved } else { self.run_tasks(progress) | moved })
    }

    /// Advances the tasks that are new, woken or polling, and any that those wake.
    pub(crate) fn run_tasks(&self, progress: &mut Guard<'_, Progress>) -> bool {
        progress.tasks.begin_pass();
        while let Some(token) = progress.fabric.next_completion() {
            progress.tasks.wake(TaskId(token));
        }
        let mut moved = false;
        while let Some((id, storage)) = progress.tasks.next() {
            moved |= self.run_task(progress, id, storage);
        }
        moved
    }

    fn run_task(
        &self,
        progress: &mut Guard<'_, Progress>,
        id: TaskId,
        mut storage: Box<dyn Storage>,
    ) -> bool {
        let (task, mut has_worked) = (storage.task_mut(), false);
        while progress.tasks.failure(id).is_none() {
            let advance = match progress.tasks.dispute(id) {
                None => contain(|| task.advance(progress, id)),
                Some(_) => Ok(Advance::Park { moved: false }),
            };
            let outcome = match advance {
                Ok(Advance::Poll { moved }) => {
                    progress.tasks.poll(id, storage);
                    return moved | has_worked;
                }
                Ok(Advance::Park { moved }) => {
                    progress.tasks.park(id, storage);
                    return moved | has_worked;
                }
                Ok(Advance::Finished) => break,
                Ok(Advance::Work) => progress.unlocked(|| contain(|| task.work())),
                Err(error) => Err(error),
            };
            has_worked = true;
            outcome.unwrap_or_else(|error| progress.tasks.interrupt(id, error));
        }
        task.release(progress);
        progress.tasks.finish(id, storage);
        if let Some(error) = progress.tasks.failure(id).cloned() {
            let origin = progress.tasks.origin(id);
            self.listeners().for_each(|it| it.on_task_failure(progress, origin, &error));
        }
        true
    }
}

/// Turns a task's panic into its failure: the thread that runs it may be waiting for another.
#[inline]
fn contain<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|_| Err(Error::new(ErrorKind::Job, "ripstop panicked; please report it")))
}

/// What is rare: news from the launcher, notices, and the passing of time. It is seen to after a
/// step, so that what listeners report has not been overtaken by what has arrived.
impl Worker {
    /// Whether the launcher has told of a job rank's death. It needs neither the lock nor a pass.
    pub(crate) fn has_heard_of_death(&self, rank: usize) -> bool {
        self.ticker.has_heard_of_death(rank)
    }

    /// Takes in the death of a job rank. `cause` is worded to follow "rank 3".
    pub(crate) fn declare_dead(&self, progress: &mut Progress, rank: usize, cause: &str) {
        if progress.failures.lives(rank) {
            let title = self.process.roster.title(rank);
            let error = Error::new(ErrorKind::RankFailed, format_args!("{title} {cause}"));
            progress.fabric.fail_peer(rank);
            progress.failures.note_death(rank, error.clone());
            self.listeners().for_each(|it| it.on_death(progress, rank, &error));
        }
    }

    #[inline]
    fn is_due(&self, progress: &Progress, seen: u32) -> bool {
        (self.ticker.now() != seen) | progress.fabric.has_notice()
    }

    #[inline]
    fn attend_if_due(&self, progress: &mut Progress) {
        if self.is_due(progress, progress.tick) {
            self.attend(progress);
        }
    }

    /// Fails if a listener has found the wait hopeless.
    #[cold]
    fn attend_in_wait(
        &self,
        progress: &mut Progress,
        waiter: &mut Waiter,
        need: &dyn Fn() -> Need,
    ) -> Result<()> {
        let serial = *waiter.serial.get_or_insert_with(|| progress.waits.begin(need()));
        self.attend(progress);
        waiter.tick = progress.tick;
        progress.waits.take_failure(serial).map_or(Ok(()), Err)
    }

    #[cold]
    fn attend(&self, progress: &mut Progress) {
        progress.tick = self.ticker.now();
        while let Some(event) = self.ticker.next_event() {
            match event {
                Event::Failed { rank, cause } => self.declare_dead(progress, rank, &cause),
                Event::Relayed { from, bytes } => self.deliver(progress, Incoming { from, bytes }),
                Event::ShowCalls => {
                    let calls = self.listeners().find_map(|it| it.describe_calls(progress));
                    self.ticker.show(self.process.job, calls.as_deref().unwrap_or("is in a call"));
                }
            }
        }
        while let Some((from, bytes)) = progress.fabric.next_notice() {
            self.deliver(progress, Incoming { from, bytes });
        }
        progress.tasks.expire_disputes(self.listeners().any(|it| it.explains_mismatches()));
        self.listeners().for_each(|it| it.on_tick(progress));
    }

    fn deliver(&self, progress: &mut Progress, notice: Incoming) {
        self.listeners().for_each(|it| it.on_notice(progress, &notice));
    }

    fn listeners(&self) -> impl Iterator<Item = &dyn Listener> {
        self.listeners.get().into_iter().flatten().copied()
    }
}
