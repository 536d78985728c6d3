//! The 32-bit names by which C knows objects.
//!
//! A predefined object has the value that its ABI fixes. Any other is, from the top, 4 bits for its
//! kind, 7 for a generation and 21 for a place in its kind's [`Table`], so that a stale or garbage
//! handle is an error and never a wild pointer. Looking one up takes no lock.

mod table;

use std::cell::Cell;
use std::ffi::c_int;
use std::marker::PhantomData;

pub(crate) use table::{Ref, Table, is_threaded, set_threaded};

use crate::abi::Word;
use crate::error::{Error, Result, error};

/// A kind of thing that has handles.
pub(crate) trait Object: Send + Sync + Sized + 'static {
    /// What messages call it.
    const NOUN: &str;
    /// The error class of a bad handle.
    const CLASS: c_int;
    const NULL: Handle<Self>;
    /// The top four bits of its handles: its own, and those of none of its predefined handles.
    const TAG: u32;
    /// Whether a freed handle keeps working while the object is in use, for callbacks to be given.
    const LINGERS: bool = false;
    /// Whether several threads may use it at once even below `MPI_THREAD_MULTIPLE`.
    const ALWAYS_SHARED: bool = false;

    fn table() -> &'static Table<Self>;

    /// [Defines](Handle::define) the predefined objects. Called once, when one is first missed.
    fn predefine() {}
}

/// The body of [`Object::table`].
macro_rules! own_table {
    ($object:ty) => {
        #[inline(always)]
        fn table() -> &'static $crate::handle::Table<$object> {
            static TABLE: $crate::handle::Table<$object> = $crate::handle::Table::new();
            &TABLE
        }
    };
}
pub(crate) use own_table;

/// A handle as C passes it, not yet checked.
#[repr(transparent)]
pub(crate) struct Handle<T, W = Word>(W, PhantomData<fn() -> T>);

impl<T, W> Handle<T, W> {
    pub(crate) const fn new(word: W) -> Self {
        Self(word, PhantomData)
    }

    pub(crate) fn word(self) -> W {
        self.0
    }
}

#[allow(clippy::unnecessary_cast, reason = "a word is 32 bits in one ABI only")]
impl<T> Handle<T> {
    #[inline(always)]
    pub(crate) const fn from_bits(bits: u32) -> Self {
        Self::new(bits as Word)
    }

    #[inline(always)]
    pub(crate) const fn bits(self) -> u32 {
        self.0 as u32
    }
}

impl<T: Object> Handle<T> {
    /// Gives `object` a new handle, which keeps it alive until it is [freed](Ref::free).
    #[inline(always)]
    pub(crate) fn create(object: T) -> Result<Self> {
        Self::create_with(|| object)
    }

    /// Like [`create`](Self::create), for an object that is made too often to be copied.
    #[inline(always)]
    pub(crate) fn create_with(make: impl FnOnce() -> T) -> Result<Self> {
        T::table().insert(make).map(Self::from_bits).ok_or_else(Self::exhausted)
    }

    /// Makes this predefined handle stand for `object`.
    pub(crate) fn define(self, object: T) {
        T::table().define(self.bits(), object);
    }

    /// Makes this predefined handle invalid for good.
    pub(crate) fn retire(self) {
        T::table().retire(self.bits());
    }

    #[inline(always)]
    pub(crate) fn is_null(self) -> bool {
        self == T::NULL
    }

    /// The object, which lives at least as long as the result.
    #[inline(always)]
    pub(crate) fn get(self) -> Result<Ref<T>> {
        self.find().ok_or_else(|| self.invalid())
    }

    /// Like [`get`](Self::get), but the null handle is allowed.
    #[inline(always)]
    pub(crate) fn get_optional(self) -> Result<Option<Ref<T>>> {
        if self.is_null() { Ok(None) } else { self.get().map(Some) }
    }

    /// Fails where [`get_optional`](Self::get_optional) would.
    #[inline(always)]
    pub(crate) fn check_optional(self) -> Result {
        if T::table().is_live(self.bits()) { Ok(()) } else { self.get_optional().map(drop) }
    }

    #[inline(always)]
    pub(crate) fn find(self) -> Option<Ref<T>> {
        T::table().find(self.bits())
    }

    /// A short cut for predefined objects, which may miss even those: [`get`](Self::get) decides.
    #[inline(always)]
    pub(crate) fn predefined(self) -> Option<&'static T> {
        T::table().find_predefined(self.bits())
    }

    /// Frees the handle in a variable of the caller's, and makes that null.
    pub(crate) fn free(variable: &Cell<Self>) -> Result {
        variable.get().get()?.free()?;
        variable.set(T::NULL);
        Ok(())
    }

    #[cold]
    fn invalid(self) -> Error {
        let (noun, bits) = (T::NOUN, self.bits());
        match bits >> 28 {
            _ if self.is_null() => error!(T::CLASS, "the {noun} is the null handle"),
            tag if tag == T::TAG => error!(T::CLASS, "{noun} {bits:#x} has been freed"),
            _ => error!(T::CLASS, "{bits:#x} is not the handle of any {noun}"),
        }
    }

    #[cold]
    fn exhausted() -> Error {
        let (noun, limit) = (T::NOUN, table::CAPACITY);
        error!(crate::abi::MPI_ERR_NO_MEM, "all {limit} {noun} handles are in use; free some")
    }
}

impl<T, W: Copy> Clone for Handle<T, W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, W: Copy> Copy for Handle<T, W> {}

impl<T, W: PartialEq> PartialEq for Handle<T, W> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}
