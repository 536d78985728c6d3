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

mod error;
mod hardware;
mod host;
mod hwloc;
mod linux;
mod mappings;
mod quota;
mod report;
mod resource;

pub use error::Error;
pub use hardware::{Caches, Core, RESOURCE_NAMES, Resource};
pub use host::{Host, Place};
pub use linux::{HostId, bind_thread};
pub use mappings::{Mapping, mappings};
pub use report::list_cpus;
