//! The stages of a check, as one rank goes through them.
//!
//! What the ranks find travels through the launcher, since the network is what is being tried.

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use ripstop::raw::Engine;
use ripstop::{Survey, World};
use ripstop_launch::Job;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::file::ReportFile;
use super::hosts::{self, Rank};
use super::report::Report;
use super::{collectives, findings, links};
use crate::outcome::Outcome;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// How long a rank that has failed leaves to rank 0, which may have the same to report.
const DEFERENCE: Duration = Duration::from_secs(3);

struct Check {
    job: &'static Job,
    /// Only rank 0 has it.
    file: Option<ReportFile>,
    report: Mutex<Report>,
}

/// `ignored` is an option that would have chosen the hosts, had no launcher done so.
pub(super) fn take_part(
    output: Option<&Path>,
    timeout: Duration,
    ignored: Option<&OsString>,
) -> Outcome {
    let job = Engine::job().unwrap_or_else(|error| ripstop::abort(1, &error.to_string()));
    let create = || ReportFile::create(output).unwrap_or_else(|why| ripstop::abort(1, &why));
    let file = (job.rank() == 0).then(create);
    let check = Arc::new(Check { job, file, report: Mutex::new(Report::new(job)) });
    if job.rank() == 0 {
        if let Some(option) = ignored.map(|option| option.display()) {
            let notice = format!("ripstop: ignoring {option}, as a launcher has placed the ranks");
            job.report("ignored by the check", &notice);
        }
        let check = Arc::clone(&check);
        thread::Builder::new().spawn(move || {
            thread::sleep(timeout);
            check.give_up(&format!("it has taken {} s (see --timeout)", timeout.as_secs()))
        })?;
    }
    // The world is kept out of the stages, since dropping it waits for the other ranks.
    let mut world = None;
    check.run(&mut world).unwrap_or_else(|error| check.give_up(&error.to_string()));
    world.map(World::finish).transpose()?;
    Ok(ExitCode::from(u8::from(!check.report().problems.is_empty())))
}

impl Check {
    fn run(&self, world: &mut Option<World>) -> Result<()> {
        self.begin("describing the hosts")?;
        Survey::check_settings()?;
        let mut hosts = hosts::group(self.share(&Rank::observe()?)?);
        self.report().hosts.clone_from(&hosts);

        self.begin("opening the network")?;
        let world = &**world.insert(ripstop::init()?);
        let leads = hosts.iter().any(|host| host.ranks[0] == world.rank());
        let found = self.share(&hosts::Found::observe(Engine::route(), leads)?)?;
        hosts.iter_mut().for_each(|host| host.complete(&found));
        self.report().hosts.clone_from(&hosts);

        // The links come first, so that a slow one is named even if the time runs out.
        self.begin("timing the links")?;
        let leaders = world.split(leads.into(), 0)?;
        let timed = if leads { links::time(&leaders)? } else { Vec::new() };
        world.barrier()?;
        let timed = self.share(&timed)?.concat();
        let long_bytes = collectives::long_bytes(&hosts, &timed);
        self.report().links = timed;

        self.begin("checking the collectives")?;
        let outcomes = collectives::check(world, long_bytes)?;
        let mut report = self.report();
        (report.collective_bytes, report.collectives) = (Some(long_bytes), outcomes);
        report.unfinished = None;
        self.publish(&mut report, None)
    }

    /// The file is kept up to date, since another rank's failure may end this one at any moment.
    fn begin(&self, stage: &'static str) -> Result<()> {
        let mut report = self.report();
        report.unfinished = Some(stage);
        let Some(file) = &self.file else { return Ok(()) };
        report.problems = findings::of(&report);
        Ok(file.save(&report)?)
    }

    fn publish(&self, report: &mut Report, failure: Option<&str>) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        report.problems =
            failure.map(String::from).into_iter().chain(findings::of(report)).collect();
        file.save(report)?;
        let (path, host) = (file.path().display(), hosts::own_name());
        let text = format!("{report}\nThe whole report is in {path} on {host}.\n");
        Ok(io::stdout().write_all(text.as_bytes())?)
    }

    fn give_up(&self, why: &str) -> ! {
        let mut report = self.report();
        let stage = report.unfinished.unwrap_or("finishing");
        let (rank, host) = (self.job.rank(), hosts::own_name());
        let message = format!("the check failed while {stage}, at rank {rank} on {host}: {why}");
        if rank != 0 {
            thread::sleep(DEFERENCE);
        }
        // The message matters more than a report that cannot be written.
        let _ = self.publish(&mut report, Some(&message));
        ripstop::abort(1, &message)
    }

    /// Every rank's value, in rank order.
    fn share<T: Serialize + DeserializeOwned>(&self, mine: &T) -> Result<Vec<T>> {
        let all = self.job.allgather(&postcard::to_stdvec(mine)?)?;
        Ok(all.iter().map(|bytes| postcard::from_bytes(bytes)).collect::<postcard::Result<_>>()?)
    }

    fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
