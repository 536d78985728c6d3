//! The key-value store that PMI-1 and PMIx both offer.

use crate::error::Error;

pub(super) trait Kvs: Send + Sync {
    fn name(&self) -> &'static str;
    /// The ranks that the launcher has put on this one's node, if it tells.
    fn local_ranks(&self) -> Option<Vec<usize>>;
    /// Publishes this rank's value for `key`, which it may do once. Others see it after a fence.
    fn put(&self, key: &str, value: &[u8]) -> Result<(), Error>;
    fn fence(&self, fence: Fence, idle: &mut dyn FnMut()) -> Result<(), Error>;
    fn get(&self, rank: usize, key: &str) -> Result<Vec<u8>, Error>;
    fn finalize(&self);
    /// Asks the launcher to end the job. Any thread may, even while another is in a fence.
    fn abort(&self, status: u8);
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fence {
    /// Brings what has been put to every node.
    Collecting,
    /// Only waits for all ranks.
    Bare,
}
