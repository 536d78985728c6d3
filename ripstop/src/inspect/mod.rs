//! The observers that look at each call: `RIPSTOP_CHECK`, `RIPSTOP_REPORT` and Valgrind.

mod checks;
mod counters;
mod profile;
mod report;
mod valgrind;

use checks::Checks;
use profile::Profile;
use valgrind::Memcheck;

use crate::observer::Observer;
use crate::process::Process;
use crate::settings::Settings;

/// Those that are in use.
pub(crate) fn observers(settings: &Settings, process: &'static Process) -> Vec<Box<dyn Observer>> {
    // Memcheck comes first, so that it knows what was received before another reads it.
    let all: [Option<Box<dyn Observer>>; 3] = [
        Memcheck::detect().map(|it| Box::new(it) as _),
        settings.check.then(|| Box::new(Checks::new(process)) as _),
        settings.report.clone().map(|format| Box::new(Profile::new(process, format)) as _),
    ];
    all.into_iter().flatten().collect()
}
