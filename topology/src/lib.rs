//! This host as hwloc sees it: cores, caches, NUMA nodes, binding and CPU quota.
//!
//! [`Host::discover`] asks once and keeps plain data. It obeys hwloc's own variables, so
//! `HWLOC_SYNTHETIC="package:2 numa:1 l3:1 core:8 pu:2"` shows how ripstop treats another machine.
//! A *CPU* is a hardware thread, numbered as the kernel does.
//!
//! ```
//! let host = ripstop_topology::Host::discover()?;
//! println!("{} cores, {} bytes of L2 each", host.cores().len(), host.caches().l2);
//! # Ok::<(), ripstop_topology::Error>(())
//! ```

#![forbid(unsafe_code)]

mod host;
mod hwloc;
mod linux;
mod quota;
mod report;

pub use host::{Caches, Core, Host, Place};
pub use linux::{HostId, bind_thread};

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
