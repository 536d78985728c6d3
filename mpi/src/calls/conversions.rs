//! Handles and statuses as integers, and what a library says about its ABI.

use super::prelude::*;
use crate::handle::Named;

pub(crate) fn to_int<T>(handle: Handle<T>) -> c_int {
    handle.to_fortran()
}

pub(crate) fn from_int<T: Named>(number: c_int) -> Handle<T> {
    Handle::from_fortran(number)
}

pub(crate) fn file_from_int(number: c_int) -> Handle<File, FileWord> {
    from_int(number).widened()
}

/// A status has the same layout in C and in every Fortran interface.
#[cfg(not(standard))]
pub(crate) fn copy_status(from: &Status, to: &Status) -> Result {
    status_to_integers(from, to.integers())
}

#[cfg(not(standard))]
pub(crate) fn status_to_integers(from: &Status, to: &[Cell<c_int>]) -> Result {
    to.iter().zip(from.integers()).for_each(|(to, from)| to.set(from.get()));
    Ok(())
}

#[cfg(not(standard))]
pub(crate) fn status_from_integers(from: &[c_int], to: &Status) -> Result {
    to.integers().iter().zip(from).for_each(|(to, &from)| to.set(from));
    Ok(())
}

pub(crate) fn abi_version(major: &Cell<c_int>, minor: &Cell<c_int>) -> Result {
    #[cfg(not(standard))]
    let version = (-1, -1);
    #[cfg(standard)]
    let version = (MPI_ABI_VERSION, MPI_ABI_SUBVERSION);
    major.set(version.0);
    minor.set(version.1);
    Ok(())
}

pub(crate) fn abi_info(info: &Cell<Handle<Info>>) -> Result {
    let sizes = [("mpi_aint_size", "8"), ("mpi_count_size", "8"), ("mpi_offset_size", "8")];
    info.set(Handle::create(Info::of(&sizes))?);
    Ok(())
}

pub(crate) fn fortran_info(variable: &Cell<Handle<Info>>) -> Result {
    let sizes = [("logical", 4), ("integer", 4), ("real", 4), ("double_precision", 8)];
    let optional = "logical1 logical2 logical4 logical8 logical16 integer1 integer2 integer4 \
        integer8 integer16 real2 real4 real8 real16 complex4 complex8 complex16 complex32 \
        double_complex";
    let sizes = sizes.map(|(name, size)| (format!("mpi_{name}_size"), size.to_string()));
    let optional = optional.split(' ').map(|name| (format!("mpi_{name}_supported"), "true".into()));
    variable.set(Handle::create(sizes.into_iter().chain(optional).collect())?);
    Ok(())
}

pub(crate) unsafe fn fortran_booleans(
    size: c_int,
    truth: *mut u8,
    falsehood: *mut u8,
    is_set: &Cell<c_int>,
) -> Result {
    ensure!([1, 2, 4, 8, 16].contains(&size), MPI_ERR_ARG, "no LOGICAL has {size} bytes");
    for (place, value) in [(truth, 1_u128), (falsehood, 0)] {
        // SAFETY: the program passes room for a LOGICAL of that size.
        let bytes =
            unsafe { argument::slice(place.cast::<Cell<u8>>(), "a value", size.into(), "") };
        bytes?.iter().zip(value.to_le_bytes()).for_each(|(cell, byte)| cell.set(byte));
    }
    is_set.set(true.into());
    Ok(())
}

pub(crate) fn set_fortran_parameters() -> Result {
    Err(error!(MPI_ERR_ABI, "Fortran's sizes and truth values are fixed as gfortran's defaults"))
}
