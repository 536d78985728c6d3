//! Where a Python program is, by its interpreter's C interface. It needs Python 3.9 or later.

use std::ffi::{CStr, c_char, c_int};
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::threads;

/// How long the interpreter's lock is waited for. Its holder may be waiting for ripstop's.
const TIMEOUT: Duration = Duration::from_millis(500);

/// The code in these folders only passes a program's calls on.
const LIBRARIES: [&str; 2] = ["-packages/ripstop/", "-packages/torch/"];

/// The address of one of the interpreter's objects, or 0.
type Object = usize;

macro_rules! interpreter {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)+) => {
        #[derive(Clone, Copy)]
        #[allow(non_snake_case, reason = "they are Python's names")]
        struct Interpreter {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)+
        }

        impl Interpreter {
            /// `None` if this process has none.
            #[allow(clippy::missing_transmute_annotations, reason = "each field gives its type")]
            fn find() -> Option<Self> {
                // SAFETY: each name is a C string, and Python declares it with that type.
                unsafe {
                    Some(Self {$($name: {
                        let name = concat!(stringify!($name), "\0").as_ptr().cast();
                        mem::transmute::<_, Option<_>>(libc::dlsym(libc::RTLD_DEFAULT, name))?
                    },)+})
                }
            }
        }
    };
}

interpreter! {
    Py_IsInitialized() -> c_int;
    Py_DecRef(Object);
    PyErr_Clear();
    PyFrame_GetBack(Object) -> Object;
    PyFrame_GetCode(Object) -> Object;
    PyFrame_GetLineNumber(Object) -> c_int;
    PyGILState_Check() -> c_int;
    PyGILState_Ensure() -> c_int;
    PyGILState_GetThisThreadState() -> Object;
    PyGILState_Release(c_int);
    PyObject_GetAttrString(Object, *const c_char) -> Object;
    PyThreadState_GetFrame(Object) -> Object;
    PyUnicode_AsUTF8(Object) -> *const c_char;
}

/// Such as "solver.py:41", if the calling thread is running Python code.
pub(super) fn current_line() -> Option<String> {
    let python = Interpreter::find()?;
    // SAFETY: these three need no lock, and the last two only a live interpreter.
    let (thread, holds_lock) = unsafe {
        ((python.Py_IsInitialized)() != 0).then_some(())?;
        ((python.PyGILState_GetThisThreadState)(), (python.PyGILState_Check)() != 0)
    };
    if thread == 0 {
        return None;
    }
    if holds_lock {
        // SAFETY: it is this thread, which holds the lock.
        return unsafe { python.line_of(thread) };
    }
    // There is no way to ask for the lock with a time limit, so another thread asks.
    let (answer, answered) = mpsc::channel();
    let is_wanted = Arc::new(AtomicBool::new(true));
    let still_wanted = is_wanted.clone();
    // SAFETY: `thread` waits below while it is wanted, and then needs the lock to move on or end.
    let ask = move || unsafe {
        let lock = (python.PyGILState_Ensure)();
        let line = still_wanted.load(SeqCst).then(|| python.line_of(thread));
        (python.PyGILState_Release)(lock);
        let _ = answer.send(line.flatten());
    };
    threads::spawn("ripstop-python", ask).ok()?;
    let line = answered.recv_timeout(TIMEOUT);
    is_wanted.store(false, SeqCst);
    line.ok().flatten()
}

impl Interpreter {
    /// # Safety
    /// The caller holds the interpreter's lock, and `thread` is the state of a live thread.
    unsafe fn line_of(self, thread: Object) -> Option<String> {
        let is_the_programs = |place: &String| !LIBRARIES.iter().any(|it| place.contains(it));
        // SAFETY: as the caller says. Each frame is a new reference, and is let go of once.
        unsafe {
            let (mut frame, mut place) = ((self.PyThreadState_GetFrame)(thread), None);
            while frame != 0 {
                place = self.place_of(frame).filter(is_the_programs);
                let caller = if place.is_none() { (self.PyFrame_GetBack)(frame) } else { 0 };
                (self.Py_DecRef)(mem::replace(&mut frame, caller));
            }
            place
        }
    }

    /// # Safety
    /// The caller holds the interpreter's lock, and `frame` is a live frame.
    unsafe fn place_of(self, frame: Object) -> Option<String> {
        // SAFETY: as the caller says. A frame has code, and that has a file name, which is a string.
        unsafe {
            let (code, line) = ((self.PyFrame_GetCode)(frame), (self.PyFrame_GetLineNumber)(frame));
            let name = (self.PyObject_GetAttrString)(code, c"co_filename".as_ptr());
            let text = (self.PyUnicode_AsUTF8)(name);
            let place = if text.is_null() {
                (self.PyErr_Clear)();
                None
            } else {
                Some(format!("{}:{line}", CStr::from_ptr(text).to_string_lossy()))
            };
            [name, code].into_iter().for_each(|object| (self.Py_DecRef)(object));
            place
        }
    }
}
