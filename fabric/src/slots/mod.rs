//! Shared slots: how the ranks of a host show each other data without sending it.
//!
//! The members of a *team* work in numbered *turns*. In a turn a member may *post* data and raise a
//! flag, and then reads the posts that it needs from others. Each flag has one writer. There is no
//! lock, and no atomic read-modify-write outside closing a team, so a member that dies strands
//! nobody.
//!
//! A team costs each member only a *control block* of flags. A post lies in one of three places:
//!
//! - A small one shares a *cell* of that block with its flag.
//! - Where two ranks each have a block for the other, it goes in one of their *pair buffers*, which
//!   then belongs to the reader. A rank thus writes over what it has lately read, which is in its own
//!   cache, and a line crosses between cores once instead of twice.
//! - Any other takes the next stretch of a *ring*, which the poster's [`Pool`] lends to the team
//!   and takes back when another needs it.

mod control;
#[cfg(all(test, loom))]
mod loom_tests;
mod memory;
mod pairs;
mod pool;
mod rings;
mod team;
mod turns;

pub use pool::{Pool, Reserved, TeamId};
pub use team::{Arrival, Team};
pub use turns::{Draft, Post, Refusal, Room, Turns};

use crate::copy::Stores;

/// Copies to or from a post, in the way that suits lines which another core has just used.
///
/// # Safety
/// `from` holds `len` bytes, `to` has room for them, and the two do not overlap.
#[inline]
pub unsafe fn copy(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: as the caller says.
    unsafe { crate::copy::copy(from, to, len, Stores::Cached) }
}
