//! What a library needs to build collective calls of its own on a communicator, as files do.

use std::fmt;

use crate::composite::Composites;
use crate::counter::Counter;
use crate::engine::Communicator;
use crate::{Error, ErrorKind, Result};

impl Communicator {
    /// A new series of composite calls on it.
    pub fn composites(&self) -> Composites {
        Composites::new(self.inner.clone())
    }

    /// Its shared number. Each rank takes it once, and keeps it while any other may add to it.
    pub fn counter(&self) -> Result<Counter> {
        Counter::new(self.inner.clone(), &self.engine().counters)
    }
}

/// An error of such a library's own.
#[cold]
pub fn error(kind: ErrorKind, message: impl fmt::Display) -> Error {
    Error::new(kind, message)
}
