//! The builders of a job and of its programs.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::hosts::Hosts;
use super::load::Load;
use super::pin::CpuMap;
use super::policy::{BindTo, Binding, MapBy, RankBy};
use super::streams::{Output, Readers};

/// A job to [`run`](crate::run).
#[derive(Clone, Debug)]
#[must_use]
pub struct Launch {
    pub(crate) programs: Vec<Program>,
    pub(crate) environment: Vec<(OsString, OsString)>,
    pub(crate) hosts: Option<Hosts>,
    pub(crate) map_by: MapBy,
    pub(crate) rank_by: Option<RankBy>,
    pub(crate) bind_to: Option<BindTo>,
    pub(crate) cpu_map: CpuMap,
    pub(crate) report_bindings: bool,
    pub(crate) remote_shell: Option<Vec<OsString>>,
    pub(crate) fan_out: usize,
    pub(crate) host_timeout: Duration,
    pub(crate) timeout: Option<Duration>,
    pub(crate) grace: Option<Duration>,
    pub(crate) libraries: Option<PathBuf>,
    pub(crate) preload: bool,
    pub(crate) survive: bool,
    pub(crate) readers: Readers,
    pub(crate) output: Output,
    pub(crate) debugged_rank: Option<usize>,
    pub(crate) universe_size: Option<usize>,
    /// Empty unless the job is spawned.
    pub(crate) parent_port: String,
    /// The slots that the rest of its family has taken.
    pub(crate) load: Load,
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
            rank_by: None,
            bind_to: None,
            cpu_map: CpuMap::default(),
            report_bindings: false,
            remote_shell: None,
            fan_out: 32,
            host_timeout: Duration::from_secs(10),
            timeout: None,
            grace: None,
            libraries: None,
            preload: false,
            survive: false,
            readers: Readers::Rank(0),
            output: Output::default(),
            debugged_rank: None,
            universe_size: None,
            parent_port: String::new(),
            load: Load::default(),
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

    /// Chooses how the mapped ranks are numbered.
    pub fn rank_by(self, rank_by: RankBy) -> Self {
        Self { rank_by: Some(rank_by), ..self }
    }

    /// Binds each host's ranks to these CPUs in turn.
    pub fn cpu_map(self, cpu_map: CpuMap) -> Self {
        Self { cpu_map, ..self }
    }

    /// Prints each rank's host, process and CPUs as it starts.
    pub fn report_bindings(self) -> Self {
        Self { report_bindings: true, ..self }
    }

    /// Replaces `ssh`, and the batch system's own command. The words are followed by a host's name
    /// and one command for a shell there.
    pub fn remote_shell(self, words: impl IntoIterator<Item: Into<OsString>>) -> Self {
        Self { remote_shell: Some(words.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets the most hosts that the launcher or an agent connects to, in place of 32.
    pub fn fan_out(self, hosts: usize) -> Self {
        Self { fan_out: hosts.max(1), ..self }
    }

    /// Sets how long a host may be silent before it counts as dead, in place of 10 seconds.
    /// A login gets three times as long.
    pub fn host_timeout(self, host_timeout: Duration) -> Self {
        Self { host_timeout, ..self }
    }

    /// Ends the job if it runs for longer than this.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Sets how long ranks may take to handle the signal that ends the job, whatever the reason.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }

    /// Gives the libraries of the installation in `folder`, if there is one, to every process that
    /// asks for MPICH's.
    pub fn libraries(self, folder: impl Into<PathBuf>) -> Self {
        Self { libraries: Some(folder.into()), ..self }
    }

    /// Loads the MPI libraries in `folder` into every process, whatever it asks for.
    pub fn preload(self, folder: impl Into<PathBuf>) -> Self {
        Self { preload: true, ..self.libraries(folder) }
    }

    /// Keeps the job going when ranks die, and tells the living.
    pub fn survive(self) -> Self {
        Self { survive: true, ..self }
    }

    /// Chooses who reads the launcher's standard input, in place of rank 0.
    pub fn stdin(self, readers: Readers) -> Self {
        Self { readers, ..self }
    }

    /// Chooses what becomes of the ranks' output.
    pub fn output(self, output: Output) -> Self {
        Self { output, ..self }
    }

    /// Runs `rank` under gdb, which gets the launcher's standard input and its Ctrl-C.
    pub fn debug(self, rank: usize) -> Self {
        Self { debugged_rank: Some(rank), ..self.stdin(Readers::Rank(rank)) }
    }

    /// Tells ranks that so many processes may run in all, in place of the hosts' slots. For ranks
    /// to spawn any, this executable must answer [`SPAWN_FLAG`](crate::SPAWN_FLAG).
    pub fn universe_size(self, processes: usize) -> Self {
        Self { universe_size: Some(processes), ..self }
    }

    pub(crate) fn binding(&self) -> Binding {
        Binding {
            to: self.bind_to,
            spread_over: self.map_by.level,
            per_part: self.map_by.per_part,
            cores_per_rank: self.map_by.cores_per_rank,
            in_core_order: self.rank_by == Some(RankBy::Core),
            hardware_threads: self.map_by.hardware_threads,
            cpu_set: self.map_by.cpu_set.clone(),
            pins: self.cpu_map.0.clone(),
        }
    }
}

/// One of a job's programs, and the ranks that run it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Program {
    pub(crate) path: OsString,
    pub(crate) arguments: Vec<OsString>,
    pub(crate) ranks: Option<usize>,
    pub(crate) environment: Vec<(OsString, OsString)>,
    pub(crate) unset: Vec<OsString>,
    pub(crate) inherits_environment: bool,
    pub(crate) search_path: Option<OsString>,
    pub(crate) directory: Option<OsString>,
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
            unset: Vec::new(),
            inherits_environment: true,
            search_path: None,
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

    /// Keeps one of the launcher's variables from its ranks.
    pub fn unset(mut self, name: impl Into<OsString>) -> Self {
        self.unset.push(name.into());
        self
    }

    /// Keeps all of the launcher's variables from its ranks.
    pub fn clean_env(self) -> Self {
        Self { inherits_environment: false, ..self }
    }

    /// Seeks a bare name in these folders, with colons between them, before those of `PATH`.
    pub fn search_path(self, folders: impl Into<OsString>) -> Self {
        Self { search_path: Some(folders.into()), ..self }
    }

    /// Sets the working directory of its ranks, which is otherwise the launcher's.
    pub fn directory(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: Some(directory.into().into()), ..self }
    }

    /// Runs its ranks on these hosts instead of the job's.
    pub fn hosts(self, hosts: Hosts) -> Self {
        Self { hosts: Some(hosts), ..self }
    }
}
