//! All that differs between the ABIs: what holds a handle, constants, the status layout and
//! exported variables.

#[cfg(open_mpi)]
mod addresses;
#[cfg(not(open_mpi))]
mod integers;
mod libraries;
mod status;
#[cfg(mpich)]
mod variables;

#[cfg(open_mpi)]
pub(crate) use addresses::*;
pub(crate) use constants::*;
#[cfg(not(open_mpi))]
pub(crate) use integers::*;
pub(crate) use libraries::{LIBRARY, clash_of_abis};
pub(crate) use status::Status;
#[cfg(mpich)]
pub(crate) use variables::{all_handles, unweighted, weights_empty};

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

/// The address that `MPI_T_PVAR_ALL_HANDLES` stands for.
#[cfg(not(mpich))]
pub(crate) fn all_handles() -> usize {
    MPI_T_PVAR_ALL_HANDLES
}

/// Constants under their C names, with sentinel pointers as addresses. Predefined handles are with
/// their kinds of object.
#[allow(dead_code, clippy::all)]
mod constants {
    use std::ffi::c_int;

    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}
