//! Progress, and the one loop in which every call waits.

use std::thread;
use std::time::Duration;

use ripstop_fabric::Backoff;

use super::{Engine, Guard, State, TaskId};
use crate::watch::{Need, Waiter};
use crate::{Error, ErrorKind, Result};

/// How long the progress thread sleeps while nothing is in flight.
const IDLE_NAP: Duration = Duration::from_millis(1);

impl Engine {
    /// Moves whatever can move now, without waiting.
    pub fn progress(&self) -> Result<()> {
        let mut state = self.lock();
        let moved = self.step(&mut state)?;
        self.watch_polling(&mut state);
        drop(state);
        if self.crowded && !moved {
            // The caller is probably polling, for a rank that needs this CPU.
            thread::yield_now();
        }
        Ok(())
    }

    /// Drives all pending work until `ready` gives a value. If that takes long, `need` says why.
    #[inline(always)]
    pub(crate) fn wait<T>(
        &self,
        need: impl Fn() -> Need,
        mut ready: impl FnMut(&mut State) -> Option<T>,
    ) -> Result<T> {
        let mut state = self.lock();
        let mut backoff = Backoff::new(self.crowded);
        let mut moved = true;
        let mut waiter = state.watch.begin_wait();
        let result = loop {
            if let Some(value) = ready(&mut state) {
                break Ok(value);
            }
            state.unlocked(|| if moved { backoff.reset() } else { backoff.pause() });
            match self.step_in_wait(&mut state, &mut waiter, &need) {
                Ok(any) => moved = any,
                Err(error) => break Err(error),
            }
        };
        state.watch.end_wait(&waiter);
        result
    }

    /// Waits in the launcher's barrier, still serving the other ranks. The inner result is the
    /// fabric's, whose failure must not keep this rank from leaving with the rest.
    pub(super) fn wait_for_all_to_finish(&self) -> Result<Result<()>> {
        let (mut waiter, mut progress) = (self.lock().watch.begin_wait(), Ok(true));
        let barrier = self.job.barrier(&mut || {
            if progress.is_ok() {
                progress = self.step_in_wait(&mut self.lock(), &mut waiter, || Need::Finish);
            }
        });
        self.lock().watch.end_wait(&waiter);
        Ok(barrier.map(|()| progress.map(drop))?)
    }

    #[inline(always)]
    fn step_in_wait(
        &self,
        state: &mut Guard<'_, State>,
        waiter: &mut Waiter,
        need: impl FnOnce() -> Need,
    ) -> Result<bool> {
        let moved = self.step(state)?;
        self.watch_waiting(state, waiter, need).map(|()| moved)
    }

    /// Waits for a task and collects it. Its buffers are free afterwards, whatever the result.
    pub(crate) fn wait_for_task(&self, task: TaskId) -> Result<()> {
        let waited =
            self.wait(|| Need::Task(task), |state| state.tasks.is_finished(task).then_some(()));
        let mut state = self.lock();
        if let Err(error) = waited {
            // Another thread may be inside the task's user function.
            while !state.fail_task(task, &error) {
                state.unlocked(thread::yield_now);
            }
        }
        let task = state.tasks.collect(task);
        // It may hold the last reference to a communicator or a closure.
        drop(state);
        task.into_result()
    }

    /// One pass over the fabric and the tasks. Says whether anything moved.
    #[inline(always)]
    fn step(&self, state: &mut Guard<'_, State>) -> Result<bool> {
        let moved = state.fabric.progress()?;
        Ok(if state.tasks.is_idle() { moved } else { self.advance_tasks(state) | moved })
    }

    /// Starts the thread that moves nonblocking calls while the program computes.
    pub(super) fn start_progress_thread(&'static self) -> Result<()> {
        let run = move || {
            // It shares the rank's core, so it never spins.
            let mut backoff = Backoff::new(true);
            loop {
                let mut state = self.lock();
                // A failed fabric fails the program's own next wait too.
                let Ok(moved) = self.step(&mut state) else { return };
                // A waiting thread can also say where in the program it is.
                if !state.watch.has_vigil() {
                    self.watch_polling(&mut state);
                }
                let idle = state.tasks.is_idle();
                drop(state);
                if !moved && !idle {
                    backoff.pause();
                    continue;
                }
                backoff.reset();
                if !moved {
                    thread::sleep(IDLE_NAP);
                }
            }
        };
        self.state.engage();
        match thread::Builder::new().name("ripstop-progress".into()).spawn(run) {
            Ok(_) => Ok(()),
            Err(cause) => Err(Error::new(
                ErrorKind::Job,
                format_args!("cannot start the thread for RIPSTOP_PROGRESS=thread: {cause}"),
            )),
        }
    }
}
