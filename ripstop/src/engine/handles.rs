//! The two handles on which [`raw`](crate::raw) offers its calls.

use std::sync::{Arc, OnceLock};

use crate::Result;
use crate::collective::{Collectives, Resources};
use crate::counter::Counters;
use crate::dynamic::Dynamic;
use crate::message::Allowance;
use crate::observer::{Observers, Subject};
use crate::progress::Worker;
use crate::recovery::Recovery;
use crate::request::{Pending, Request};
use crate::window::Windows;

/// This process's part in a job. It lives until the process exits.
pub struct Engine {
    pub(crate) worker: &'static Worker,
    pub(crate) resources: &'static Resources,
    pub(crate) allowance: Allowance,
    pub(crate) recovery: Recovery,
    pub(crate) windows: Windows,
    pub(crate) counters: Counters,
    pub(crate) dynamic: Dynamic,
    pub(crate) observers: Observers,
    /// All ranks, and this one alone. They are made before the engine is handed out.
    pub(super) predefined: OnceLock<[Communicator; 2]>,
}

/// A communicator for untyped calls. Clones are the same communicator, which lives until the last
/// clone and the last call on it have gone.
#[derive(Clone)]
pub struct Communicator {
    engine: &'static Engine,
    pub(crate) inner: Arc<Collectives>,
}

impl Engine {
    /// All ranks of the job.
    #[inline]
    pub fn world(&self) -> &Communicator {
        &self.predefined.wait()[0]
    }

    /// This rank by itself.
    #[inline]
    pub fn alone(&self) -> &Communicator {
        &self.predefined.wait()[1]
    }

    pub(crate) fn handle(&'static self, inner: Arc<Collectives>) -> Communicator {
        Communicator { engine: self, inner }
    }

    #[inline]
    pub(crate) fn request(&self, pending: Pending) -> Request {
        Request::new(self.worker, pending)
    }

    /// Starts a call that the observers see. Callers make the request, so that on their usual
    /// path it stays in registers.
    pub(crate) fn inspect(
        &self,
        subject: Subject,
        start: impl FnOnce() -> Result<Pending>,
    ) -> Result<Pending> {
        self.observers.inspect(self.worker, subject, start)
    }

    /// A request that calls `start` each time it is started, in the observers' sight if they ask.
    pub(crate) fn persistent(
        &'static self,
        subject: impl FnOnce() -> Result<Subject>,
        start: impl Fn() -> Result<Pending> + Send + 'static,
    ) -> Result<Request> {
        let Self { worker, observers, .. } = self;
        if !observers.inspect_calls() {
            return Ok(Request::persistent(worker, start));
        }
        let subject = subject()?;
        Ok(Request::persistent(worker, move || observers.inspect(worker, subject.clone(), &start)))
    }
}

impl Communicator {
    /// The engine that it runs on.
    #[inline]
    pub fn engine(&self) -> &'static Engine {
        self.engine
    }
}
