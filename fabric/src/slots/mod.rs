//! Shared slots: how the ranks of a host show each other data without sending it.
//!
//! Each member of a [`Channel`] owns one *page*. Work goes in numbered *turns*, the same on every
//! member. In a turn a member may *post* data and raise a flag on its page, and then reads the
//! posts that it needs from others. Each flag has one writer. There is no lock, and no atomic
//! read-modify-write outside closing a channel, so a member that dies strands nobody.
//!
//! A post lies in one of three places:
//!
//! - A small one shares a *cell* with its flag.
//! - Where every member has a block for every other, each pair of members has two *pair blocks*,
//!   which change hands every time. A member writes its next block over the one that it has just
//!   read, which is in its own cache, so a line crosses between cores once instead of twice.
//! - Any other takes the next stretch of the poster's *ring*.

mod channel;
mod page;
mod pool;

pub use channel::{Channel, Post};
pub use pool::Pool;

use crate::copy::Stores;

/// Where one reader's part of a post is to be written.
#[derive(Clone, Copy)]
pub struct Room {
    /// Its first byte.
    pub address: *mut u8,
    stores: Stores,
}

impl Room {
    /// Copies `len` bytes in.
    ///
    /// # Safety
    /// `from` holds `len` bytes, which is no more than the post's length.
    #[inline(always)]
    pub unsafe fn fill(self, from: *const u8, len: usize) {
        // SAFETY: as the caller says; nothing else lies in a post's room.
        unsafe { crate::copy::copy(from, self.address, len, self.stores) }
    }
}

/// Copies to or from a post, in the way that suits lines which another core has just used.
///
/// # Safety
/// `from` holds `len` bytes, `to` has room for them, and the two do not overlap.
#[inline(always)]
pub unsafe fn copy(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: as the caller says.
    unsafe { crate::copy::copy(from, to, len, Stores::Cached) }
}
