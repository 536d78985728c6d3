//! The `ripstop` command. Called `mpiexec` or `mpirun`, it is `ripstop run`.

#![forbid(unsafe_code)]

mod bench;
mod check;
mod info;
mod outcome;
mod reference;
mod run;
mod simulate;

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::{env, iter};

use clap::{CommandFactory, Parser};

use outcome::Outcome;

/// Fast collectives and MPI that explain instead of hanging
#[derive(Parser)]
#[command(name = "ripstop", version)]
enum Command {
    /// Start a job (also called as mpiexec or mpirun)
    Run(Box<run::Args>),
    /// Measure collectives and messages, or compare saved runs
    Bench(Box<bench::Args>),
    /// Try a cluster: its hosts, every collective and the links, with a report to keep
    Check(check::Args),
    /// Show this host's hardware, the libfabric providers found and every setting
    Info,
    /// Predict each algorithm's time on a cluster, by running its plans on a model
    Simulate(simulate::Args),
    /// Print a shell's completion script
    Completions(reference::Completions),
    /// Write the manual pages into a folder
    Manpages(reference::Manpages),
}

fn main() -> ExitCode {
    dispatch(env::args_os().collect()).unwrap_or_else(|error| {
        if is_closed_pipe(&*error) {
            return ExitCode::SUCCESS;
        }
        // There is nowhere else to complain to.
        let _ = writeln!(io::stderr(), "ripstop: {error}");
        ExitCode::FAILURE
    })
}

/// A reader that has had enough, such as `head`, is no failure.
fn is_closed_pipe(error: &(dyn Error + 'static)) -> bool {
    let mut causes = iter::successors(Some(error), |&error| error.source());
    causes.any(|cause| {
        cause.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
    })
}

fn dispatch(words: Vec<OsString>) -> Outcome {
    let name = words.first().and_then(|path| Path::new(path).file_stem()?.to_str());
    match (name, words.get(1).and_then(|word| word.to_str())) {
        (_, Some(ripstop_launch::AGENT_FLAG)) => {
            ripstop_launch::serve_as_agent()?;
            return Ok(ExitCode::SUCCESS);
        }
        (_, Some(ripstop_launch::SPAWN_FLAG)) => {
            ripstop_launch::serve_spawned_job()?;
            return Ok(ExitCode::SUCCESS);
        }
        (_, Some(ripstop_launch::STAND_IN_FLAG)) => {
            ripstop::init()?.finish()?;
            return Ok(ExitCode::SUCCESS);
        }
        // These take spellings and separators that must be rewritten before they are parsed.
        (Some(name @ ("mpiexec" | "mpirun")), _) => return run::main(name, &words[1..]),
        (_, Some("run")) => return run::main("ripstop run", &words[2..]),
        _ => {}
    }
    match Command::parse_from(words) {
        Command::Run(args) => run::start(*args, Vec::new()),
        Command::Check(args) => args.run(),
        Command::Info => info::show(),
        Command::Bench(args) => args.run(),
        Command::Simulate(args) => args.run(),
        Command::Completions(args) => args.print(Command::command()),
        Command::Manpages(args) => args.write(Command::command()),
    }
}
