//! Messages within pairs: each rank of the job's first half sends to its twin in the second.

use std::collections::VecDeque;

use ripstop::{And, Call, Communicator, Sum};

use super::memory::Aligned;
use super::noise::noise;
use crate::catalogue::Traffic;
use crate::error::{Result, require};
use crate::record::Row;
use crate::rounds::Rounds;

/// Receives in flight cannot share a buffer, so a window cycles through as many as fit in this.
const INBOX_BYTES: usize = 256 << 10;
const DATA: u32 = 0;
const RECEIPT: u32 = 1;

pub(crate) struct Pairs<'a> {
    world: &'a Communicator,
    /// The ranks that do as this one does.
    half: Communicator,
    leads: bool,
    twin: usize,
    window: usize,
}

/// This rank's half of the job, whether that is the first, and its twin in the other.
pub(super) fn pair_up(world: &Communicator) -> Result<(Communicator, bool, usize)> {
    let (rank, size) = (world.rank(), world.size());
    require!(size % 2 == 0, "this needs pairs of ranks, but the job has {size}; try -n 2");
    let leads = rank < size / 2;
    Ok((world.split(leads.into(), 0)?, leads, (rank + size / 2) % size))
}

impl<'a> Pairs<'a> {
    pub(crate) fn new(world: &'a Communicator, window: usize) -> Result<Self> {
        let (half, leads, twin) = pair_up(world)?;
        Ok(Self { world, half, leads, twin, window })
    }

    pub(crate) fn twin(&self) -> usize {
        self.twin
    }

    /// Times are of one message one way, and rates are those of all pairs together.
    pub(crate) fn time(&self, traffic: Traffic, bytes: usize, rounds: Rounds) -> Result<Row> {
        let mut outbox = Aligned::new(bytes, |_| 1);
        let mut inboxes = self.inboxes(traffic, bytes, |_| 1);
        let outbox = outbox.get();
        self.world.barrier()?;
        let times = rounds.time(|| Ok(()), || self.round(traffic, outbox, &mut inboxes))?;

        let messages = match traffic {
            Traffic::PingPong => 2,
            Traffic::OneWay | Traffic::Rate => self.window,
            Traffic::BothWays => 2 * self.window,
        } as f64;
        let times: Vec<_> = times.into_iter().map(|time| time / messages).collect();
        let rate =
            self.half.allreduce_value(times.len() as f64 / times.iter().sum::<f64>(), Sum)?;
        Ok(Row {
            megabytes_per_second: (traffic != Traffic::PingPong).then_some(rate * bytes as f64),
            messages_per_second: (traffic == Traffic::Rate).then_some(rate * 1e6),
            ..rounds.summary(&self.half, bytes, times)?
        })
    }

    /// Makes one round, and says whether every rank got what it should.
    pub(super) fn check(&self, traffic: Traffic, bytes: usize) -> Result<bool> {
        let byte = |rank, at| (noise(rank, at, bytes as u64) >> 56) as u8;
        let outbox: Vec<_> = (0..bytes).map(|at| byte(self.world.rank(), at)).collect();
        let mut inboxes = self.inboxes(traffic, bytes, |at| !byte(self.twin, at));
        self.round(traffic, &outbox, &mut inboxes)?;
        let expected: Vec<_> = (0..bytes).map(|at| byte(self.twin, at)).collect();
        Ok(self.world.allreduce_value(inboxes.iter_mut().all(|it| it.get() == expected), And)?)
    }

    fn inboxes(
        &self,
        traffic: Traffic,
        bytes: usize,
        fill: impl Fn(usize) -> u8,
    ) -> Vec<Aligned<u8>> {
        let count = match traffic {
            Traffic::PingPong => 1,
            Traffic::OneWay | Traffic::Rate if self.leads => 0,
            _ => (INBOX_BYTES / bytes.max(1)).max(2).min(self.window),
        };
        (0..count).map(|_| Aligned::new(bytes, &fill)).collect()
    }

    fn round(
        &self,
        traffic: Traffic,
        outbox: &[u8],
        inboxes: &mut [Aligned<u8>],
    ) -> ripstop::Result<()> {
        let Self { world, twin, leads, .. } = *self;
        match traffic {
            Traffic::PingPong if leads => {
                world.send(outbox, twin, DATA)?;
                world.receive(inboxes[0].get(), twin, DATA).map(drop)
            }
            Traffic::PingPong => {
                world.receive(inboxes[0].get(), twin, DATA)?;
                world.send(outbox, twin, DATA)
            }
            _ if leads => {
                self.stream(Some(outbox), inboxes)?;
                world.receive::<u8>(&mut [], twin, RECEIPT).map(drop)
            }
            _ => {
                self.stream((traffic == Traffic::BothWays).then_some(outbox), inboxes)?;
                world.send::<u8>(&[], twin, RECEIPT)
            }
        }
    }

    /// Sends a window of messages if there is an outbox, and receives one if there are inboxes.
    fn stream(&self, outbox: Option<&[u8]>, inboxes: &mut [Aligned<u8>]) -> ripstop::Result<()> {
        let Self { world, twin, window, .. } = *self;
        ripstop::scope(|scope| {
            let post = |inbox| world.start(scope, Call::receive(inbox, twin, DATA));
            let posted = inboxes.iter_mut().map(|inbox| post(inbox.get()));
            let mut posted = posted.collect::<ripstop::Result<VecDeque<_>>>()?;
            for outbox in outbox.iter().cycle().take(window) {
                world.start(scope, Call::send(outbox, twin, DATA))?;
            }
            for _ in posted.len()..window {
                let Some(oldest) = posted.pop_front() else { break };
                posted.push_back(post(oldest.wait()?.output)?);
            }
            Ok(())
        })
    }
}
