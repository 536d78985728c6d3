//! The builders of a job and of its programs.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::hosts::Hosts;
use super::policy::{BindTo, MapBy};

/// A job to [`run`](crate::run).
#[derive(Clone, Debug)]
#[must_use]
pub struct Launch {
    pub(crate) programs: Vec<Program>,
    pub(crate) environment: Vec<(OsString, OsString)>,
    pub(crate) hosts: Option<Hosts>,
    pub(crate) map_by: MapBy,
    pub(crate) bind_to: Option<BindTo>,
    pub(crate) remote_shell: Vec<OsString>,
    pub(crate) host_timeout: Duration,
    pub(crate) preload: Option<PathBuf>,
    pub(crate) survive: bool,
    pub(crate) tag_output: bool,
}

impl Launch {
    /// A job of `ranks` copies of `program` on this host.
    pub fn new(
        program: impl Into<OsString>,
        arguments: impl IntoIterator<Item: Into<OsString>>,
        ranks: usize,
    ) -> Self {
        Self::of(Program::new(program, arguments).ranks(ranks))
    }

    /// A job whose first ranks run `program`.
    pub fn of(program: Program) -> Self {
        Self {
            programs: vec![program],
            environment: Vec::new(),
            hosts: None,
            map_by: MapBy::default(),
            bind_to: None,
            remote_shell: vec!["ssh".into()],
            host_timeout: Duration::from_secs(10),
            preload: None,
            survive: false,
            tag_output: false,
        }
    }

    /// Adds ranks that run another program.
    pub fn and(mut self, program: Program) -> Self {
        self.programs.push(program);
        self
    }

    /// Sets a variable for every rank, on top of the launcher's own environment.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Runs on these hosts. Each remote one needs this executable at the same path, and the
    /// executable must answer [`AGENT_FLAG`](crate::AGENT_FLAG).
    pub fn hosts(self, hosts: Hosts) -> Self {
        Self { hosts: Some(hosts), ..self }
    }

    /// Chooses how ranks are mapped to hosts and cores.
    pub fn map_by(self, map_by: MapBy) -> Self {
        Self { map_by, ..self }
    }

    /// Chooses what ranks are bound to. Without this they get cores of their own if all fit.
    pub fn bind_to(self, bind_to: BindTo) -> Self {
        Self { bind_to: Some(bind_to), ..self }
    }

    /// Replaces `ssh`. The words are followed by a host's name and one command for a shell there.
    pub fn remote_shell(self, words: impl IntoIterator<Item: Into<OsString>>) -> Self {
        Self { remote_shell: words.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets how long a host may be silent before it counts as dead, in place of 10 seconds.
    /// A login gets three times as long.
    pub fn host_timeout(self, host_timeout: Duration) -> Self {
        Self { host_timeout, ..self }
    }

    /// Makes the MPI libraries in `folder` win over those that the programs were linked with.
    pub fn preload(self, folder: impl Into<PathBuf>) -> Self {
        Self { preload: Some(folder.into()), ..self }
    }

    /// Keeps the job going when ranks die, and tells the living.
    pub fn survive(self) -> Self {
        Self { survive: true, ..self }
    }

    /// Starts each line of output with its rank.
    pub fn tag_output(self) -> Self {
        Self { tag_output: true, ..self }
    }
}

/// One of a job's programs, and the ranks that run it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Program {
    pub(crate) path: OsString,
    pub(crate) arguments: Vec<OsString>,
    pub(crate) ranks: Option<usize>,
    pub(crate) environment: Vec<(OsString, OsString)>,
    pub(crate) directory: Option<PathBuf>,
    pub(crate) hosts: Option<Hosts>,
}

impl Program {
    /// A program with one rank for each free slot. A bare name is sought in `PATH`, and then in
    /// the working directory.
    pub fn new(
        path: impl Into<OsString>,
        arguments: impl IntoIterator<Item: Into<OsString>>,
    ) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        Self {
            path: path.into(),
            arguments,
            ranks: None,
            environment: Vec::new(),
            directory: None,
            hosts: None,
        }
    }

    /// Sets the number of its ranks.
    pub fn ranks(self, ranks: usize) -> Self {
        Self { ranks: Some(ranks), ..self }
    }

    /// Sets a variable for its ranks alone.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Sets the working directory of its ranks, which is otherwise the launcher's.
    pub fn directory(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    /// Runs its ranks on these hosts instead of the job's.
    pub fn hosts(self, hosts: Hosts) -> Self {
        Self { hosts: Some(hosts), ..self }
    }
}
