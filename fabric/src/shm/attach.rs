//! How the ranks of a host come to share one segment.
//!
//! The lowest rank makes it and hands it to the others. Each touches its own doorbell, and waits
//! in a barrier until all have done so.

use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::{Duration, Instant};

use super::doorbell::Doorbell;
use super::heap::SharedHeap;
use super::linux::{self, MemoryServer, failure};
use super::segment::{Geometry, Segment};
use crate::Error;

/// How long the ranks of a host wait for each other, when all have already been heard from.
const TIMEOUT: Duration = Duration::from_secs(120);

/// The ranks of one host, and what they need to share memory.
pub(crate) struct LocalRanks {
    /// Their job ranks, in order.
    pub(crate) members: Vec<usize>,
    /// This rank's index among them.
    pub(crate) local_rank: usize,
    pub(crate) key: [u8; 16],
    /// The name of the lowest rank's server.
    pub(crate) server_name: u64,
    /// This rank's own, which is used only if it is the lowest.
    pub(crate) server: Option<MemoryServer>,
}

impl LocalRanks {
    /// A rank that is alone on its host gets no heap.
    pub(super) fn attach(
        mut self,
        geometry: Geometry,
    ) -> Result<(Segment, Option<SharedHeap>), Error> {
        let bytes = geometry.segment_bytes();
        let Some(server) = self.server.take().filter(|_| self.members.len() > 1) else {
            let mapping = linux::map_private(bytes).map_err(|cause| failure("map", cause))?;
            return Ok((Segment::new(mapping, geometry), None));
        };
        let deadline = Instant::now() + TIMEOUT;
        let file = if self.local_rank == 0 {
            let file = linux::create(bytes).map_err(|cause| failure("create", cause))?;
            server
                .hand_out(&file, self.key, self.members.len() - 1, deadline)
                .map_err(|cause| failure("hand out", cause))?;
            file
        } else {
            drop(server);
            linux::fetch(self.server_name, self.key).map_err(|cause| failure("fetch", cause))?
        };
        let mapping = linux::map(&file, bytes).map_err(|cause| failure("map", cause))?;
        let segment = Segment::new(mapping, geometry);
        // The first touch puts the page on this rank's NUMA node; nobody rings before the barrier.
        segment.doorbell(self.local_rank).bits()[0].store(0, Relaxed);
        self.barrier(&segment, deadline).map_err(|cause| failure("share", cause))?;
        Ok((segment, Some(SharedHeap::new(file, bytes, self.members.len(), self.local_rank))))
    }

    /// Waits for all ranks.
    fn barrier(&self, segment: &Segment, deadline: Instant) -> io::Result<()> {
        // SAFETY: this is an aligned word of the segment, used only here.
        let arrivals: &AtomicU32 = unsafe { segment.barrier().cast().as_ref() };
        let everyone = self.members.len() as u32;
        // AcqRel: with the load below, orders every rank's first touch before any rank's traffic.
        let mut seen = arrivals.fetch_add(1, AcqRel) + 1;
        if seen == everyone {
            linux::wake_all(arrivals)?;
        }
        while seen < everyone {
            if Instant::now() > deadline {
                return Err(io::ErrorKind::TimedOut.into());
            }
            linux::sleep_on(arrivals, seen);
            seen = arrivals.load(Acquire);
        }
        Ok(())
    }
}
