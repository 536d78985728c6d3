//! Untyped buffers, calls and requests: the layer that the MPI libraries are written on.
//!
//! It is no part of the crate's stable interface, and may change in any release.
//!
//! Rust programs want the typed API at the crate's root, which is built on this one. Here a buffer
//! is an address, a count and a [`Datatype`], and the caller vouches for it.
//!
//! # Safety
//!
//! Every `unsafe fn` of this module that is handed a [`Buffer`] or a [`Reduction`] has one
//! contract. Until the call returns or, if it gives a [`Request`], until that request has
//! completed (for a persistent one: each time it is active):
//!
//! - the memory described stays allocated;
//! - nothing else writes to what the call reads, nor reads or writes what it writes;
//! - what the call writes does not overlap what it reads, except as "in place" says.

mod collective;
mod communicator;
mod composite;
mod dynamic;
mod engine;
mod exact;
mod local;
mod message;
mod partitioned;
mod window;

pub use composite::error;
pub use message::Claimed;
pub use ripstop_coll::Root;
pub use ripstop_fabric::locks::Sharing;
pub use ripstop_launch::{Hosts, Program};
pub use ripstop_ops::{Element, ExactSum, Operator};
pub use ripstop_topology::mappings;
pub use window::Window;

pub use crate::arguments::{Collective, Reduction};
pub use crate::buffer::{Blocks, Buffer};
pub use crate::composite::{CallName, Composite, Composites};
pub use crate::counter::Counter;
pub use crate::create::{Bindings, Locality, bound_resources};
pub use crate::datatype::{
    ArrayOrder, Block, Combiner, Constructor, Contents, Datatype, DatatypeError, DistributedAxis,
    Distribution, FortranKind, Integer, RunOrder, Runs, Spread, SubarrayAxis,
};
pub use crate::engine::{Communicator, Engine, Route, Threads};
pub use crate::message::{Partitions, SendMode, Source};
pub use crate::neighbours::{DistGraph, Edge, Graph, Topology};
pub use crate::operation::{Operation, UserFunction};
pub use crate::request::{Completer, Request, Status};
pub use crate::window::{Storage, Target, Update};

/// What MPI's tools interface is made of.
pub mod tools {
    pub use crate::tools::{Call, Control, Queue, Watch, call_names};
}
