//! `ripstop run`: from a command line to a job.

mod options;
mod spelling;

use std::env;
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::Parser;
use ripstop_launch::{Hosts, Launch, Program};

pub(crate) use options::Args;
use options::ProgramArgs;

use crate::outcome::Outcome;

/// Runs the job that `words` describe, for the command called `name`.
pub(crate) fn main(name: &str, words: &[OsString]) -> Outcome {
    let mut parts =
        spelling::split(words).into_iter().map(|part| [vec![name.into()], part].concat());
    let first = Args::parse_from(parts.next().unwrap_or_default());
    start(first, parts.map(ProgramArgs::parse_from).collect())
}

/// Runs the job of `args`, with `more` programs after its own.
pub(crate) fn start(args: Args, more: Vec<ProgramArgs>) -> Outcome {
    // Here it is one message, whatever the program does with an error from ripstop.
    ripstop::Survey::check_settings()?;
    let Args { program: mut first, job } = args;
    // Before the first program, these hold for the later ones too.
    let mut exports = std::mem::take(&mut first.export);
    let hosts = match hosts_of(&first)? {
        None => Hosts::allocated()?,
        given => given,
    };
    (first.host, first.hostfile) = (Vec::new(), None);
    let directory = first.wdir.clone();

    let mut launch = Launch::of(program(first)?);
    for mut args in more {
        exports.append(&mut args.export);
        args.wdir = args.wdir.or(directory.clone());
        launch = launch.and(program(args)?);
    }
    for (name, value) in exports.iter().filter_map(|setting| assignment(setting)) {
        launch = launch.env(name, value);
    }
    let mut map_by = job.map_by.unwrap_or_default();
    if let Some(ranks) = job.ranks_per_host {
        map_by = map_by.ranks_per_host(ranks);
    }
    if let Some(cores) = job.cores_per_rank {
        map_by = map_by.cores_per_rank(cores);
    }
    launch = launch.map_by(map_by);
    if let Some(hosts) = hosts {
        launch = launch.hosts(hosts);
    }
    if let Some(bind_to) = job.bind_to {
        launch = launch.bind_to(bind_to);
    }
    if let Some(command) = job.rsh {
        let words =
            shlex::split(&command).ok_or("--rsh has a quotation mark that is never closed")?;
        launch = launch.remote_shell(words);
    }
    if let Some(timeout) = job.host_timeout {
        launch = launch.host_timeout(timeout);
    }
    if job.preload {
        launch = launch.preload(installed_libraries()?);
    }
    if job.survive {
        launch = launch.survive();
    }
    if job.tag_output {
        launch = launch.tag_output();
    }
    if !job.mca.is_empty() {
        eprintln!(
            "ripstop: ignoring --mca, which tunes Open MPI; `ripstop info` lists ripstop's settings"
        );
    }
    Ok(ripstop_launch::run(launch)?.into())
}

fn program(args: ProgramArgs) -> Result<Program, Box<dyn Error>> {
    let (path, arguments) = args.command.split_first().ok_or("no program is named")?;
    let mut program = Program::new(path, arguments);
    if let Some(ranks) = args.ranks {
        program = program.ranks(ranks.get());
    }
    if let Some(hosts) = hosts_of(&args)? {
        program = program.hosts(hosts);
    }
    if let Some(directory) = args.wdir {
        program = program.directory(directory);
    }
    for (name, value) in args.env.iter().filter_map(|setting| assignment(setting)) {
        program = program.env(name, value);
    }
    Ok(program)
}

fn hosts_of(args: &ProgramArgs) -> Result<Option<Hosts>, ripstop_launch::Error> {
    let listed = || (!args.host.is_empty()).then(|| args.host.iter().cloned().collect());
    Ok(args.hostfile.as_deref().map(Hosts::read).transpose()?.or_else(listed))
}

/// Splits `NAME=VALUE`. A bare name has the launcher's own value, if there is one.
fn assignment(setting: &OsStr) -> Option<(&OsStr, OsString)> {
    let mut parts = setting.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    let name = parts.next()?;
    Some((name, parts.next().map(OsStr::to_owned).or_else(|| env::var_os(name))?))
}

/// The `lib` beside this executable's `bin`, wherever the installation has been moved.
fn installed_libraries() -> Result<PathBuf, Box<dyn Error>> {
    let executable = env::current_exe()?;
    Ok(executable.ancestors().nth(2).unwrap_or(Path::new("/")).join("lib"))
}
