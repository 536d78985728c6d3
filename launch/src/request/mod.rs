//! The job that a user asks for: its programs, its hosts and where each rank goes.

mod allocation;
mod host_ranks;
mod hosts;
mod launch;
mod load;
mod mapping;
mod pin;
mod policy;
mod rankfile;
mod streams;
mod text;

pub(crate) use allocation::{Allocation, Starter};
pub(crate) use host_ranks::HostRanks;
pub use hosts::Hosts;
pub use launch::{Launch, Program};
pub(crate) use load::Load;
pub(crate) use mapping::map_ranks;
pub(crate) use pin::Pin;
pub use pin::{CpuMap, Indexes};
pub use policy::{BindTo, MapBy, RankBy};
pub(crate) use policy::{Binding, Level};
pub(crate) use streams::PatternValues;
pub use streams::{Output, Pattern, Readers};
pub use text::read_text;
