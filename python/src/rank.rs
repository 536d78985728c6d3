//! What this process knows of itself as a rank.

use std::process;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

// Relaxed: these two publish no memory.
static PROCESS: AtomicU32 = AtomicU32::new(0);
static DOUBTS: AtomicBool = AtomicBool::new(false);

/// Notes that this process is the one that has joined the job.
pub(crate) fn note_joining() {
    PROCESS.store(process::id(), Relaxed);
}

/// Whether this is a forked copy of the rank, which has neither its threads nor its shared memory.
pub(crate) fn is_forked() -> bool {
    PROCESS.load(Relaxed) != process::id()
}

pub(crate) fn refuse_fork() -> PyResult<()> {
    let message = "a forked process, such as a DataLoader's worker, cannot use its parent's groups";
    if is_forked() { Err(PyRuntimeError::new_err(message)) } else { Ok(()) }
}

/// Notes that some rank may be stuck for good.
pub(crate) fn doubt_the_others() {
    DOUBTS.store(true, Relaxed);
}

pub(crate) fn has_doubts() -> bool {
    DOUBTS.load(Relaxed)
}
