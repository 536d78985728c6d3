//! `MPI_Session`.

use std::ffi::c_int;

use super::{Attached, ErrhandlerSlot};
use crate::abi::*;
use crate::handle::{Handle, Object, own_table};

pub(crate) struct Session {
    pub(crate) errhandler: ErrhandlerSlot,
    /// The name of the level that was asked for.
    pub(crate) thread_level: &'static str,
    pub(crate) buffer: Attached,
}

impl Object for Session {
    const NOUN: &str = "session";
    const CLASS: c_int = MPI_ERR_SESSION;
    const NULL: Handle<Self> = MPI_SESSION_NULL;
    const TAG: u32 = 0x2;
    const ALWAYS_SHARED: bool = true;
    own_table!(Session);
}
