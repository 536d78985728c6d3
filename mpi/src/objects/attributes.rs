//! Values that programs cache on communicators, datatypes and windows, and the keys to them.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex, OnceLock};
use std::{mem, ptr};

use crate::abi::*;
use crate::callback;
use crate::error::{Result, ensure, error};
use crate::handle::Handle;
use crate::ordered_map::OrderedMap;
use crate::sync::lock;
use crate::table::{Object, Ref, own_table};

/// A kind of object that has attributes.
pub(crate) trait Holder: Object {
    fn attributes(&self) -> &Attributes;

    /// The value of a key that the standard defines for each such object.
    fn predefined(&self, _key: c_int) -> Option<Value> {
        None
    }
}

/// An object's attributes, oldest first. The lock is never held in a callback.
#[derive(Default)]
pub(crate) struct Attributes(Mutex<OrderedMap<u32, (Ref<Keyval>, Value)>>);

impl Attributes {
    pub(crate) fn get(&self, key: &Ref<Keyval>) -> Option<Value> {
        lock(&self.0).get(&key.bits()).map(|(_, value)| value.clone())
    }

    /// Stores `value` without calling anything.
    pub(crate) fn store(&self, key: &Ref<Keyval>, value: Value) {
        self.forget(key);
        lock(&self.0).insert(key.bits(), (key.clone(), value));
    }

    /// Deletes an attribute of `owner`, if it has that one.
    pub(crate) fn delete<T>(&self, owner: Handle<T>, key: &Ref<Keyval>) -> Result {
        if let Some(value) = self.get(key) {
            callback::run("an attribute's delete function", || key.delete(owner.bits(), &value))?;
            self.forget(key);
        }
        Ok(())
    }

    /// Deletes them all, newest first, before `owner` is freed.
    pub(crate) fn clear<T>(&self, owner: Handle<T>) -> Result {
        loop {
            let newest = lock(&self.0).values().next_back().map(|(key, _)| key.clone());
            let Some(key) = newest else { return Ok(()) };
            self.delete(owner, &key)?;
        }
    }

    /// Gives a duplicate of `owner` those attributes that their keys copy.
    pub(crate) fn copy_to<T>(&self, owner: Handle<T>, duplicate: &Attributes) -> Result {
        let attributes: Vec<_> = lock(&self.0).values().cloned().collect();
        for (key, value) in attributes {
            let copy = || key.copy(owner.bits(), &value);
            if let Some(value) = callback::run("an attribute's copy function", copy)? {
                duplicate.store(&key, value);
            }
        }
        Ok(())
    }

    fn forget(&self, key: &Ref<Keyval>) {
        lock(&self.0).remove(&key.bits());
    }
}

/// An attribute. C stores a pointer; what Fortran stores is an integer, which C sees by address.
#[derive(Clone)]
pub(crate) enum Value {
    Pointer(usize),
    Address(Arc<isize>),
    Integer(Arc<c_int>),
}

impl Value {
    pub(crate) fn new(language: Language, value: isize) -> Self {
        match language {
            Language::C | Language::Cxx { .. } => Self::Pointer(value as usize),
            Language::Fortran => Self::Address(Arc::new(value)),
            Language::OldFortran => Self::Integer(Arc::new(value as c_int)),
        }
    }

    pub(crate) fn in_c(&self) -> *mut c_void {
        match self {
            Self::Pointer(address) => ptr::with_exposed_provenance_mut(*address),
            Self::Address(value) => Arc::as_ptr(value) as _,
            Self::Integer(value) => Arc::as_ptr(value) as _,
        }
    }

    pub(crate) fn in_fortran(&self) -> isize {
        match self {
            Self::Pointer(address) => *address as isize,
            Self::Address(value) => **value,
            Self::Integer(value) => **value as isize,
        }
    }
}

/// Whose conventions a value or a callback follows.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(mpich), expect(dead_code, reason = "not every ABI has every binding"))]
pub(crate) enum Language {
    C,
    /// With values of kind `MPI_ADDRESS_KIND`.
    Fortran,
    /// With default integers, as in MPI-1.
    OldFortran,
    /// As in C, but through the proxies of MPICH's C++ binding, which have these addresses.
    Cxx {
        copy: usize,
        delete: usize,
    },
}

/// The key to an attribute.
pub(crate) struct Keyval {
    /// The [`Object::NOUN`] of what it was made for.
    pub(crate) holder: &'static str,
    pub(crate) callbacks: Callbacks,
    /// Set if the callbacks are not in C.
    pub(crate) language: OnceLock<Language>,
}

/// The addresses of a key's functions, which may be predefined sentinels, and their extra state.
pub(crate) struct Callbacks {
    pub(crate) copy: usize,
    pub(crate) delete: usize,
    pub(crate) state: usize,
}

pub(crate) type CopyFunction<T> = unsafe extern "C-unwind" fn(
    Handle<T>,
    c_int,
    *mut c_void,
    *mut c_void,
    *const Cell<*mut c_void>,
    *const Cell<c_int>,
) -> c_int;
pub(crate) type DeleteFunction<T> =
    unsafe extern "C-unwind" fn(Handle<T>, c_int, *mut c_void, *mut c_void) -> c_int;

/// The proxies also take the function itself, and the kind of the value, which is a [`POINTER`].
type CopyProxy = unsafe extern "C-unwind" fn(
    usize,
    u32,
    c_int,
    usize,
    c_int,
    *mut c_void,
    &Cell<*mut c_void>,
    &Cell<c_int>,
) -> c_int;
type DeleteProxy =
    unsafe extern "C-unwind" fn(usize, u32, c_int, c_int, *mut c_void, usize) -> c_int;
