//! `MPI_File`, of which there is only the null one.

use crate::handle::{Handle, predefined_handles};

predefined_handles!("File");

pub(crate) enum File {}
