//! Messages between ranks, over shared memory and libfabric.

mod config;
mod error;

pub use config::{Config, Roster};
pub use error::Error;
