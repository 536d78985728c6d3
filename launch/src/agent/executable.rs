//! Finding a program on this host, and settling the environment that it gets.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{Access, access};

use super::refusal::Refusal;
use crate::error::Error;
use crate::libraries::{self, Interface};
use crate::wire::{Invocation, variable};

/// The statuses that a shell gives for these two mistakes.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// A program that is ready to be started.
pub(super) struct Executable {
    path: PathBuf,
    name: OsString,
    arguments: Vec<OsString>,
    directory: Option<OsString>,
    environment: BTreeMap<OsString, OsString>,
    /// Whether it asks for an MPI library, and nothing makes sure that it gets ripstop's.
    may_use_another_mpi: bool,
}

impl Executable {
    /// Finds the program, and leads it to the `libraries` of ripstop, which it may `preload`.
    pub(super) fn find(
        invocation: Invocation,
        libraries: Option<&Path>,
        preload: bool,
    ) -> Result<Self, Refusal> {
        let mut environment = environment_of(&invocation);
        let Invocation { program: name, arguments, directory, search_path, .. } = invocation;
        let here = Path::new(directory.as_deref().unwrap_or(".".as_ref()));
        if !here.is_dir() {
            let reason = format!(
                "the working directory {} does not exist; choose one with --wdir",
                here.display()
            );
            return Err(Refusal { status: 1, reason });
        }
        if let Some(directory) = &directory {
            environment.insert("PWD".into(), directory.clone());
        }
        let usual_path = environment.get(OsStr::new("PATH")).cloned().or(env::var_os("PATH"));
        let search: Vec<_> =
            search_path.iter().chain(&usual_path).flat_map(env::split_paths).collect();
        let path = locate(&name, here, &search)?;
        let interface = Interface::of_program(&path);
        if let (Some(wanted @ Interface::OpenMpi), Some(folder)) = (interface, libraries)
            && !wanted.is_in(folder)
        {
            let reason = format!(
                "{} is linked to Open MPI, and {} has no library to take its place; use the \
                 ripstop that `make install` installs",
                name.display(),
                folder.display()
            );
            return Err(Refusal { status: NOT_EXECUTABLE, reason });
        }
        let is_supplied = match libraries {
            Some(folder) if preload => {
                libraries::preload(folder, interface.unwrap_or(Interface::Mpich), &mut environment)
                    .map(|()| true)?
            }
            Some(folder) => libraries::supply(folder, &mut environment),
            None => false,
        };
        let may_use_another_mpi = interface.is_some() && !is_supplied;
        Ok(Self { path, name, arguments, directory, environment, may_use_another_mpi })
    }

    pub(super) fn command(&self) -> Command {
        let mut command = self.command_for(self.path.as_os_str());
        command.arg0(&self.name).args(&self.arguments);
        command
    }

    pub(super) fn command_under_gdb(&self) -> Result<Command, Refusal> {
        let search: Vec<_> = env::var_os("PATH").iter().flat_map(env::split_paths).collect();
        let gdb = locate("gdb".as_ref(), Path::new("/"), &search).map_err(|refusal| Refusal {
            reason: "--debug-rank needs gdb on that rank's host, and it is not in PATH".into(),
            ..refusal
        })?;
        let mut command = self.command_for(gdb.as_os_str());
        command.args(["-q", "--args"]).arg(&self.path).args(&self.arguments);
        Ok(command)
    }

    /// Runs another `program` with its environment and directory.
    pub(super) fn command_for(&self, program: &OsStr) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.environment);
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
    }

    /// Why its processes may have run as jobs of their own, given that none has joined this one.
    pub(super) fn why_unjoined(&self) -> Option<String> {
        let name = self.name.display();
        if self.may_use_another_mpi {
            return Some(format!(
                "no rank joined the job; if {name} found another MPI library, and each process \
                 ran as a job of its own, use --preload with the ripstop that `make install` \
                 installs"
            ));
        }
        libraries::has_static_mpi(&self.path).then(|| {
            format!(
                "no rank joined the job: {name} has another MPI library linked into it, so each \
                 process ran as a job of its own; rebuild it with ripstop's mpicc, mpicxx or mpifort"
            )
        })
    }

    /// The number of OpenMP threads that its ranks are told to run.
    pub(super) fn threads(&self) -> Option<std::num::NonZeroUsize> {
        self.environment
            .get(OsStr::new("OMP_NUM_THREADS"))?
            .to_str()?
            .split(',')
            .next()?
            .trim()
            .parse()
            .ok()
    }

    /// Explains why it could not be started.
    pub(super) fn refusal(&self, cause: std::io::Error) -> Refusal {
        let name = self.name.display();
        if cause.kind() == std::io::ErrorKind::NotFound {
            let reason = format!(
                "cannot run {name}: its interpreter is missing; check its #! line and its line \
                 endings"
            );
            return Refusal { status: NOT_FOUND, reason };
        }
        Refusal {
            status: NOT_EXECUTABLE,
            ..Error::System { action: format!("run {name}"), cause }.into()
        }
    }
}

fn environment_of(invocation: &Invocation) -> BTreeMap<OsString, OsString> {
    // The variables of a launcher around this one would lead other libraries to the wrong job.
    let is_stale = |name: &OsStr| {
        ["PMI_", "PMIX_", "RIPSTOP_JOB_"]
            .iter()
            .any(|it| name.as_bytes().starts_with(it.as_bytes()))
    };
    let inherited = env::vars_os()
        .filter(|(name, _)| invocation.inherits_environment && !invocation.unset.contains(name));
    let all = inherited.chain(invocation.environment.iter().cloned());
    // This launcher has set these two itself, last.
    let is_kept = |name: &OsStr| {
        name == variable::HOST_TIMEOUT || name == variable::PARENT || !is_stale(name)
    };
    let mut environment = all.filter(|(name, _)| is_kept(name)).collect();
    libraries::remove_audit(&mut environment);
    environment
}

fn locate(name: &OsStr, here: &Path, search: &[PathBuf]) -> Result<PathBuf, Refusal> {
    let is_bare = !name.as_bytes().contains(&b'/');
    let folders = search.iter().filter(|_| is_bare).cloned().chain([PathBuf::new()]);
    let mut refusal = None;
    for path in folders.map(|folder| here.join(folder).join(name)).filter(|path| path.is_file()) {
        if access(&path, Access::EXEC_OK).is_ok() {
            return Ok(path);
        }
        let reason = format!(
            "cannot run {}: it is not executable; try `chmod +x`, or name its interpreter",
            name.display()
        );
        refusal = Some(Refusal { status: NOT_EXECUTABLE, reason });
    }
    let problem = match is_bare {
        true => "not found in PATH or the working directory",
        false if here.join(name).is_dir() => "it is a directory",
        false => "no such file",
    };
    let reason = format!("cannot run {}: {problem}; check the program's name", name.display());
    Err(refusal.unwrap_or(Refusal { status: NOT_FOUND, reason }))
}
