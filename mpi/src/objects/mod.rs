//! The things that handles name: the engine's objects, with what MPI hangs on them.

mod attached;
mod attributes;
mod comm;
mod datatype;
mod errhandler;
mod info;
mod op;
mod request;
mod session;

use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use attached::Attached;
#[cfg(mpich)]
pub(crate) use attributes::Language;
pub(crate) use attributes::{Attributes, Callbacks, Holder, Keyval, Value};
pub(crate) use comm::Comm;
pub(crate) use datatype::{Operators, Type};
pub(crate) use errhandler::{Action, Errhandler, ErrhandlerSlot};
pub(crate) use info::Info;
pub(crate) use op::{Op, UserFunction};
pub(crate) use request::{Generalized, Message, Request};
pub(crate) use ripstop::Group;
pub(crate) use session::Session;

use crate::abi::*;
use crate::handle::{Handle, Object, own_table};

/// There are no files or windows but the null ones.
pub(crate) enum File {}
pub(crate) enum Win {}

impl Object for Group {
    const NOUN: &str = "group";
    const CLASS: c_int = MPI_ERR_GROUP;
    const NULL: Handle<Self> = MPI_GROUP_NULL;
    const TAG: u32 = 0xa;
    own_table!(Group);

    fn predefine() {
        MPI_GROUP_EMPTY.define(Group::empty());
    }
}

/// Locks `mutex`. A panic has been reported as an error already, and need not fail later calls.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
