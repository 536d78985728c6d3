//! One-sided operations: each rank of the job's first half accesses its twin in the second.

use ripstop::{And, Communicator, Sum, Window};

use super::memory::Aligned;
use super::noise::noise;
use crate::catalogue::Access;
use crate::error::Result;
use crate::record::Row;
use crate::rounds::Rounds;

const ITEM_BYTES: usize = size_of::<u64>();

pub(super) struct OneSided<'a> {
    world: &'a Communicator,
    /// The ranks that do as this one does.
    half: Communicator,
    leads: bool,
    twin: usize,
    window: Window<u64>,
}

impl<'a> OneSided<'a> {
    pub(super) fn new(world: &'a Communicator, largest: usize) -> Result<Self> {
        let (half, leads, twin) = super::pairs::pair_up(world)?;
        Ok(Self { world, half, leads, twin, window: world.window(largest / ITEM_BYTES)? })
    }

    /// A time is that of one operation and its flush, or of one epoch between fences.
    pub(super) fn time(&mut self, access: Access, bytes: usize, rounds: Rounds) -> Result<Row> {
        let mut data = Aligned::new(bytes / ITEM_BYTES, |_| 1);
        self.world.barrier()?;
        let times = self.repeat(access, data.get(), rounds)?;
        // The targets have timed nothing, and serve while they wait for the origins' row.
        let row = rounds.summary(&self.half, bytes, times)?;
        self.world.barrier()?;
        Ok(row)
    }

    /// Makes one round, and says whether every origin and target then holds what it should.
    pub(super) fn check(&mut self, access: Access, bytes: usize) -> Result<bool> {
        let (me, twin, len) = (self.world.rank(), self.twin, bytes / ITEM_BYTES);
        let values = |rank, round| Vec::from_iter((0..len).map(|at| noise(rank, at, round)));
        let (mut data, mut part) = (values(me, 0), values(me, 1));
        self.window.fence(|epoch| epoch.put(&part, me, 0))?;
        self.repeat(access, &mut data, Rounds { timed: 1, warmup: 0 })?;
        self.window.fence(|epoch| epoch.get(&mut part, me, 0))?;

        let is_right = match (access, self.leads) {
            (Access::Get | Access::FetchAndOp, true) => data == values(twin, 1),
            (Access::Fence, _) | (Access::Put, false) => part == values(twin, 0),
            (Access::Accumulate | Access::FetchAndOp, false) => {
                let terms = values(me, 1).into_iter().zip(values(twin, 0));
                part.into_iter().eq(terms.map(|(own, added)| own.wrapping_add(added)))
            }
            _ => part == values(me, 1),
        };
        Ok(self.world.allreduce_value(is_right, And)?)
    }

    fn repeat(&mut self, access: Access, data: &mut [u64], rounds: Rounds) -> Result<Vec<f64>> {
        let Self { window, twin, leads, .. } = self;
        let twin = *twin;
        if access == Access::Fence {
            return rounds.time(|| Ok(()), || window.fence(|epoch| epoch.put(data, twin, 0)));
        } else if !*leads {
            return Ok(vec![0.0]);
        }
        window.lock_all(|epoch| {
            let work = || {
                match access {
                    Access::Get => epoch.read(data, twin, 0)?,
                    Access::Accumulate => epoch.accumulate(data, Sum, twin, 0)?,
                    Access::FetchAndOp => data[0] = epoch.fetch_and_op(data[0], Sum, twin, 0)?,
                    Access::Put | Access::Fence => epoch.write(data, twin, 0)?,
                }
                epoch.flush(twin)
            };
            Ok(rounds.time(|| Ok(()), work))
        })?
    }
}
