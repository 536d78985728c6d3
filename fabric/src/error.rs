//! Why a fabric did not open, or a transfer failed.

/// Why a fabric did not open, or a transfer failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The launcher could not carry the ranks' first words to each other.
    #[error("the ranks could not exchange addresses: {0}")]
    OutOfBand(String),

    /// Ranks of one job were started with libraries or settings that cannot work together.
    #[error("{0}")]
    Mismatch(String),

    /// The host's shared memory could not be set up or read.
    #[error("{0}")]
    SharedMemory(String),

    /// libfabric, or the network under it, refused or failed.
    #[error("{0}")]
    Network(String),

    /// The network cannot get the memory that it needs.
    #[error("{0}")]
    OutOfMemory(String),

    /// The network failed between this rank and another, which may have died.
    #[error("{cause}")]
    Unreachable {
        /// Its rank in the job.
        peer: usize,
        /// What the network said.
        cause: Box<str>,
    },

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

    /// A receive was started on a context that has been freed.
    #[error("the receive's context has been freed")]
    ContextFreed,

    /// A packet broke the protocol.
    #[error("rank {peer} sent a malformed packet: {what}")]
    Malformed {
        /// The sender's rank in the job.
        peer: usize,
        /// What was wrong with it.
        what: &'static str,
    },
}

impl Error {
    /// Notes whom a failure of the network concerned.
    pub(crate) fn towards(self, peer: usize) -> Self {
        match self {
            Self::Network(cause) => Self::Unreachable { peer, cause: cause.into() },
            other => other,
        }
    }
}
