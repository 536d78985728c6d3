//! The MPI interface as data, and the files that follow from it.
//!
//! `functions.txt` states each signature once, for every language and both ABIs, and
//! `constants.txt` gives each constant's value in each ABI; both open with their syntax. The
//! emitters here only declare and forward: behaviour is in `mpi/src`.
//!
//! The tables are compiled in, so a mistake in one is a panic that quotes its row.

#![forbid(unsafe_code)]

mod constant;
pub mod fortran;
mod function;
pub mod header;
pub mod manual;
pub mod rust;

pub use constant::{Constant, Value, constants};
pub use function::{
    Direction, Form, Function, Kind, Length, Number, Parameter, callbacks, functions,
};

/// A binary interface: the types, constants and status layout that compiled programs assume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// MPICH's, of `libmpi.so.12`.
    Mpich,
    /// That of MPI 5.0, chapter 20, of `libmpi_abi.so.1`.
    Standard,
}

/// A table's rows, each with the title of its section.
fn rows(table: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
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
