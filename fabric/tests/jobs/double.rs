//! The counts and faults of the libfabric double, which `RIPSTOP_TEST_LIBFABRIC` must name.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// One of those that `double/src/variables.rs` lists.
#[derive(Clone, Copy)]
pub struct Variable(&'static AtomicUsize);

pub fn variable(name: &CStr) -> Variable {
    type Find = unsafe extern "C" fn(*const c_char) -> Option<&'static AtomicUsize>;
    let path = std::env::var_os("RIPSTOP_TEST_LIBFABRIC").expect("the double is named");
    // SAFETY: it is the double, which has this function and is never unloaded.
    unsafe {
        let double = Box::leak(Box::new(libloading::Library::new(path).unwrap()));
        Variable(double.get::<Find>(b"double_variable").unwrap()(name.as_ptr()).unwrap())
    }
}

impl Variable {
    pub fn get(self) -> usize {
        self.0.load(Relaxed)
    }

    /// What it comes to, from zero, in `work`.
    pub fn during(self, work: impl FnOnce()) -> usize {
        self.0.store(0, Relaxed);
        work();
        self.get()
    }

    /// Runs `work` with a fault switched on.
    pub fn with<T>(self, value: usize, work: impl FnOnce() -> T) -> T {
        self.0.store(value, Relaxed);
        let result = work();
        self.0.store(0, Relaxed);
        result
    }
}
