//! Looking at messages before receiving them.

use std::sync::Mutex;

use ripstop::raw::{self, Claimed};

use super::data::Data;
use super::messages::{Ending, origin};
use super::prelude::*;
use super::statuses;

pub(crate) fn probe(
    rank: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    status: Option<&Status>,
) -> Result {
    let comm = comm.get()?;
    let (from, tag) = origin(&comm, rank, tag)?;
    statuses::fill(status, comm.raw.probe(from, tag)?);
    Ok(())
}

pub(crate) fn try_probe(
    rank: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    flag: &Cell<c_int>,
    status: Option<&Status>,
) -> Result {
    let comm = comm.get()?;
    let (from, tag) = origin(&comm, rank, tag)?;
    let found = comm.raw.try_probe(from, tag)?;
    flag.set(found.is_some().into());
    if let Some(found) = found {
        statuses::fill(status, found);
    }
    Ok(())
}

pub(crate) fn claim(
    rank: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    message: &Cell<Handle<Message>>,
    status: Option<&Status>,
) -> Result {
    let comm = comm.get()?;
    let (from, tag) = origin(&comm, rank, tag)?;
    message.set(reserve(comm.raw.claim(from, tag)?, comm, status)?);
    Ok(())
}

pub(crate) fn try_claim(
    rank: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    flag: &Cell<c_int>,
    message: &Cell<Handle<Message>>,
    status: Option<&Status>,
) -> Result {
    let comm = comm.get()?;
    let (from, tag) = origin(&comm, rank, tag)?;
    let found = comm.raw.try_claim(from, tag)?;
    flag.set(found.is_some().into());
    message.set(found.map_or(Ok(MPI_MESSAGE_NULL), |found| reserve(found, comm, status))?);
    Ok(())
}

fn reserve(
    (claimed, found): (Claimed, raw::Status),
    comm: Ref<Comm>,
    status: Option<&Status>,
) -> Result<Handle<Message>> {
    statuses::fill(status, found);
    if found.from_nobody {
        return Ok(MPI_MESSAGE_NO_PROC);
    }
    Handle::create(Message { claimed: Mutex::new(Some(claimed)), comm })
}

pub(crate) unsafe fn receive(
    buffer: *mut u8,
    count: i64,
    datatype: Handle<Type>,
    variable: &Cell<Handle<Message>>,
    ending: Ending,
) -> Result {
    let handle = variable.get();
    let message = (handle != MPI_MESSAGE_NO_PROC).then(|| handle.get()).transpose()?;
    let comm = message.as_ref().map(|message| message.comm.clone());
    let routed = |error: Error| error.via(comm.as_ref().map(Ref::error_handler));
    let data = Data::new(buffer, count, datatype).map_err(routed)?;
    message.as_ref().map(Ref::free).transpose()?;
    variable.set(MPI_MESSAGE_NULL);
    let claimed = message.and_then(|message| lock(&message.claimed).take());
    let claimed = claimed.unwrap_or_else(|| Claimed::from_nobody(process::engine()));
    // SAFETY: the program lends the buffer until the receive completes.
    let request = unsafe { claimed.start_receive(data.buffer()) }.map_err(Error::from);
    request.and_then(|request| ending.end(request, comm.clone())).map_err(routed)
}
