//! What can go wrong in describing a host.

/// Why this host could not be described.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// hwloc refused to load a topology.
    #[error("hwloc cannot describe this host ({0}); check any HWLOC_* variables that are set")]
    Hwloc(String),
    /// The topology holds no CPU that this process may use.
    #[error("hwloc finds no usable CPU; check the cpuset and any HWLOC_* variables that are set")]
    NoCpus,
    /// A file under `/proc` is missing or malformed.
    #[error("cannot read {path} ({cause}); ripstop needs /proc to be mounted")]
    Proc {
        /// The file.
        path: &'static str,
        /// What was wrong with it.
        cause: std::io::Error,
    },
}
