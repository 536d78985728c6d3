//! Collectives that only move data.

#![allow(clippy::too_many_arguments, reason = "the standard fixes them")]

use ripstop::raw::{Blocks, Collective, Root};

use super::data::{Data, Pieces};
use super::mode::Mode;
use super::prelude::*;

/// A root argument, and what it makes of this rank.
#[derive(Clone, Copy)]
pub(super) struct Role {
    pub(super) root: Root,
    pub(super) is_root: bool,
    /// Whether this rank sends to or receives from the root, as a root does within a group.
    pub(super) is_leaf: bool,
}

impl Role {
    #[inline]
    pub(super) fn new(comm: &Comm, root: c_int) -> Result<Self> {
        let (is_inter, peers) = (comm.raw.is_inter(), comm.raw.peer_count());
        match usize::try_from(root) {
            Ok(rank) if rank < peers => {
                let is_root = !is_inter && rank == comm.raw.rank();
                Ok(Self { root: Root::Rank(rank), is_root, is_leaf: true })
            }
            _ if is_inter && root == MPI_ROOT => {
                Ok(Self { root: Root::Here, is_root: true, is_leaf: false })
            }
            _ if is_inter && root == MPI_PROC_NULL => {
                Ok(Self { root: Root::Elsewhere, is_root: false, is_leaf: false })
            }
            _ => Err(error!(MPI_ERR_ROOT, "root {root} is not among the {peers} ranks")),
        }
    }

    /// The one block that this rank exchanges with the root; `None` for the root's `MPI_IN_PLACE`.
    fn own_block(
        self,
        address: *const u8,
        count: i64,
        datatype: Handle<Type>,
    ) -> Result<Option<Data>> {
        match self {
            Self { is_leaf: false, .. } => Data::unused().map(Some),
            Self { is_root: true, .. } => Data::or_in_place(address, count, datatype),
            _ => Data::new(address, count, datatype).map(Some),
        }
    }
}

/// Whether `address` is `MPI_IN_PLACE`, which only an intracommunicator allows.
#[inline]
pub(super) fn is_in_place(comm: &Comm, address: *const u8) -> Result<bool> {
    if address.addr() != MPI_IN_PLACE {
        return Ok(false);
    }
    ensure!(
        !comm.raw.is_inter(),
        MPI_ERR_BUFFER,
        "MPI_IN_PLACE is not allowed on an intercommunicator"
    );
    Ok(true)
}

/// What every rank contributes to an allgather or alltoall, unless it is in place.
#[inline(always)]
fn contribution(
    comm: &Comm,
    address: *const u8,
    count: i64,
    datatype: Handle<Type>,
) -> Result<Option<Data>> {
    is_in_place(comm, address)?;
    Data::or_in_place(address, count, datatype)
}

pub(crate) fn barrier(comm: Handle<Comm>, mode: Mode) -> Result {
    // SAFETY: there are no buffers.
    unsafe { mode.call_quickly(comm.get()?, Collective::Barrier) }
}

pub(crate) unsafe fn bcast(
    buffer: *mut u8,
    count: i64,
    datatype: Handle<Type>,
    root: c_int,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let comm = comm.get()?;
    let Role { root, is_root, is_leaf } = Role::new(&comm, root)?;
    let data =
        if is_root || is_leaf { Data::new(buffer, count, datatype) } else { Data::unused() }?;
    // SAFETY: the program vouches for the buffer.
    unsafe { mode.call_quickly(comm, Collective::Bcast { buffer: data.buffer(), root }) }
}

pub(crate) unsafe fn gather(
    send: *const u8,
    send_count: i64,
    send_type: Handle<Type>,
    receive: *mut u8,
    receive_count: i64,
    receive_type: Handle<Type>,
    root: c_int,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let comm = comm.get()?;
    let role = Role::new(&comm, root)?;
    let send = role.own_block(send, send_count, send_type)?;
    let receive = if role.is_root {
        Data::new(receive, receive_count, receive_type)
    } else {
        Data::unused()
    }?;
    let (send, receive) = (send.as_ref().map(Data::buffer), receive.blocks());
    // SAFETY: the program vouches for the buffers.
    unsafe { mode.call(comm, Collective::Gather { send, receive, root: role.root }) }
}

pub(crate) unsafe fn gatherv(
    send: *const u8,
    send_count: i64,
    send_type: Handle<Type>,
    receive: *mut u8,
    counts: Array<impl Width>,
    displacements: Array<impl Width>,
    receive_type: Handle<Type>,
    root: c_int,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let comm = comm.get()?;
    let role = Role::new(&comm, root)?;
    let send = role.own_block(send, send_count, send_type)?;
    // SAFETY: the program vouches for the buffers, and at the root for the arrays.
    unsafe {
        let (mut pieces, peers) = (Pieces::default(), comm.raw.peer_count());
        let receive = match role.is_root {
            true => pieces.read_v(peers, receive, counts, displacements, receive_type)?,
            false => Blocks::Varying(&[]),
        };
        let send = send.as_ref().map(Data::buffer);
        mode.call(comm, Collective::Gather { send, receive, root: role.root })
    }
}

