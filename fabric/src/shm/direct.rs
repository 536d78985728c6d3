//! Reading another rank's private memory in one copy.

use std::sync::Arc;

use super::linux;
use crate::Error;

/// Reads the private memory of the ranks on this host, with `process_vm_readv`.
#[derive(Clone, Debug)]
pub struct DirectReader {
    /// The job rank and process id of each rank on the host, in rank order.
    processes: Arc<[(usize, u32)]>,
}

impl DirectReader {
    pub(super) fn new(processes: Arc<[(usize, u32)]>) -> Self {
        Self { processes }
    }

    /// Copies `len` bytes at `remote_address` in job rank `peer` to `into`.
    ///
    /// # Safety
    /// `into` has room for `len` bytes. The peer must keep its bytes unchanged for them to be right.
    pub unsafe fn read(
        &self,
        peer: usize,
        remote_address: usize,
        into: *mut u8,
        len: usize,
    ) -> Result<(), Error> {
        let place = self.processes.binary_search_by_key(&peer, |&(rank, _)| rank);
        let place =
            place.map_err(|_| Error::SharedMemory(format!("rank {peer} is on another host")))?;
        // SAFETY: the caller vouches for `into`.
        unsafe { linux::read_process(self.processes[place].1, remote_address, into, len) }.map_err(
            |cause| match cause.raw_os_error() {
                Some(libc::ESRCH) => Error::PeerFailed { peer },
                _ => Error::SharedMemory(format!("cannot read the memory of rank {peer}: {cause}")),
            },
        )
    }
}
