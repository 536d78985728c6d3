//! The receiving end of a partitioned message.

use std::ops::Range;
use std::sync::Arc;

use ripstop_fabric::Transfer;

use super::cut::{Cut, SPLIT};
use super::greeting::Greeting;
use super::pairing::{self, Fate, Ticket};
use super::wire::{Address, Wire};
use crate::message::buffers::ReceiveBuffer;
use crate::request::Status;
use crate::{Error, ErrorKind, Result};

pub(super) struct Receiver {
    into: ReceiveBuffer,
    /// Of its own partitions, which need not be the sender's.
    partition_bytes: usize,
    phase: Phase,
    cut: Cut,
    /// Those of this round; none until the greeting has been read.
    batches: Vec<Batch>,
    /// The first batch and partition of the sender's that are not known to have arrived.
    front: (usize, usize),
}

/// How far it has got with finding its send.
enum Phase {
    InLine(Ticket),
    Paired(Arc<Greeting>, Transfer),
    Greeted,
}

enum Batch {
    Awaited(Transfer),
    /// By partition; `None` for one that has arrived.
    Split(Vec<Option<Transfer>>),
    Arrived,
}

impl Receiver {
    pub(super) fn new(wire: &mut Wire, into: ReceiveBuffer, partitions: usize) -> Result<Self> {
        Ok(Self {
            partition_bytes: into.len().checked_div(partitions).unwrap_or(0),
            into,
            phase: Phase::InLine(pairing::enlist(wire)?),
            cut: Cut::default(),
            batches: Vec::new(),
            front: (0, 0),
        })
    }

    /// Posts the round's receives, unless it has to wait for the greeting.
    pub(super) fn begin(&mut self, wire: &mut Wire) -> Result<()> {
        if let Phase::InLine(ticket) = self.phase {
            let Some(tag) = pairing::settle(wire, ticket, Fate::Started)? else {
                return wire.check_peer();
            };
            let (greeting, transfer) = Greeting::receive(wire, tag)?;
            self.phase = Phase::Paired(greeting, transfer);
        }
        if let Phase::Paired(greeting, transfer) = &self.phase {
            if wire.take(*transfer)?.is_none() {
                return Ok(());
            }
            self.cut = *greeting.cut();
            self.phase = Phase::Greeted;
        }
        self.front = (0, 0);
        for batch in 0..self.cut.batches() {
            self.batches.push(Batch::Awaited(self.post(wire, self.cut.batch(batch))?));
        }
        Ok(())
    }

    /// Collects what has arrived in order, and gives the first transfer that is not done.
    pub(super) fn advance(&mut self, wire: &mut Wire) -> Result<Option<Transfer>> {
        if !self.is_greeted() {
            self.begin(wire)?;
        }
        while self.front.0 < self.batches.len() {
            let (batch, partition) = self.front;
            let end = self.cut.partitions_in(batch).end;
            if let Some(missing) = self.first_missing(wire, batch, partition..end)? {
                self.front.1 = missing;
                break;
            }
            self.front = (batch + 1, end);
        }
        Ok(self.awaited())
    }

    /// `partition` is one of its own.
    pub(super) fn has_arrived(&mut self, wire: &mut Wire, partition: usize) -> Result<bool> {
        if !self.is_greeted() {
            return Ok(false);
        }
        let start = partition * self.partition_bytes;
        let theirs = self.cut.partitions_over(start..start + self.partition_bytes);
        let last = self.cut.batch_of(theirs.end.saturating_sub(1));
        for batch in self.cut.batch_of(theirs.start)..=last {
            let within = self.cut.partitions_in(batch);
            let both = theirs.start.max(within.start)..theirs.end.min(within.end);
            if self.first_missing(wire, batch, both)?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether it knows its send.
    pub(super) fn is_greeted(&self) -> bool {
        matches!(self.phase, Phase::Greeted)
    }

    /// What the first missing partition comes by.
    pub(super) fn awaited(&self) -> Option<Transfer> {
        let (batch, partition) = self.front;
        match self.batches.get(batch)? {
            Batch::Awaited(transfer) => Some(*transfer),
            Batch::Split(each) => each[partition - self.cut.partitions_in(batch).start],
            Batch::Arrived => None,
        }
    }

    /// Fails if the sender's buffer is known to be of another length. Its messages are received
    /// all the same, so that it is not left waiting.
    pub(super) fn check_size(&self, &Address { rank, tag, .. }: &Address) -> Result<()> {
        let (sent, room) = (self.cut.bytes(), self.into.len());
        if !self.is_greeted() || sent == room {
            return Ok(());
        }
        let kind = if sent > room { ErrorKind::Truncated } else { ErrorKind::Count };
        let message = format!(
            "the partitioned send of rank {rank} with tag {tag} has {sent} bytes, but its receive \
             has {room}; they must have the same"
        );
        Err(Error::new(kind, message))
    }

    /// Of a round that has ended.
    pub(super) fn status(&self, address: &Address) -> Result<Status> {
        self.check_size(address)?;
        let envelope = Some((address.rank, address.tag));
        Ok(Status { envelope, bytes: self.into.len(), ..Status::default() })
    }

    pub(super) fn abandon(&mut self, wire: &mut Wire) {
        for batch in self.batches.drain(..) {
            match batch {
                Batch::Awaited(transfer) => wire.abandon(transfer),
                Batch::Split(each) => each.into_iter().flatten().for_each(|it| wire.abandon(it)),
                Batch::Arrived => {}
            }
        }
    }

    /// Withdraws it, if it has not been paired.
    pub(super) fn close(&self, wire: &mut Wire) -> Result<()> {
        match self.phase {
            Phase::InLine(ticket) => _ = pairing::settle(wire, ticket, Fate::Withdrawn)?,
            Phase::Paired(_, transfer) => wire.abandon(transfer),
            Phase::Greeted => {}
        }
        Ok(())
    }

    /// The first of these partitions of a batch that has not arrived.
    fn first_missing(
        &mut self,
        wire: &mut Wire,
        batch: usize,
        partitions: Range<usize>,
    ) -> Result<Option<usize>> {
        let all = self.cut.partitions_in(batch);
        if let Batch::Awaited(transfer) = self.batches[batch] {
            self.batches[batch] = match wire.take(transfer)? {
                None => return Ok(Some(partitions.start)),
                Some(SPLIT) => {
                    let post = |it| self.post(wire, self.cut.partition(it)).map(Some);
                    Batch::Split(all.clone().map(post).collect::<Result<_>>()?)
                }
                Some(_) => Batch::Arrived,
            };
        }
        let Batch::Split(each) = &mut self.batches[batch] else { return Ok(None) };
        for partition in partitions {
            let awaited = &mut each[partition - all.start];
            if let Some(transfer) = *awaited
                && wire.take(transfer)?.is_none()
            {
                return Ok(Some(partition));
            }
            *awaited = None;
        }
        Ok(None)
    }

    /// If one post fails, so does the first: the lock has been held since.
    fn post(&self, wire: &mut Wire, (tag, bytes): (u64, Range<usize>)) -> Result<Transfer> {
        let pattern = wire.pattern(tag)?;
        Ok(self.into.receive_part(wire.fabric, &pattern, bytes))
    }
}
