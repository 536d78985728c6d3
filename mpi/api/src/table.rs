//! What both tables have: sections of rows, and a column or flag for each ABI.

/// A binary interface: the types, constants and status layout that compiled programs assume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// MPICH's, of `libmpi.so.12`.
    Mpich,
    /// That of MPI 5.0, chapter 20, of `libmpi_abi.so.1`.
    Standard,
    /// That of Open MPI 4.1 and 5.0, of `libmpi.so.40`.
    OpenMpi,
}

impl Abi {
    /// All of them, in the order of the columns of `constants.txt`.
    pub const ALL: [Self; 3] = [Self::Mpich, Self::Standard, Self::OpenMpi];

    /// Its name as a flag in the table of functions, and as a `cfg` in `mpi/src`.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Mpich => "mpich",
            Self::Standard => "standard",
            Self::OpenMpi => "open_mpi",
        }
    }
}

/// A table's rows, each with the title of its section.
pub(crate) fn rows(table: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let mut section = "";
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).filter_map(
        move |line| match line.strip_prefix('[') {
            Some(title) => {
                section = title.trim_end_matches(']');
                None
            }
            None => Some((section, line)),
        },
    )
}
