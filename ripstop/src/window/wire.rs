//! What an origin and a target say to each other.
//!
//! A packet is one of the fabric's requests: a [`Head`], and then commands or replies, some of them
//! followed by data. Long data travels beside it as a message, straight to or from the window.

use ripstop_fabric::locks::{Holder, Sharing};
use ripstop_ops::{Element, Kernels, Operator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::update::{Change, PIECE_BYTES};
use crate::buffer::Stream;
use crate::datatype::{Constructor, Datatype, Runs};

/// Data up to this long goes in a packet. Two more copies of it cost less than a second message.
pub(super) const ENCLOSED_BYTES: usize = 32 << 10;

/// Likewise for the operand of an update. With its framing it fits a 64 KiB packet.
pub(crate) const ENCLOSED_UPDATE_BYTES: usize = 4 * PIECE_BYTES;

/// The tags of long data, on the window's communicator. Each kind is matched in order.
pub(super) const PUT_TAG: u64 = 0;
pub(super) const GET_TAG: u64 = 1;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Head {
    /// The identity of the window's communicator.
    pub(super) window: u64,
    pub(super) holds_replies: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Command {
    /// Later places are items of this layout. So many [`Runs`] follow.
    Layout {
        runs: usize,
        extent: isize,
    },
    /// The data follows, or is a message.
    Put(Place),
    /// It is answered by [`Reply::Data`], or by a message.
    Get(Place),
    /// Changes `len` bytes of the place's stream from `at` on. The operand follows, or is a message.
    Update {
        place: Place,
        at: usize,
        len: usize,
        change: ChangeName,
        fetches: bool,
    },
    /// Holds up later commands until the lock has been taken.
    Lock(Sharing),
    Unlock(Sharing),
    /// Holds up later commands until the target has posted to this origin.
    Start,
    Complete,
    /// Asks for this number back, once all earlier commands have been carried out.
    Confirm(u64),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Reply {
    /// What the oldest unanswered command fetched follows, unless it was refused.
    Data {
        len: usize,
    },
    Confirmed(u64),
    /// A command would have touched memory that is not attached. This says which.
    Refused(String),
    /// Why commands have been held up for long, or that they no longer are.
    Delayed(Option<Delay>),
    /// The target has posted to an origin that does not send it commands.
    Posted,
    /// The target has dropped the window without waiting for the others.
    Gone,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Delay {
    Lock(Holder),
    Post,
}

/// Some data in the target's part.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) offset: isize,
    /// How much of its stream is accessed.
    pub(super) len: usize,
    /// How many items of the latest layout; `None` if it is one run of bytes.
    pub(super) items: Option<usize>,
}

/// A [`Change`] without its kernel.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum ChangeName {
    Keep,
    Replace,
    Reduce { operator: u8, element: u8 },
    CompareAndSwap,
}

/// A packet that is being written.
pub(super) struct Draft {
    head: Head,
    bytes: Vec<u8>,
}

impl Draft {
    pub(super) fn new(head: Head) -> Self {
        Self { head, bytes: Vec::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Adds a command or a reply, and makes room for the bytes that follow it.
    pub(super) fn add(&mut self, item: &impl Serialize, following: usize) {
        self.bytes.reserve(following + 128);
        if self.bytes.is_empty() {
            self.encode(&{ self.head });
        }
        self.encode(item);
    }

    /// # Safety
    /// `data` holds `at + len` bytes.
    pub(super) unsafe fn enclose(&mut self, data: &Stream, at: usize, len: usize) {
        // SAFETY: as the caller says, and packing fills the room.
        unsafe { self.fill(len, |room| data.pack(at, room, len)) }
    }

    /// # Safety
    /// `write` fills `len` bytes at the address that it is given.
    pub(super) unsafe fn fill(&mut self, len: usize, write: impl FnOnce(*mut u8)) {
        self.bytes.reserve(len);
        write(self.bytes.spare_capacity_mut().as_mut_ptr().cast());
        // SAFETY: as the caller says.
        unsafe { self.bytes.set_len(self.bytes.len() + len) };
    }

    pub(super) fn add_layout(&mut self, datatype: &Datatype) {
        let runs = datatype.runs(0);
        self.add(&Command::Layout { runs: runs.len(), extent: datatype.extent() }, 0);
        self.bytes.extend_from_slice(bytemuck::cast_slice(&runs));
    }

    /// The packet, unless it holds nothing. The draft starts again.
    pub(super) fn take(&mut self) -> Option<Vec<u8>> {
        (!self.bytes.is_empty()).then(|| std::mem::take(&mut self.bytes))
    }

    fn encode(&mut self, item: &impl Serialize) {
        postcard::to_io(item, &mut self.bytes).expect("plain data always serialises");
    }
}

/// What is left of a packet. All ranks run one version, so only a corrupt one is unreadable.
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn next<T: DeserializeOwned>(&mut self) -> Option<T> {
        let (item, rest) = postcard::take_from_bytes(self.0).ok()?;
        self.0 = rest;
        Some(item)
    }

    pub(super) fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    /// What follows a [`Command::Layout`].
    pub(super) fn layout(&mut self, runs: usize, extent: isize) -> Option<Datatype> {
        let bytes = self.bytes(runs.checked_mul(size_of::<Runs>())?)?;
        let item = Datatype::of_runs(&bytemuck::pod_collect_to_vec(bytes));
        Datatype::new(Constructor::Resized { lower_bound: 0, extent, item }).ok()
    }
}

impl From<Change> for ChangeName {
    fn from(change: Change) -> Self {
        match change {
            Change::Keep => Self::Keep,
            Change::Replace => Self::Replace,
            Change::Reduce(operator, element, _) => {
                Self::Reduce { operator: operator as u8, element: element as u8 }
            }
            Change::CompareAndSwap => Self::CompareAndSwap,
        }
    }
}

impl ChangeName {
    pub(super) fn bind(self, kernels: &Kernels) -> Option<Change> {
        Some(match self {
            Self::Keep => Change::Keep,
            Self::Replace => Change::Replace,
            Self::Reduce { operator, element } => {
                let operator = *Operator::ALL.get(usize::from(operator))?;
                let element = *Element::ALL.get(usize::from(element))?;
                Change::Reduce(operator, element, kernels.get(element, operator)?)
            }
            Self::CompareAndSwap => Change::CompareAndSwap,
        })
    }
}
