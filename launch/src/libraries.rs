//! Which MPI library a program asks for, and making sure that it gets ripstop's.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use elf::{ElfStream, abi::DT_NEEDED, endian::AnyEndian};

use crate::error::Error;
use crate::linux;
use crate::wire::variable;

const C_LIBRARY: &str = "libmpi.so.12";
/// It is not in every installation.
const FORTRAN_LIBRARY: &str = "libmpifort.so.12";
const STANDARD_ABI_LIBRARY: &str = "libmpi_abi.so.1";
/// Those of Open MPI's ABI are in a folder that no loader searches.
const OPEN_MPI_LIBRARY: &str = "ripstop-open-mpi/libmpi.so.40";
const OPEN_MPI_FORTRAN_LIBRARY: &str = "ripstop-open-mpi/libmpi_mpifh.so.40";
const OPEN_MPI_CXX_LIBRARY: &str = "ripstop-open-mpi/libmpi_cxx.so.40";
/// Built from `audit/audit.c`.
const AUDIT_LIBRARY: &str = "libripstop_audit.so";
/// What programs ask for, and the library of ripstop's that serves them. mpi4py and others open
/// the names that have no version.
const REPLACEMENTS: [(&str, &str); 13] = [
    (C_LIBRARY, C_LIBRARY),
    ("libmpich.so.12", C_LIBRARY),
    ("libmpi.so", C_LIBRARY),
    (FORTRAN_LIBRARY, FORTRAN_LIBRARY),
    ("libmpichfort.so.12", FORTRAN_LIBRARY),
    (STANDARD_ABI_LIBRARY, STANDARD_ABI_LIBRARY),
    ("libmpi_abi.so", STANDARD_ABI_LIBRARY),
    ("libmpi.so.40", OPEN_MPI_LIBRARY),
    ("libmpi_mpifh.so.40", OPEN_MPI_FORTRAN_LIBRARY),
    ("libmpi_usempi.so.40", OPEN_MPI_FORTRAN_LIBRARY),
    ("libmpi_usempi_ignore_tkr.so.40", OPEN_MPI_FORTRAN_LIBRARY),
    ("libmpi_usempif08.so.40", OPEN_MPI_FORTRAN_LIBRARY),
    ("libmpi_cxx.so.40", OPEN_MPI_CXX_LIBRARY),
];
/// Before this release, glibc slows every lazily bound call in a process that is audited.
const AUDITS_FREELY_FROM: (u32, u32) = (2, 35);

type Environment = BTreeMap<OsString, OsString>;

/// The binary interface of an MPI library.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Interface {
    Mpich,
    Standard,
    OpenMpi,
}

impl Interface {
    /// The one that the program at `path` is itself linked to, if any.
    pub(crate) fn of_program(path: &Path) -> Option<Self> {
        needed_libraries(path)?.iter().find_map(|name| {
            let (_, ours) = REPLACEMENTS.iter().find(|(asked, _)| asked == name)?;
            let all = [Self::Mpich, Self::Standard, Self::OpenMpi];
            all.into_iter().find(|interface| interface.libraries().contains(ours))
        })
    }

    /// Whether the installation whose libraries are in `folder` has it.
    pub(crate) fn is_in(self, folder: &Path) -> bool {
        folder.join(self.libraries()[0]).is_file()
    }

    /// The one for C is first.
    fn libraries(self) -> &'static [&'static str] {
        match self {
            Self::Mpich => &[C_LIBRARY, FORTRAN_LIBRARY],
            Self::Standard => &[STANDARD_ABI_LIBRARY],
            Self::OpenMpi => &[OPEN_MPI_LIBRARY, OPEN_MPI_FORTRAN_LIBRARY, OPEN_MPI_CXX_LIBRARY],
        }
    }
}

