//! What each host's agent is told to run.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::path;

use super::ending::Ending;
use super::input::needs_forwarding;
use super::step::SRUN_VARIABLES;
use crate::error::{Attempt, Error};
use crate::request::{HostRanks, Launch, Program};
use crate::wire::{Assignment, Invocation, variable};

/// Variables that describe the launcher's own host or login, and would be false on another.
const HOST_VARIABLES: [&str; 7] = [
    "HOST",
    "HOSTNAME",
    "DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "KRB5CCNAME",
    "SLURMD_NODENAME",
];
const HOST_PREFIXES: [&str; 2] = ["SSH_", "XDG_SESSION_"];

/// How the launcher's variables reach a remote host.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Environment {
    #[default]
    Sent,
    /// It brings them itself, and sets some for each host, such as those that name its GPUs.
    FromSrun,
}

pub(super) fn assign(
    launch: &Launch,
    host: &HostRanks,
    job_size: usize,
    source: Environment,
) -> Result<Assignment, Error> {
    let programs = launch.programs.iter().map(|program| invoke(launch, program, host, source));
    let libraries = launch.libraries.as_ref().map(path::absolute).transpose();
    let mut binding = launch.binding();
    if !host.pins.is_empty() {
        binding.pins = host.pins.clone();
    }
    Ok(Assignment {
        job_size,
        ranks: host.ranks.clone(),
        programs: programs.collect::<Result<_, _>>()?,
        binding,
        survives: launch.survive,
        report_bindings: launch.report_bindings,
        grace: Ending::Request.grace(launch.grace),
        libraries: libraries.to("find ripstop's libraries")?.map(Into::into),
        preload: launch.preload,
        readers: launch.readers,
        forwards_input: needs_forwarding(launch.readers, host),
        merges_output: launch.output.merges,
        debugged_rank: launch.debugged_rank,
        on_terminal: io::stdout().is_terminal(),
        host_timeout: (!host.is_local).then_some(launch.host_timeout),
    })
}

fn invoke(
    launch: &Launch,
    program: &Program,
    host: &HostRanks,
    source: Environment,
) -> Result<Invocation, Error> {
    // An agent on this host has the launcher's environment and directory already.
    let mut environment: Vec<(OsString, OsString)> = Vec::new();
    let mut directory = program.directory.as_ref().map(path::absolute);
    let mut unset = program.unset.clone();
    if !host.is_local {
        let is_wanted =
            |name: &OsString| program.inherits_environment && !program.unset.contains(name);
        let replaced = SRUN_VARIABLES.map(|(name, _)| OsString::from(name));
        let is_sent = |name: &OsString| match source {
            Environment::Sent => travels(name),
            Environment::FromSrun => replaced.contains(name),
        };
        environment.extend(env::vars_os().filter(|(name, _)| is_sent(name) && is_wanted(name)));
        if source == Environment::FromSrun {
            unset.extend(replaced);
        }
        directory.get_or_insert_with(env::current_dir);
    }
    environment.extend(launch.environment.iter().chain(&program.environment).cloned());
    let host_timeout = launch.host_timeout.as_millis().to_string();
    environment.push((variable::HOST_TIMEOUT.into(), host_timeout.into()));
    environment.push((variable::PARENT.into(), launch.parent_port.clone().into()));
    Ok(Invocation {
        program: program.path.clone(),
        arguments: program.arguments.clone(),
        inherits_environment: program.inherits_environment,
        unset,
        environment,
        search_path: program.search_path.clone(),
        directory: directory.transpose().to("find the working directory")?.map(Into::into),
    })
}

fn travels(name: &OsStr) -> bool {
    !HOST_VARIABLES.iter().any(|own| name == *own)
        && !HOST_PREFIXES.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
}
