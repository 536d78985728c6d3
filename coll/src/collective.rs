//! What a caller can ask for.

use std::sync::Arc;

use crate::Region;

/// A collective call as one rank sees it.
///
/// In place there is no `Input`, and the data lies in `Output` as `MPI_IN_PLACE` says. On an
/// intercommunicator, blocks are the remote group's, except in `ReduceScatter`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Collective {
    /// No rank leaves before all have entered.
    Barrier,
    /// The root's `Output` is copied to every other rank's.
    Bcast {
        /// The length of the data.
        bytes: usize,
        /// Who has it.
        root: Root,
    },
    /// The root gets the reduction of all vectors. Other ranks have no `Output`.
    Reduce {
        /// Each rank's contribution.
        vector: Vector,
        /// Who gets the result.
        root: Root,
    },
    /// Every rank gets the reduction of all vectors.
    Allreduce {
        /// Each rank's contribution.
        vector: Vector,
    },
    /// Rank i gets the reduction over ranks `0..=i`.
    Scan {
        /// Each rank's contribution.
        vector: Vector,
    },
    /// Rank i gets the reduction over ranks `0..i`. Rank 0's `Output` is left alone.
    Exscan {
        /// Each rank's contribution.
        vector: Vector,
    },
    /// Rank i gets block i of the reduction, at the start of its `Output`.
    ReduceScatter {
        /// The blocks of the ranks in this group: whole elements.
        blocks: Blocks,
        /// The packed size of one element.
        element_bytes: usize,
        /// Whether operands may change places.
        commutative: bool,
    },
    /// The root gets a block from each rank.
    Gather {
        /// The bytes that this rank sends.
        own: usize,
        /// The root's `Output`. Elsewhere only the variant counts.
        blocks: Blocks,
        /// Who gathers.
        root: Root,
    },
    /// Each rank gets a block from the root. In place, the root leaves its own in `Input`.
    Scatter {
        /// The bytes that this rank receives.
        own: usize,
        /// The root's `Input`. Elsewhere only the variant counts.
        blocks: Blocks,
        /// Who scatters.
        root: Root,
    },
    /// Every rank gets a block from each rank.
    Allgather {
        /// The bytes that this rank sends.
        own: usize,
        /// The blocks of `Output`.
        blocks: Blocks,
    },
    /// Every rank sends a different block to each rank. It is in place on all ranks or none.
    Alltoall {
        /// The blocks of `Input`; ignored in place.
        send: Blocks,
        /// The blocks of `Output`.
        receive: Blocks,
    },
    /// Messages to and from listed peers, this rank included, matched in list order.
    Neighbours {
        /// Where each region goes; `None` is skipped.
        sends: Arc<[(Option<usize>, Region)]>,
        /// Who fills each region; `None` is skipped.
        receives: Arc<[(Option<usize>, Region)]>,
    },
}

/// The operand of a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Vector {
    /// The number of elements.
    pub count: usize,
    /// The packed size of one element, which no plan cuts.
    pub element_bytes: usize,
    /// Whether operands may change places.
    pub commutative: bool,
}

/// The bytes of each rank's block. Blocks lie end to end in their space.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Blocks {
    /// All are this long.
    Uniform(usize),
    /// A v or w call, on every rank of it. The list may be empty where only the root knows it.
    Varying(Arc<[usize]>),
}

/// The root of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    /// This rank; on an intercommunicator, of the remote group and counted from 0.
    Rank(usize),
    /// `MPI_ROOT`: the caller is the root of an intercommunicator's collective.
    Here,
    /// `MPI_PROC_NULL`: another rank of the caller's group is.
    Elsewhere,
}

impl Collective {
    pub(crate) fn root(&self) -> Option<Root> {
        match *self {
            Collective::Bcast { root, .. }
            | Collective::Reduce { root, .. }
            | Collective::Gather { root, .. }
            | Collective::Scatter { root, .. } => Some(root),
            _ => None,
        }
    }
}
