//! The simulated hardware: where ranks are, and how long each elementary action takes.

use std::time::Duration;

use crate::hardware::{
    self, CACHED_BYTES, COPY_RATE, FLAG_GAP, Level, NIC_QUEUES, REDUCE_RATE, SHARED_MEMORY_GAP,
    SHARED_MEMORY_PACKET,
};
use crate::{Layout, Link, Space, Step};

/// Picoseconds. Whole numbers keep runs exact, and the event queue fast.
pub(super) type Time = u64;

pub(super) const SECOND: f64 = 1e12;

pub(super) struct Cluster {
    /// Each rank's cache, NUMA node and host.
    domains: Vec<[u32; 3]>,
    pub(super) hosts: usize,
    pub(super) eager_bytes: usize,
    /// A core's work to start a network message.
    pub(super) send_overhead: Time,
    /// From one NIC to another.
    pub(super) wire: Time,
    /// A NIC's work on a message, apart from its bytes.
    nic_overhead: Time,
    bandwidth: f64,
    /// As [`Link::copy_rate`].
    copy_rate: Option<u64>,
}

/// A way through shared memory.
pub(super) struct LocalPath(hardware::SharedMemory);

/// A message through shared memory up to this long is buffered, so its sender need not wait.
pub(super) const LOCAL_EAGER_BYTES: usize = 4096;

/// A core's work to raise or read a flag.
pub(super) const FLAG_TIME: Time = (FLAG_GAP * SECOND) as Time;

impl Cluster {
    pub(super) fn new(layout: &Layout, link: Link) -> Cluster {
        let picos = |time: Duration| time.as_nanos() as Time * 1000;
        let domains = |rank| {
            let [_, domains @ ..] = layout.units(rank);
            domains.map(|domain| domain as u32)
        };
        let send_overhead = picos(link.gap);
        let nic_overhead = (send_overhead as f64 / NIC_QUEUES) as Time;
        Cluster {
            domains: (0..layout.ranks()).map(domains).collect(),
            hosts: layout.hosts(),
            eager_bytes: link.eager_bytes,
            send_overhead,
            wire: picos(link.latency).saturating_sub(send_overhead + nic_overhead),
            nic_overhead,
            bandwidth: link.bandwidth as f64,
            copy_rate: link.copy_rate,
        }
    }

    pub(super) fn host(&self, rank: usize) -> usize {
        self.domains[rank][Level::Host as usize] as usize
    }

    /// `None` between hosts.
    pub(super) fn local_path(&self, a: usize, b: usize) -> Option<LocalPath> {
        let shared =
            |&level: &Level| self.domains[a][level as usize] == self.domains[b][level as usize];
        Level::IN_HOST.into_iter().find(shared).and_then(hardware::shared_memory).map(LocalPath)
    }

    /// How long a message holds a NIC, at either end.
    pub(super) fn nic_time(&self, bytes: usize) -> Time {
        self.nic_overhead + at_rate(bytes, self.bandwidth)
    }

    /// A core's work on a network message's bytes, at either end; `None` if the NIC moves them.
    pub(super) fn copy_time(&self, bytes: usize) -> Option<Time> {
        self.copy_rate.map(|rate| at_rate(bytes, rate as f64))
    }

    /// The work that a step leaves for `rank`'s core when the round's messages have moved.
    pub(super) fn compute_time(&self, rank: usize, lanes: usize, step: &Step) -> Time {
        match *step {
            Step::Reduce { into, .. } => at_rate(into.len, REDUCE_RATE),
            Step::Copy { into, .. } => at_rate(into.len, COPY_RATE),
            // Only short scratch is in the cache of the core that copies into it.
            Step::Receive { from, into }
                if (into.space == Space::Output || lanes * into.len > CACHED_BYTES)
                    && self.copy_rate.is_some()
                    && self.host(from) != self.host(rank) =>
            {
                at_rate(into.len, REDUCE_RATE)
            }
            _ => 0,
        }
    }

    /// The flight of a handshake's message once a core has started it. It jumps the NICs' queues.
    pub(super) fn control_flight(&self) -> Time {
        self.nic_overhead + self.wire
    }
}

impl LocalPath {
    pub(super) fn latency(&self) -> Time {
        (self.0.latency * SECOND) as Time
    }

    /// The reading core's work on bytes in a slot or a message.
    pub(super) fn read_time(&self, bytes: usize) -> Time {
        at_rate(bytes, self.0.rate)
    }
}

/// A core's work to put bytes in a slot or a message.
pub(super) fn write_time(bytes: usize) -> Time {
    at_rate(bytes, COPY_RATE)
}

/// A core's work at either end of a message through shared memory, apart from its bytes.
pub(super) fn packets_time(bytes: usize) -> Time {
    bytes.div_ceil(SHARED_MEMORY_PACKET).max(1) as Time * (SHARED_MEMORY_GAP * SECOND) as Time
}

fn at_rate(bytes: usize, rate: f64) -> Time {
    (bytes as f64 / rate * SECOND) as Time
}
