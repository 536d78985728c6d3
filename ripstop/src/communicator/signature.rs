//! What all ranks must agree on about a collective, and the one word that carries it.

use ripstop_ops::Operator;

use crate::{Error, ErrorKind};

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

#[derive(Clone, Copy, PartialEq, Eq)]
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
}

impl Kind {
    /// Whether the call treats an intercommunicator's two groups as one.
    #[inline]
    pub(crate) fn spans_both_groups(self) -> bool {
        matches!(self, Self::Duplicate | Self::Split | Self::Merge | Self::Found)
    }
}

/// Calls of different modes do not match each other.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Mode {
    Blocking,
    Nonblocking,
    Persistent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Size {
    /// The bytes of the vector, or of each block.
    Bytes(usize),
    /// Blocks differ but every rank knows all of them: a hash of their lengths.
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

/// A call's number in sequence on its communicator, and its stamp.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub(crate) number: u64,
    pub(crate) stamp: Stamp,
}

/// A signature as it travels with every message and slot: a hash, and a representation below it.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub(crate) word: u64,
    expects: u8,
}

impl Signature {
    #[inline(always)]
    pub(crate) fn new(kind: Kind, mode: Mode, size: Size) -> Self {
        Self { kind, mode, size, root: None, combine: Combine::Nothing, sends: 0, expects: 0 }
    }

    /// For a call whose blocks are all `bytes` long, with elements of one representation.
    #[inline(always)]
    pub(crate) fn of(kind: Kind, mode: Mode, bytes: usize, elements: u8) -> Self {
        Self { sends: elements, expects: elements, ..Self::new(kind, mode, Size::Bytes(bytes)) }
    }

    /// Such a call takes its number, and waits for nobody.
    #[inline(always)]
    pub(crate) fn moves_nothing(&self) -> bool {
        self.size == Size::Bytes(0) && self.kind != Kind::Barrier
    }

    #[inline(always)]
    pub(crate) fn ticket(&self, number: u64, reproducible: bool) -> Ticket {
        let (form, size) = match self.size {
            Size::Bytes(bytes) => (0, bytes as u64),
            Size::Listed(hash) => (1, hash),
            Size::Pairwise => (2, 0),
        };
        let (operation, elements) = match self.combine {
            Combine::Nothing => (0, 0),
            Combine::User { commutative } => (1 + u8::from(commutative), 0),
            Combine::Predefined(operator, elements) => (3 + operator as u8, elements),
        };
        let flags = self.mode as u8 | form << 2 | u8::from(reproducible) << 4;
        let call = u32::from_le_bytes([self.kind as u8, flags, operation, elements]);
        let call = u64::from(call) << 32 | u64::from(self.root.unwrap_or(u32::MAX));
        // Odd multipliers, so that a change in any one field changes the sum; the shift keeps the
        // high bits, which all of a field's bits reach.
        let hash = (call.wrapping_mul(0x9e37_79b9_7f4a_7c15))
            .wrapping_add(size.wrapping_mul(0xc2b2_ae3d_27d4_eb4f))
            .wrapping_add(number.wrapping_mul(0x1656_67b1_9e37_79f9));
        let word = hash >> 8 << 8 | u64::from(self.sends);
        Ticket { number, stamp: Stamp { word, expects: self.expects } }
    }
}

impl Stamp {
    /// Whether data stamped `theirs` belongs to the same call.
    #[inline(always)]
    pub(crate) fn accepts(self, theirs: u64) -> bool {
        let sent = theirs as u8;
        (theirs ^ self.word) >> 8 == 0 && (sent == self.expects || sent == 0 || self.expects == 0)
    }

    /// The same word, for data that matches any type.
    #[inline]
    pub(crate) fn untyped(word: u64) -> u64 {
        word >> 8 << 8
    }

    /// What it means that a stamp was not accepted.
    #[cold]
    pub(crate) fn mismatch() -> Error {
        Error::new(ErrorKind::Mismatch, "data has arrived from another call, or of another type")
    }
}
