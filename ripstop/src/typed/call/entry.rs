//! The engine's calls, compiled once here instead of at every use in every program.
//!
//! The engine is written to be inlined, so that each entry keeps only the code that it needs. That
//! is why the calls that take the least time have entries of their own.
//!
//! # Safety
//! Each has the contract of the call in [`raw`](crate::raw) that it makes.

#![expect(unsafe_op_in_unsafe_fn, reason = "each only hands on its caller's promise")]

use crate::Result;
use crate::raw::{Buffer, Collective, Communicator, Reduction, Request, SendMode, Source, Status};

#[inline(never)]
pub(super) unsafe fn allreduce(on: &Communicator, data: Reduction<'_>) -> Result<()> {
    on.run(Collective::Allreduce(data))
}

#[inline(never)]
pub(super) unsafe fn barrier(on: &Communicator) -> Result<()> {
    on.run(Collective::Barrier)
}

#[inline(never)]
pub(super) unsafe fn run(on: &Communicator, collective: Collective<'_>) -> Result<()> {
    on.run(collective)
}

#[inline(never)]
pub(super) unsafe fn start(on: &Communicator, collective: Collective<'_>) -> Result<Request> {
    on.start(collective)
}

#[inline(never)]
pub(super) unsafe fn send(
    on: &Communicator,
    data: Buffer<'_>,
    to: usize,
    tag: u32,
    mode: SendMode,
) -> Result<()> {
    on.send(data, Some(to), tag, mode)
}

#[inline(never)]
pub(super) unsafe fn start_send(
    on: &Communicator,
    data: Buffer<'_>,
    to: usize,
    tag: u32,
    mode: SendMode,
) -> Result<Request> {
    on.start_send(data, Some(to), tag, mode)
}

#[inline(never)]
pub(super) unsafe fn receive(
    on: &Communicator,
    data: Buffer<'_>,
    from: Source,
    tag: Option<u32>,
) -> Result<Status> {
    on.start_receive(data, from, tag)?.wait()
}

#[inline(never)]
pub(super) unsafe fn start_receive(
    on: &Communicator,
    data: Buffer<'_>,
    from: Source,
    tag: Option<u32>,
) -> Result<Request> {
    on.start_receive(data, from, tag)
}
