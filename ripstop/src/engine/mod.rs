//! Puts the parts together, once for each process.

mod connect;
mod handles;
mod lifecycle;
mod observers;

pub use handles::{Communicator, Engine};
pub use lifecycle::{Route, Threads};
