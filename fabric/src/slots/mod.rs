//! Shared slots: how the ranks of a host show each other data without sending it.
//!
//! Each member of a [`Channel`] owns one *page*, which only it writes and all members read. Work
//! goes in numbered *turns*, the same on every member. In a turn a member may *post* data on its
//! page, and then reads the posts that it needs from other pages. There is no lock, and no
//! atomic read-modify-write outside closing a channel, so a member that dies strands nobody.

mod channel;
mod page;
mod pool;

pub use channel::Channel;
pub use pool::Pool;
