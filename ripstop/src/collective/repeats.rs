//! Recognises a call that repeats an earlier one exactly, addresses and all.
//!
//! The blocks of a v or w call, and buffers with gaps, lower to lists of addresses. So unlike a
//! [plain](super::key) call, such a one is known again only with the same buffers, as a solver's are.

use std::slice;
use std::sync::Arc;

use ripstop_coll::Root;

use super::call::Call;
use super::data::Data;
use super::schedule::Schedule;
use crate::arguments::Collective;
use crate::buffer::{Blocks, Buffer};
use crate::communicator::{Digest, Kind, Label, Mode};
use crate::datatype::Datatype;

/// A step of a solver has a few such calls, and each is compared with all that are kept.
const KEPT: usize = 8;

/// All of the arguments of a call that only moves data.
#[derive(Clone, Copy)]
pub(super) struct Arguments<'a> {
    head: Head,
    send: &'a [Buffer<'a>],
    receive: &'a [Buffer<'a>],
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Head {
    kind: Kind,
    mode: Mode,
    root: Option<Root>,
    /// Of the send buffer and the receive buffer.
    forms: [Form; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    InPlace,
    Uniform,
    Varying(usize),
}

/// The latest calls, the last one first.
#[derive(Default)]
pub(super) struct Repeats(Vec<Repeat>);

pub(super) struct Repeat {
    head: Head,
    /// Keeping the datatypes alive keeps their addresses from being used again.
    buffers: Vec<(usize, usize, Datatype)>,
    pub(super) digest: Digest,
    pub(super) label: Label,
    pub(super) schedule: Arc<Schedule>,
    pub(super) data: Data,
}

impl<'a> Arguments<'a> {
    #[inline]
    pub(super) fn of(collective: &'a Collective<'a>, mode: Mode) -> Option<Self> {
        let one = |buffer| (Form::Uniform, slice::from_ref(buffer));
        let many = |blocks: &'a Blocks| match blocks {
            Blocks::Uniform(first) => one(first),
            Blocks::Varying(each) => (Form::Varying(each.len()), *each),
        };
        let none = (Form::InPlace, &[][..]);
        let (kind, root, (sent, send), (received, receive)) = match collective {
            Collective::Bcast { buffer, root } => (Kind::Bcast, Some(*root), none, one(buffer)),
            Collective::Gather { send, receive, root } => {
                (Kind::Gather, Some(*root), send.as_ref().map_or(none, one), many(receive))
            }
            Collective::Scatter { send, receive, root } => {
                (Kind::Scatter, Some(*root), many(send), receive.as_ref().map_or(none, one))
            }
            Collective::Allgather { send, receive } => {
                (Kind::Allgather, None, send.as_ref().map_or(none, one), many(receive))
            }
            Collective::Alltoall { send, receive } => {
                (Kind::Alltoall, None, send.as_ref().map_or(none, many), many(receive))
            }
            Collective::NeighbourAllgather { send, receive } => {
                (Kind::NeighbourAllgather, None, one(send), many(receive))
            }
            Collective::NeighbourAlltoall { send, receive } => {
                (Kind::NeighbourAlltoall, None, many(send), many(receive))
            }
            _ => return None,
        };
        Some(Self { head: Head { kind, mode, root, forms: [sent, received] }, send, receive })
    }

    #[inline]
    fn equal(&self, repeat: &Repeat) -> bool {
        let equal = |(new, (address, count, datatype)): (&Buffer, &(usize, usize, Datatype))| {
            (new.address.addr(), new.count, new.datatype.address())
                == (*address, *count, datatype.address())
        };
        self.head == repeat.head
            && self.send.iter().zip(&repeat.buffers).all(equal)
            && self.receive.iter().zip(&repeat.buffers[self.send.len()..]).all(equal)
    }
}

impl Repeats {
    #[inline]
    pub(super) fn find(&self, arguments: &Arguments) -> Option<&Repeat> {
        self.0.iter().find(|repeat| arguments.equal(repeat))
    }

    pub(super) fn keep(
        &mut self,
        Arguments { head, send, receive }: Arguments,
        call: &Call,
        digest: Digest,
        schedule: &Arc<Schedule>,
    ) {
        let oldest = (self.0.len() == KEPT).then(|| self.0.pop()).flatten();
        let mut buffers = oldest.map(|it| it.buffers).unwrap_or_default();
        buffers.clear();
        let own = |it: &Buffer| (it.address.addr(), it.count, it.datatype.clone());
        buffers.extend(send.iter().chain(receive).map(own));
        let (label, schedule, data) = (call.label, schedule.clone(), call.data.clone());
        self.0.insert(0, Repeat { head, buffers, digest, label, schedule, data });
    }
}
