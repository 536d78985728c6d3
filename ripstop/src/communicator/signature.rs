//! What all ranks must agree on about a collective.

use ripstop_ops::Operator;

/// The part of a call that is the same on every rank of a correct program.
#[derive(Clone, Copy)]
pub(crate) struct Signature {
    pub(crate) kind: Kind,
    pub(crate) mode: Mode,
    pub(crate) size: Size,
    /// `None` on an intercommunicator too, where each side names the root differently.
    pub(crate) root: Option<u32>,
    pub(crate) combine: Combine,
    /// The representation of the elements that this rank sends; 0 matches any.
    pub(crate) sends: u8,
    /// Likewise, of those that it receives.
    pub(crate) expects: u8,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(u8)]
pub(crate) enum Kind {
    Barrier,
    Bcast,
    Reduce,
    Allreduce,
    Scan,
    Exscan,
    ReduceScatter,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    NeighbourAllgather,
    NeighbourAlltoall,
    Duplicate,
    Split,
    Merge,
    /// The members of a new communicator meet, with no parent.
    Found,
    /// A step in making a window.
    Window,
    /// A barrier on a window.
    Fence,
    FreeWindow,
    /// Only in a label: one of the collectives that make up a call with a name of its own.
    Step,
}

impl Kind {
    /// Whether the call treats an intercommunicator's two groups as one.
    #[inline]
    pub(crate) fn spans_both_groups(self) -> bool {
        matches!(self, Self::Duplicate | Self::Split | Self::Merge | Self::Found)
    }
}

/// Calls of different modes do not match each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(u8)]
pub(crate) enum Mode {
    Blocking,
    Nonblocking,
    Persistent,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Size {
    /// The bytes of the vector, or of each block.
    Bytes(usize),
    /// Blocks differ, or their items' size matters, and every rank knows all that: a hash of it.
    Listed(u64),
    /// Only a sender and its receiver know, so each message's length is checked instead.
    Pairwise,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Combine {
    Nothing,
    /// With the representation of the elements, which in a reduction has no wildcard.
    Predefined(Operator, u8),
    /// Its address differs between processes, so only this much can be compared.
    User {
        commutative: bool,
    },
}

impl Signature {
    #[inline]
    pub(crate) fn new(kind: Kind, mode: Mode, size: Size) -> Self {
        Self { kind, mode, size, root: None, combine: Combine::Nothing, sends: 0, expects: 0 }
    }

    /// For a call whose blocks are all `bytes` long, with elements of one representation.
    #[inline]
    pub(crate) fn of(kind: Kind, mode: Mode, bytes: usize, elements: u8) -> Self {
        Self { sends: elements, expects: elements, ..Self::new(kind, mode, Size::Bytes(bytes)) }
    }

    /// Such a call takes its number, and waits for nobody.
    #[inline]
    pub(crate) fn moves_nothing(&self) -> bool {
        self.size == Size::Bytes(0) && !matches!(self.kind, Kind::Barrier | Kind::Fence)
    }
}
