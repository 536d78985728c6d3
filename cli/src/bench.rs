//! `ripstop bench`: starts a job of itself if asked to, and is otherwise one of a job's ranks.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ripstop::Communicator;
use ripstop_bench::{Compare, Error, Options, measure_link};
use ripstop_launch::{Job, Launch};

use crate::outcome::Outcome;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(arg_required_else_help = true, disable_help_subcommand = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    other: Option<Other>,
    #[command(flatten)]
    start: Start,
    #[command(flatten)]
    benchmark: Option<Options>,
}

#[derive(clap::Subcommand)]
enum Other {
    /// Set saved runs, or OSU's output, side by side
    Compare(Compare),
    /// Measure latency, gap and bandwidth, and print the value for RIPSTOP_LINK
    Link(Start),
}

#[derive(clap::Args)]
struct Start {
    /// Start this many ranks here; under a launcher, the job is used as it is [default: 2]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    ranks: Option<u32>,
    // A launcher forwards only whole lines, so a rank draws its progress bar on the terminal
    // itself. The table goes the same way, to stay in step with the bar.
    #[arg(long, hide = true)]
    stdout_terminal: Option<PathBuf>,
    #[arg(long, hide = true)]
    stderr_terminal: Option<PathBuf>,
}

impl Args {
    pub(crate) fn run(self) -> Outcome {
        match (self.other, self.benchmark) {
            (Some(Other::Compare(compare)), _) => {
                compare.run(io::stdout())?;
                Ok(ExitCode::SUCCESS)
            }
            (Some(Other::Link(start)), _) if Job::has_launcher() => start.be_a_rank(measure_link),
            (Some(Other::Link(start)), _) => start.launch(),
            (None, None) => Err("name a benchmark, as in `ripstop bench allreduce -n 2`".into()),
            (None, Some(options)) if Job::has_launcher() => {
                self.start.be_a_rank(|world| options.run(world))
            }
            (None, Some(options)) => {
                options.check()?;
                self.start.launch()
            }
        }
    }
}

impl Start {
    fn launch(&self) -> Outcome {
        ripstop::Survey::check_settings()?;
        let mut words: Vec<OsString> = env::args_os().skip(1).collect();
        let terminals = [terminal(io::stdout()), terminal(io::stderr())];
        for (flag, path) in ["--stdout-terminal", "--stderr-terminal"].into_iter().zip(terminals) {
            words.extend(path.into_iter().flat_map(|path| [flag.into(), path.into()]));
        }
        let launch = Launch::new(env::current_exe()?, words, self.ranks.unwrap_or(2) as usize);
        Ok(ripstop_launch::run(launch)?.into())
    }

    fn be_a_rank(&self, work: impl FnOnce(&Communicator) -> Result<(), Error>) -> Outcome {
        if let Some(path) = &self.stdout_terminal {
            rustix::stdio::dup2_stdout(open(path)?)?;
        }
        if let Some(path) = &self.stderr_terminal {
            rustix::stdio::dup2_stderr(open(path)?)?;
        }
        // An abort is printed once, however many ranks meet the error.
        let fail = |cause: &dyn std::fmt::Display| -> ! { ripstop::abort(1, &cause.to_string()) };
        let world = ripstop::init().unwrap_or_else(|error| fail(&error));
        if let Some(asked) = self.ranks.filter(|&asked| asked as usize != world.size()) {
            let size = world.size();
            fail(&format!(
                "-n asks for {asked} ranks, but the launcher started {size}; leave -n out"
            ));
        }
        work(&world).unwrap_or_else(|error| fail(&error));
        world.finish()?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The terminal that `stream` is, if another process could open it.
fn terminal(stream: impl IsTerminal + AsRawFd) -> Option<PathBuf> {
    let path = fs::read_link(format!("/proc/self/fd/{}", stream.as_raw_fd())).ok()?;
    // `/dev/tty` would be another terminal, or none, in a rank's own session.
    (stream.is_terminal() && path != Path::new("/dev/tty") && open(&path).is_ok()).then_some(path)
}

fn open(terminal: &Path) -> io::Result<File> {
    File::options().write(true).open(terminal)
}
