//! Attributes of communicators, datatypes and windows.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::error_codes;
use super::prelude::*;

pub(crate) fn create_key<T: Holder>(
    copy: Option<CopyFunction<T>>,
    delete: Option<DeleteFunction<T>>,
    key: &Cell<c_int>,
    state: *mut c_void,
) -> Result {
    let callbacks = Callbacks {
        copy: copy.map_or(0, |function| function as usize),
        delete: delete.map_or(0, |function| function as usize),
        state: state.expose_provenance(),
    };
    let keyval = Keyval { holder: T::NOUN, callbacks, language: OnceLock::new() };
    key.set(Handle::create(keyval)?.bits() as c_int);
    Ok(())
}

pub(crate) fn free_key<T: Holder>(key: &Cell<c_int>) -> Result {
    // Libraries free a key in its own delete function, and so once for each object that has it.
    let _ = Keyval::for_holder::<T>(key.get())?.free();
    key.set(MPI_KEYVAL_INVALID);
    Ok(())
}

pub(crate) fn set<T: Holder>(owner: Handle<T>, key: c_int, value: *mut c_void) -> Result {
    let (object, key) = (owner.get()?, Keyval::for_holder::<T>(key)?);
    object.attributes().delete(owner, &key)?;
    object.attributes().store(&key, Value::Pointer(value.expose_provenance()));
    Ok(())
}

pub(crate) fn get<T: Holder>(
    owner: Handle<T>,
    key: c_int,
    value: &Cell<*mut c_void>,
    flag: &Cell<c_int>,
) -> Result {
    let object = owner.get()?;
    let found = match predefined::<T>(key) {
        Some(number) => number.map(|number| number.as_ptr().cast()),
        None => own(&*object, key)?.map(|it| it.in_c()),
    };
    flag.set(found.is_some().into());
    found.inspect(|&found| value.set(found));
    Ok(())
}

pub(crate) fn delete<T: Holder>(owner: Handle<T>, key: c_int) -> Result {
    owner.get()?.attributes().delete(owner, &Keyval::for_holder::<T>(key)?)
}

/// An attribute that belongs to this one object.
fn own<T: Holder>(object: &T, key: c_int) -> Result<Option<Value>> {
    match object.predefined(key) {
        None => Ok(object.attributes().get(&Keyval::for_holder::<T>(key)?)),
        value => Ok(value),
    }
}

/// If `key` is predefined: the lasting place of its value, which all communicators share.
fn predefined<T: Holder>(key: c_int) -> Option<Option<&'static AtomicI32>> {
    static PLACES: [AtomicI32; 7] = [const { AtomicI32::new(0) }; 7];
    let (place, value) = match key {
        _ if T::NOUN != Comm::NOUN => return None,
        MPI_TAG_UB => (0, c_int::MAX),
        MPI_HOST => (1, MPI_PROC_NULL),
        MPI_IO => (2, MPI_ANY_SOURCE),
        MPI_WTIME_IS_GLOBAL => (3, 0),
        MPI_APPNUM => (4, process::engine().app_number() as c_int),
        MPI_LASTUSEDCODE => (5, error_codes::last_used()),
        MPI_UNIVERSE_SIZE => match super::spawning::universe_size() {
            Some(size) => (6, size),
            None => return Some(None),
        },
        #[cfg(open_mpi)]
        MPI_FT => return Some(None),
        _ => return None,
    };
    PLACES[place].store(value, Relaxed);
    Some(Some(&PLACES[place]))
}

/// What the predefined callbacks that copy an attribute are in MPICH's ABI.
#[cfg(mpich)]
#[unsafe(no_mangle)]
extern "C" fn MPIR_Dup_fn(
    _owner: c_int,
    _key: c_int,
    _state: *mut c_void,
    value: *mut c_void,
    copied: &Cell<*mut c_void>,
    wanted: &Cell<c_int>,
) -> c_int {
    copied.set(value);
    wanted.set(true.into());
    MPI_SUCCESS
}

/// What Fortran's bindings call after the C function, so that a profiler still sees that one.
#[cfg(not(standard))]
pub(crate) mod fortran {
    use super::*;

    fn language(integer_bytes: c_int) -> Language {
        if integer_bytes == 4 { Language::OldFortran } else { Language::Fortran }
    }

    /// Has a new key's callbacks called as Fortran subroutines.
    pub(crate) fn mark_key(key: c_int, integer_bytes: c_int) -> Result {
        let key = Handle::<Keyval>::from_bits(key as u32).get()?;
        key.language.get_or_init(|| language(integer_bytes));
        Ok(())
    }

    /// Makes the pointer that was just stored an integer, which C will see by address.
    pub(crate) fn mark<T: Holder>(owner: Handle<T>, key: c_int, integer_bytes: c_int) -> Result {
        let (object, key) = (owner.get()?, Keyval::for_holder::<T>(key)?);
        if let Some(value) = object.attributes().get(&key) {
            object
                .attributes()
                .store(&key, Value::new(language(integer_bytes), value.in_fortran()));
        }
        Ok(())
    }

    /// An attribute as Fortran sees it, if there is one.
    pub(crate) fn get<T: Holder>(owner: Handle<T>, key: c_int, value: &Cell<isize>) -> Result {
        let object = owner.get()?;
        let found = match predefined::<T>(key) {
            Some(number) => number.map(|number| number.load(Relaxed) as isize),
            None => own(&*object, key)?.map(|it| it.in_fortran()),
        };
        found.inspect(|&found| value.set(found));
        Ok(())
    }
}
