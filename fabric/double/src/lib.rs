//! A strict stand-in for libfabric's providers. `README.md` lists its rules.

mod calls;
mod device;
mod endpoint;
mod info;
mod memory;
mod objects;
mod profile;
mod queue;
mod random;
mod rule;
#[path = "../../src/network/sys.rs"]
mod sys;
#[cfg(test)]
mod tests;
mod variables;
mod wire;
