//! The job that a user asks for: its programs, its hosts and where each rank goes.

mod allocation;
mod hosts;
mod launch;
mod mapping;
mod policy;

pub use hosts::Hosts;
pub use launch::{Launch, Program};
pub(crate) use mapping::{HostRanks, map_ranks};
pub use policy::{BindTo, MapBy};
pub(crate) use policy::{Binding, Level};
