//! The library of each ABI, and noticing when a process has loaded two.

/// Whose ABI it is, and the names that its library goes by.
const ABIS: [(&str, &[&str]); 3] = [
    ("MPICH's", &["libmpi.so.12", "libmpich.so.12"]),
    ("the standard one", &["libmpi_abi.so.1"]),
    ("Open MPI's", &["libmpi.so.40"]),
];
const OWN: usize = if cfg!(mpich) {
    0
} else if cfg!(standard) {
    1
} else {
    2
};

/// The name of this library.
pub(crate) const LIBRARY: &str = ABIS[OWN].1[0];

/// What to tell the user, if the process has loaded a library of another ABI too. The two define
/// the same functions, and neither knows the other's handles.
#[cold]
pub(crate) fn clash_of_abis() -> Option<String> {
    ripstop::raw::mappings().into_iter().find_map(|mapping| {
        let path = mapping.file?;
        let (file, path) = (path.file_name()?.to_string_lossy(), path.display());
        let has_file = |names: &[&str]| names.iter().any(|name| file.starts_with(name));
        let (other, _) = ABIS.iter().find(|abi| **abi != ABIS[OWN] && has_file(abi.1))?;
        Some(format!(
            "this process has loaded two MPI ABIs, {} ({LIBRARY}) and {other} ({path}); a program \
             and all its libraries must be built for one",
            ABIS[OWN].0
        ))
    })
}
