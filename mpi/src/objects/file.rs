//! `MPI_File`.

use std::ffi::c_int;
use std::sync::{LazyLock, Mutex};

use ripstop_io::raw::{self, Access};

use super::errhandler::{ErrhandlerSlot, Handled, MPI_ERRORS_RETURN};
use crate::abi::*;
use crate::error::Handler;
use crate::handle::{Handle, Named, predefined_handles};
use crate::table::{Object, own_table};

predefined_handles!("File");

pub(crate) struct File {
    pub(crate) raw: raw::File,
    pub(crate) amode: c_int,
    pub(crate) errhandler: ErrhandlerSlot,
    /// The split collective that has been begun, and the bytes that it has moved.
    pub(crate) split: Mutex<Option<(Access, usize)>>,
}

impl File {
    /// That of `MPI_FILE_NULL`, which new files begin with.
    pub(crate) fn default_errhandler() -> &'static ErrhandlerSlot {
        static SLOT: LazyLock<ErrhandlerSlot> = LazyLock::new(|| {
            ErrhandlerSlot::new(MPI_ERRORS_RETURN.find().expect("it is predefined"))
        });
        &SLOT
    }
}

impl Handle<File> {
    /// Where its errors go at present, even if it is null or invalid.
    pub(crate) fn error_handler(self) -> Handler {
        let of_null = || File::default_errhandler().get().bind(Self::NULL);
        self.find().map_or_else(of_null, |file| file.error_handler())
    }
}

impl Handled for File {
    fn errhandler(&self) -> &ErrhandlerSlot {
        &self.errhandler
    }
}

impl Object for File {
    const NOUN: &str = "file";
    const CLASS: c_int = MPI_ERR_FILE;
    const NULL: u32 = Self::NULL_BITS;
    const TAG: u32 = 0x8;
    own_table!(File);
}
