//! `ripstop run`: from a command line to a job.

mod appfile;
mod foreign;
mod job;
mod options;
mod spelling;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

pub(crate) use options::Args;
use options::ProgramArgs;
use spelling::CommandLine;

use crate::outcome::Outcome;

/// Runs the job that `words` describe, for the command called `name`.
pub(crate) fn main(name: &str, words: &[OsString]) -> Outcome {
    let CommandLine { parts, notices } = CommandLine::read(words).unwrap_or_else(|problem| {
        Args::command().bin_name(name).error(ErrorKind::InvalidValue, problem).exit()
    });
    let mut parts = parts.into_iter().map(|part| [vec![name.into()], part].concat());
    let first = Args::parse_from(parts.next().unwrap_or_default());
    let more = parts.map(ProgramArgs::parse_from).collect();
    for notice in notices {
        // The job is worth more than the notice.
        let _ = writeln!(io::stderr(), "ripstop: {notice}");
    }
    start(first, more)
}

/// Runs the job of `args`, with `more` programs after its own.
pub(crate) fn start(args: Args, more: Vec<ProgramArgs>) -> Outcome {
    // Here it is one message, whatever the program does with an error from ripstop.
    ripstop::Survey::check_settings()?;
    Ok(ripstop_launch::run(job::describe(args, more)?)?.into())
}
