//! Handles in MPICH's ABI and the standard one, where C and Fortran both hold the bits themselves.

#![allow(clippy::unnecessary_cast, reason = "a word is 32 bits in one ABI only")]

use std::ffi::c_int;
use std::ops::Range;

/// What C holds a handle in.
#[cfg(mpich)]
pub(crate) type Word = u32;
#[cfg(standard)]
pub(crate) type Word = usize;

/// A file's handle is a pointer in every ABI.
pub(crate) type FileWord = usize;

#[inline]
pub(crate) const fn word_of(bits: u32) -> Word {
    bits as Word
}

#[inline]
pub(crate) const fn bits_of(word: Word) -> u32 {
    word as u32
}

pub(crate) fn bits_to_fortran(bits: u32) -> c_int {
    bits as c_int
}

pub(crate) fn bits_from_fortran(number: c_int, _numbered: Range<u32>) -> u32 {
    number as u32
}
