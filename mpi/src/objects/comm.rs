//! `MPI_Comm`.

use std::ffi::c_int;
use std::sync::OnceLock;

use ripstop::raw::Communicator;

use super::attached::Attached;
use super::attributes::{Attributes, Holder};
use super::errhandler::{Errhandler, ErrhandlerSlot, Handled};
use crate::abi::*;
use crate::error::{Error, Result, ensure, error};
use crate::handle::{Handle, Named, predefined_handles};
use crate::table::{Object, Ref, own_table};

predefined_handles!("Comm");

pub(crate) struct Comm {
    pub(crate) raw: Communicator,
    pub(crate) errhandler: ErrhandlerSlot,
    pub(crate) attributes: Attributes,
    pub(crate) buffer: Attached,
    /// The hardware that it was split by, if any.
    pub(crate) resource: OnceLock<String>,
}

impl Comm {
    pub(crate) fn new(raw: Communicator, errhandler: Ref<Errhandler>) -> Self {
        let errhandler = ErrhandlerSlot::new(errhandler);
        let (attributes, resource) = Default::default();
        Self { raw, errhandler, attributes, buffer: Attached::new(), resource }
    }

    /// The handle for a communicator made from this one, whose error handler it inherits;
    /// `MPI_COMM_NULL` if this rank got none.
    pub(crate) fn child(&self, raw: Option<Communicator>) -> Result<Handle<Self>> {
        raw.map_or(Ok(MPI_COMM_NULL), |raw| Handle::create(Self::new(raw, self.errhandler.get())))
    }

    /// A rank that can be sent to.
    #[inline]
    pub(crate) fn peer(&self, rank: c_int) -> Result<usize> {
        // A negative rank becomes a huge one.
        let peer = rank as usize;
        if peer < self.raw.peer_count() { Ok(peer) } else { Err(self.no_such_rank(rank)) }
    }

    #[cold]
    fn no_such_rank(&self, rank: c_int) -> Error {
        error!(MPI_ERR_RANK, "there is no rank {rank} among these {}", self.raw.peer_count())
    }
}

impl Handle<Comm> {
    /// The communicator, which must be of one group.
    pub(crate) fn intra(self) -> Result<Ref<Comm>> {
        let comm = self.get()?;
        ensure!(!comm.raw.is_inter(), MPI_ERR_COMM, "it does not apply to an intercommunicator");
        Ok(comm)
    }
}

impl Holder for Comm {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

impl Handled for Comm {
    fn errhandler(&self) -> &ErrhandlerSlot {
        &self.errhandler
    }
}

impl Object for Comm {
    const NOUN: &str = "communicator";
    const CLASS: c_int = MPI_ERR_COMM;
    const NULL: u32 = Self::NULL_BITS;
    const TAG: u32 = 0x9;
    own_table!(Comm);
}
