//! What only Linux can say: affinity, the kernel's identity and this process's cgroups.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use rustix::io::Errno;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::error::Error;

/// Binds the calling thread to `cpus`. Threads and programs that it starts inherit the binding.
///
/// This neither allocates nor locks, so it may be called between `fork` and `exec`.
pub fn bind_thread(cpus: &[usize]) -> io::Result<()> {
    let mut set = CpuSet::new();
    for &cpu in cpus {
        if cpu >= CpuSet::MAX_CPU {
            return Err(Errno::INVAL.into());
        }
        set.set(cpu);
    }
    Ok(sched_setaffinity(None, &set)?)
}

/// A running kernel and a network namespace in it. Ranks are on one host if theirs are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HostId {
    boot: [u8; 16],
    namespace: u64,
}

impl HostId {
    /// The length of [`to_bytes`](Self::to_bytes).
    pub const BYTES: usize = 24;

    /// The calling process's.
    pub fn current() -> Result<HostId, Error> {
        const BOOT: &str = "/proc/sys/kernel/random/boot_id";
        const NAMESPACE: &str = "/proc/self/ns/net";
        let boot = fs::read_to_string(BOOT)
            .and_then(|id| {
                u128::from_str_radix(&id.trim().replace('-', ""), 16).map_err(io::Error::other)
            })
            .map_err(|cause| Error::Proc { path: BOOT, cause })?;
        let namespace =
            fs::metadata(NAMESPACE).map_err(|cause| Error::Proc { path: NAMESPACE, cause })?;
        Ok(HostId { boot: boot.to_be_bytes(), namespace: namespace.ino() })
    }

    /// Equal for all that run on one kernel, and so compete for its CPUs, in whatever namespaces.
    pub fn kernel(&self) -> [u8; 16] {
        self.boot
    }

    /// The form that travels between ranks.
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..16].copy_from_slice(&self.boot);
        bytes[16..].copy_from_slice(&self.namespace.to_le_bytes());
        bytes
    }

    /// The inverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: [u8; Self::BYTES]) -> HostId {
        let [boot @ .., _, _, _, _, _, _, _, _] = bytes;
        HostId { boot, namespace: u64::from_le_bytes(std::array::from_fn(|i| bytes[16 + i])) }
    }
}

/// The calling thread's CPUs; none if the kernel's mask is wider than a `CpuSet`.
pub(crate) fn affinity() -> Vec<usize> {
    let set = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()
}

pub(crate) fn current_cpu() -> usize {
    sched_getcpu()
}

/// This process's cgroup memberships, in the format of `cgroups(7)`.
pub(crate) fn cgroups() -> io::Result<String> {
    read_lossy("/proc/self/cgroup")
}

/// This process's mounts, in the format of `proc_pid_mountinfo(5)`.
pub(crate) fn mounts() -> io::Result<String> {
    read_lossy("/proc/self/mountinfo")
}

/// An unrelated mount point need not be UTF-8.
pub(crate) fn read_lossy(path: &str) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_id_survives_the_wire_and_tells_namespaces_from_kernels() {
        let here = HostId::current().unwrap();
        assert_eq!(HostId::from_bytes(here.to_bytes()), here);
        let container = HostId { namespace: here.namespace + 1, ..here };
        assert!(container != here && container.kernel() == here.kernel());
        assert_ne!(HostId { boot: [0; 16], ..here }.kernel(), here.kernel());
    }

    #[test]
    fn binding_to_no_real_cpu_is_an_error() {
        assert!(bind_thread(&[]).is_err());
        assert!(bind_thread(&[usize::MAX]).is_err());
    }
}
