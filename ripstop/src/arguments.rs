//! The arguments of every collective call.

use ripstop_coll::Root;

use crate::buffer::{Blocks, Buffer};
use crate::datatype::Datatype;
use crate::operation::Operation;

/// A collective call with its arguments, which mean what they do in MPI.
///
/// A buffer that is `None` is MPI's "in place". Pass [`Buffer::unused`] for one that this rank
/// does not use. On an intercommunicator, blocks and a [`Root::Rank`] count the remote group.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the fields are MPI's arguments, described once above")]
pub enum Collective<'a> {
    /// Nobody leaves until everybody has arrived.
    Barrier,
    /// The root's buffer goes to everybody.
    Bcast { buffer: Buffer<'a>, root: Root },
    /// The root gets the reduction of everybody's vector.
    Reduce { data: Reduction<'a>, root: Root },
    /// Everybody gets the reduction of everybody's vector.
    Allreduce(Reduction<'a>),
    /// Rank i gets the reduction over ranks 0 to i.
    Scan(Reduction<'a>),
    /// Rank i gets the reduction over the ranks below i.
    Exscan(Reduction<'a>),
    /// Rank i gets block i of the reduction: `counts[i]` items, or without counts `data.count`.
    ReduceScatter { data: Reduction<'a>, counts: Option<&'a [usize]> },
    /// The root gets everybody's block.
    Gather { send: Option<Buffer<'a>>, receive: Blocks<'a>, root: Root },
    /// Rank i gets the root's block i.
    Scatter { send: Blocks<'a>, receive: Option<Buffer<'a>>, root: Root },
    /// Everybody gets everybody's block.
    Allgather { send: Option<Buffer<'a>>, receive: Blocks<'a> },
    /// Rank i gets everybody's block i.
    Alltoall { send: Option<Blocks<'a>>, receive: Blocks<'a> },
    /// Each destination gets this rank's one block.
    NeighbourAllgather { send: Buffer<'a>, receive: Blocks<'a> },
    /// Destination i gets this rank's block i.
    NeighbourAlltoall { send: Blocks<'a>, receive: Blocks<'a> },
}

/// The arguments that all reductions share.
#[derive(Clone, Copy)]
pub struct Reduction<'a> {
    /// This rank's contribution; `None` if it lies in `receive`.
    pub send: Option<*const u8>,
    /// Where the result goes.
    pub receive: *mut u8,
    /// How many items.
    pub count: usize,
    /// The layout of one item; a basic type if the operation is predefined.
    pub datatype: &'a Datatype,
    /// How items are combined.
    pub operation: &'a Operation,
}
