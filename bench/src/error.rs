//! Why a benchmark or a comparison failed.

use std::io;
use std::path::{Path, PathBuf};

/// Why a benchmark or a comparison failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The options contradict each other, or do not suit the job.
    #[error("{0}")]
    Usage(String),
    /// A file cannot be read, understood or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file, as the user named it.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The check found a wrong result.
    #[error("{benchmark} gave wrong results, first at {bytes} bytes")]
    WrongResult {
        /// The benchmark's name.
        benchmark: String,
        /// The least size that failed.
        bytes: usize,
    },
    /// A call failed.
    #[error(transparent)]
    Ripstop(#[from] ripstop::Error),
    /// Standard output cannot be written.
    #[error("cannot print the results: {0}")]
    Output(#[from] io::Error),
}

impl Error {
    pub(crate) fn file(path: &Path, cause: impl ToString) -> Self {
        Self::File { path: path.into(), cause: cause.to_string() }
    }
}

/// Returns an [`Error::Usage`] with a formatted message, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::Usage(format!($($message)+)));
        }
    };
}
pub(crate) use require;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
