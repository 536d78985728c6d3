//! Messages between ranks, over shared memory and libfabric.

mod config;
mod error;
#[allow(dead_code, unused_imports)]
mod network;

pub use config::{Config, Roster};
pub use error::Error;
pub use network::{Providers, providers};
