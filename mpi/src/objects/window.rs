//! `MPI_Win`.

use std::ffi::c_int;
use std::sync::Arc;

use ripstop::raw::{Storage, Window};

use super::attributes::{Attributes, Holder, Value};
use super::errhandler::{ErrhandlerSlot, Handled, MPI_ERRORS_ARE_FATAL};
use super::info::Info;
use crate::abi::*;
use crate::error::{Error, Result, error};
use crate::handle::{Handle, Named, predefined_handles};
use crate::table::{Object, own_table};

predefined_handles!("Win");

pub(crate) struct Win {
    pub(crate) raw: Window,
    pub(crate) flavour: c_int,
    /// Whether each rank's part begins where the last one's ends.
    pub(crate) is_contiguous: bool,
    /// What the program has promised or asked for.
    pub(crate) hints: Info,
    errhandler: ErrhandlerSlot,
    attributes: Attributes,
    predefined: [(c_int, Value); 5],
}

impl Win {
    pub(crate) fn new(raw: Window, storage: Storage, hints: Info) -> Result<Self> {
        let flavour = match storage {
            Storage::Lent(_) => MPI_WIN_FLAVOR_CREATE,
            Storage::Allocated => MPI_WIN_FLAVOR_ALLOCATE,
            Storage::Shared { .. } => MPI_WIN_FLAVOR_SHARED,
            Storage::Dynamic => MPI_WIN_FLAVOR_DYNAMIC,
        };
        let (base, bytes, unit) = raw.part(raw.rank())?;
        let integer = |value| Value::Integer(Arc::new(value));
        let predefined = [
            (MPI_WIN_BASE, Value::Pointer(base.map_or(0, |base| base.expose_provenance()))),
            (MPI_WIN_SIZE, Value::Address(Arc::new(bytes as isize))),
            (MPI_WIN_DISP_UNIT, integer(unit.try_into().unwrap_or(MPI_UNDEFINED))),
            (MPI_WIN_CREATE_FLAVOR, integer(flavour)),
            (MPI_WIN_MODEL, integer(MPI_WIN_UNIFIED)),
        ];
        // A window does not inherit its communicator's handler.
        let errhandler = ErrhandlerSlot::new(MPI_ERRORS_ARE_FATAL.get()?);
        let is_contiguous = matches!(storage, Storage::Shared { is_contiguous: true });
        let attributes = Attributes::default();
        Ok(Self { raw, flavour, is_contiguous, hints, errhandler, attributes, predefined })
    }

    /// A member; `None` for `MPI_PROC_NULL`.
    #[inline]
    pub(crate) fn target(&self, rank: c_int) -> Result<Option<usize>> {
        match usize::try_from(rank) {
            Ok(rank) => Ok(Some(rank)),
            Err(_) if rank == MPI_PROC_NULL => Ok(None),
            Err(_) => Err(self.no_such_rank(rank)),
        }
    }

    #[cold]
    fn no_such_rank(&self, rank: c_int) -> Error {
        error!(MPI_ERR_RANK, "there is no rank {rank} among these {}", self.raw.group().size())
    }
}

impl Holder for Win {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn predefined(&self, key: c_int) -> Option<Value> {
        self.predefined.iter().find(|(own, _)| *own == key).map(|(_, value)| value.clone())
    }
}

impl Handled for Win {
    fn errhandler(&self) -> &ErrhandlerSlot {
        &self.errhandler
    }
}

impl Object for Win {
    const NOUN: &str = "window";
    const CLASS: c_int = MPI_ERR_WIN;
    const NULL: u32 = Self::NULL_BITS;
    const TAG: u32 = 0x3;
    own_table!(Win);
}
