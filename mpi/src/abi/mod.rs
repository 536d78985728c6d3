//! All that differs between the two ABIs: the width of a handle, constants, the status layout and
//! exported variables.

mod status;
#[cfg(mpich)]
mod variables;

pub(crate) use definitions::*;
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

/// Constants under their C names, with sentinel pointers as addresses, and callback types.
#[allow(dead_code, non_camel_case_types, clippy::all)]
mod definitions {
    use std::cell::Cell;
    use std::ffi::{c_int, c_void};

    use super::Status;
    use crate::handle::Handle;
    use crate::objects::*;

    include!(concat!(env!("OUT_DIR"), "/definitions.rs"));
}
