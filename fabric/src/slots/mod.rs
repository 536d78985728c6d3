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
