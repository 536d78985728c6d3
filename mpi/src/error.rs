//! A failed call, on its way to an error handler.

use std::ffi::c_int;
use std::fmt;
use std::rc::Rc;

use ripstop::ErrorKind;

use crate::abi::*;

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

/// An error handler, bound to the object that it will be told about.
#[derive(Clone)]
pub(crate) struct Handler {
    pub(crate) call: Rc<Call>,
    /// Whether it prints the message and ends the job.
    pub(crate) is_fatal: bool,
}

/// Takes an error's code and message, and gives the code that the call returns.
type Call = dyn Fn(c_int, &str) -> c_int;

/// Boxed so that a successful `Result` is one register.
pub(crate) struct Error(Box<Details>);

struct Details {
    code: c_int,
    message: String,
    handler: Option<Handler>,
    is_requested: bool,
}

impl Error {
    /// `code` is an error class, or what a user's callback returned.
    #[cold]
    pub(crate) fn new(code: c_int, message: fmt::Arguments<'_>) -> Self {
        Self(Box::new(Details {
            code,
            message: message.to_string(),
            handler: None,
            is_requested: false,
        }))
    }

    pub(crate) fn code(&self) -> c_int {
        self.0.code
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    /// Sends it to this handler, in place of the one that the call's arguments imply.
    #[cold]
    pub(crate) fn via(mut self, handler: Option<Handler>) -> Self {
        self.0.handler = handler;
        self
    }

    /// Makes it one that the program has asked to have raised, by a call that itself succeeds.
    pub(crate) fn requested(mut self) -> Self {
        self.0.is_requested = true;
        self
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.0.is_requested
    }

    pub(crate) fn handler(&self) -> Option<Handler> {
        self.0.handler.clone()
    }
}

impl From<ripstop::Error> for Error {
    #[cold]
    fn from(error: ripstop::Error) -> Self {
        let class = match error.kind() {
            ErrorKind::Argument => MPI_ERR_ARG,
            ErrorKind::Buffer => MPI_ERR_BUFFER,
            ErrorKind::Count => MPI_ERR_COUNT,
            ErrorKind::Operation => MPI_ERR_OP,
            ErrorKind::Rank => MPI_ERR_RANK,
            ErrorKind::Root => MPI_ERR_ROOT,
            ErrorKind::Communicator => MPI_ERR_COMM,
            ErrorKind::Group => MPI_ERR_GROUP,
            ErrorKind::Topology => MPI_ERR_TOPOLOGY,
            ErrorKind::Request => MPI_ERR_REQUEST,
            ErrorKind::Truncated => MPI_ERR_TRUNCATE,
            ErrorKind::Mismatch => MPI_ERR_NOT_SAME,
            ErrorKind::Deadlock => MPI_ERR_OTHER,
            ErrorKind::RankFailed => MPIX_ERR_PROC_FAILED,
            ErrorKind::OutOfMemory => MPI_ERR_NO_MEM,
            ErrorKind::Revoked => MPIX_ERR_REVOKED,
            ErrorKind::Range => MPI_ERR_RMA_RANGE,
            ErrorKind::Epoch => MPI_ERR_RMA_SYNC,
            ErrorKind::NotShared => MPI_ERR_RMA_SHARED,
            ErrorKind::Datatype => MPI_ERR_TYPE,
            ErrorKind::NoSuchFile => MPI_ERR_NO_SUCH_FILE,
            ErrorKind::FileExists => MPI_ERR_FILE_EXISTS,
            ErrorKind::FileName => MPI_ERR_BAD_FILE,
            ErrorKind::FileInUse => MPI_ERR_FILE_IN_USE,
            ErrorKind::AccessMode => MPI_ERR_AMODE,
            ErrorKind::AccessDenied => MPI_ERR_ACCESS,
            ErrorKind::ReadOnly => MPI_ERR_READ_ONLY,
            ErrorKind::NoSpace => MPI_ERR_NO_SPACE,
            ErrorKind::Quota => MPI_ERR_QUOTA,
            ErrorKind::Representation => MPI_ERR_UNSUPPORTED_DATAREP,
            ErrorKind::Unsupported => MPI_ERR_UNSUPPORTED_OPERATION,
            ErrorKind::Io => MPI_ERR_IO,
            _ => MPI_ERR_OTHER,
        };
        error!(class, "{error}")
    }
}

/// An [`Error`] of the given class, with a formatted message.
macro_rules! error {
    ($class:expr, $($message:tt)+) => {
        $crate::error::Error::new($class, format_args!($($message)+))
    };
}

/// Returns such an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $class:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error::error!($class, $($message)+));
        }
    };
}

pub(crate) use {ensure, error};
