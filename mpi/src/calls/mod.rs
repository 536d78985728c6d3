//! The work of each MPI function, by area. `api/functions.txt` says which one a function calls.

pub(crate) mod attributes;
pub(crate) mod buffering;
pub(crate) mod collectives;
pub(crate) mod communicators;
pub(crate) mod completion;
pub(crate) mod conversions;
mod data;
pub(crate) mod datatypes;
pub(crate) mod environment;
pub(crate) mod errhandlers;
pub(crate) mod error_codes;
pub(crate) mod exact;
pub(crate) mod groups;
pub(crate) mod infos;
pub(crate) mod messages;
mod mode;
pub(crate) mod neighbours;
pub(crate) mod operations;
pub(crate) mod packing;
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

/// What every module here, and every row of the table, can name.
pub(crate) mod prelude {
    pub(crate) use std::cell::Cell;
    pub(crate) use std::ffi::{c_int, c_void};

    pub(crate) use ripstop::raw::SendMode::{Buffered, Standard, Synchronous};

    pub(crate) use super::buffering::Scope;
    pub(crate) use super::completion::Requests::{Finishing, Peeking};
    pub(crate) use super::data::{Data, Pieces};
    pub(crate) use super::messages::Ending::{Awaited, Pending};
    pub(crate) use super::mode::Mode::{self, Blocking, Immediate, Persistent};
    pub(crate) use super::statuses::Field;
    pub(crate) use super::type_constructors::{Form, NewType};
    pub(crate) use crate::abi::*;
    pub(crate) use crate::argument::{self, Array, Width, natural, write_array, write_string};
    pub(crate) use crate::error::{Error, Result, ensure, error};
    pub(crate) use crate::handle::{Handle, Object, Ref};
    pub(crate) use crate::objects::*;
    pub(crate) use crate::process;
}
