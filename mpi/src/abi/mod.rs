//! All that differs between the two ABIs: the width of a handle, constants, the status layout and
//! exported variables.

mod status;
#[cfg(mpich)]
mod variables;

pub(crate) use constants::*;
pub(crate) use status::Status;
#[cfg(mpich)]
pub(crate) use variables::{unweighted, weights_empty};

/// What C holds a handle in.
#[cfg(mpich)]
pub(crate) type Word = u32;
#[cfg(not(mpich))]
pub(crate) type Word = usize;

/// The address that `MPI_UNWEIGHTED` stands for.
#[cfg(not(mpich))]
pub(crate) fn unweighted() -> usize {
    MPI_UNWEIGHTED
}

/// The address that `MPI_WEIGHTS_EMPTY` stands for.
#[cfg(not(mpich))]
pub(crate) fn weights_empty() -> usize {
    MPI_WEIGHTS_EMPTY
}

/// Constants under their C names, with sentinel pointers as addresses. Predefined handles are with
/// their kinds of object.
#[allow(dead_code, clippy::all)]
mod constants {
    use std::ffi::c_int;

    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}
