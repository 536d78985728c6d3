//! Round figures for a current server, which the cost model and the simulator both assume.
//!
//! They are constants because a choice may depend only on what all ranks share.

use crate::layout::Level;

/// Bytes a second that one core reduces.
pub(crate) const REDUCE_RATE: f64 = 12e9;

/// Bytes a second that one core copies within its own memory.
pub(crate) const COPY_RATE: f64 = 16e9;

/// The most that a rank's lanes receive into scratch at once and still find in its cache.
pub(crate) const CACHED_BYTES: usize = 1 << 20;

/// Seconds that each end spends on a message through shared memory.
pub(crate) const SHARED_MEMORY_GAP: f64 = 0.05e-6;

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
