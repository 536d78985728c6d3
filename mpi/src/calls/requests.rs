//! Starting, cancelling and freeing requests, and generalized requests.

use std::sync::Mutex;

use ripstop::raw;

use super::prelude::*;

#[inline]
pub(crate) unsafe fn start(variable: &Cell<Handle<Request>>) -> Result {
    // SAFETY: the program lends the buffers that it prepared the request with.
    variable.get().get()?.change(|raw| unsafe { raw.start() })
}

pub(crate) unsafe fn start_all(variables: &[Cell<Handle<Request>>]) -> Result {
    variables.iter().try_for_each(|variable| variable.get().get().map(drop))?;
    // SAFETY: as above.
    variables.iter().try_for_each(|variable| unsafe { start(variable) })
}

pub(crate) fn cancel(variable: &Cell<Handle<Request>>) -> Result {
    let request = variable.get().get()?;
    match &request.generalized {
        Some(generalized) => generalized.cancel(request.raw().is_complete()),
        None => request.cancel(),
    }
}

pub(crate) fn free(variable: &Cell<Handle<Request>>) -> Result {
    let request = variable.get().get()?;
    if request.is_partitioned() && request.raw().is_active() {
        let error =
            error!(MPI_ERR_REQUEST, "a partitioned request must complete before it is freed");
        return Err(request.routed(error));
    }
    variable.set(MPI_REQUEST_NULL);
    let Some(generalized) = &request.generalized else { return request.free() };
    let mut abandoned = lock(&generalized.abandoned);
    *abandoned = !request.raw().is_complete();
    if *abandoned {
        return Ok(());
    }
    drop(abandoned);
    request.free().and(generalized.free())
}

pub(crate) fn start_generalized(
    query: Option<QueryFunction>,
    free: Option<FreeFunction>,
    cancel: Option<CancelFunction>,
    state: *mut c_void,
    variable: &Cell<Handle<Request>>,
) -> Result {
    let (raw, completer) = raw::Request::external(process::engine());
    let (state, abandoned) = (state.expose_provenance(), Mutex::new(false));
    let generalized = Generalized { query, free, cancel, state, completer, abandoned };
    variable.set(Handle::create(Request::generalized(raw, generalized))?);
    Ok(())
}

pub(crate) fn complete_generalized(handle: Handle<Request>) -> Result {
    let request = handle.get()?;
    let Some(generalized) = &request.generalized else {
        return Err(error!(MPI_ERR_REQUEST, "the request was not made by MPI_Grequest_start"));
    };
    let abandoned = {
        let abandoned = lock(&generalized.abandoned);
        generalized.completer.complete();
        *abandoned
    };
    if abandoned { request.free().and(generalized.free()) } else { Ok(()) }
}
