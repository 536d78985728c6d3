//! What can go wrong, as a kind for programs and a sentence for people.

use std::fmt;

/// The result of a call into ripstop.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Its text names the cause and, where there is one, the remedy.
// Boxed so that a successful `Result<()>` is one register.
#[derive(Clone, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`] that a program may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument is wrong in a way that no other kind describes.
    Argument,
    /// A buffer cannot be used as asked.
    Buffer,
    /// A length or count is wrong.
    Count,
    /// The operation is not defined for the type, or a user's operation panicked.
    Operation,
    /// A rank is not in the communicator.
    Rank,
    /// A root is not in the communicator.
    Root,
    /// The call does not apply to this kind of communicator.
    Communicator,
    /// A group does not fit the communicator.
    Group,
    /// The communicator has no neighbourhood, or one that does not fit.
    Topology,
    /// The request is not in a state that allows the call.
    Request,
    /// A message was longer than the buffer that received it.
    Truncated,
    /// The ranks disagree about a collective call.
    Mismatch,
    /// The call waits for ranks that can never make the calls that it needs.
    Deadlock,
    /// A rank that the call depends on has died.
    RankFailed,
    /// A member has revoked the communicator.
    Revoked,
    /// A `RIPSTOP_*` variable has a bad value, or differs between ranks.
    Setting,
    /// The job could not be joined, or has been left.
    Job,
    /// Shared memory or the network failed.
    Transport,
    /// The memory that the call needs cannot be had.
    OutOfMemory,
    /// An access lies outside its target's part of a window.
    Range,
    /// A call on a window does not fit the epoch that its rank is in.
    Epoch,
    /// The ranks of a call that shares memory are not all on one host.
    NotShared,
    /// A datatype cannot be used as asked.
    Datatype,
    /// A file, or its folder, does not exist.
    NoSuchFile,
    /// A file that was to be new exists.
    FileExists,
    /// A name cannot be that of a file.
    FileName,
    /// A file is busy.
    FileInUse,
    /// The ways in which a file was to be opened contradict each other.
    AccessMode,
    /// A file may not be used in that way.
    AccessDenied,
    /// A file, or its file system, is only for reading.
    ReadOnly,
    /// A file system is full.
    NoSpace,
    /// A disk quota is used up.
    Quota,
    /// A file's data representation is not known.
    Representation,
    /// The call does not apply to a file that was opened in that way.
    Unsupported,
    /// A file failed in a way that no other kind describes.
    Io,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, message: message.to_string() }))
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl fmt::Debug for Error {
    /// The sentence, since that is what `main` prints when it returns an error. A mismatch or
    /// deadlock has been printed once for the whole job, so this gives only its first line.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { kind, message } = &*self.0;
        let headline = match kind {
            ErrorKind::Mismatch | ErrorKind::Deadlock => message.split(":\n").next(),
            _ => None,
        };
        write!(f, "{} ({kind:?})", headline.unwrap_or(message))
    }
}

impl From<ripstop_fabric::Error> for Error {
    fn from(error: ripstop_fabric::Error) -> Self {
        use ripstop_fabric::Error::{Mismatch, OutOfBand, OutOfMemory, PeerFailed};
        let kind = match error {
            PeerFailed { .. } => ErrorKind::RankFailed,
            Mismatch(_) | OutOfBand(_) => ErrorKind::Job,
            OutOfMemory(_) => ErrorKind::OutOfMemory,
            _ => ErrorKind::Transport,
        };
        Self::new(kind, error)
    }
}

impl From<ripstop_launch::Error> for Error {
    fn from(error: ripstop_launch::Error) -> Self {
        Self::new(ErrorKind::Job, error)
    }
}

impl From<ripstop_topology::Error> for Error {
    fn from(error: ripstop_topology::Error) -> Self {
        Self::new(ErrorKind::Job, error)
    }
}

/// Returns an [`Error`] of the given kind, with a formatted message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)+)));
        }
    };
}
pub(crate) use ensure;
