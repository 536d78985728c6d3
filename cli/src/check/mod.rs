//! `ripstop check`: starts a job of itself on a cluster, and is otherwise one of that job's ranks.

mod collectives;
mod file;
mod findings;
mod hosts;
mod links;
mod rank;
mod report;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use ripstop_launch::Job;

use crate::outcome::Outcome;
use crate::run;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A file of hosts; under a launcher, the job is used as it is [default: the allocation]
    #[arg(short = 'f', long, value_name = "FILE")]
    hostfile: Option<OsString>,
    /// Hosts and their slots, as in a,b:4
    #[arg(short = 'H', long, value_name = "LIST", conflicts_with = "hostfile")]
    host: Option<OsString>,
    /// Ranks on each host, whatever its slots
    #[arg(short = 'N', long, value_name = "N")]
    ranks_per_host: Option<OsString>,
    /// The remote shell and its options [default: the batch system's own command, or ssh]
    #[arg(long, value_name = "COMMAND")]
    rsh: Option<OsString>,
    /// A new file for the report [default: ripstop-check.json, or the first free name like it]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Give up after this many seconds, and report how far the check has got
    #[arg(long, value_name = "SECONDS", default_value_t = 55)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
}

impl Args {
    pub(crate) fn run(self) -> Outcome {
        let options = [
            ("--hostfile", self.hostfile),
            ("--host", self.host),
            ("--ranks-per-host", self.ranks_per_host),
            ("--rsh", self.rsh),
        ];
        let given = options.into_iter().filter_map(|(name, value)| Some([name.into(), value?]));
        let mut words: Vec<OsString> = given.flatten().collect();
        if Job::has_launcher() {
            let timeout = Duration::from_secs(self.timeout);
            return rank::take_part(self.output.as_deref(), timeout, words.first());
        }
        words.extend(["--".into(), env::current_exe()?.into(), "check".into()]);
        words.push(format!("--timeout={}", self.timeout).into());
        words.extend(
            self.output
                .map(|path| OsString::from_iter(["--output=".into(), path.into_os_string()])),
        );
        run::main("ripstop check", &words)
    }
}
