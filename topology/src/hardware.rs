//! The parts of a host.

/// A core and what it belongs to.
///
/// The indexes count over the whole host, so processes in different cpusets agree on them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Core {
    /// Its allowed CPUs, in ascending order; never empty.
    pub cpus: Vec<usize>,
    /// The index of its last-level cache.
    pub cache: usize,
    /// The index of its NUMA node.
    pub numa: usize,
    /// The index of its package.
    pub package: usize,
}

/// The data caches of the core that this process runs on. Sizes are in bytes, and never zero:
/// where the host reports none, a modest server's stand in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caches {
    /// A cache line.
    pub line: usize,
    /// The first level.
    pub l1: usize,
    /// The second level.
    pub l2: usize,
    /// The whole of the last level.
    pub last_level: usize,
    /// How many cores share the last level.
    pub last_level_sharers: usize,
}

/// hwloc's names for the parts of a host, roughly from the largest down.
pub const RESOURCE_NAMES: [&str; 8] =
    ["Package", "Die", "NUMANode", "L3Cache", "L2Cache", "Core", "L1Cache", "PU"];

/// A kind of part that this host has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource {
    /// One of the [`RESOURCE_NAMES`].
    pub name: &'static str,
    /// The index of the one that holds the whole binding, if one does.
    pub instance: Option<usize>,
}