const POINTER: c_int = 0;

/// Fortran passes everything by address. An integer is the low half of a word on the little-endian
/// machines that ripstop runs on, so words serve as either kind.
type ByAddress<'a> = &'a Cell<isize>;
type FortranCopy = unsafe extern "C-unwind" fn(
    ByAddress,
    ByAddress,
    ByAddress,
    ByAddress,
    ByAddress,
    ByAddress,
    ByAddress,
);
type FortranDelete =
    unsafe extern "C-unwind" fn(ByAddress, ByAddress, ByAddress, ByAddress, ByAddress);

#[cfg(standard)]
fn is_plain_copy(function: usize) -> bool {
    function == MPI_DUP_FN
}

/// Here `MPI_DUP_FN` is a real function, and is called like any other.
#[cfg(not(standard))]
fn is_plain_copy(_: usize) -> bool {
    false
}

impl Ref<Keyval> {
    fn language(&self) -> Language {
        self.language.get().copied().unwrap_or(Language::C)
    }

    fn is_fortran(&self) -> bool {
        matches!(self.language(), Language::Fortran | Language::OldFortran)
    }

    fn copy(&self, owner: u32, value: &Value) -> Result<Option<Value>> {
        let Callbacks { copy, state, .. } = self.callbacks;
        let key = self.handle().bits() as c_int;
        if copy == 0 || is_plain_copy(copy) {
            return Ok((copy != 0).then(|| value.clone()));
        }
        let (code, wanted, copied) = if !self.is_fortran() {
            let (copied, wanted) = (Cell::new(ptr::null_mut::<c_void>()), Cell::new(0));
            // SAFETY: the program vouched for its function; all kinds of handle are passed alike.
            let code = unsafe {
                if let Language::Cxx { copy: proxy, .. } = self.language() {
                    let proxy = mem::transmute::<usize, CopyProxy>(proxy);
                    proxy(copy, owner, key, state, POINTER, value.in_c(), &copied, &wanted)
                } else {
                    let copy = mem::transmute::<usize, CopyFunction<()>>(copy);
                    copy(Handle::from_bits(owner), key, state as _, value.in_c(), &copied, &wanted)
                }
            };
            (code, wanted.get(), copied.get().expose_provenance() as isize)
        } else {
            let owner = bits_to_fortran(owner);
            let arguments = [owner as isize, key as isize, state as isize, value.in_fortran()];
            let [owner, key, state, value] = &arguments.map(Cell::new);
            let [copied, wanted, code] = &[0; 3].map(Cell::new);
            // SAFETY: the program vouched for its subroutine.
            unsafe {
                let copy = mem::transmute::<usize, FortranCopy>(copy);
                copy(owner, key, state, value, copied, wanted, code);
            }
            (code.get() as c_int, wanted.get() as c_int, copied.get())
        };
        ensure!(code == MPI_SUCCESS, code, "an attribute's copy function returned error {code}");
        let is_same = !self.is_fortran() && copied as usize == value.in_c().addr();
        let copied = if is_same { value.clone() } else { Value::new(self.language(), copied) };
        Ok((wanted != 0).then_some(copied))
    }

    fn delete(&self, owner: u32, value: &Value) -> Result {
        let Callbacks { delete, state, .. } = self.callbacks;
        let key = self.handle().bits() as c_int;
        let code = if delete == 0 {
            MPI_SUCCESS
        } else if let Language::Cxx { delete: proxy, .. } = self.language() {
            // SAFETY: the binding vouched for its proxy.
            unsafe {
                let proxy = mem::transmute::<usize, DeleteProxy>(proxy);
                proxy(delete, owner, key, POINTER, value.in_c(), state)
            }
        } else if self.language() == Language::C {
            // SAFETY: the program vouched for its function; all kinds of handle are passed alike.
            unsafe {
                let delete = mem::transmute::<usize, DeleteFunction<()>>(delete);
                delete(Handle::from_bits(owner), key, value.in_c(), state as _)
            }
        } else {
            let owner = bits_to_fortran(owner);
            let arguments = [owner as isize, key as isize, value.in_fortran(), state as isize, 0];
            let [owner, key, value, state, code] = &arguments.map(Cell::new);
            // SAFETY: the program vouched for its subroutine.
            unsafe {
                mem::transmute::<usize, FortranDelete>(delete)(owner, key, value, state, code)
            };
            code.get() as c_int
        };
        ensure!(code == MPI_SUCCESS, code, "an attribute's delete function returned error {code}");
        Ok(())
    }
}

impl Keyval {
    /// The key that C calls `key`, which must have been made for objects like `T`.
    pub(crate) fn for_holder<T: Holder>(key: c_int) -> Result<Ref<Self>> {
        let found = Handle::<Self>::from_bits(key as u32).find().filter(|it| it.holder == T::NOUN);
        found.ok_or_else(|| {
            error!(MPI_ERR_KEYVAL, "{key:#x} is not a key that the program made for a {}", T::NOUN)
        })
    }
}

impl Object for Keyval {
    const NOUN: &str = "attribute key";
    const CLASS: c_int = MPI_ERR_KEYVAL;
    const NULL: u32 = MPI_KEYVAL_INVALID as u32;
    const TAG: u32 = 0x1;
    const LINGERS: bool = true;
    own_table!(Keyval);
}
