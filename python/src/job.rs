//! Joining the job, and leaving it when the program ends.

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, mpsc};
use std::time::Duration;
use std::{io, ptr, thread};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use ripstop::{Store, World};

use crate::communicator::Communicator;
use crate::error::{describe, exception};
use crate::rank;

/// How long a rank that has given up on a group waits for the others at its end.
const PATIENCE: Duration = Duration::from_secs(10);

static WORLD: Mutex<Option<World>> = Mutex::new(None);

unsafe extern "C" {
    /// The GNU C library's `atexit`, whose function is told the exit status.
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Whether ripstop's launcher, or one with PMI or PMIx, has started this process.
#[pyfunction]
pub(crate) fn has_launcher() -> bool {
    ripstop_launch::Job::has_launcher()
}

/// Joins the launcher's job, and gives all its ranks.
#[pyfunction]
pub(crate) fn init(py: Python<'_>) -> PyResult<Communicator> {
    py.detach(ripstop::init).map(keep).map_err(exception)
}

/// Joins the ranks that meet in a `torch.distributed.Store`, and gives them all.
#[pyfunction]
pub(crate) fn join(
    py: Python<'_>,
    store: Py<PyAny>,
    rank: usize,
    size: usize,
    seconds: f64,
) -> PyResult<Communicator> {
    let (store, timeout) = (TorchStore(store), Duration::try_from_secs_f64(seconds));
    let join = || ripstop::join(&store, rank, size, timeout.unwrap_or_default());
    py.detach(join).map(keep).map_err(exception)
}

/// Waits for the other ranks and leaves the job, in a process that will skip its exit handlers.
#[pyfunction]
pub(crate) fn leave(py: Python<'_>) {
    py.detach(finish);
}

fn keep(world: World) -> Communicator {
    /// A rank that fails just ends, and the others hear of its death.
    extern "C" fn finish_on_success(status: c_int, _: *mut c_void) {
        if status == 0 {
            finish();
        }
    }
    let all = Communicator::new(world.clone());
    rank::note_joining();
    *WORLD.lock().expect("nothing panics under it") = Some(world);
    // SAFETY: Python never unloads a module, so the function is there at exit.
    unsafe { on_exit(finish_on_success, ptr::null_mut()) };
    all
}

/// Waits for the other ranks, whose last calls would fail if this one were gone.
fn finish() {
    if rank::is_forked() {
        return;
    }
    let Some(world) = WORLD.lock().expect("nothing panics under it").take() else { return };
    // On a thread that can be left behind, and whose thread-locals are still there.
    let (report, reported) = mpsc::channel();
    thread::spawn(move || report.send(world.finish()));
    let patience = if rank::has_doubts() { PATIENCE } else { Duration::MAX };
    if let Ok(Err(error)) = reported.recv_timeout(patience) {
        ripstop::abort(1, &describe(&error));
    }
}

struct TorchStore(Py<PyAny>);

impl TorchStore {
    fn with<T>(&self, work: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> io::Result<T> {
        let done = Python::try_attach(|py| work(self.0.bind(py)).map_err(|it| it.to_string()));
        done.unwrap_or_else(|| Err("Python is exiting".into())).map_err(io::Error::other)
    }
}

impl Store for TorchStore {
    fn set(&self, key: &str, value: &[u8]) -> io::Result<()> {
        self.with(|store| {
            store.call_method1("set", (key, PyBytes::new(store.py(), value))).map(drop)
        })
    }

    fn get(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        self.with(|store| {
            let is_set = store.call_method1("check", ([key],))?.is_truthy()?;
            is_set.then(|| store.call_method1("get", (key,))?.extract()).transpose()
        })
    }
}
