//! Finding a program on this host, and making sure that it will use ripstop.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use elf::{ElfStream, abi::DT_NEEDED, endian::AnyEndian};
use rustix::fs::{Access, access};

use super::Refusal;
use crate::wire::{Invocation, variable};

/// The library of Open MPI 3 to 5, whose handles and constants differ from ripstop's.
pub(crate) const OPEN_MPI_LIBRARY: &str = "libmpi.so.40";
/// The libraries that `--preload` puts first. The Fortran one is not in every installation.
const PRELOADED: [&str; 2] = ["libmpi.so.12", "libmpifort.so.12"];
/// What programs ask for when they are built for MPICH's interface.
const MPICH_LIBRARIES: [&str; 4] =
    [PRELOADED[0], PRELOADED[1], "libmpich.so.12", "libmpichfort.so.12"];

/// The statuses that a shell gives for these two mistakes.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub(crate) fn rebuild_advice(program: &str) -> String {
    format!(
        "{program} is linked to Open MPI ({OPEN_MPI_LIBRARY}), whose binary interface is not \
         ripstop's; rebuild it with ripstop's mpicc, mpicxx or mpifort"
    )
}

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
        let needed = needed_libraries(&path).unwrap_or_default();
        if needed.iter().any(|library| library.starts_with("libmpi") && library.ends_with(".so.40"))
        {
            return Err(Refusal {
                status: NOT_EXECUTABLE,
                reason: rebuild_advice(&name.to_string_lossy()),
            });
        }
        let may_use_another_mpi = preload.is_none()
            && needed.iter().any(|library| MPICH_LIBRARIES.contains(&library.as_str()));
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
            ..crate::Error::System { action: format!("run {name}"), cause }.into()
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

/// A preloaded library wins even over a program's DT_RPATH. The search path serves programs that
/// ask for it by another name.
fn add_preload(
    folder: &Path,
    environment: &mut BTreeMap<OsString, OsString>,
) -> Result<(), Refusal> {
    let refuse = |problem: &str| {
        Err(Refusal {
            status: 1,
            reason: format!("cannot preload from {}: {problem}", folder.display()),
        })
    };
    if !folder.join(PRELOADED[0]).is_file() {
        return refuse("it has no libmpi.so.12; use the ripstop that `make install` installs");
    }
    if folder.as_os_str().as_bytes().iter().any(|byte| b" :;".contains(byte)) {
        return refuse(
            "the system's loader splits paths at spaces, colons and semicolons; move the \
             installation",
        );
    }
    let mut join = |name: &str, before: Vec<PathBuf>, after: Vec<PathBuf>| {
        let theirs = environment.remove(OsStr::new(name)).filter(|theirs| !theirs.is_empty());
        let all = before.into_iter().chain(theirs.map(PathBuf::from)).chain(after);
        let all: Vec<_> = all.map(PathBuf::into_os_string).collect();
        environment.insert(name.into(), all.join(OsStr::new(":")));
    };
    // A profiler that the user preloads has to come first, to see the program's calls.
    let libraries = PRELOADED.iter().map(|name| folder.join(name)).filter(|path| path.is_file());
    join("LD_PRELOAD", Vec::new(), libraries.collect());
    join("LD_LIBRARY_PATH", vec![folder.into()], Vec::new());
    environment.insert(variable::PRELOADED.into(), "1".into());
    Ok(())
}

/// The libraries that the program at `path` names, if it is a dynamically linked one.
fn needed_libraries(path: &Path) -> Option<Vec<String>> {
    let mut file = ElfStream::<AnyEndian, _>::open_stream(File::open(path).ok()?).ok()?;
    let needed = file.dynamic().ok()??.iter().filter(|entry| entry.d_tag == DT_NEEDED);
    let offsets: Vec<_> = needed.map(|entry| entry.d_val() as usize).collect();
    let header = *file.section_header_by_name(".dynstr").ok()??;
    let names = file.section_data_as_strtab(&header).ok()?;
    Some(
        offsets.into_iter().filter_map(|offset| Some(names.get(offset).ok()?.to_owned())).collect(),
    )
}
