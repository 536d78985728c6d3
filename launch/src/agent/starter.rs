//! Starting a host's ranks.

use std::collections::{BTreeMap, VecDeque};
use std::env;
use std::path::Path;
use std::process::Stdio;

use rustix::process::{Resource, Rlimit, getrlimit};

use super::binding::choose_cpus;
use super::claims::Claims;
use super::executable::Executable;
use super::input::Input;
use super::process::{OutputKind, Process};
use super::refusal::Refusal;
use super::upstream::Upstream;
use crate::error::Attempt;
use crate::linux::{self, ChildSetup};
use crate::request::{BindTo, Binding, Readers};
use crate::wire::{Assignment, Contact, FromAgent, variable};

/// The only argument with which an agent runs its own executable in place of a rank that has exited
/// without joining. The executable answers it by joining the job and finishing.
pub const STAND_IN_FLAG: &str = "--ripstop-stand-in";

/// An agent holds two outputs and a connection for each rank, and these few files besides.
const FILES_PER_RANK: u64 = 3;
const OWN_FILES: u64 = 24;

pub(super) struct Starter {
    /// By their index among the job's programs.
    executables: BTreeMap<usize, Executable>,
    waiting: VecDeque<Unstarted>,
    job_size: usize,
    local_size: usize,
    output_kind: OutputKind,
    merges_output: bool,
    report_bindings: bool,
    debugged_rank: Option<usize>,
    /// The limit before the agent raised its own.
    open_files: Rlimit,
    /// Held for as long as the job runs.
    _claims: Claims,
}

struct Unstarted {
    rank: usize,
    local_rank: usize,
    app_number: usize,
    cpus: Vec<usize>,
    stdin: Stdio,
    is_stand_in: bool,
}

impl Starter {
    /// Checks all that can be checked before any rank runs.
    pub(super) fn prepare(assignment: Assignment, input: &mut Input) -> Result<Self, Refusal> {
        let Assignment { ranks, programs, binding, libraries, readers, .. } = assignment;
        let open_files = linux::raise_open_file_limit();
        let mut claims = Claims::new(spare_files(ranks.len(), readers)?);

        // A program that runs on other hosts only need not exist on this one.
        let mut executables = BTreeMap::new();
        for (app_number, invocation) in programs.into_iter().enumerate() {
            if ranks.iter().any(|&(_, program)| program == app_number) {
                let libraries = libraries.as_deref().map(Path::new);
                let executable = Executable::find(invocation, libraries, assignment.preload)?;
                executables.insert(app_number, executable);
            }
        }
        let threads = executables.values().filter_map(Executable::threads).max();
        let binding = Binding { cores_per_rank: binding.cores_per_rank.or(threads), ..binding };
        let cpus = bind(ranks.len(), &binding, &mut claims)?;

        let mut waiting = VecDeque::new();
        for (&(rank, app_number), cpus) in ranks.iter().zip(cpus) {
            let stdin = match (readers.include(rank), assignment.forwards_input) {
                (true, true) => input.open().to("make a pipe for a rank's input")?.into(),
                (true, false) => Stdio::inherit(),
                (false, _) => Stdio::null(),
            };
            let local_rank = waiting.len();
            waiting.push_back(Unstarted {
                rank,
                local_rank,
                app_number,
                cpus,
                stdin,
                is_stand_in: false,
            });
        }
        Ok(Self {
            executables,
            waiting,
            job_size: assignment.job_size,
            local_size: ranks.len(),
            output_kind: if assignment.on_terminal {
                OutputKind::Terminal
            } else {
                OutputKind::Pipe
            },
            merges_output: assignment.merges_output,
            report_bindings: assignment.report_bindings,
            debugged_rank: assignment.debugged_rank,
            open_files,
            _claims: claims,
        })
    }

    pub(super) fn is_done(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn give_up(&mut self) {
        self.waiting.clear();
    }

    pub(super) fn add_stand_in(
        &mut self,
        &Process { rank, app_number, .. }: &Process,
        local_rank: usize,
    ) {
        let (cpus, stdin) = (Vec::new(), Stdio::null());
        self.waiting.push_back(Unstarted {
            rank,
            local_rank,
            app_number,
            cpus,
            stdin,
            is_stand_in: true,
        });
    }

    pub(super) fn start_next(
        &mut self,
        contact: &Contact,
        upstream: &mut Upstream,
    ) -> Result<Option<Process>, Refusal> {
        let Some(Unstarted { rank, local_rank, app_number, cpus, stdin, is_stand_in }) =
            self.waiting.pop_front()
        else {
            return Ok(None);
        };
        let executable = &self.executables[&app_number];
        let mut command = match self.debugged_rank == Some(rank) {
            _ if is_stand_in => {
                let own = env::current_exe().to("find ripstop's own executable")?;
                let mut command = executable.command_for(own.as_os_str());
                command.arg(STAND_IN_FLAG);
                command
            }
            true => executable.command_under_gdb()?,
            false => executable.command(),
        };
        command.env(variable::CONTACT, contact.to_string()).stdin(stdin);
        for (names, value) in [
            (variable::RANKS, rank),
            (variable::SIZES, self.job_size),
            (variable::LOCAL_RANKS, local_rank),
            (variable::LOCAL_SIZES, self.local_size),
        ] {
            command.envs(names.iter().map(|name| (name, value.to_string())));
        }
        ChildSetup { cpus: cpus.clone(), open_files: Some(self.open_files), own_session: false }
            .apply_to(&mut command);
        let process =
            Process::start(command, self.output_kind, self.merges_output, rank, app_number)
                .map_err(|cause| executable.refusal(cause))?;
        if let Some(pid) = process.pid.filter(|_| self.report_bindings) {
            upstream.connection.send(&FromAgent::Started { rank, pid: pid.as_raw_pid(), cpus });
        }
        Ok(Some(process))
    }

    /// What to tell the user if the job has run without any rank joining it.
    pub(super) fn advice_if_nobody_joined(&self) -> Option<String> {
        self.executables.values().filter(|_| self.job_size > 1).find_map(Executable::why_unjoined)
    }
}

/// How many more files the agent may open than its `ranks` need.
fn spare_files(ranks: usize, readers: Readers) -> Result<usize, Refusal> {
    let needed = OWN_FILES + (FILES_PER_RANK + u64::from(readers == Readers::All)) * ranks as u64;
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    limit.checked_sub(needed).map(|spare| spare as usize).ok_or_else(|| {
        let reason = format!(
            "{ranks} ranks on one host need {needed} open files, but the open-file limit is \
             {limit}; raise it with `ulimit -n`"
        );
        Refusal { status: 1, reason }
    })
}

fn bind(ranks: usize, binding: &Binding, claims: &mut Claims) -> Result<Vec<Vec<usize>>, Refusal> {
    if binding.to == Some(BindTo::None) && binding.cpu_set.is_none() && binding.pins.is_empty() {
        return Ok(vec![Vec::new(); ranks]);
    }
    // The ranks' environments are fixed by now, so this reaches the agent alone.
    linux::skip_hwloc_plugins();
    choose_cpus(&binding.cores()?, ranks, binding, |cores, earlier| claims.take(cores, earlier))
        .map_err(|problem| Refusal { status: 1, reason: format!("cannot bind a rank: {problem}") })
}
