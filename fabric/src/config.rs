//! What a fabric is handed when it opens.

use std::path::PathBuf;

/// A rank's view of its job before there is a fabric: who it is, and a slow way to reach everyone.
pub trait OutOfBand {
    /// This process's rank in the job.
    fn rank(&self) -> usize;

    /// The number of ranks in the job.
    fn size(&self) -> usize;

    /// Gives `mine` to every rank and returns what each gave, in rank order.
    fn allgather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>, String>;

    /// How endpoints are to be opened once the program is running.
    fn adopt(&self) -> Adopt {
        |work| work()
    }
}

/// Runs work in which libfabric may start threads, and keeps those apart from the program's.
pub type Adopt = fn(&mut dyn FnMut());

/// The choices that a fabric does not make for itself.
#[derive(Clone, Debug)]
pub struct Config {
    /// Whether ranks on one host talk through shared memory. If not, each counts as a host.
    pub shared_memory: bool,
    /// The libfabric to load, in place of `libfabric.so.1`.
    pub libfabric: Option<PathBuf>,
    /// Whether TCP connections use Reno where the system's default is BBR.
    pub replaces_bbr: bool,
    /// Whether the job goes on when a rank dies. On RDMA devices that takes a second endpoint.
    pub survives: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self { shared_memory: true, libfabric: None, replaces_bbr: true, survives: false }
    }
}
