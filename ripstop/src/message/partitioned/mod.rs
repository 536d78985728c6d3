//! Partitioned messages: one buffer, sent again and again, whose parts leave as they are made ready.
//!
//! A send and a receive are [paired](pairing) once, and a [`greeting`] tells the receiver how the
//! sender [cuts](cut) its buffer. Each *round* is a task. The receiver posts a receive for each *batch*
//! of the sender's partitions as it starts, so a batch is one message that lands in place, and
//! nothing has to be acknowledged: the messages of one tag match in the order of their rounds.
//!
//! Small partitions share a batch, which waits for them all only until the sender next waits or
//! polls. Then it is *split*: an empty message takes its place, and its partitions go one by one.

mod cut;
mod greeting;
mod pairing;
mod receiver;
mod sender;
mod wire;

use std::ops::Deref;
use std::sync::Arc;

use super::buffers::{ReceiveBuffer, SendBuffer};
use crate::communicator::Communicator;
use crate::error::ensure;
use crate::progress::{Advance, Guarded, Origin, Partners, Progress, Report, Task, TaskId, Worker};
use crate::request::{Pending, Request, Status};
use crate::{Error, ErrorKind, Result};
use receiver::Receiver;
use sender::Sender;
use wire::{Address, Wire};

/// Whatever keeps a communicator alive.
pub(crate) type SharedCommunicator = Arc<dyn Deref<Target = Communicator> + Send + Sync>;

/// The partitions of a send or a receive. Any number of threads may use them at once, beside the one
/// that starts and waits for its request.
#[derive(Clone)]
pub struct Partitions(Arc<Channel>);

/// Dropping it takes the lock.
struct Channel {
    worker: &'static Worker,
    partitions: usize,
    is_send: bool,
    /// `None` if there is nobody at the other end.
    state: Option<(Address, Guarded<State>)>,
}

struct State {
    side: Side,
    /// The round under way.
    task: Option<TaskId>,
    /// A failed round leaves the two ends out of step for good.
    failure: Option<Error>,
}

enum Side {
    Sender(Sender),
    Receiver(Receiver),
}

/// Making them. `partitions` divides the buffer's length, and a rank of `None` is nobody.
impl Partitions {
    pub(crate) fn of_send(
        on: SharedCommunicator,
        data: SendBuffer,
        partitions: usize,
        (to, tag): (Option<usize>, u32),
    ) -> Result<Self> {
        let side = |wire: &mut Wire| Sender::new(wire, data, partitions).map(Side::Sender);
        Self::new(on, partitions, true, (to, tag), side)
    }

    pub(crate) fn of_receive(
        on: SharedCommunicator,
        into: ReceiveBuffer,
        partitions: usize,
        (from, tag): (Option<usize>, u32),
    ) -> Result<Self> {
        let side = |wire: &mut Wire| Receiver::new(wire, into, partitions).map(Side::Receiver);
        Self::new(on, partitions, false, (from, tag), side)
    }

    fn new(
        on: SharedCommunicator,
        partitions: usize,
        is_send: bool,
        (rank, tag): (Option<usize>, u32),
        side: impl FnOnce(&mut Wire) -> Result<Side>,
    ) -> Result<Self> {
        let worker = on.worker();
        let open = |rank| -> Result<_> {
            let address = Address::new(on, rank, tag)?;
            let side = side(&mut Wire::new(&address, &mut worker.lock()))?;
            Ok((address, Guarded::new(State { side, task: None, failure: None })))
        };
        let state = rank.map(open).transpose()?;
        Ok(Self(Arc::new(Channel { worker, partitions, is_send, state })))
    }

    /// Begins a round. The last one has been waited for.
    pub(crate) fn start(&self) -> Result<Pending> {
        let Channel { worker, is_send, .. } = *self.0;
        if self.0.state.is_none() {
            return Ok(if is_send { Pending::Complete } else { Pending::FromNobody });
        }
        let mut progress = worker.lock();
        self.with(&mut progress, |state, _| state.failure.clone().map_or(Ok(()), Err))?;
        let task = progress.spawn(Origin::default(), Round(self.clone()));
        let begun = self.with(&mut progress, |state, wire| {
            state.task = Some(task);
            match &mut state.side {
                Side::Sender(sender) => sender.begin(wire),
                Side::Receiver(receiver) => receiver.begin(wire),
            }
        });
        begun.unwrap_or_else(|error| progress.tasks.fail(task, &error));
        drop(progress);
        if is_send {
            return Ok(Pending::Task(task));
        }
        let this = self.clone();
        let request = Request::new(worker, Pending::Task(task));
        Ok(request.wrap(move |request, _| request.wait().and_then(|_| this.status())))
    }

    fn status(&self) -> Result<Status> {
        self.with(&mut self.0.worker.lock(), |state, wire| match &state.side {
            Side::Sender(_) => Ok(Status::default()),
            Side::Receiver(receiver) => receiver.status(wire.address),
        })
    }

    /// There must be somebody at the other end.
    fn with<T>(&self, progress: &mut Progress, work: impl FnOnce(&mut State, &mut Wire) -> T) -> T {
        let (address, state) = self.0.state.as_ref().expect("only a message to a rank has a state");
        let mut wire = Wire::new(address, progress);
        work(&mut state.borrow_mut(wire.held), &mut wire)
    }
}

