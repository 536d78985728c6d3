//! `MPI_Win`, of which there is only the null one.

use crate::handle::{Handle, predefined_handles};

predefined_handles!("Win");

pub(crate) enum Win {}
