//! The 32-bit names by which C knows objects.
//!
//! A predefined object has the bits that its ABI gives it. Any other has, from the top, 4 bits for its
//! kind, 7 for a generation and 21 for a place in its kind's [table], so that a stale or garbage
//! handle is an error and never a wild pointer. Looking one up takes no lock.

use std::cell::Cell;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::ops::Range;

use crate::abi::{self, FileWord, Word};
use crate::error::{Error, Result, error};
use crate::table::{self, Object, Ref, Vacancy};

/// Declares the constants for the predefined handles of one kind, such as `"Comm"`.
macro_rules! predefined_handles {
    ($kind:literal) => {
        include!(concat!(env!("OUT_DIR"), "/", $kind, ".rs"));
    };
}
pub(crate) use predefined_handles;

/// A kind of handle that has a type in C. [`predefined_handles`] implements it.
pub(crate) trait Named {
    /// For [`Object::NULL`].
    #[allow(dead_code)]
    const NULL_BITS: u32;
    /// The bits of the handles that Fortran counts from 0, if it does.
    const NUMBERED: Range<u32>;
}

/// A handle as C passes it, not yet checked.
#[repr(transparent)]
pub(crate) struct Handle<T, W = Word>(W, PhantomData<fn() -> T>);

impl<T, W> Handle<T, W> {
    pub(crate) const fn new(word: W) -> Self {
        Self(word, PhantomData)
    }
}

impl<T> Handle<T> {
    #[inline]
    pub(crate) const fn from_bits(bits: u32) -> Self {
        Self::new(abi::word_of(bits))
    }

    #[cfg(not(open_mpi))]
    #[inline]
    pub(crate) const fn bits(self) -> u32 {
        abi::bits_of(self.0)
    }

    #[cfg(open_mpi)]
    #[inline]
    pub(crate) fn bits(self) -> u32 {
        abi::bits_of(self.0)
    }

    pub(crate) fn from_fortran(number: c_int) -> Self
    where
        T: Named,
    {
        Self::from_bits(abi::bits_from_fortran(number, T::NUMBERED))
    }

    pub(crate) fn to_fortran(self) -> c_int {
        abi::bits_to_fortran(self.bits())
    }
}

/// What C holds some kind of handle in. In MPICH's ABI a file's is wider than the others.
pub(crate) trait Holding: 'static {
    fn of(word: Word) -> Self;
}

impl Holding for Word {
    fn of(word: Word) -> Self {
        word
    }
}

#[cfg(mpich)]
impl Holding for FileWord {
    fn of(word: Word) -> Self {
        word as Self
    }
}

impl<T> Handle<T> {
    pub(crate) fn widened<W: Holding>(self) -> Handle<T, W> {
        Handle::new(W::of(self.0))
    }
}

impl<T> Handle<T, FileWord> {
    #[allow(clippy::unnecessary_cast, reason = "the two differ in one ABI only")]
    pub(crate) fn narrowed(self) -> Handle<T> {
        Handle::new(self.0 as Word)
    }
}

impl<T: Object> Handle<T> {
    pub(crate) const NULL: Self = Self::from_bits(T::NULL);

    /// Gives `object` a new handle, which keeps it alive until it is [freed](Ref::free).
    #[inline]
    pub(crate) fn create(object: T) -> Result<Self> {
        Ok(Self::from_bits(Self::reserve()?.fill(object)))
    }

    /// Room for an object that is yet to be made.
    #[inline(always)]
    pub(crate) fn reserve() -> Result<Vacancy<T>> {
        T::table().reserve().ok_or_else(Self::exhausted)
    }

    /// Makes this predefined handle stand for `object`.
    pub(crate) fn define(self, object: T) {
        T::table().define(self.bits(), object);
    }

    /// Makes this predefined handle invalid for good.
    pub(crate) fn retire(self) {
        T::table().retire(self.bits());
    }

    #[inline]
    pub(crate) fn is_null(self) -> bool {
        self == Self::NULL
    }

    /// The object, which lives at least as long as the result.
    #[inline]
    pub(crate) fn get(self) -> Result<Ref<T>> {
        self.find().ok_or_else(|| self.invalid())
    }

    /// Like [`get`](Self::get), but the null handle is allowed.
    #[inline]
    pub(crate) fn get_optional(self) -> Result<Option<Ref<T>>> {
        if self.is_null() { Ok(None) } else { self.get().map(Some) }
    }

    /// Fails where [`get_optional`](Self::get_optional) would.
    #[inline]
    pub(crate) fn check_optional(self) -> Result {
        if T::table().is_live(self.bits()) { Ok(()) } else { self.get_optional().map(drop) }
    }

    #[inline]
    pub(crate) fn find(self) -> Option<Ref<T>> {
        T::table().find(self.bits())
    }

    /// A short cut for predefined objects, which may miss even those: [`get`](Self::get) decides.
    #[inline]
    pub(crate) fn predefined(self) -> Option<&'static T> {
        T::table().find_predefined(self.bits())
    }

    /// Frees the handle in a variable of the caller's, and makes that null.
    pub(crate) fn free(variable: &Cell<Self>) -> Result {
        variable.get().get()?.free()?;
        variable.set(Self::NULL);
        Ok(())
    }

    #[cold]
    fn invalid(self) -> Error {
        let (noun, word) = (T::NOUN, self.0);
        if self.is_null() {
            error!(T::CLASS, "the {noun} is the null handle")
        } else if let Some(clash) = abi::clash_of_abis() {
            error!(T::CLASS, "{clash}")
        } else if self.bits() >> 28 == T::TAG {
            error!(T::CLASS, "{noun} {word:#x} has been freed")
        } else {
            error!(T::CLASS, "{word:#x} is not the handle of any {noun}")
        }
    }

    #[cold]
    fn exhausted() -> Error {
        let (noun, limit) = (T::NOUN, table::CAPACITY);
        error!(abi::MPI_ERR_NO_MEM, "all {limit} {noun} handles are in use; free some")
    }
}

impl<T: Object> Ref<T> {
    #[inline]
    pub(crate) fn handle(&self) -> Handle<T> {
        Handle::from_bits(self.bits())
    }
}

impl<T, W: Copy> Clone for Handle<T, W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, W: Copy> Copy for Handle<T, W> {}

impl<T, W: PartialEq> PartialEq for Handle<T, W> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}
