//! What C passes, in the forms that the functions under `calls` take.
//!
//! | In the table | In Rust |
//! |---|---|
//! | `int`, `index`; `aint`; `count`, `offset` | `c_int`; `isize`; `i64` |
//! | `int/count` and its like | `i64`; behind a pointer, any [`Width`] |
//! | `-/count` | an `Option` of that, `None` in the plain form |
//! | `logical` | `bool`; behind a pointer, `c_int` |
//! | `Comm`, `Datatype`, ... | `Handle<Comm>`, `Handle<Type>`, ... |
//! | `out T`, `inout T`, `ref T` | `&Cell<T>` |
//! | `optional out T` | `Option<&Cell<T>>` |
//! | `T[n]`; `out T[n]` | `&[T]`; `&[Cell<T>]`; and `n` is not passed |
//! | `T[*]`, `weight`; `out T[*]` | [`Array<T>`]; `Array<Cell<T>>` |
//! | `string`; `out string[n]` | `&str`; `&[Cell<u8>]`, for [`write_string`] |
//! | `filename: string` | `&Path` |
//! | `buffer`; `out buffer`, `mut buffer` | `*const u8`; `*mut u8` |
//! | `state`, `address` | `*mut c_void` |
//! | `Status`; `out Status`; `out Status[n]` | `&Status`; `Option<&Status>`; `Option<&[Status]>` |
//! | `fn(MPI_X)` | An `Option` of that type of function |
//!
//! Results go through cells because C lets one variable be passed for two of them.

use std::borrow::Cow;
use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::abi::*;
use crate::error::{Error, Result, ensure, error};

/// An integer type that counts or displacements come in.
pub(crate) trait Width: Copy + 'static {
    fn widen(self) -> i64;

    /// `None` if `value` does not fit.
    fn narrow(value: i64) -> Option<Self>;

    /// `MPI_UNDEFINED` if `value` does not fit, as the standard asks of sizes and counts.
    fn or_undefined(value: i64) -> Self {
        Self::narrow(value).or(Self::narrow(MPI_UNDEFINED.into())).expect("an int fits any width")
    }
}

macro_rules! widths {
    ($($integer:ty),+) => {$(
        impl Width for $integer {
            #[inline]
            fn widen(self) -> i64 {
                self as i64
            }

            fn narrow(value: i64) -> Option<Self> {
                value.try_into().ok()
            }
        }
    )+};
}
widths!(c_int, isize, i64);

/// An array whose length only the called function can tell, and which it may not use at all.
pub(crate) struct Array<T> {
    first: *const T,
    name: &'static str,
}

impl<T> Array<T> {
    pub(crate) fn new(first: *const T, name: &'static str) -> Self {
        Self { first, name }
    }

    /// Where it is, to compare with sentinels.
    pub(crate) fn address(&self) -> usize {
        self.first.addr()
    }

    /// # Safety
    /// The standard obliges the caller to pass `len` items here.
    pub(crate) unsafe fn take(&self, len: usize) -> Result<&[T]> {
        // SAFETY: as the caller says.
        unsafe { slice(self.first, self.name, len as i64, "its length") }
    }
}

/// A number of items, which must not be negative.
#[inline]
pub(crate) fn count(count: i64) -> Result<usize> {
    usize::try_from(count).map_err(|_| negative(count, "the count"))
}

/// Any other number that must not be negative.
pub(crate) fn natural(number: impl Width, name: &str) -> Result<usize> {
    usize::try_from(number.widen()).map_err(|_| negative(number.widen(), name))
}

/// A function that the program must pass.
pub(crate) fn function<F>(function: Option<F>) -> Result<F> {
    function.ok_or_else(|| missing("the function"))
}

/// As much of a name as an object keeps.
pub(crate) fn object_name(name: &str) -> &str {
    name[..name.floor_char_boundary(MPI_MAX_OBJECT_NAME as usize - 1)].trim_end_matches(' ')
}

/// Stores as many of `values` as fit.
pub(crate) fn write_array<T>(to: &[Cell<T>], values: impl IntoIterator<Item = T>) {
    to.iter().zip(values).for_each(|(cell, value)| cell.set(value));
}

