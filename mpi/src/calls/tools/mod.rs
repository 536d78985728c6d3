//! The tools interface, `MPI_T`: whether it is in use, and the conventions of all its calls.
//!
//! It works before `MPI_Init` and after `MPI_Finalize`, from any thread. Its errors are only returned,
//! and a result that a tool does not want may be a null pointer.

#![allow(clippy::too_many_arguments, reason = "the standard fixes them")]

pub(crate) mod categories;
pub(crate) mod controls;
pub(crate) mod events;
pub(crate) mod performance;
mod totals;

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ripstop::raw::tools::{Call, Watch};

use super::prelude::*;

/// How many calls of `MPI_T_init_thread` have not been finalized.
static USERS: Mutex<usize> = Mutex::new(0);

/// One of the interface's handles, as C passes it.
type Opaque = *mut c_void;
/// A result that the caller may not want.
type Wanted<'a, T = c_int> = Option<&'a Cell<T>>;
/// Room for a string, whose length is another argument.
type Text = Array<Cell<u8>>;

pub(crate) fn init(required: c_int, provided: &Cell<c_int>) -> Result {
    let level = super::world::level_for(required);
    let is_granted = level != MPI_THREAD_MULTIPLE || process::expect_threads();
    provided.set(if is_granted { level } else { MPI_THREAD_SERIALIZED });
    *lock(&USERS) += 1;
    Ok(())
}

pub(crate) fn finalize() -> Result {
    let mut users = lock(&USERS);
    *users = users.checked_sub(1).ok_or_else(not_initialized)?;
    if *users == 0 {
        controls::forget();
        performance::forget();
        events::forget();
    }
    Ok(())
}

/// What every other call begins with.
fn check() -> Result {
    if *lock(&USERS) > 0 { Ok(()) } else { Err(not_initialized()) }
}

fn not_initialized() -> Error {
    error!(MPI_T_ERR_NOT_INITIALIZED, "MPI_T_init_thread is not in force")
}

/// Has calls counted, and their events raised, for as long as the result lives.
fn watch() -> Watch {
    Watch::new(|call: &Call| events::raise(call, totals::add(call)))
}

fn give<T>(to: Wanted<T>, value: T) {
    to.into_iter().zip([value]).for_each(|(cell, value)| cell.set(value));
}

/// Stores as much of `text` as fits, and the room that all of it needs with its terminator.
unsafe fn give_text(to: &Text, len: Wanted, text: &str) -> Result {
    let Some(len) = len else { return Ok(()) };
    if to.address() != 0 {
        // SAFETY: the program passes as much room as it says.
        write_string(unsafe { to.take(natural(len.get(), "a string's length")?) }?, text);
    }
    len.set(text.len() as c_int + 1);
    Ok(())
}

/// ripstop has no hints to report on any of the interface's objects.
fn give_no_hints(to: Wanted<Handle<Info>>) -> Result {
    to.map_or(Ok(()), |to| Handle::create(Info::default()).map(|info| to.set(info)))
}

fn give_count(to: &Cell<c_int>, count: impl FnOnce() -> usize) -> Result {
    check().map(|()| to.set(count() as c_int))
}

/// The item of `all` that has this index. `noun` says what they are.
fn nth<T>(mut all: impl Iterator<Item = T>, index: c_int, noun: &str) -> Result<T> {
    check()?;
    let item = usize::try_from(index).ok().and_then(|index| all.nth(index));
    item.ok_or_else(|| error!(MPI_T_ERR_INVALID_INDEX, "there is no {noun} {index}"))
}

fn give_index(to: &Cell<c_int>, found: Option<usize>, noun: &str, name: &str) -> Result {
    check()?;
    let index =
        found.ok_or_else(|| error!(MPI_T_ERR_INVALID_NAME, "there is no {noun} {name:?}"))?;
    to.set(index as c_int);
    Ok(())
}

/// Objects of one kind, by their handles. No handle is given twice, so a stale one is an error.
struct Objects<T> {
    all: BTreeMap<usize, T>,
    /// The code of a bad handle.
    code: c_int,
}

impl<T> Objects<T> {
    const fn new(code: c_int) -> Self {
        Self { all: BTreeMap::new(), code }
    }

    fn add(&mut self, object: T) -> Opaque {
        /// Odd, and above the small numbers, so that none is a predefined handle in any ABI.
        static NEXT: AtomicUsize = AtomicUsize::new(0x1001);
        let handle = NEXT.fetch_add(2, Relaxed);
        self.all.insert(handle, object);
        ptr::without_provenance_mut(handle)
    }

    fn get(&mut self, handle: Opaque) -> Result<&mut T> {
        let code = self.code;
        let invalid = || error!(code, "the handle {handle:?} has been freed, or never was one");
        self.all.get_mut(&handle.addr()).ok_or_else(invalid)
    }

    fn remove(&mut self, handle: Opaque) -> Result<T> {
        self.get(handle)?;
        Ok(self.all.remove(&handle.addr()).expect("it has just been found"))
    }

    /// Removes the object in a variable of the caller's, and makes that null.
    fn free(&mut self, variable: &Cell<Opaque>) -> Result {
        self.remove(variable.get()).map(|_| variable.set(ptr::null_mut()))
    }
}
