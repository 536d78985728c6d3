//! The ranks that a mapping has given to one host.

use super::pin::Pin;

/// One host's ranks.
#[derive(Debug, PartialEq)]
pub(crate) struct HostRanks {
    pub(crate) host: String,
    pub(crate) is_local: bool,
    /// Each rank, with the index of its program.
    pub(crate) ranks: Vec<(usize, usize)>,
    /// Each rank's cores, if a rankfile gives them.
    pub(crate) pins: Vec<Pin>,
}
