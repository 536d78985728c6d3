//! The buffers that programs attach for buffered sends.

use super::messages::Ending;
use super::prelude::*;

static OF_PROCESS: Attached = Attached::new();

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

pub(crate) fn attach(address: *mut u8, size: i64, scope: Scope) -> Result {
    let size = if address.addr() == MPI_BUFFER_AUTOMATIC { 0 } else { size };
    ensure!(size >= 0, MPI_ERR_ARG, "the size is {size}, but must not be negative");
    scope.with(|attached| {
        ensure!(attached.is_vacant(), MPI_ERR_BUFFER, "a buffer is attached already");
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