impl Partitions {
    /// Says that these partitions of a send that has been started hold their data. It never waits.
    pub fn mark_ready(&self, partitions: impl Iterator<Item = usize> + Clone) -> Result<()> {
        ensure!(self.0.is_send, Request, "only the partitions of a send can be made ready");
        partitions.clone().try_for_each(|partition| self.check(partition))?;
        if self.0.state.is_none() || partitions.clone().next().is_none() {
            return Ok(());
        }
        let progress = &mut *self.0.worker.lock();
        let (task, sent) = self.with(progress, |state, wire| match state {
            State { failure: Some(error), .. } => Err(error.clone()),
            State { side: Side::Sender(sender), task: Some(task), .. } => {
                sender.mark(partitions.clone())?;
                Ok((*task, sender.send(wire, partitions)))
            }
            _ => Err(Error::new(
                ErrorKind::Request,
                "the send has not been started, or all its partitions are ready already",
            )),
        })?;
        progress.tasks.wake(task);
        sent.inspect_err(|error| progress.tasks.fail(task, error))
    }

    /// Whether a partition of a receive holds its data, having made progress if it did not at
    /// first. All do while the receive is not active.
    pub fn has_arrived(&self, partition: usize) -> Result<bool> {
        ensure!(!self.0.is_send, Request, "only the partitions of a receive can arrive");
        self.check(partition)?;
        if self.0.state.is_none() || self.look_for(partition)? {
            return Ok(true);
        }
        self.0.worker.poll()?;
        self.look_for(partition)
    }

    fn look_for(&self, partition: usize) -> Result<bool> {
        let progress = &mut *self.0.worker.lock();
        let (task, found) = self.with(progress, |state, wire| match state {
            State { failure: Some(error), .. } => Err(error.clone()),
            State { side: Side::Receiver(receiver), task, .. } => {
                receiver.check_size(wire.address)?;
                Ok((*task, task.map_or(Ok(true), |_| receiver.has_arrived(wire, partition))))
            }
            State { side: Side::Sender(_), .. } => unreachable!("the caller has checked"),
        })?;
        found.inspect_err(|error| task.into_iter().for_each(|it| progress.tasks.fail(it, error)))
    }

    fn check(&self, partition: usize) -> Result<()> {
        let count = self.0.partitions;
        ensure!(
            partition < count,
            Argument,
            "there is no partition {partition} among these {count}"
        );
        Ok(())
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let Some((address, state)) = &self.state else { return };
        let progress = &mut *self.worker.lock();
        let wire = &mut Wire::new(address, progress);
        // It fails only on a revoked communicator, where nothing is paired any more.
        let _ = match &state.borrow(wire.held).side {
            Side::Sender(sender) => sender.close(wire),
            Side::Receiver(receiver) => receiver.close(wire),
        };
    }
}

/// One start of a send or a receive.
struct Round(Partitions);

impl Round {
    fn state(&self) -> &(Address, Guarded<State>) {
        self.0.0.state.as_ref().expect("only a message to a rank has rounds")
    }
}

impl Task for Round {
    fn advance(&mut self, progress: &mut Progress, me: TaskId) -> Result<Advance> {
        self.0.with(progress, |state, wire| {
            let (awaited, is_over) = match &mut state.side {
                Side::Sender(sender) => (sender.advance(wire)?, sender.unready() == 0),
                Side::Receiver(receiver) => (receiver.advance(wire)?, receiver.is_greeted()),
            };
            match awaited {
                Some(transfer) => me.wake_on(wire.fabric, transfer),
                None if is_over => return Ok(Advance::Finished),
                None if self.0.0.is_send => {}
                None => return Ok(Advance::Poll { moved: false }),
            }
            Ok(Advance::Park { moved: true })
        })
    }

    fn work(&mut self) -> Result<()> {
        unreachable!("a round never asks to work")
    }

    fn release(&mut self, progress: &mut Progress) {
        let task = self.0.with(progress, |state, wire| {
            match &mut state.side {
                Side::Sender(sender) => sender.abandon(wire),
                Side::Receiver(receiver) => receiver.abandon(wire),
            }
            state.task.take()
        });
        let failure = task.and_then(|task| progress.tasks.failure(task).cloned());
        self.0.with(progress, |state, _| state.failure = failure);
    }

    fn report(&self, progress: &Progress) -> Report {
        let (address, state) = self.state();
        let lacks_match =
            |it: Option<_>| it.is_some_and(|it| progress.fabric.awaited(it).is_some());
        let (is_unmatched, unready) = match &state.borrow(&progress.held).side {
            Side::Sender(sender) => (lacks_match(sender.awaited()), sender.unready()),
            Side::Receiver(receiver) => {
                (!receiver.is_greeted() || lacks_match(receiver.awaited()), 0)
            }
        };
        let blocker = match unready {
            0 => is_unmatched.then_some(address.peer),
            _ => Some(address.on.process().rank()),
        };
        let blocked_by = blocker.map(|rank| Partners { each: vec![rank], any: vec![rank] });
        Report { position: unready, peers: vec![address.peer], blocked_by }
    }

    fn describe(&self, progress: &Progress) -> Option<(String, u64)> {
        let (Address { peer, tag, identity, .. }, state) = self.state();
        let what = match &state.borrow(&progress.held).side {
            Side::Receiver(_) => "a partitioned receive from".into(),
            Side::Sender(sender) if sender.unready() == 0 => "a partitioned send to".into(),
            Side::Sender(sender) => format!(
                "a send of {} partitions, {} never made ready, to",
                self.0.0.partitions,
                sender.unready()
            ),
        };
        Some((format!("started {what} rank {peer} with tag {tag}"), *identity))
    }
}
