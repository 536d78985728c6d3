//! The work of each MPI function, by area. `api/functions/` says which one a function calls.

pub(crate) mod attributes;
pub(crate) mod buffering;
pub(crate) mod collectives;
pub(crate) mod communicators;
pub(crate) mod completion;
pub(crate) mod conversions;
#[cfg(not(standard))]
pub(crate) mod cxx;
mod data;
pub(crate) mod datatypes;
pub(crate) mod environment;
pub(crate) mod epochs;
pub(crate) mod errhandlers;
pub(crate) mod error_codes;
pub(crate) mod exact;
pub(crate) mod groups;
pub(crate) mod infos;
pub(crate) mod messages;
pub(crate) mod mode;
pub(crate) mod neighbours;
pub(crate) mod one_sided;
pub(crate) mod operations;
pub(crate) mod packing;
pub(crate) mod prelude;
pub(crate) mod probes;
pub(crate) mod recovery;
pub(crate) mod reductions;
pub(crate) mod requests;
pub(crate) mod sessions;
pub(crate) mod statuses;
pub(crate) mod topologies;
pub(crate) mod type_choice;
pub(crate) mod type_constructors;
pub(crate) mod type_decoding;
pub(crate) mod windows;
pub(crate) mod world;
