//! The one interface through which diagnosis, counters and checks see the engine.
//!
//! Nothing below names an observer, and the engine runs with none. While none
//! [inspects calls](Observer::inspects_calls), a call pays for one test of that.

mod subject;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub(crate) use subject::{Access, Kind, Subject};

use crate::Result;
use crate::communicator::Difference;
use crate::progress::{Listener, Worker};
use crate::request::{Pending, Request, Status};

/// As a [`Listener`] it hears of rare events, and may then read all that is in flight.
#[expect(unused_variables, reason = "an observer ignores what it does not override")]
pub(crate) trait Observer: Listener {
    /// Whether it wants to see every call, which slows them all.
    fn inspects_calls(&self) -> bool {
        false
    }

    /// A call is about to start. An error refuses it.
    fn on_call(&'static self, subject: &Subject) -> Result<Option<OnCompletion>> {
        Ok(None)
    }

    /// A collective goes on although another rank's call is not the same. The lock may be held.
    fn on_difference(&self, difference: Difference) {}

    /// A wait for any of several requests took this long, which belongs to none of them.
    fn on_wait_for_any(&self, call: &str, time: Duration) {}

    /// The program is finishing with so many objects of each kind still alive.
    fn on_leaks(&self, alive: &[(&str, usize)]) {}

    /// All ranks call this after the last barrier.
    fn on_finish(&self) -> Result<()> {
        Ok(())
    }

    /// This rank is about to end the job with a message, which may be reworded.
    fn on_abort(&self, message: String) -> String {
        message
    }
}

/// What to do when a call has succeeded, given the time that starting and waiting for it took. The
/// buffers are still lent. An error fails the call.
pub(crate) type OnCompletion = Box<dyn FnOnce(&Subject, &Status, Duration) -> Result<()> + Send>;

/// While any lives, the observers see each call.
pub(crate) struct Inspection(());

/// It publishes nothing: a call that races with a change is seen or not.
static INSPECTIONS: AtomicUsize = AtomicUsize::new(0);

impl Inspection {
    pub(crate) fn begin() -> Self {
        INSPECTIONS.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Inspection {
    fn drop(&mut self) {
        INSPECTIONS.fetch_sub(1, Relaxed);
    }
}

/// The observers of a process, which hear of each event in their order.
pub(crate) struct Observers {
    all: Vec<&'static dyn Observer>,
    _inspection: Option<Inspection>,
}

impl Observers {
    pub(crate) fn new(all: Vec<Box<dyn Observer>>) -> Self {
        let all = Vec::from_iter(all.into_iter().map(|it| &*Box::leak(it)));
        Self { _inspection: all.iter().any(|it| it.inspects_calls()).then(Inspection::begin), all }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &'static dyn Observer> {
        self.all.iter().copied()
    }

    /// Whether calls must go through [`inspect`](Self::inspect).
    #[inline]
    pub(crate) fn inspect_calls(&self) -> bool {
        INSPECTIONS.load(Relaxed) > 0
    }

    /// Shows the observers the call that `start` starts, now and when it has been waited for.
    #[cold]
    pub(crate) fn inspect(
        &self,
        worker: &'static Worker,
        subject: Subject,
        start: impl FnOnce() -> Result<Pending>,
    ) -> Result<Pending> {
        let sequels = self.iter().map(|it| it.on_call(&subject)).collect::<Result<Vec<_>>>()?;
        let began = Instant::now();
        let request = Request::new(worker, start()?);
        let to_start = began.elapsed();
        Ok(request.wrap(move |request, waited| {
            let began = Instant::now();
            let status = request.wait()?;
            let time = to_start + waited + began.elapsed();
            sequels.into_iter().flatten().try_for_each(|sequel| sequel(&subject, &status, time))?;
            Ok(status)
        }))
    }
}