/// Stores as much of `text` as fits before a terminator, and gives the length stored.
pub(crate) fn write_string(to: &[Cell<u8>], text: &str) -> c_int {
    let Some(room) = to.len().checked_sub(1) else { return 0 };
    let text = &text[..text.floor_char_boundary(room)];
    to.iter().zip(text.bytes().chain([0])).for_each(|(cell, byte)| cell.set(byte));
    text.len() as c_int
}

/// # Safety
/// `pointer` is null, or valid for the call.
#[inline]
pub(crate) unsafe fn one<'a, T>(pointer: *const T, name: &'static str) -> Result<&'a T> {
    // MPICH's MPI_STATUS_IGNORE is 1, where nothing else can be either.
    if pointer.addr() <= 1 {
        return Err(missing(name));
    }
    // SAFETY: as the caller says.
    Ok(unsafe { &*pointer })
}

/// Stores `value`, unless there is nowhere to.
///
/// # Safety
/// As for [`one`].
#[cold]
pub(crate) unsafe fn store<T>(pointer: *const Cell<T>, value: T) {
    // SAFETY: as the caller says.
    if let Ok(variable) = unsafe { one(pointer, "") } {
        variable.set(value);
    }
}

/// # Safety
/// `first` is null, or the first of `len` items that are valid for the call.
#[inline]
pub(crate) unsafe fn slice<'a, T>(
    first: *const T,
    name: &'static str,
    len: i64,
    len_name: &'static str,
) -> Result<&'a [T]> {
    match usize::try_from(len) {
        Err(_) => Err(negative(len, len_name)),
        Ok(0) => Ok(&[]),
        Ok(_) if first.is_null() => Err(missing(name)),
        // SAFETY: as the caller says.
        Ok(len) => Ok(unsafe { std::slice::from_raw_parts(first, len) }),
    }
}

/// # Safety
/// `text` is null, or a terminated string that is valid for the call.
pub(crate) unsafe fn string<'a>(text: *const u8, name: &'static str) -> Result<Cow<'a, str>> {
    ensure!(!text.is_null(), MPI_ERR_ARG, "{name} is a null pointer");
    // SAFETY: as the caller says.
    Ok(unsafe { CStr::from_ptr(text.cast()) }.to_string_lossy())
}

/// A file's name, which need not be UTF-8.
///
/// # Safety
/// As for [`string`].
pub(crate) unsafe fn path<'a>(text: *const u8) -> Result<&'a Path> {
    ensure!(!text.is_null(), MPI_ERR_ARG, "filename is a null pointer");
    // SAFETY: as the caller says.
    Ok(OsStr::from_bytes(unsafe { CStr::from_ptr(text.cast()) }.to_bytes()).as_ref())
}

/// # Safety
/// As for [`one`], or it is `MPI_STATUS_IGNORE`.
#[inline]
pub(crate) unsafe fn status<'a>(status: *const Status) -> Result<Option<&'a Status>> {
    if status.addr() == MPI_STATUS_IGNORE {
        return Ok(None);
    }
    // SAFETY: as the caller says.
    unsafe { one(status, "status") }.map(Some)
}

/// # Safety
/// As for [`slice`], or it is `MPI_STATUSES_IGNORE`.
#[inline]
pub(crate) unsafe fn statuses<'a>(
    first: *const Status,
    name: &'static str,
    len: i64,
    len_name: &'static str,
) -> Result<Option<&'a [Status]>> {
    if first.addr() == MPI_STATUSES_IGNORE {
        return Ok(None);
    }
    // SAFETY: as the caller says.
    unsafe { slice(first, name, len, len_name) }.map(Some)
}

#[cold]
fn missing(name: &str) -> Error {
    error!(MPI_ERR_ARG, "{name} is a null pointer")
}

#[cold]
fn negative(value: i64, name: &str) -> Error {
    let class = match name {
        "ndims" => MPI_ERR_DIMS,
        _ if name.ends_with("count") => MPI_ERR_COUNT,
        _ => MPI_ERR_ARG,
    };
    error!(class, "{name} is {value}, but must not be negative")
}
