//! An agent's connection to the launcher.

use crate::gatherer::Gatherer;
use crate::wire::Connection;

pub(super) struct Upstream {
    pub(super) connection: Connection,
    /// Bytes of output that the launcher has not yet made room for.
    pub(super) unacknowledged: usize,
    /// The ranks' replies that have not been sent yet.
    pub(super) replies: Gatherer,
}
