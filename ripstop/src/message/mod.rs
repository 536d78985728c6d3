//! Messages from one rank to another. A tag of `None` is any tag.

mod buffered;
mod buffers;
mod partitioned;

use ripstop_fabric::{Claimed, Delivery, Envelope, Fabric, Mode, Pattern};

pub(crate) use buffered::Allowance;
pub(crate) use buffers::{ReceiveBuffer, SendBuffer};
pub use partitioned::Partitions;

use crate::Result;
use crate::communicator::Communicator;
use crate::progress::{Held, Need, Progress, Worker};
use crate::request::Pending;

/// When a send may complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// When its buffer is free again, which may or may not be before it is received.
    Standard,
    /// When a receive has matched it.
    Synchronous,
    /// At once, having been copied; see [`allow_buffered`](crate::raw::Engine::allow_buffered).
    Buffered,
}

/// Whom a receive or probe listens to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// One rank; of the remote group, on an intercommunicator.
    Rank(usize),
    /// Any rank.
    Any,
    /// No rank: it completes at once with no data.
    Nobody,
}

/// Starts a send. A destination of `None` is nobody.
#[inline(always)]
pub(crate) fn send(
    on: &Communicator,
    data: &SendBuffer,
    to: Option<usize>,
    tag: u32,
    mode: SendMode,
    allowance: &Allowance,
) -> Result<Pending> {
    let Some(to) = to else { return check_in_use(on).map(|()| Pending::Complete) };
    let mode = match mode {
        SendMode::Standard => Mode::Standard,
        SendMode::Synchronous => Mode::Synchronous,
        SendMode::Buffered => {
            return send_buffered(on, data, to, tag, allowance).map(|()| Pending::Complete);
        }
    };
    let Progress { fabric, held, .. } = &mut *on.worker().lock();
    let (peer, envelope) = address(on, held, to, tag)?;
    if mode == Mode::Standard && data.try_send(fabric, peer, &envelope) {
        return Ok(Pending::Complete);
    }
    Ok(Pending::Send(data.send(fabric, peer, &envelope, mode)))
}

fn send_buffered(
    on: &Communicator,
    data: &SendBuffer,
    to: usize,
    tag: u32,
    allowance: &Allowance,
) -> Result<()> {
    let mut progress = on.worker().lock();
    let (peer, envelope) = address(on, &progress.held, to, tag)?;
    // Earlier copies may only be waiting to be noticed as sent.
    progress.fabric.progress()?;
    let copy = progress.unlocked(|| allowance.copy(data))?;
    let transfer = copy.send(&mut progress.fabric, peer, &envelope);
    progress.fabric.detach(transfer);
    Ok(())
}

/// Starts sending a copy of `data`, which is free at once.
pub(crate) fn send_copy(
    on: &Communicator,
    data: &SendBuffer,
    to: Option<usize>,
    tag: u32,
) -> Result<Pending> {
    let Some(to) = to else { return Ok(Pending::Complete) };
    let copy = buffered::Copy::new(data);
    let Progress { fabric, held, .. } = &mut *on.worker().lock();
    let (peer, envelope) = address(on, held, to, tag)?;
    Ok(Pending::Send(copy.send(fabric, peer, &envelope)))
}

#[inline(always)]
pub(crate) fn receive(
    on: &Communicator,
    into: &ReceiveBuffer,
    from: Source,
    tag: Option<u32>,
) -> Result<Pending> {
    let Some(pattern) = pattern(on, from, tag)? else {
        return check_in_use(on).map(|()| Pending::FromNobody);
    };
    let transfer = into.receive(&mut on.worker().lock().fabric, &pattern);
    Ok(Pending::Receive { transfer, capacity: into.len() })
}

/// Even a message to or from nobody fails on a revoked communicator.
#[inline(never)]
fn check_in_use(on: &Communicator) -> Result<()> {
    on.with_state(|state| if state.is_revoked { state.directory().map(drop) } else { Ok(()) })
}

pub(crate) fn receive_claimed(worker: &Worker, into: &ReceiveBuffer, message: Claimed) -> Pending {
    let fabric = &mut worker.lock().fabric;
    let transfer = into.receive_claimed(fabric, message);
    // Programs expect a message from this rank itself to be there at once. A wait meets any error.
    if fabric.peer_of(transfer) == Some(worker.process.rank()) {
        while !fabric.is_done(transfer) && fabric.progress().unwrap_or(false) {}
    }
    Pending::Receive { transfer, capacity: into.len() }
}

/// What a receive or a probe matches; `None` if it listens to nobody.
#[inline]
pub(crate) fn pattern(
    on: &Communicator,
    from: Source,
    tag: Option<u32>,
) -> Result<Option<Pattern>> {
    let (source, peer) = match from {
        Source::Rank(rank) => (Some(rank as u32), Some(on.peer(rank)?)),
        Source::Any => (None, None),
        Source::Nobody => return Ok(None),
    };
    Ok(Some(Pattern { context: on.message_context(), source, tag: tag.map(u64::from), peer }))
}

/// How to look for a message: [`peek`] or [`Fabric::claim`].
pub(crate) type Search<T> = fn(&mut Fabric, &Pattern) -> Option<T>;

pub(crate) fn peek(fabric: &mut Fabric, pattern: &Pattern) -> Option<Delivery> {
    fabric.probe(pattern)
}

/// Waits until `search` finds a message.
pub(crate) fn probe<T>(on: &Communicator, pattern: Pattern, search: Search<T>) -> Result<T> {
    let found = |progress: &mut Progress| look(on, progress, &pattern, search).transpose();
    on.worker().wait(|| Need::Probe(pattern), found)?
}

/// Like [`probe`], but gives `None` instead of waiting.
pub(crate) fn try_probe<T>(
    on: &Communicator,
    pattern: Pattern,
    search: Search<T>,
) -> Result<Option<T>> {
    on.worker().poll()?;
    look(on, &mut on.worker().lock(), &pattern, search)
}

/// What `search` finds; or, if that is nothing, any death or revocation that may be the reason.
fn look<T>(
    on: &Communicator,
    Progress { fabric, failures, held, .. }: &mut Progress,
    pattern: &Pattern,
    search: Search<T>,
) -> Result<Option<T>> {
    match search(fabric, pattern) {
        None => on.state(held).check_senders(failures, pattern).map(|()| None),
        found => Ok(found),
    }
}

/// The job rank of `to`, and the envelope that it will match.
#[inline(always)]
fn address(on: &Communicator, held: &Held, to: usize, tag: u32) -> Result<(usize, Envelope)> {
    let peer = on.peer(to)?;
    let context = on.state(held).message_context(on.members.first_peer + to)?;
    Ok((peer, Envelope { context, source: on.rank() as u32, tag: tag.into(), stamp: 0 }))
}
