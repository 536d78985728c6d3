//! Tells whether a call has been made before, from its arguments alone.
//!
//! A small call inside a host is one cache miss, and checking and lowering it costs more than that.
//! Calls with equal keys lower to the same thing but for their addresses, so that is done once.

use std::sync::Arc;

use ripstop_coll::Root;

use crate::arguments::{Collective, Reduction};
use crate::buffer::{Blocks, Buffer};
use crate::communicator::{Kind, Mode};
use crate::datatype::Datatype;
use crate::operation::{Operation, UserFunction};

/// All of a call's arguments but its addresses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    /// The kind, the mode, the operator and the root.
    call: u64,
    /// The count and the datatype of each buffer. One that is absent has neither.
    send: (usize, usize),
    receive: (usize, usize),
}

/// A call whose blocks are all alike.
pub(super) struct Plain<'a> {
    pub(super) key: Key,
    /// Of the send buffer and the receive buffer.
    pub(super) addresses: [*mut u8; 2],
    /// A key names these by address, so whoever keeps it must keep them alive.
    pub(super) datatypes: [Option<&'a Datatype>; 2],
    /// A user's function is no part of the key: it is the user's to drop.
    pub(super) function: Option<&'a Arc<dyn UserFunction>>,
}

impl<'a> Plain<'a> {
    /// In line, all but one arm falls away.
    #[inline(always)]
    pub(super) fn of(collective: Collective<'a>, mode: Mode) -> Option<Self> {
        let uniform = |blocks| if let Blocks::Uniform(block) = blocks { Some(block) } else { None };
        let moving = |kind, send, receive, root| Self::new((kind, mode, 0), [send, receive], root);
        let reducing = |kind, data: Reduction<'a>, root| {
            let (operator, function) = match data.operation {
                &Operation::Predefined(operator) => (operator as u8, None),
                Operation::User { function, commutative } => {
                    (u8::MAX - u8::from(*commutative), Some(function))
                }
            };
            let buffer = |address| Buffer { address, count: data.count, datatype: data.datatype };
            let buffers =
                [data.send.map(<*const u8>::cast_mut).map(buffer), Some(buffer(data.receive))];
            Some(Self { function, ..Self::new((kind, mode, operator), buffers, root)? })
        };
        const NONE: Root = Root::Rank(0);
        match collective {
            Collective::Barrier => moving(Kind::Barrier, None, None, NONE),
            Collective::Bcast { buffer, root } => moving(Kind::Bcast, None, Some(buffer), root),
            Collective::Reduce { data, root } => reducing(Kind::Reduce, data, root),
            Collective::Allreduce(data) => reducing(Kind::Allreduce, data, NONE),
            Collective::Scan(data) => reducing(Kind::Scan, data, NONE),
            Collective::Exscan(data) => reducing(Kind::Exscan, data, NONE),
            Collective::ReduceScatter { data, counts: None } => {
                reducing(Kind::ReduceScatter, data, NONE)
            }
            Collective::Gather { send, receive, root } => {
                moving(Kind::Gather, send, Some(uniform(receive)?), root)
            }
            Collective::Scatter { send, receive, root } => {
                moving(Kind::Scatter, Some(uniform(send)?), receive, root)
            }
            Collective::Allgather { send, receive } => {
                moving(Kind::Allgather, send, Some(uniform(receive)?), NONE)
            }
            Collective::Alltoall { send: Some(send), receive } => {
                moving(Kind::Alltoall, Some(uniform(send)?), Some(uniform(receive)?), NONE)
            }
            Collective::NeighbourAllgather { send, receive } => {
                moving(Kind::NeighbourAllgather, Some(send), Some(uniform(receive)?), NONE)
            }
            Collective::NeighbourAlltoall { send, receive } => {
                moving(Kind::NeighbourAlltoall, Some(uniform(send)?), Some(uniform(receive)?), NONE)
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn new(
        (kind, mode, operator): (Kind, Mode, u8),
        buffers: [Option<Buffer<'a>>; 2],
        root: Root,
    ) -> Option<Self> {
        let Root::Rank(root) = root else { return None };
        let call = u32::from_le_bytes([kind as u8, mode as u8, operator, 0]);
        let call = u64::from(u32::try_from(root).ok()?) << 32 | u64::from(call);
        let side =
            |index: usize| buffers[index].map_or((0, 0), |it| (it.count, it.datatype.address()));
        let address = |index: usize| buffers[index].map(|it| it.address).unwrap_or_default();
        Some(Self {
            key: Key { call, send: side(0), receive: side(1) },
            function: None,
            addresses: [address(0), address(1)],
            datatypes: [buffers[0].map(|it| it.datatype), buffers[1].map(|it| it.datatype)],
        })
    }
}
