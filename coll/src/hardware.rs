//! Round figures for a current server, which the cost model and the simulator both assume.
//!
//! They are constants because a choice may depend only on what all ranks share.

/// What the members of a team have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Cache,
    Numa,
    Host,
    Network,
}

impl Level {
    pub(crate) const IN_HOST: [Level; 3] = [Level::Cache, Level::Numa, Level::Host];
}

/// Bytes a second that one core reduces.
pub(crate) const REDUCE_RATE: f64 = 12e9;

/// Likewise with a function of the user's, which is seldom vectorised.
pub(crate) const USER_RATE: f64 = 4e9;

/// Bytes a second that one core copies within its own memory.
pub(crate) const COPY_RATE: f64 = 16e9;

/// The most that a rank's lanes receive into scratch at once and still find in its cache.
pub(crate) const CACHED_BYTES: usize = 1 << 20;

/// Seconds that each end spends on a message through shared memory.
pub(crate) const SHARED_MEMORY_GAP: f64 = 0.05e-6;

/// The bytes of a message through shared memory for which each end spends that again.
pub(crate) const SHARED_MEMORY_PACKET: usize = 16 << 10;

/// Seconds that a core spends on raising or reading one flag, when it has many to read at once.
pub(crate) const FLAG_GAP: f64 = 0.02e-6;

/// How many posts a rank reads at once: about as many misses as a core can have outstanding.
pub(crate) const STAGE_RADIX: usize = 16;

/// Seconds for a rank that shares its CPU to get it, find nothing to do, and give it up.
pub(crate) const CONTEXT_SWITCH: f64 = 2.5e-6;

pub(crate) const CACHE_LINE: usize = 64;

/// How many ranks' messages a NIC starts in the time that one rank needs for one.
pub(crate) const NIC_QUEUES: f64 = 4.0;

/// Shared memory between two cores.
pub(crate) struct SharedMemory {
    /// Seconds until one sees the other's store.
    pub(crate) latency: f64,
    /// Bytes a second that one reads from the other.
    pub(crate) rate: f64,
}

/// The path between cores that have `level` in common, or `None` between hosts.
pub(crate) fn shared_memory(level: Level) -> Option<SharedMemory> {
    match level {
        Level::Cache => Some(SharedMemory { latency: 0.15e-6, rate: 10e9 }),
        Level::Numa => Some(SharedMemory { latency: 0.25e-6, rate: 8e9 }),
        Level::Host => Some(SharedMemory { latency: 0.4e-6, rate: 6e9 }),
        Level::Network => None,
    }
}
