//! The buffers that programs attach for buffered sends.
//!
//! The engine makes its own copies, so an attached buffer is never touched: it only adds its size to
//! what the process's buffered sends may hold between them.

use std::sync::Mutex;

use super::messages::Ending;
use super::prelude::*;

/// The address and size of a buffer, if one is attached.
#[derive(Default)]
pub(crate) struct Attached(Mutex<Option<(usize, usize)>>);

static OF_PROCESS: Attached = Attached(Mutex::new(None));
static TOTAL_BYTES: Mutex<u128> = Mutex::new(0);

/// What a buffer is attached to.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    Process,
    Comm(Handle<Comm>),
    Session(Handle<Session>),
}

impl Scope {
    fn with<R>(self, action: impl FnOnce(&Attached) -> Result<R>) -> Result<R> {
        match self {
            Self::Process => action(&OF_PROCESS),
            Self::Comm(comm) => action(&comm.get()?.buffer),
            Self::Session(session) => action(&session.get()?.buffer),
        }
    }
}

impl Attached {
    fn replace(&self, new: Option<(usize, usize)>) -> Option<(usize, usize)> {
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

pub(crate) fn attach(address: *mut u8, size: i64, scope: Scope) -> Result {
    let size = if address.addr() == MPI_BUFFER_AUTOMATIC { 0 } else { size };
    ensure!(size >= 0, MPI_ERR_ARG, "the size is {size}, but must not be negative");
    scope.with(|attached| {
        ensure!(lock(&attached.0).is_none(), MPI_ERR_BUFFER, "a buffer is attached already");
        attached.replace(Some((address.expose_provenance(), size as usize)));
        Ok(())
    })
}

pub(crate) fn detach<N: Width>(
    address: &Cell<*mut c_void>,
    size: &Cell<N>,
    scope: Scope,
) -> Result {
    flush(scope, Ending::Awaited(None))?;
    let (start, bytes) = scope.with(|attached| Ok(attached.replace(None)))?.unwrap_or_default();
    address.set(std::ptr::with_exposed_provenance_mut(start));
    size.set(N::or_undefined(bytes as i64));
    Ok(())
}

pub(crate) fn flush(scope: Scope, ending: Ending) -> Result {
    scope.with(|_| ending.end(process::engine().start_flush(), None))
}
