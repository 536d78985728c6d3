//! The sending end of a partitioned message.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use ripstop_fabric::Transfer;

use super::cut::{Cut, SPLIT};
use super::greeting::Greeting;
use super::pairing;
use super::wire::Wire;
use crate::message::buffers::SendBuffer;
use crate::{Error, ErrorKind, Result};

/// A message this long costs little more for each byte than a longer one, inside a host and between
/// hosts.
const BATCH_BYTES: [usize; 2] = [64 << 10, 256 << 10];

pub(super) struct Sender {
    data: SendBuffer,
    cut: Cut,
    has_greeted: bool,
    /// By partition.
    is_ready: Vec<bool>,
    batches: Vec<Batch>,
    /// The batches that have had their first ready partition since the task last ran.
    begun: Vec<usize>,
    unready: usize,
    /// Oldest first.
    in_flight: VecDeque<Transfer>,
}

#[derive(Clone, Copy)]
enum Batch {
    /// So many of its partitions are ready, and nothing has been sent.
    Filling(usize),
    Split,
    Sent,
}

impl Sender {
    pub(super) fn new(wire: &mut Wire, data: SendBuffer, partitions: usize) -> Result<Self> {
        let is_far = !wire.address.on.process().shares_host_with(wire.address.peer);
        let cut = Cut::new(data.len(), partitions, BATCH_BYTES[usize::from(is_far)]);
        pairing::announce(wire, cut.greeting())?;
        let (is_ready, batches) = (vec![false; partitions], vec![Batch::Sent; cut.batches()]);
        let (begun, in_flight) = Default::default();
        Ok(Self { data, cut, has_greeted: false, is_ready, batches, begun, unready: 0, in_flight })
    }

    pub(super) fn begin(&mut self, wire: &mut Wire) -> Result<()> {
        if !mem::replace(&mut self.has_greeted, true) {
            Greeting::send(wire, self.cut)?;
        }
        self.is_ready.fill(false);
        self.batches.fill(Batch::Filling(0));
        self.unready = self.cut.partitions;
        if self.unready == 0 { self.send_part(wire, self.cut.batch(0)) } else { Ok(()) }
    }

    /// Marks all of these partitions ready, or none.
    pub(super) fn mark(&mut self, partitions: impl Iterator<Item = usize> + Clone) -> Result<()> {
        for (marked, partition) in partitions.clone().enumerate() {
            if mem::replace(&mut self.is_ready[partition], true) {
                partitions.take(marked).for_each(|earlier| self.is_ready[earlier] = false);
                let message = format!("partition {partition} has been made ready already");
                return Err(Error::new(ErrorKind::Argument, message));
            }
        }
        Ok(())
    }

    /// Sends what can go now that these partitions have been [marked](Self::mark).
    pub(super) fn send(
        &mut self,
        wire: &mut Wire,
        partitions: impl Iterator<Item = usize>,
    ) -> Result<()> {
        // The program may make no other call while it fills the rest, and a long message may need
        // its sender's help.
        if self.in_flight.back().is_some_and(|&it| !wire.fabric.is_done(it)) {
            wire.fabric.progress()?;
        }
        for partition in partitions {
            self.unready -= 1;
            let batch = self.cut.batch_of(partition);
            match self.batches[batch] {
                Batch::Filling(ready) if ready + 1 == self.cut.partitions_in(batch).len() => {
                    self.batches[batch] = Batch::Sent;
                    self.send_part(wire, self.cut.batch(batch))?;
                }
                Batch::Filling(ready) => {
                    self.batches[batch] = Batch::Filling(ready + 1);
                    self.begun.extend((ready == 0).then_some(batch));
                }
                Batch::Split => self.send_part(wire, self.cut.partition(partition))?,
                Batch::Sent => unreachable!("a batch is sent when all its partitions are ready"),
            }
        }
        Ok(())
    }

    /// Sends all that is ready, and gives the oldest transfer that is not done.
    pub(super) fn advance(&mut self, wire: &mut Wire) -> Result<Option<Transfer>> {
        while let Some(batch) = self.begun.pop() {
            if let Batch::Filling(_) = self.batches[batch] {
                self.split(wire, batch)?;
            }
        }
        while let Some(oldest) = self.awaited()
            && wire.take(oldest)?.is_some()
        {
            self.in_flight.pop_front();
        }
        Ok(self.awaited())
    }

    pub(super) fn awaited(&self) -> Option<Transfer> {
        self.in_flight.front().copied()
    }

    pub(super) fn unready(&self) -> usize {
        self.unready
    }

    pub(super) fn abandon(&mut self, wire: &mut Wire) {
        self.in_flight.drain(..).for_each(|transfer| wire.abandon(transfer));
    }

    /// Withdraws it, if it has never been started.
    pub(super) fn close(&self, wire: &mut Wire) -> Result<()> {
        if self.has_greeted { Ok(()) } else { wire.send_nothing(self.cut.greeting(), 0) }
    }

    fn split(&mut self, wire: &mut Wire, batch: usize) -> Result<()> {
        self.batches[batch] = Batch::Split;
        wire.send_nothing(self.cut.batch(batch).0, SPLIT)?;
        for partition in self.cut.partitions_in(batch) {
            if self.is_ready[partition] {
                self.send_part(wire, self.cut.partition(partition))?;
            }
        }
        Ok(())
    }

    fn send_part(&mut self, wire: &mut Wire, (tag, bytes): (u64, Range<usize>)) -> Result<()> {
        let envelope = wire.envelope(tag, 0)?;
        self.in_flight.extend(self.data.send_part(
            wire.fabric,
            wire.address.peer,
            &envelope,
            bytes,
        ));
        Ok(())
    }
}
