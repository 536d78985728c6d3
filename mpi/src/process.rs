//! Whether MPI is running in this process, by `MPI_Init` or in sessions.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use ripstop::raw::{Engine, Threads};

use crate::abi::*;
use crate::error::Result;
use crate::sync::{self, lock};

static RUNNING: AtomicBool = AtomicBool::new(false);
static ENGINE: OnceLock<&'static Engine> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);
/// The open sessions, and the world between `MPI_Init` and `MPI_Finalize`.
static USERS: Mutex<usize> = Mutex::new(0);
/// Whether a tool may call from any thread, whatever level the program asks for.
static TOOL_HAS_THREADS: AtomicBool = AtomicBool::new(false);

/// Whether calls that need the engine are allowed.
#[inline]
pub(crate) fn is_running() -> bool {
    // Acquire: pairs with the release in `enter`.
    RUNNING.load(Ordering::Acquire)
}

pub(crate) fn is_finalized() -> bool {
    // Acquire: pairs with the release in `set_finalized`.
    FINALIZED.load(Ordering::Acquire)
}

pub(crate) fn set_finalized() {
    // Release: pairs with the acquire in `is_finalized`.
    FINALIZED.store(true, Ordering::Release);
}

#[inline]
pub(crate) fn engine() -> &'static Engine {
    ENGINE.get().expect("only calls that need MPI to be running ask for the engine")
}

pub(crate) fn started_engine() -> Option<&'static Engine> {
    ENGINE.get().copied()
}

/// Has MPI take its locks for a tool's threads. `false` if it is running without them already.
pub(crate) fn expect_threads() -> bool {
    let _users = lock(&USERS);
    // Relaxed: it is written and read under that lock.
    TOOL_HAS_THREADS.fetch_or(started_engine().is_none(), Ordering::Relaxed);
    started_engine().is_none_or(Engine::is_shared)
}

/// Starts the engine if it is not running, and keeps MPI running until [`leave`] is called.
pub(crate) fn enter(thread_level: c_int) -> Result<&'static Engine> {
    if let Some(clash) = clash_of_abis() {
        abort(1, &clash);
    }
    let mut users = lock(&USERS);
    let threaded = thread_level == MPI_THREAD_MULTIPLE || TOOL_HAS_THREADS.load(Ordering::Relaxed);
    let threads = if threaded { Threads::Concurrent } else { Threads::OneAtATime };
    // SAFETY: a lower level is the program's promise that its threads take turns.
    let engine = unsafe { Engine::start(threads) }?;
    let is_first = ENGINE.set(engine).is_ok();
    if is_first {
        // SAFETY: the library is never unloaded, so the function outlives the process.
        unsafe { on_exit(finish_sessions, std::process::id() as usize as *mut c_void) };
    }
    if is_first || threaded {
        // The progress thread runs the program's reductions, which may call MPI.
        sync::set_threaded(engine.is_shared());
    }
    *users += 1;
    // Release: pairs with the acquire in `is_running`.
    RUNNING.store(true, Ordering::Release);
    Ok(engine)
}

pub(crate) fn leave() {
    let mut users = lock(&USERS);
    *users -= 1;
    RUNNING.store(*users > 0, Ordering::Release);
}

unsafe extern "C" {
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Any session may be followed by another, so a program of sessions alone leaves its job on exit.
extern "C" fn finish_sessions(status: c_int, process: *mut c_void) {
    let is_forked = process.addr() != std::process::id() as usize;
    if status == 0
        && !is_forked
        && !is_running()
        && !is_finalized()
        && let Err(error) = engine().finish()
    {
        eprintln!("ripstop: while leaving the job: {error}");
    }
}

/// Prints a warning once for the job, if MPI is running.
pub(crate) fn warn(text: &str) {
    if is_running() {
        engine().warn(text);
    }
}

/// Ends the job, with an exit status that is 0 only if `code` is.
pub(crate) fn abort(code: c_int, message: &str) -> ! {
    let rank = ENGINE.get().map_or(String::new(), |it| format!("rank {}: ", it.world().rank()));
    Engine::abort(code, &format!("{rank}{message}"))
}
