//! The threads that ripstop and its libraries add to the program's process, and locking among them.

use std::ffi::CStr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::thread::{gettid, name, set_name};

use crate::{Error, ErrorKind, Result};

/// The name of the threads that ripstop's libraries start.
pub(crate) const ADOPTED: &CStr = c"ripstop-library";

/// The kernel's id for the calling thread.
pub(crate) fn id() -> i32 {
    gettid().as_raw_nonzero().get()
}

/// Starts a thread that nobody waits for, and that receives none of the program's signals.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    ripstop_launch::spawn_without_signals(name, work).map(drop).map_err(|cause| {
        Error::new(ErrorKind::Job, format_args!("cannot start a thread: {cause}; see `ulimit -u`"))
    })
}

/// Keeps the threads that `work` starts apart from the program's: they inherit a name that marks
/// them, and a mask that blocks all signals.
pub(crate) fn adopt<T>(work: impl FnOnce() -> T) -> T {
    let work = || ripstop_launch::without_signals(work);
    // A failure only leaves them counted as the program's, and that accuses nobody.
    let Ok(own_name) = name() else { return work() };
    let _ = set_name(ADOPTED);
    let result = work();
    let _ = set_name(&own_name);
    result
}

/// Ignores poisoning: a panic has failed its own call, and must not fail all later ones.
#[inline]
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
