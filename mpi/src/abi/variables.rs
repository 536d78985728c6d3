//! The constants that MPICH's header declares as variables.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::AtomicPtr;

/// Only their addresses matter.
static MARKS: [c_int; 3] = [0; 3];

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: &c_int = &MARKS[0];
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: &c_int = &MARKS[1];
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: &c_int = &MARKS[2];

// The Fortran library owns the objects that these point to, and sets them when it is loaded.
#[unsafe(no_mangle)]
static MPI_F_STATUS_IGNORE: AtomicPtr<c_int> = AtomicPtr::new(ptr::null_mut());
#[unsafe(no_mangle)]
static MPI_F_STATUSES_IGNORE: AtomicPtr<c_int> = AtomicPtr::new(ptr::null_mut());
#[unsafe(no_mangle)]
static MPI_F08_STATUS_IGNORE: AtomicPtr<c_int> = AtomicPtr::new(ptr::null_mut());
#[unsafe(no_mangle)]
static MPI_F08_STATUSES_IGNORE: AtomicPtr<c_int> = AtomicPtr::new(ptr::null_mut());

/// The address that `MPI_UNWEIGHTED` stands for.
pub(crate) fn unweighted() -> usize {
    ptr::from_ref(MPI_UNWEIGHTED).addr()
}

/// The address that `MPI_WEIGHTS_EMPTY` stands for.
pub(crate) fn weights_empty() -> usize {
    ptr::from_ref(MPI_WEIGHTS_EMPTY).addr()
}

/// The address that `MPI_T_PVAR_ALL_HANDLES` stands for.
pub(crate) fn all_handles() -> usize {
    ptr::from_ref(MPI_T_PVAR_ALL_HANDLES).addr()
}
