//! Real jobs: each test starts this executable again, as a launcher and then as its ranks.

mod allreduce;
mod averages;
mod collectives;
mod communicators;
mod harness;
mod many;
mod messages;
mod mistakes;
mod owned;
mod recovery;
mod reproducible;
mod resources;
mod sanitizer;
mod slices;
mod slots;
mod store;
mod typed;
mod windows;
