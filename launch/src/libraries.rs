//! Which MPI library a program asks for, and making sure that it gets ripstop's.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use elf::{ElfStream, abi::DT_NEEDED, endian::AnyEndian};

use crate::error::Error;
use crate::wire::variable;

/// The library of Open MPI 3 to 5, whose handles and constants differ from ripstop's.
pub(crate) const OPEN_MPI_LIBRARY: &str = "libmpi.so.40";
/// The libraries that `--preload` puts first. The Fortran one is not in every installation.
const PRELOADED: [&str; 2] = ["libmpi.so.12", "libmpifort.so.12"];
/// What programs ask for when they are built for MPICH's interface.
const MPICH_LIBRARIES: [&str; 4] =
    [PRELOADED[0], PRELOADED[1], "libmpich.so.12", "libmpichfort.so.12"];

/// The binary interface of an MPI library.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Interface {
    Mpich,
    OpenMpi,
}

impl Interface {
    /// The one that the program at `path` is itself linked to, if any.
    pub(crate) fn of_program(path: &Path) -> Option<Self> {
        let needed = needed_libraries(path)?;
        if needed.iter().any(|name| name.starts_with("libmpi") && name.ends_with(".so.40")) {
            return Some(Self::OpenMpi);
        }
        needed.iter().any(|name| MPICH_LIBRARIES.contains(&name.as_str())).then_some(Self::Mpich)
    }
}

pub(crate) fn rebuild_advice(program: &str) -> String {
    format!(
        "{program} is linked to Open MPI ({OPEN_MPI_LIBRARY}), whose binary interface is not \
         ripstop's; rebuild it with ripstop's mpicc, mpicxx or mpifort"
    )
}

/// Makes the libraries in `folder` win even over a program's DT_RPATH. The search path serves
/// programs that ask for them by another name.
pub(crate) fn add_preload(
    folder: &Path,
    environment: &mut BTreeMap<OsString, OsString>,
) -> Result<(), Error> {
    let refuse = |problem: &str| {
        Err(Error::Request(format!("cannot preload from {}: {problem}", folder.display())))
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