pub(crate) unsafe fn scatter(
    send: *const u8,
    send_count: i64,
    send_type: Handle<Type>,
    receive: *mut u8,
    receive_count: i64,
    receive_type: Handle<Type>,
    root: c_int,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let comm = comm.get()?;
    let role = Role::new(&comm, root)?;
    let send = if role.is_root { Data::new(send, send_count, send_type) } else { Data::unused() }?;
    let receive = role.own_block(receive, receive_count, receive_type)?;
    let (send, receive) = (send.blocks(), receive.as_ref().map(Data::buffer));
    // SAFETY: the program vouches for the buffers.
    unsafe { mode.call(comm, Collective::Scatter { send, receive, root: role.root }) }
}

pub(crate) unsafe fn scatterv(
    send: *const u8,
    counts: Array<impl Width>,
    displacements: Array<impl Width>,
    send_type: Handle<Type>,
    receive: *mut u8,
    receive_count: i64,
    receive_type: Handle<Type>,
    root: c_int,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let comm = comm.get()?;
    let role = Role::new(&comm, root)?;
    let receive = role.own_block(receive, receive_count, receive_type)?;
    // SAFETY: the program vouches for the buffers, and at the root for the arrays.
    unsafe {
        let (mut pieces, peers) = (Pieces::default(), comm.raw.peer_count());
        let send = match role.is_root {
            true => pieces.read_v(peers, send, counts, displacements, send_type)?,
            false => Blocks::Varying(&[]),
        };
        let receive = receive.as_ref().map(Data::buffer);
        mode.call(comm, Collective::Scatter { send, receive, root: role.root })
    }
}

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
    let comm = comm.get()?;
    let send = contribution(&comm, send, send_count, send_type)?;
    let receive = Data::new(receive, receive_count, receive_type)?;
    let (send, receive) = (send.as_ref().map(Data::buffer), receive.blocks());
    // SAFETY: the program vouches for the buffers.
    unsafe { mode.call_quickly(comm, Collective::Allgather { send, receive }) }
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
    let comm = comm.get()?;
    let send = contribution(&comm, send, send_count, send_type)?;
    // SAFETY: the program vouches for the buffers and arrays.
    unsafe {
        let (mut pieces, peers) = (Pieces::default(), comm.raw.peer_count());
        let receive = pieces.read_v(peers, receive, counts, displacements, receive_type)?;
        let send = send.as_ref().map(Data::buffer);
        mode.call(comm, Collective::Allgather { send, receive })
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
    let comm = comm.get()?;
    let send = contribution(&comm, send, send_count, send_type)?;
    let receive = Data::new(receive, receive_count, receive_type)?;
    if let Some(send) = send.as_ref().filter(|send| send.address == receive.address) {
        // Blocks would be overwritten before they are sent, unless two datatypes keep them apart.
        ensure!(
            send_type != receive_type || send.count.min(receive.count) == 0 || comm.raw.size() == 1,
            MPI_ERR_BUFFER,
            "the send and receive buffers are the same; pass MPI_IN_PLACE as the send buffer"
        );
    }
    let (send, receive) = (send.as_ref().map(Data::blocks), receive.blocks());
    // SAFETY: the program vouches for the buffers.
    unsafe { mode.call_quickly(comm, Collective::Alltoall { send, receive }) }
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
    let comm = comm.get()?;
    let peers = comm.raw.peer_count();
    // SAFETY: the program vouches for the buffers and arrays that are used.
    unsafe {
        let [sent, received] = &mut [Pieces::default(), Pieces::default()];
        let send = (!is_in_place(&comm, send)?)
            .then(|| sent.read_v(peers, send, send_counts, send_displacements, send_type));
        let receive = received.read_v(peers, receive, counts, displacements, receive_type)?;
        mode.call(comm, Collective::Alltoall { send: send.transpose()?, receive })
    }
}

pub(crate) unsafe fn alltoallw<N: Width, D: Width>(
    send: *const u8,
    send_counts: Array<N>,
    send_displacements: Array<D>,
    send_types: Array<Handle<Type>>,
    receive: *mut u8,
    counts: Array<N>,
    displacements: Array<D>,
    receive_types: Array<Handle<Type>>,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let comm = comm.get()?;
    let peers = comm.raw.peer_count();
    // SAFETY: the program vouches for the buffers and arrays that are used.
    unsafe {
        let [sent, received] = &mut [Pieces::default(), Pieces::default()];
        let send = (!is_in_place(&comm, send)?)
            .then(|| sent.read_w(peers, send, send_counts, send_displacements, send_types));
        let receive = received.read_w(peers, receive, counts, displacements, receive_types)?;
        mode.call(comm, Collective::Alltoall { send: send.transpose()?, receive })
    }
}
