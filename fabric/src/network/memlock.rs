//! The limit on locked memory, which RDMA devices run into with errors that do not name it.

use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

/// A limit this high is taken to be deliberate and enough.
const AMPLE_BYTES: u64 = 4 << 30;

/// What to tell the user, if this process may lock only a little memory.
pub(super) fn advice() -> Option<String> {
    let limit = getrlimit(Resource::Memlock).current.filter(|&bytes| bytes < AMPLE_BYTES)?;
    let exempt =
        capabilities(None).is_ok_and(|set| set.effective.contains(CapabilitySet::IPC_LOCK));
    (!exempt).then(|| {
        format!(
            "the memlock limit is {} KiB, and RDMA locks every buffer that it uses; \
             set `ulimit -l unlimited` where the ranks start",
            limit >> 10
        )
    })
}
