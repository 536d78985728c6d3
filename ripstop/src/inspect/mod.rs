//! Looks at each call before and after it runs, for `RIPSTOP_CHECK`, `RIPSTOP_REPORT` and Valgrind.
//!
//! With none of those in use, a call pays for one test of [`Engine::inspects`].

mod checks;
mod counters;
mod report;
mod subject;
mod valgrind;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use checks::{Lease, Loans};
use counters::Counters;
pub(crate) use report::Format;
pub(crate) use subject::Subject;

use crate::Result;
use crate::engine::Engine;
use crate::raw::{Pending, Request, Status};
use crate::settings::Settings;

/// Which inspections are on, and what they have gathered.
pub(crate) struct Inspector {
    loans: Option<Mutex<Loans>>,
    counters: Option<(Format, Mutex<Counters>)>,
    under_valgrind: bool,
}

/// The inspection of one call in flight.
pub(crate) struct Inspection {
    inspector: &'static Inspector,
    subject: Subject,
    lease: Option<Lease>,
    /// What it took to start.
    time: Duration,
}

impl Inspector {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            loans: settings.check.then(Mutex::default),
            counters: settings.report.clone().map(|format| (format, Mutex::default())),
            under_valgrind: valgrind::is_running(),
        }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.loans.is_some() || self.counters.is_some() || self.under_valgrind
    }

    /// Counts a wait for any of several requests, whose time belongs to none of them.
    #[cold]
    pub(crate) fn count_wait_for_any(&self, began: Instant) {
        if let Some((_, counters)) = &self.counters {
            lock(counters).add_wait_for_any(began.elapsed());
        }
    }
}

impl Engine {
    /// Inspects the call that `start` starts, now and when its request is waited for.
    ///
    /// # Safety
    /// The subject's buffers are lent until then.
    #[cold]
    pub(crate) unsafe fn inspect(
        &'static self,
        subject: Subject,
        start: impl FnOnce() -> Result<Request>,
    ) -> Result<Pending> {
        let inspector = self.inspector();
        // SAFETY: the caller lends the buffers.
        let lease = unsafe {
            if inspector.under_valgrind {
                valgrind::check(&subject);
            }
            inspector.loans.as_ref().map(|loans| Lease::take(loans, &subject)).transpose()?
        };
        let began = Instant::now();
        let request = start()?;
        let inspection = Inspection { inspector, subject, lease, time: began.elapsed() };
        Ok(Pending::Inspected(Box::new((request, inspection))))
    }

    /// Under `RIPSTOP_CHECK=on`, warns of objects that the program has not freed. `alive` gives
    /// each kind's name and how many there are.
    pub fn warn_of_leaks(&self, alive: impl FnOnce() -> Vec<(&'static str, usize)>) {
        if self.inspector().loans.is_some() {
            self.warn_of("never freed", alive().into_iter());
        }
    }

    /// What the inspections have to say at the end. All ranks call it, after a barrier.
    pub(crate) fn conclude_inspections(&self) -> Result<()> {
        let Inspector { loans, counters, .. } = self.inspector();
        if let Some(loans) = loans {
            let unreturned = lock(loans).unreturned();
            self.warn_of("never waited for", unreturned.iter().map(|(it, n)| (it.as_str(), *n)));
        }
        let Some((format, counters)) = counters else { return Ok(()) };
        let mine = lock(counters).summary();
        if let Some(all) = self.share(&mine)?.filter(|_| self.job_rank() == 0) {
            self.job().report("report", &report::publish(&all, format));
        }
        Ok(())
    }

    /// Ranks that have the same to say share one warning.
    fn warn_of<'a>(&self, neglect: &str, counts: impl Iterator<Item = (&'a str, usize)>) {
        let counts = counts.filter(|(_, count)| *count > 0);
        let list = Vec::from_iter(counts.map(|(name, count)| format!("{count} x {name}")));
        if !list.is_empty() {
            let (rank, leak) = (self.job_rank(), format!("{neglect} {}", list.join(", ")));
            self.job().report(&leak, &format!("ripstop: warning: leak: rank {rank} {leak}"));
        }
    }
}

impl Inspection {
    /// Waits for the call's request, and ends the inspection.
    pub(crate) fn wait(self, request: &mut Request) -> Result<Status> {
        let Self { inspector, subject, lease, time } = self;
        let began = Instant::now();
        let status = request.wait()?;
        if let Some((_, counters)) = &inspector.counters {
            lock(counters).add(&subject, &status, time + began.elapsed());
        }
        // SAFETY: the buffers are lent until this wait returns.
        unsafe {
            if inspector.under_valgrind {
                valgrind::mark_received(&subject, &status);
            }
            lease.map_or(Ok(()), |lease| lease.end(&subject))?;
        }
        Ok(status)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
