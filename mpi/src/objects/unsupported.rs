//! `MPI_File` and `MPI_Win`, of which there are only the null ones.

use crate::handle::{Handle, predefined_handles};

predefined_handles!("File");
predefined_handles!("Win");

pub(crate) enum File {}
pub(crate) enum Win {}