/// Leads every process with this `environment` to the libraries in `folder`, when it asks for
/// another's. Returns whether it could.
pub(crate) fn supply(folder: &Path, environment: &mut Environment) -> bool {
    // A `lib` without this file may be another MPI library's.
    if !folder.join(AUDIT_LIBRARY).is_file() || holds_any(folder, b":") {
        return false;
    }
    if linux::glibc_version() < Some(AUDITS_FREELY_FROM) {
        environment.entry("LD_BIND_NOW".into()).or_insert("1".into());
    }
    // At exit, Valgrind has glibc free its memory, which in an audited process frees some wrongly.
    let valgrind = environment.entry("VALGRIND_OPTS".into()).or_default();
    *valgrind = ["--run-libc-freeres=no".as_ref(), valgrind.as_os_str()].join(OsStr::new(" "));
    let entry = |(asked, ours): (&str, &str)| {
        let path = Some(folder.join(ours)).filter(|path| path.is_file())?;
        Some([OsStr::new(asked), path.as_os_str()].join(OsStr::new("=")))
    };
    let entries: Vec<_> = REPLACEMENTS.into_iter().filter_map(entry).collect();
    environment.insert(variable::LIBRARIES.into(), entries.join(OsStr::new(":")));
    prepend(environment, "LD_AUDIT", &folder.join(AUDIT_LIBRARY));
    true
}

/// Undoes what a launcher around this one has [supplied](supply).
pub(crate) fn remove_audit(environment: &mut Environment) {
    let Some(list) = environment.remove(OsStr::new("LD_AUDIT")) else { return };
    let others = env::split_paths(&list).filter(|path| !path.ends_with(AUDIT_LIBRARY));
    if let Some(others) = env::join_paths(others).ok().filter(|others| !others.is_empty()) {
        environment.insert("LD_AUDIT".into(), others);
    }
}

/// Loads the libraries in `folder` into every process, ahead of those that it asks for. The search
/// path serves programs that ask for them by another name.
pub(crate) fn preload(
    folder: &Path,
    interface: Interface,
    environment: &mut Environment,
) -> Result<(), Error> {
    let (c_library, libraries) = (interface.libraries()[0], interface.libraries());
    let refuse = |problem: &str| {
        Err(Error::Request(format!("cannot preload from {}: {problem}", folder.display())))
    };
    if !interface.is_in(folder) {
        return refuse(&format!(
            "it has no {c_library}; use the ripstop that `make install` installs"
        ));
    }
    if holds_any(folder, b" :;") {
        return refuse(
            "the system's loader splits paths at spaces, colons and semicolons; move the \
             installation",
        );
    }
    // A profiler that the user preloads has to come first, to see the program's calls.
    let theirs = environment.remove(OsStr::new("LD_PRELOAD")).filter(|theirs| !theirs.is_empty());
    let ours = libraries
        .iter()
        .map(|name| folder.join(name))
        .filter(|path| path.is_file())
        .map(PathBuf::into_os_string);
    let all: Vec<_> = theirs.into_iter().chain(ours).collect();
    environment.insert("LD_PRELOAD".into(), all.join(OsStr::new(":")));
    prepend(environment, "LD_LIBRARY_PATH", folder.join(c_library).parent().unwrap_or(folder));
    Ok(())
}

fn prepend(environment: &mut Environment, name: &str, path: &Path) {
    let list = environment.entry(name.into()).or_default();
    *list = match list.is_empty() {
        true => path.into(),
        false => [path.as_os_str(), list].join(OsStr::new(":")),
    };
}

fn holds_any(path: &Path, separators: &[u8]) -> bool {
    path.as_os_str().as_bytes().iter().any(|byte| separators.contains(byte))
}

/// Whether an MPI library is linked into the program at `path` itself. This reads all its symbols.
pub(crate) fn has_static_mpi(path: &Path) -> bool {
    let search = || {
        let mut file = open_elf(path)?;
        let (symbols, names) = file.symbol_table().ok()??;
        let mut defined = symbols.iter().filter(|symbol| !symbol.is_undefined());
        defined.find(|it| names.get(it.st_name as usize).is_ok_and(|name| name == "PMPI_Init"))
    };
    search().is_some()
}

fn open_elf(path: &Path) -> Option<ElfStream<AnyEndian, File>> {
    ElfStream::open_stream(File::open(path).ok()?).ok()
}

/// The libraries that the program at `path` names, if it is a dynamically linked one.
fn needed_libraries(path: &Path) -> Option<Vec<String>> {
    let mut file = open_elf(path)?;
    let needed = file.dynamic().ok()??.iter().filter(|entry| entry.d_tag == DT_NEEDED);
    let offsets: Vec<_> = needed.map(|entry| entry.d_val() as usize).collect();
    let header = *file.section_header_by_name(".dynstr").ok()??;
    let names = file.section_data_as_strtab(&header).ok()?;
    Some(
        offsets.into_iter().filter_map(|offset| Some(names.get(offset).ok()?.to_owned())).collect(),
    )
}
