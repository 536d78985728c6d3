//! `RIPSTOP_REPORT`: counts every call, and has rank 0 report at the end.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use super::counters::Counters;
use super::report;
use crate::Result;
use crate::observer::{Observer, OnCompletion, Subject};
use crate::process::Process;
use crate::progress::Listener;
use crate::settings::Format;
use crate::threads::lock;

pub(super) struct Profile {
    process: &'static Process,
    format: Format,
    counters: Mutex<Counters>,
}

impl Profile {
    pub(super) fn new(process: &'static Process, format: Format) -> Self {
        Self { process, format, counters: Mutex::default() }
    }

    fn counters(&self) -> MutexGuard<'_, Counters> {
        lock(&self.counters)
    }
}

impl Listener for Profile {}

impl Observer for Profile {
    fn inspects_calls(&self) -> bool {
        true
    }

    fn on_call(&'static self, _: &Subject) -> Result<Option<OnCompletion>> {
        Ok(Some(Box::new(|subject, status, time| {
            self.counters().add(subject, status, time);
            Ok(())
        })))
    }

    fn on_wait_for_any(&self, call: &str, time: Duration) {
        self.counters().add_wait_for_any(call, time);
    }

    fn on_finish(&self) -> Result<()> {
        let mine = self.counters().summary();
        if let Some(all) = self.process.share(&mine)?.filter(|_| self.process.rank() == 0) {
            self.process.job.report("report", &report::publish(&all, &self.format));
        }
        Ok(())
    }
}
