//! Calling the program's functions in the middle of an MPI call.

use std::mem;

use crate::abi::MPI_ERR_OTHER;
use crate::process;

/// Runs `call`, which is to the program's `function`. An exception that leaves it would leave the
/// MPI call half done, and so ends the job. Error handlers run after the call, and may throw.
pub(crate) fn run<R>(function: &str, call: impl FnOnce() -> R) -> R {
    let on_exception = Abort(function);
    let result = call();
    mem::forget(on_exception);
    result
}

struct Abort<'a>(&'a str);

impl Drop for Abort<'_> {
    fn drop(&mut self) {
        let advice = "catch it there, since only an error handler may throw through MPI";
        process::abort(MPI_ERR_OTHER, &format!("{} threw an exception; {advice}", self.0))
    }
}
