//! A short way to the slots, for the plainest forms of the commonest calls.
//!
//! A small collective inside a host is one cache miss, and building a [`Call`](super::Call) costs
//! more than that. These functions give the same signature to the same protocol without one. They
//! decline whatever is unusual or wrong, and each rank may decide that for itself.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use ripstop_coll::Root;

use super::Collectives;
use crate::arguments::{Collective, Reduction};
use crate::board::{self, Barrier, Direct, Flow, Protocol, Spread, Team, Vectors, Who};
use crate::buffer::{Blocks, Buffer, Stream};
use crate::communicator::{Combine, Kind, Label, Mode, Signature, Size};
use crate::operation::{Operation, kernel};
use crate::progress::TaskId;

/// `None` if the call was declined, and nothing has happened; else its task, unless it has finished.
type Begun = Option<Option<TaskId>>;

/// # Safety
/// The call's buffers are lent until the task is collected.
#[inline(always)]
pub(crate) unsafe fn begin(on: &Arc<Collectives>, collective: Collective<'_>, mode: Mode) -> Begun {
    // SAFETY: the caller lends the buffers.
    unsafe {
        match collective {
            Collective::Barrier => barrier(on, mode),
            Collective::Bcast { buffer, root: Root::Rank(root) } => bcast(on, &buffer, root, mode),
            Collective::Reduce { data, root: Root::Rank(root) } => reduce(on, &data, root, mode),
            Collective::Allreduce(data) => allreduce(on, &data, mode),
            Collective::Allgather { send: Some(send), receive: Blocks::Uniform(receive) } => {
                exchange::<false>(on, &send, &receive, mode)
            }
            Collective::Alltoall {
                send: Some(Blocks::Uniform(send)),
                receive: Blocks::Uniform(receive),
            } => exchange::<true>(on, &send, &receive, mode),
            _ => None,
        }
    }
}

#[inline(never)]
fn barrier(on: &Arc<Collectives>, mode: Mode) -> Begun {
    let signature = Signature::new(Kind::Barrier, mode, Size::Bytes(0));
    // SAFETY: there is no buffer.
    unsafe { launch(on, Collective::Barrier, signature, Barrier::new(Team::of(on)?)) }
}

#[inline(never)]
unsafe fn bcast(on: &Arc<Collectives>, &buffer: &Buffer<'_>, root: usize, mode: Mode) -> Begun {
    let (team, bytes) = (Team::of(on)?, buffer.bytes());
    let data = || buffer.contiguous().map(Stream::Contiguous);
    let spread = Spread::new(team, Flow::Bcast(root), None, data()?, bytes);
    let signature = Signature::of(Kind::Bcast, mode, bytes, buffer.datatype.representation());
    let signature = Signature { root: Some(rank_of(on, root)?), ..signature };
    let collective = Collective::Bcast { buffer, root: Root::Rank(root) };
    // SAFETY: the caller lends the buffer.
    unsafe { launch(on, collective, signature, spread) }
}

/// An alltoall if each rank gets a block of its own, and else an allgather.
#[inline(never)]
unsafe fn exchange<const PERSONAL: bool>(
    on: &Arc<Collectives>,
    &send: &Buffer<'_>,
    &receive: &Buffer<'_>,
    mode: Mode,
) -> Begun {
    let (team, bytes, elements) = (Team::of(on)?, send.bytes(), send.datatype.representation());
    if (bytes, elements) != (receive.bytes(), receive.datatype.representation()) {
        return None;
    }
    let for_all =
        |block: Buffer<'_>| Buffer { count: block.count * on.size(), ..block }.contiguous();
    let (output, receive) = (for_all(receive)?, Blocks::Uniform(receive));
    let (kind, flow, input, collective) = if PERSONAL {
        let collective = Collective::Alltoall { send: Some(Blocks::Uniform(send)), receive };
        (Kind::Alltoall, Flow::Scatter(Who::All), for_all(send)?, collective)
    } else {
        let collective = Collective::Allgather { send: Some(send), receive };
        (Kind::Allgather, Flow::Gather(Who::All), send.contiguous()?, collective)
    };
    let [input, output] = [input, output].map(Stream::Contiguous);
    let spread = Spread::new(team, flow, Some(input), output, bytes);
    // SAFETY: the caller lends the buffers.
    unsafe { launch(on, collective, Signature::of(kind, mode, bytes, elements), spread) }
}

#[inline(never)]
unsafe fn allreduce(on: &Arc<Collectives>, &data: &Reduction<'_>, mode: Mode) -> Begun {
    if on.process().tuning.allreduce.is_some() {
        return None;
    }
    let (signature, direct) = reduction(on, Kind::Allreduce, data, Who::All, mode)?;
    // SAFETY: the caller lends the buffers.
    unsafe { launch(on, Collective::Allreduce(data), signature, direct) }
}

#[inline(never)]
unsafe fn reduce(on: &Arc<Collectives>, &data: &Reduction<'_>, root: usize, mode: Mode) -> Begun {
    if data.send.is_none() && root != on.rank() {
        return None;
    }
    let (signature, direct) = reduction(on, Kind::Reduce, data, Who::Only(root), mode)?;
    let signature = Signature { root: Some(rank_of(on, root)?), ..signature };
    // SAFETY: the caller lends the buffers.
    unsafe { launch(on, Collective::Reduce { data, root: Root::Rank(root) }, signature, direct) }
}

#[inline(always)]
fn reduction(
    on: &Arc<Collectives>,
    kind: Kind,
    Reduction { send, receive, count, datatype, operation }: Reduction<'_>,
    readers: Who,
    mode: Mode,
) -> Option<(Signature, Direct)> {
    let Operation::Predefined(operator) = *operation else { return None };
    let (team, kernel) = (Team::of(on)?, kernel(&on.process().kernels, operator, datatype)?);
    let (bytes, elements) = (count * kernel.element_bytes(), datatype.representation());
    let vectors = Vectors { kernel, input: send.unwrap_or(receive), output: receive, bytes };
    let combine = Combine::Predefined(operator, elements);
    let signature = Signature { combine, ..Signature::of(kind, mode, bytes, elements) };
    Some((signature, Direct::new(team, vectors, readers)?))
}

#[inline(always)]
fn rank_of(on: &Arc<Collectives>, root: usize) -> Option<u32> {
    (root < on.size()).then_some(root as u32)
}

#[inline(always)]
unsafe fn launch(
    on: &Arc<Collectives>,
    collective: Collective<'_>,
    signature: Signature,
    protocol: impl Protocol,
) -> Begun {
    // Its streams own nothing. With a destructor to run on a panic, it could not live in registers.
    let protocol = ManuallyDrop::new(protocol);
    if signature.moves_nothing() {
        return None;
    }
    let mut state = on.worker().lock();
    let channel = on.own.borrow(&state.held).channel?;
    let ticket = on.admit(&state.held, &signature, Label::new(collective, &signature)).ok()?;
    let protocol = ManuallyDrop::into_inner(protocol);
    // SAFETY: the caller lends the buffers.
    Some(unsafe { board::begin(protocol, on, &mut state, channel, ticket.stamp, signature.mode) })
}
