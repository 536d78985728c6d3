//! Handles in Open MPI's ABI, where a predefined one is the address of an exported object.
//!
//! The loader moves those objects that an executable names into the executable, so they can be
//! anywhere. A handle's bits are its object's place in `ADDRESSES`, which the loader fills. No
//! handle is ever followed, so a garbage one is an error as in the other ABIs.

use std::ffi::c_int;
use std::fmt;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

include!(concat!(env!("OUT_DIR"), "/objects.rs"));

/// The low byte of a word that holds bits and is no address. Objects are aligned.
const MARK: u8 = 1;
const SMALLEST_OBJECT: usize = 256;

/// For each address, wrapped round at 1 MiB, the place at which it was last found.
static HINTS: [AtomicU8; 4096] = [const { AtomicU8::new(0) }; 4096];

/// What C holds a handle in.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub(crate) struct Word(*const u8);

pub(crate) type FileWord = Word;

// SAFETY: the pointer is only compared.
unsafe impl Send for Word {}
// SAFETY: likewise.
unsafe impl Sync for Word {}

impl Word {
    const fn made_of(bits: u32) -> Self {
        Self(ptr::without_provenance((bits as usize) << 8 | MARK as usize))
    }
}

impl fmt::LowerHex for Word {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.addr().fmt(formatter)
    }
}

#[inline]
pub(crate) const fn word_of(bits: u32) -> Word {
    if (bits as usize) < ADDRESSES.len() { ADDRESSES[bits as usize] } else { Word::made_of(bits) }
}

#[inline]
pub(crate) fn bits_of(word: Word) -> u32 {
    let address = word.0.addr();
    if address as u8 == MARK {
        return (address >> 8) as u32;
    }
    // Relaxed: a hint is checked before it is believed.
    let hint = &HINTS[address / SMALLEST_OBJECT % HINTS.len()];
    let place = hint.load(Relaxed);
    if ADDRESSES.get(usize::from(place)) == Some(&word) { place.into() } else { search(word, hint) }
}

#[cold]
#[inline(never)]
fn search(word: Word, hint: &AtomicU8) -> u32 {
    let place = ADDRESSES.iter().position(|&known| known == word).unwrap_or(0) as u8;
    hint.store(place, Relaxed);
    place.into()
}

pub(crate) fn bits_to_fortran(bits: u32) -> c_int {
    IN_FORTRAN.get(bits as usize).map_or(bits as c_int, |&number| number.into())
}

/// Fortran counts each kind's predefined handles from 0. They have the `numbered` bits.
pub(crate) fn bits_from_fortran(number: c_int, numbered: Range<u32>) -> u32 {
    match number as u32 {
        number if number < numbered.end - numbered.start => numbered.start + number,
        number if (number as usize) < ADDRESSES.len() => 0,
        bits => bits,
    }
}
