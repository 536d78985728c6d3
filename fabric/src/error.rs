//! Why a fabric did not open, or a transfer failed.

/// Why a fabric did not open, or a transfer failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The launcher could not carry the ranks' first words to each other.
    #[error("the ranks could not exchange addresses: {0}")]
    Roster(String),

    /// Ranks of one job were started with libraries or settings that cannot work together.
    #[error("{0}")]
    Mismatch(String),

    /// The host's shared memory could not be set up or read.
    #[error("{0}")]
    SharedMemory(String),

    /// libfabric, or the network under it, refused or failed.
    #[error("{0}")]
    Network(String),

    /// The other rank is dead or out of reach.
    #[error("rank {peer} has failed")]
    PeerFailed {
        /// Its rank in the job.
        peer: usize,
    },

    /// The other rank gave up its side of the transfer.
    #[error("rank {peer} abandoned the transfer")]
    Abandoned {
        /// Its rank in the job.
        peer: usize,
    },

    /// A packet broke the protocol.
    #[error("rank {peer} sent a malformed packet: {what}")]
    Malformed {
        /// The sender's rank in the job.
        peer: usize,
        /// What was wrong with it.
        what: &'static str,
    },
}
