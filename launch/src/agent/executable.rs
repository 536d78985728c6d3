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
use crate::libraries::{Interface, add_preload, rebuild_advice};
use crate::wire::Invocation;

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
    /// Whether it asks for MPICH's interface, and nothing makes sure that it gets ripstop.
    pub(super) may_use_another_mpi: bool,
}

impl Executable {
    pub(super) fn find(invocation: Invocation, preload: Option<&OsStr>) -> Result<Self, Refusal> {
        let Invocation { program: name, arguments, environment, directory } = invocation;
        // The variables of a launcher around this one would lead other libraries to the wrong job.
        let is_stale = |name: &OsStr| {
            ["PMI_", "PMIX_", "RIPSTOP_JOB_"]
                .iter()
                .any(|p| name.as_bytes().starts_with(p.as_bytes()))
        };
        let mut environment: BTreeMap<_, _> =
            env::vars_os().chain(environment).filter(|(name, _)| !is_stale(name)).collect();
        if let Some(folder) = preload {
            add_preload(Path::new(folder), &mut environment)?;
        }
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
        let path = locate(&name, here, environment.get(OsStr::new("PATH")))?;
        let interface = Interface::of_program(&path);
        if interface == Some(Interface::OpenMpi) {
            return Err(Refusal {
                status: NOT_EXECUTABLE,
                reason: rebuild_advice(&name.to_string_lossy()),
            });
        }
        let may_use_another_mpi = preload.is_none() && interface == Some(Interface::Mpich);
        Ok(Self { path, name, arguments, directory, environment, may_use_another_mpi })
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.arg0(&self.name).args(&self.arguments).env_clear().envs(&self.environment);
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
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

fn locate(name: &OsStr, here: &Path, search: Option<&OsString>) -> Result<PathBuf, Refusal> {
    let is_bare = !name.as_bytes().contains(&b'/');
    let folders =
        search.filter(|_| is_bare).into_iter().flat_map(env::split_paths).chain([PathBuf::new()]);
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
