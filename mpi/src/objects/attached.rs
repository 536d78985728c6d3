//! A buffer that a program has attached to its process, a communicator or a session.
//!
//! The engine makes its own copies, so the buffer is never touched: it only adds its size to what
//! the process's buffered sends may hold between them.

use std::sync::Mutex;

use crate::abi::MPI_BUFFER_AUTOMATIC;
use crate::process;
use crate::sync::lock;

/// The address and size of a buffer, if one is attached.
pub(crate) struct Attached(Mutex<Option<(usize, usize)>>);

static TOTAL_BYTES: Mutex<u128> = Mutex::new(0);

impl Attached {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub(crate) fn is_vacant(&self) -> bool {
        lock(&self.0).is_none()
    }

    pub(crate) fn replace(&self, new: Option<(usize, usize)>) -> Option<(usize, usize)> {
        let bytes = |buffer| match buffer {
            Some((MPI_BUFFER_AUTOMATIC, _)) => usize::MAX as u128,
            Some((_, size)) => size as u128,
            None => 0,
        };
        let old = std::mem::replace(&mut *lock(&self.0), new);
        if old != new {
            let mut total = lock(&TOTAL_BYTES);
            *total = *total + bytes(new) - bytes(old);
            process::engine().allow_buffered(usize::try_from(*total).unwrap_or(usize::MAX));
        }
        old
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        self.replace(None);
    }
}
