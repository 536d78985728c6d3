//! `MPI_Session`.

use std::ffi::c_int;

use super::attached::Attached;
use super::errhandler::{ErrhandlerSlot, Handled};
use crate::abi::*;
use crate::handle::{Handle, Named, predefined_handles};
use crate::table::{Object, own_table};

predefined_handles!("Session");

pub(crate) struct Session {
    pub(crate) errhandler: ErrhandlerSlot,
    /// The name of the level that was asked for.
    pub(crate) thread_level: &'static str,
    pub(crate) buffer: Attached,
}

impl Handled for Session {
    fn errhandler(&self) -> &ErrhandlerSlot {
        &self.errhandler
    }
}

impl Object for Session {
    const NOUN: &str = "session";
    const CLASS: c_int = MPI_ERR_SESSION;
    const NULL: u32 = Self::NULL_BITS;
    const TAG: u32 = 0x2;
    const ALWAYS_SHARED: bool = true;
    own_table!(Session);
}
