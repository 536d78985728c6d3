//! The errors of files.

use std::{fmt, io};

use ripstop::{Error, ErrorKind, raw};

/// The error for what the system refused. `what` is worded to follow "cannot".
#[cold]
pub(crate) fn refusal(what: impl fmt::Display, cause: io::Error) -> Error {
    let kind = match cause.raw_os_error() {
        Some(libc::ENOENT) => ErrorKind::NoSuchFile,
        Some(libc::EEXIST) => ErrorKind::FileExists,
        Some(libc::EACCES | libc::EPERM) => ErrorKind::AccessDenied,
        Some(libc::EROFS) => ErrorKind::ReadOnly,
        Some(libc::ENOSPC) => ErrorKind::NoSpace,
        Some(libc::EDQUOT) => ErrorKind::Quota,
        Some(libc::EBUSY | libc::ETXTBSY) => ErrorKind::FileInUse,
        Some(libc::ENAMETOOLONG | libc::ENOTDIR | libc::EISDIR | libc::ELOOP) => {
            ErrorKind::FileName
        }
        _ => ErrorKind::Io,
    };
    raw::error(kind, format_args!("cannot {what}: {cause}"))
}

/// The kinds that keep their meaning on the way to another rank. Any other becomes the first.
const KINDS: &[ErrorKind] = {
    use ErrorKind::*;
    &[
        Io,
        NoSuchFile,
        FileExists,
        AccessDenied,
        ReadOnly,
        NoSpace,
        Quota,
        FileInUse,
        FileName,
        AccessMode,
        Representation,
        Unsupported,
        Argument,
        Buffer,
        Count,
        Datatype,
        Mismatch,
        OutOfMemory,
        Truncated,
    ]
};

/// An error as it travels: a byte for its kind, and its text.
pub(crate) fn encode(error: &Error) -> Vec<u8> {
    let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
    [&[kind as u8], error.to_string().as_bytes()].concat()
}

pub(crate) fn decode(bytes: &[u8]) -> Error {
    raw::error(KINDS[usize::from(bytes[0])], String::from_utf8_lossy(&bytes[1..]))
}

/// Returns an [`Error`] of the given kind, with a formatted message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        if !$condition {
            return Err(ripstop::raw::error(ripstop::ErrorKind::$kind, format_args!($($message)+)));
        }
    };
}
pub(crate) use ensure;
