//! Calling the program's functions in the middle of an MPI call.

use std::ffi::c_void;
use std::{mem, ptr};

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

/// `MPIX_Destructor_function`.
pub(crate) type Destructor = unsafe extern "C-unwind" fn(*mut c_void);

/// A function of the program's, with the extra state that it is passed.
pub(crate) struct WithState<F> {
    pub(crate) function: F,
    state: usize,
    destructor: Option<Destructor>,
}

#[cfg_attr(standard, expect(dead_code, reason = "only extensions take extra state"))]
impl<F> WithState<F> {
    pub(crate) fn new(function: F, state: *mut c_void, destructor: Option<Destructor>) -> Self {
        Self { function, state: state.expose_provenance(), destructor }
    }

    pub(crate) fn state(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.state)
    }

    /// Whether the program is told when it is dropped.
    pub(crate) fn owns_state(&self) -> bool {
        self.destructor.is_some()
    }
}

impl<F> Drop for WithState<F> {
    fn drop(&mut self) {
        if let Some(destructor) = self.destructor {
            // SAFETY: the program vouched for its function.
            run("the destructor of a callback's state", || unsafe { destructor(self.state()) });
        }
    }
}
