//! Sends and receives.

#![allow(clippy::too_many_arguments, reason = "the standard fixes them")]

use ripstop::raw::{self, SendMode, Source};

use super::data::Data;
use super::mode::Mode::{self, Blocking, Immediate, Persistent};
use super::prelude::*;
use super::statuses;

/// Where a message goes; nowhere for `MPI_PROC_NULL`.
#[inline]
pub(super) fn destination(comm: &Comm, rank: c_int, tag: c_int) -> Result<(Option<usize>, u32)> {
    let rank = if rank == MPI_PROC_NULL { None } else { Some(comm.peer(rank)?) };
    Ok((rank, u32::try_from(tag).map_err(|_| bad_tag(tag))?))
}

/// Which messages a receive or probe accepts.
#[inline]
pub(super) fn origin(comm: &Comm, rank: c_int, tag: c_int) -> Result<(Source, Option<u32>)> {
    let source = match rank {
        MPI_ANY_SOURCE => Source::Any,
        MPI_PROC_NULL => Source::Nobody,
        _ => Source::Rank(comm.peer(rank)?),
    };
    match u32::try_from(tag) {
        Err(_) if tag != MPI_ANY_TAG => Err(bad_tag(tag)),
        tag => Ok((source, tag.ok())),
    }
}

#[cold]
pub(super) fn bad_tag(tag: c_int) -> Error {
    error!(MPI_ERR_TAG, "the tag is {tag}, but must not be negative")
}

/// How a receive completes, and where its status or request goes.
#[derive(Clone, Copy)]
pub(crate) enum Ending<'a> {
    Awaited(Option<&'a Status>),
    Pending(&'a Cell<Handle<Request>>),
}

impl Ending<'_> {
    #[inline(always)]
    pub(super) fn end(self, mut request: raw::Request, comm: Option<Ref<Comm>>) -> Result {
        match self {
            Self::Awaited(status) => {
                let result = request.wait();
                statuses::fill(status, request.status());
                Ok(result.map(drop)?)
            }
            Self::Pending(variable) => Request::issue(request, comm, variable),
        }
    }
}

#[inline(always)]
pub(crate) unsafe fn send(
    buffer: *const u8,
    count: i64,
    datatype: Handle<Type>,
    rank: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    kind: SendMode,
    mode: Mode,
) -> Result {
    let comm = comm.get()?;
    let data = Data::new(buffer, count, datatype)?;
    let (to, tag) = destination(&comm, rank, tag)?;
    // SAFETY: the program lends the buffer for as long as the mode asks.
    unsafe {
        match mode {
            Blocking => Ok(comm.raw.send(data.buffer(), to, tag, kind)?),
            Immediate(variable) => Request::start(
                comm,
                variable,
                #[inline(always)]
                |on| on.start_send(data.buffer(), to, tag, kind),
            ),
            Persistent(_, variable) => {
                Request::start(comm, variable, |on| on.prepare_send(data.buffer(), to, tag, kind))
            }
        }
    }
}

#[inline(always)]
pub(crate) unsafe fn receive(
    buffer: *mut u8,
    count: i64,
    datatype: Handle<Type>,
    rank: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    ending: Ending,
) -> Result {
    let comm = comm.get()?;
    let data = Data::new(buffer, count, datatype)?;
    let (from, tag) = origin(&comm, rank, tag)?;
    // SAFETY: the program lends the buffer until the receive completes.
    unsafe {
        match ending {
            Ending::Awaited(_) => {
                ending.end(comm.raw.start_receive(data.buffer(), from, tag)?, None)
            }
            Ending::Pending(variable) => Request::start(
                comm,
                variable,
                #[inline(always)]
                |on| on.start_receive(data.buffer(), from, tag),
            ),
        }
    }
}

pub(crate) fn prepare_receive(
    buffer: *mut u8,
    count: i64,
    datatype: Handle<Type>,
    rank: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    request: &Cell<Handle<Request>>,
) -> Result {
    let comm = comm.get()?;
    let data = Data::new(buffer, count, datatype)?;
    let (from, tag) = origin(&comm, rank, tag)?;
    Request::start(comm, request, |on| on.prepare_receive(data.buffer(), from, tag))
}

pub(crate) unsafe fn sendrecv(
    send: *const u8,
    send_count: i64,
    send_type: Handle<Type>,
    to: c_int,
    send_tag: c_int,
    receive: *mut u8,
    receive_count: i64,
    receive_type: Handle<Type>,
    from: c_int,
    receive_tag: c_int,
    comm: Handle<Comm>,
    ending: Ending,
) -> Result {
    let comm = comm.get()?;
    let send = Data::new(send, send_count, send_type)?;
    let receive = Data::new(receive, receive_count, receive_type)?;
    let (to, send_tag) = destination(&comm, to, send_tag)?;
    let (from, receive_tag) = origin(&comm, from, receive_tag)?;
    // SAFETY: the program lends both buffers until the call completes.
    let (sending, receiving) = unsafe {
        let sending = comm.raw.start_send(send.buffer(), to, send_tag, SendMode::Standard)?;
        (sending, comm.raw.start_receive(receive.buffer(), from, receive_tag)?)
    };
    end_both(sending, receiving, comm, ending)
}

pub(crate) unsafe fn sendrecv_replace(
    buffer: *mut u8,
    count: i64,
    datatype: Handle<Type>,
    to: c_int,
    send_tag: c_int,
    from: c_int,
    receive_tag: c_int,
    comm: Handle<Comm>,
    ending: Ending,
) -> Result {
    let comm = comm.get()?;
    let data = Data::new(buffer, count, datatype)?;
    let (to, send_tag) = destination(&comm, to, send_tag)?;
    let (from, receive_tag) = origin(&comm, from, receive_tag)?;
    // SAFETY: the program lends the buffer until the call completes, and the send has its own copy.
    let (sending, receiving) = unsafe {
        let sending = comm.raw.start_send_copy(data.buffer(), to, send_tag)?;
        (sending, comm.raw.start_receive(data.buffer(), from, receive_tag)?)
    };
    end_both(sending, receiving, comm, ending)
}

fn end_both(
    mut sending: raw::Request,
    receiving: raw::Request,
    comm: Ref<Comm>,
    ending: Ending,
) -> Result {
    if let Ending::Pending(_) = ending {
        return ending.end(raw::Request::both(sending, receiving), Some(comm));
    }
    // Both are waited for even if one fails, so that both buffers are free.
    let received = ending.end(receiving, None);
    sending.wait()?;
    received
}
