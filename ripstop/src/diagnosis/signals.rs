//! Whether a signal could wake one of the program's parked threads.

use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};

/// Nobody sends these, and a thread that sleeps raises none.
const FAULTS: [c_int; 7] = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP];

/// A function of gfortran's runtime, whose handlers print a backtrace and end the process.
const GFORTRAN: &CStr = c"_gfortran_set_options";

/// A function of Python, whose handlers leave all the work to the main thread.
const PYTHON: &CStr = c"PyErr_SetInterrupt";

/// Whether the program has a handler that could wake a thread: by posting a semaphore, say, or just
/// by interrupting its sleep.
pub(super) fn could_wake_a_thread(main_thread_waits: bool) -> bool {
    let runtimes = [Some(GFORTRAN), main_thread_waits.then_some(PYTHON)];
    let inert = runtimes.map(|function| object_of(symbol(function?)));
    (1..=libc::SIGRTMAX())
        .filter(|signal| !FAULTS.contains(signal))
        .filter_map(handler_of)
        .any(|handler| object_of(handler).is_none_or(|object| !inert.contains(&Some(object))))
}

/// `None` too for the signals that the C library keeps for itself.
fn handler_of(signal: c_int) -> Option<*const c_void> {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: this only reads the action, into a structure for which zeroes are valid.
    let handler = unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction
    };
    (![libc::SIG_DFL, libc::SIG_IGN].contains(&handler)).then(|| ptr::without_provenance(handler))
}

/// Null if no loaded object has it.
fn symbol(name: &CStr) -> *const c_void {
    // SAFETY: the name ends with a null.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}

/// Where the program or library that holds an address is loaded.
fn object_of(address: *const c_void) -> Option<usize> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: the address is only looked up, and zeroes are a valid answer.
    let (found, info) = unsafe { (libc::dladdr(address, info.as_mut_ptr()), info.assume_init()) };
    (found != 0).then(|| info.dli_fbase.addr())
}
