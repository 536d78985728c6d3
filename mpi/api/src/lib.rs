//! The MPI interface as data, and the files that follow from it.
//!
//! `functions/` states each signature once, for every language and every ABI, and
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
mod open_mpi;
pub mod rust;
mod table;

pub use constant::{Constant, Value, constants};
pub use function::{
    Direction, Form, Function, Kind, Length, Number, Parameter, callbacks, functions,
};
pub use table::Abi;
