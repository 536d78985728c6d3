//! Neighbourhood collectives.

#![allow(clippy::too_many_arguments, reason = "the standard fixes them")]

use ripstop::raw::Collective;

use super::data::{Data, Pieces};
use super::mode::Mode;
use super::prelude::*;

pub(crate) unsafe fn allgather(
    send: *const u8,
    send_count: i64,
    send_type: Handle<Type>,
    receive: *mut u8,
    receive_count: i64,
    receive_type: Handle<Type>,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let (comm, sources, destinations) = neighbourhood(comm)?;
    let send = uniform(destinations, send, send_count, send_type)?;
    let receive = uniform(sources, receive, receive_count, receive_type)?;
    let (send, receive) = (send.buffer(), receive.blocks());
    // SAFETY: the program vouches for the buffers.
    unsafe { mode.call(comm, Collective::NeighbourAllgather { send, receive }) }
}

pub(crate) unsafe fn allgatherv(
    send: *const u8,
    send_count: i64,
    send_type: Handle<Type>,
    receive: *mut u8,
    counts: Array<impl Width>,
    displacements: Array<impl Width>,
    receive_type: Handle<Type>,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let (comm, sources, destinations) = neighbourhood(comm)?;
    let send = uniform(destinations, send, send_count, send_type)?;
    // SAFETY: the program vouches for the buffers and arrays.
    unsafe {
        let (send, mut pieces) = (send.buffer(), Pieces::default());
        let receive = pieces.read_v(sources, receive, counts, displacements, receive_type)?;
        mode.call(comm, Collective::NeighbourAllgather { send, receive })
    }
}

pub(crate) unsafe fn alltoall(
    send: *const u8,
    send_count: i64,
    send_type: Handle<Type>,
    receive: *mut u8,
    receive_count: i64,
    receive_type: Handle<Type>,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let (comm, sources, destinations) = neighbourhood(comm)?;
    let send = uniform(destinations, send, send_count, send_type)?;
    let receive = uniform(sources, receive, receive_count, receive_type)?;
    let (send, receive) = (send.blocks(), receive.blocks());
    // SAFETY: the program vouches for the buffers.
    unsafe { mode.call(comm, Collective::NeighbourAlltoall { send, receive }) }
}

pub(crate) unsafe fn alltoallv<N: Width, D: Width>(
    send: *const u8,
    send_counts: Array<N>,
    send_displacements: Array<D>,
    send_type: Handle<Type>,
    receive: *mut u8,
    counts: Array<N>,
    displacements: Array<D>,
    receive_type: Handle<Type>,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let (comm, sources, destinations) = neighbourhood(comm)?;
    // SAFETY: the program vouches for the buffers and arrays.
    unsafe {
        let [sent, received] = &mut [Pieces::default(), Pieces::default()];
        let send = sent.read_v(destinations, send, send_counts, send_displacements, send_type)?;
        let receive = received.read_v(sources, receive, counts, displacements, receive_type)?;
        mode.call(comm, Collective::NeighbourAlltoall { send, receive })
    }
}

pub(crate) unsafe fn alltoallw<N: Width>(
    send: *const u8,
    send_counts: Array<N>,
    send_displacements: Array<isize>,
    send_types: Array<Handle<Type>>,
    receive: *mut u8,
    counts: Array<N>,
    displacements: Array<isize>,
    receive_types: Array<Handle<Type>>,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let (comm, sources, destinations) = neighbourhood(comm)?;
    // SAFETY: the program vouches for the buffers and arrays.
    unsafe {
        let [sent, received] = &mut [Pieces::default(), Pieces::default()];
        let send = sent.read_w(destinations, send, send_counts, send_displacements, send_types)?;
        let receive = received.read_w(sources, receive, counts, displacements, receive_types)?;
        mode.call(comm, Collective::NeighbourAlltoall { send, receive })
    }
}

/// The communicator, and how many sources and destinations this rank has in it.
fn neighbourhood(comm: Handle<Comm>) -> Result<(Ref<Comm>, usize, usize)> {
    let comm = comm.get()?;
    let Some(topology) = comm.raw.topology() else {
        return Err(error!(MPI_ERR_TOPOLOGY, "the communicator has no topology, so no neighbours"));
    };
    let (sources, destinations) = topology.degrees(comm.raw.rank());
    Ok((comm, sources, destinations))
}

/// A side with no neighbours is not looked at.
fn uniform(
    neighbours: usize,
    address: *const u8,
    count: i64,
    datatype: Handle<Type>,
) -> Result<Data> {
    if neighbours == 0 { Data::unused() } else { Data::new(address, count, datatype) }
}
