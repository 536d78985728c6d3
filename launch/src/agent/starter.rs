//! Starting a host's ranks.

use std::collections::{BTreeMap, VecDeque};
use std::io::PipeReader;
use std::process::Stdio;

use ripstop_topology::Host;
use rustix::process::{Resource, Rlimit, getrlimit};

use super::binding::choose_cpus;
use super::executable::Executable;
use super::process::{OutputKind, Process};
use super::refusal::Refusal;
use crate::error::Error;
use crate::linux::{self, ChildSetup};
use crate::request::{BindTo, Binding};
use crate::wire::{Assignment, Contact, variable};

/// An agent holds two outputs and a connection for each rank, and these few files besides.
const FILES_PER_RANK: u64 = 3;
const OWN_FILES: u64 = 24;

pub(super) struct Starter {
    /// By their index among the job's programs.
    executables: BTreeMap<usize, Executable>,
    /// The rank, program and CPUs of each process yet to be started.
    waiting: VecDeque<(usize, usize, Vec<usize>)>,
    job_size: usize,
    local_size: usize,
    output_kind: OutputKind,
    /// The limit before the agent raised its own.
    open_files: Rlimit,
    /// What rank 0 reads, if not the agent's own standard input.
    pub(super) input: Option<PipeReader>,
}

impl Starter {
    /// Checks all that can be checked before any rank runs.
    pub(super) fn prepare(assignment: Assignment) -> Result<Self, Refusal> {
        let Assignment { job_size, ranks, programs, binding, preload, on_terminal, .. } =
            assignment;
        let open_files = linux::raise_open_file_limit();
        let needed = OWN_FILES + FILES_PER_RANK * ranks.len() as u64;
        if let Some(limit) = getrlimit(Resource::Nofile).current.filter(|&limit| limit < needed) {
            let reason = format!(
                "{} ranks on one host need {needed} open files, but the open-file limit is \
                 {limit}; raise it with `ulimit -n`",
                ranks.len()
            );
            return Err(Refusal { status: 1, reason });
        }

        // A program that runs on other hosts only need not exist on this one.
        let mut executables = BTreeMap::new();
        for (app_number, invocation) in programs.into_iter().enumerate() {
            if ranks.iter().any(|&(_, program)| program == app_number) {
                executables.insert(app_number, Executable::find(invocation, preload.as_deref())?);
            }
        }
        let threads = executables.values().filter_map(Executable::threads).max();
        let binding = Binding { cores_per_rank: binding.cores_per_rank.or(threads), ..binding };
        let cpus = match binding.to {
            Some(BindTo::None) => vec![Vec::new(); ranks.len()],
            _ => {
                // The ranks' environments are fixed by now, so this reaches the agent alone.
                linux::skip_hwloc_plugins();
                choose_cpus(
                    &Host::discover().map_err(Error::from)?.usable_cores(),
                    ranks.len(),
                    binding,
                )
            }
        };
        Ok(Self {
            executables,
            local_size: ranks.len(),
            waiting: ranks
                .into_iter()
                .zip(cpus)
                .map(|((rank, program), cpus)| (rank, program, cpus))
                .collect(),
            job_size,
            output_kind: if on_terminal { OutputKind::Terminal } else { OutputKind::Pipe },
            open_files,
            input: None,
        })
    }

    pub(super) fn is_done(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn give_up(&mut self) {
        self.waiting.clear();
    }

    pub(super) fn start_next(&mut self, contact: &Contact) -> Result<Option<Process>, Refusal> {
        let local_rank = self.local_size - self.waiting.len();
        let Some((rank, app_number, cpus)) = self.waiting.pop_front() else { return Ok(None) };
        let executable = &self.executables[&app_number];
        let mut command = executable.command();
        command
            .env(variable::CONTACT, contact.to_string())
            .env(variable::RANK, rank.to_string())
            .env(variable::SIZE, self.job_size.to_string())
            .env(variable::LOCAL_RANK, local_rank.to_string())
            .env(variable::LOCAL_SIZE, self.local_size.to_string())
            .stdin(if rank == 0 {
                self.input.take().map_or(Stdio::inherit(), Stdio::from)
            } else {
                Stdio::null()
            });
        ChildSetup { cpus, open_files: Some(self.open_files), ..ChildSetup::default() }
            .apply_to(&mut command);
        Process::start(command, self.output_kind, rank, app_number)
            .map(Some)
            .map_err(|cause| executable.refusal(cause))
    }

    /// What to tell the user if the job has run without any rank joining it.
    pub(super) fn advice_if_nobody_joined(&self) -> Option<String> {
        let suspect = self.job_size > 1
            && self.executables.values().any(|program| program.may_use_another_mpi);
        suspect.then(|| {
            "no rank joined the job; if the program found another MPI library, and each process \
             ran as a job of its own, use --preload"
                .into()
        })
    }
}
