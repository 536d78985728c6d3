//! The three ways to make a collective call.

use crate::Result;
use crate::arguments::Collective;
use crate::collective::{self, Persistent};
use crate::communicator::Mode;
use crate::engine::Communicator;
use crate::observer::Subject;
use crate::request::{Pending, Request};

impl Communicator {
    /// Makes a collective call and waits for it.
    ///
    /// # Safety
    /// See [the module](super).
    #[inline(always)]
    pub unsafe fn run(&self, collective: Collective<'_>) -> Result<()> {
        // A program may loop on collectives that never have to wait.
        self.engine().worker.keep_serving()?;
        if self.engine().observers.inspect_calls() {
            // SAFETY: the buffers are lent until the wait has ended.
            let pending = unsafe { self.start_inspected(collective, Mode::Blocking) }?;
            return self.engine().request(pending).wait().map(drop);
        }
        // SAFETY: the buffers are lent until the wait below has ended.
        match unsafe { collective::begin(&self.inner, collective, Mode::Blocking) }? {
            None => Ok(()),
            Some(task) => self.engine().worker.wait_for_task(task),
        }
    }

    /// Starts a collective call.
    ///
    /// # Safety
    /// See [the module](super).
    #[inline(always)]
    pub unsafe fn start(&self, collective: Collective<'_>) -> Result<Request> {
        self.engine().worker.keep_serving()?;
        if self.engine().observers.inspect_calls() {
            // SAFETY: the buffers are lent until the request completes.
            let pending = unsafe { self.start_inspected(collective, Mode::Nonblocking) }?;
            return Ok(self.engine().request(pending));
        }
        // SAFETY: the buffers are lent until the request completes.
        let task = unsafe { collective::begin(&self.inner, collective, Mode::Nonblocking) }?;
        Ok(self.engine().request(Pending::of_task(task)))
    }

    /// Prepares a collective call to be [started](Request::start) many times. This is itself a
    /// blocking collective; the starts may come in any order.
    ///
    /// # Safety
    /// See [the module](super).
    pub unsafe fn prepare(&self, collective: Collective<'_>) -> Result<Request> {
        let persistent = Persistent::new(&self.inner, collective)?;
        self.engine().persistent(
            // SAFETY: whoever starts the request lends the buffers.
            || unsafe { Subject::collective(&self.inner, collective, Mode::Persistent) },
            // SAFETY: likewise.
            move || unsafe { persistent.start() }.map(Pending::of_task),
        )
    }

    /// The name of the algorithm that this call would use.
    pub fn algorithm(&self, collective: Collective<'_>) -> Result<&'static str> {
        Ok(collective::describe(&self.inner, collective, Mode::Blocking)?.1)
    }

    #[cold]
    unsafe fn start_inspected(&self, collective: Collective<'_>, mode: Mode) -> Result<Pending> {
        // SAFETY: the caller lends the buffers until the request completes.
        unsafe {
            let start = || collective::begin(&self.inner, collective, mode).map(Pending::of_task);
            self.engine().inspect(Subject::collective(&self.inner, collective, mode)?, start)
        }
    }
}
