//! The things that handles name: the engine's objects, with what MPI hangs on them.

mod attached;
mod attributes;
mod comm;
mod datatype;
mod errhandler;
mod file;
mod group;
mod info;
mod op;
mod request;
mod session;
mod window;

pub(crate) use attached::*;
pub(crate) use attributes::*;
pub(crate) use comm::*;
pub(crate) use datatype::*;
pub(crate) use errhandler::*;
pub(crate) use file::*;
pub(crate) use group::*;
pub(crate) use info::*;
pub(crate) use op::*;
pub(crate) use request::*;
pub(crate) use session::*;
pub(crate) use window::*;
