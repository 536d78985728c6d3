//! A post that is being written.

use super::pairs::Pair;
use super::team::Member;
use crate::copy::{Stores, copy};

/// The shape of a post.
#[derive(Clone, Copy)]
pub struct Post<'a> {
    /// How many slots it has.
    pub slots: usize,
    /// How many bytes each holds.
    pub len: usize,
    /// Where the bytes come from, or null. Only its place in a cache line matters.
    pub like: *const u8,
    /// If each slot has one reader, who in this turn has a post for this rank too: the slots in
    /// use, each with that member. Otherwise empty.
    pub partners: &'a [(usize, usize)],
}

/// The slots of a post that is being written.
pub struct Draft<'a> {
    pub(super) post: Post<'a>,
    pub(super) spread: Spread<'a>,
}

pub(super) enum Spread<'a> {
    Evenly { first: *mut u8, stride: usize, stores: Stores },
    InPairs { pairs: &'a [Pair], members: &'a [Member], buffers: &'a [u8], skew: usize },
}

/// Where one slot's bytes are to be written.
#[derive(Clone, Copy)]
pub struct Room {
    address: *mut u8,
    stores: Stores,
}

impl Draft<'_> {
    /// A slot, and one of the members that will read it.
    #[inline]
    pub fn room(&self, slot: usize, reader: usize) -> Room {
        debug_assert!(slot < self.post.slots);
        match self.spread {
            Spread::Evenly { first, stride, stores } => {
                Room { address: first.wrapping_add(slot * stride), stores }
            }
            Spread::InPairs { pairs, members, buffers, skew } => {
                let buffer = pairs[members[reader].local_rank as usize].address(buffers[slot]);
                Room { address: buffer.wrapping_add(skew), stores: Stores::Cached }
            }
        }
    }
}

impl Room {
    /// Its first byte.
    #[inline]
    pub fn address(self) -> *mut u8 {
        self.address
    }

    /// The same room, from so many bytes further on.
    #[inline]
    pub fn after(self, bytes: usize) -> Room {
        Room { address: self.address.wrapping_add(bytes), ..self }
    }

    /// Copies `len` bytes in.
    ///
    /// # Safety
    /// The slot is one of the post's, which is still being written. It has room for `len` bytes,
    /// and `from` holds them.
    #[inline]
    pub unsafe fn fill(self, from: *const u8, len: usize) {
        // SAFETY: as the caller says; nothing else lies in a post's room.
        unsafe { copy(from, self.address, len, self.stores) }
    }
}
