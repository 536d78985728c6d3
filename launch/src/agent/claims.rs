//! Telling the other jobs on this host which cores are taken.
//!
//! A claim is a socket's abstract name. Only one process can hold it, it is in no file system, and
//! it ends with its agent, however that ends. Claims only steer binding: nobody waits for one.

use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::fd::OwnedFd;

use ripstop_topology::Core;

use crate::linux;

pub(super) struct Claims {
    held: Vec<OwnedFd>,
    /// How many descriptors can be spared for them.
    limit: usize,
    /// Sets apart the cores of a machine that hwloc is told to pretend.
    machine: u64,
}

impl Claims {
    pub(super) fn new(limit: usize) -> Self {
        let mut hasher = DefaultHasher::new();
        let pretended = env::var_os("HWLOC_SYNTHETIC").inspect(|it| it.hash(&mut hasher));
        Self { held: Vec::new(), limit, machine: pretended.map_or(0, |_| hasher.finish()) }
    }

    /// Claims all of `cores` as the job that comes after `earlier` others there, or none if another
    /// job has that place on one of them.
    pub(super) fn take(&mut self, cores: &[&Core], earlier: usize) -> bool {
        let before = self.held.len();
        for core in cores {
            let name = format!("ripstop-core-{:x}-{}-{earlier}", self.machine, core.cpus[0]);
            match linux::claim_name(&name) {
                Ok(claim) if self.held.len() < self.limit => self.held.push(claim),
                Err(error) if error.kind() == ErrorKind::AddrInUse => {
                    self.held.truncate(before);
                    return false;
                }
                // A job runs all the same where it cannot hold a claim.
                Ok(_) | Err(_) => {}
            }
        }
        true
    }
}
