//! Calls that concern no one communicator.

use std::time::Instant;

use crate::Result;
use crate::engine::Engine;
use crate::request::{self, Completer, Request};
use crate::tools::Queue;

impl Engine {
    /// Which of the job's programs this rank runs, counting from 0.
    pub fn app_number(&self) -> usize {
        self.worker.process.job.app_number()
    }

    /// Whether several threads may be inside ripstop, counting its own progress thread.
    pub fn is_shared(&self) -> bool {
        self.worker.is_shared()
    }

    /// Prints a warning, once for the job however many ranks give it.
    pub fn warn(&self, text: &str) {
        self.worker.process.job.report(text, &format!("ripstop: warning: {text}"));
    }

    /// How many things wait in `queue` at present.
    pub fn length_of(&self, queue: &Queue) -> usize {
        (queue.length)(&self.worker.lock())
    }

    /// Moves whatever can move now, without waiting.
    pub fn progress(&self) -> Result<()> {
        self.worker.poll()
    }

    /// Waits until one of the active requests is complete and gives its position, or `None` at
    /// once if none is active. The request is left for [`Request::wait`] to collect.
    pub fn wait_any<'a>(
        &self,
        requests: impl Iterator<Item = Option<&'a Request>> + Clone,
    ) -> Result<Option<usize>> {
        self.wait_any_in("MPI_Waitany", requests)
    }

    /// [`wait_any`](Self::wait_any), whose time a report gives to `call`.
    pub fn wait_any_in<'a>(
        &self,
        call: &str,
        requests: impl Iterator<Item = Option<&'a Request>> + Clone,
    ) -> Result<Option<usize>> {
        let active = requests.enumerate().filter_map(|(index, request)| {
            Some((index, request.filter(|request| request.is_active())?))
        });
        if active.clone().next().is_none() {
            return Ok(None);
        }
        let began = self.observers.inspect_calls().then(Instant::now);
        let index = request::wait_any(self.worker, active)?;
        if let Some(began) = began {
            self.observers.iter().for_each(|it| it.on_wait_for_any(call, began.elapsed()));
        }
        Ok(Some(index))
    }

    /// Lets [buffered sends](super::SendMode::Buffered) hold up to `bytes` of data between them.
    pub fn allow_buffered(&self, bytes: usize) {
        self.allowance.set_limit(bytes);
    }

    /// Waits until no buffered send holds any data.
    pub fn flush_buffered(&self) -> Result<()> {
        self.start_flush().wait().map(drop)
    }

    /// A request that completes when no buffered send holds any data.
    pub fn start_flush(&self) -> Request {
        Request::new(self.worker, self.allowance.flush())
    }

    /// Under `RIPSTOP_CHECK=on`, warns of objects that the program has not freed. `alive` gives
    /// each kind's name and how many there are.
    pub fn warn_of_leaks(&self, alive: impl FnOnce() -> Vec<(&'static str, usize)>) {
        if self.observers.inspect_calls() {
            let alive = alive();
            self.observers.iter().for_each(|it| it.on_leaks(&alive));
        }
    }
}

impl Request {
    /// A request that the caller completes, as MPI's generalized requests are.
    pub fn external(engine: &Engine) -> (Self, Completer) {
        Self::with_completer(engine.worker)
    }
}
