//! What stands behind each handle. An object that is bound to another holds a count on it.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::sync::{Mutex, MutexGuard};

use crate::device::Readable;
use crate::profile::Profile;
use crate::random::Random;
use crate::rule::rule;
use crate::sys::*;
use crate::variables::REGIONS;
use crate::wire::Name;

pub struct Fabric(pub &'static Profile);

/// Empty, unless a test asks for an error.
pub struct EventQueue {
    pub _fabric: Rc<Fabric>,
    /// Whether its endpoint has posted a receive.
    pub receives: Cell<bool>,
    pub error: Cell<c_int>,
}

pub struct Domain {
    pub fabric: Rc<Fabric>,
    /// Its place among the profile's devices.
    pub device: usize,
    pub readable: Readable,
    pub capabilities: u64,
    pub order: u64,
    pub needs_descriptors: bool,
    pub regions: RefCell<HashMap<u64, Weak<Region>>>,
    pub random: RefCell<Random>,
    pub lock: Mutex<()>,
}

impl Domain {
    pub fn profile(&self) -> &'static Profile {
        self.fabric.0
    }

    /// Held throughout each call on one of the domain's objects.
    pub fn enter(&self) -> MutexGuard<'_, ()> {
        let entered = self.lock.try_lock();
        rule!(15, entered.is_ok(), "two threads are inside one domain");
        entered.unwrap()
    }

    pub fn one_in(&self, times: usize) -> bool {
        self.random.borrow_mut().one_in(times)
    }

    pub fn below(&self, bound: usize) -> usize {
        self.random.borrow_mut().below(bound)
    }

    pub fn require(&self, capabilities: u64, what: &str) {
        rule!(1, self.capabilities & capabilities == capabilities, "{what} was not asked for");
    }

    /// One of the codes that the provider gives for a transfer that failed.
    pub fn any_error(&self) -> c_int {
        let codes: &[c_int] = match self.profile().is_efa() {
            true => &[libc::ECONNABORTED, libc::EHOSTUNREACH, libc::ENOTCONN, FI_EINVAL],
            false => &[FI_ECANCELED, FI_EIO],
        };
        codes[self.below(codes.len())]
    }
}

/// Registered memory.
pub struct Region {
    pub domain: Rc<Domain>,
    pub key: u64,
    pub range: Range<usize>,
    pub access: u64,
    /// A count on the endpoint that it is bound to.
    pub binding: RefCell<Option<Rc<()>>>,
}

impl Region {
    pub fn covers(&self, start: usize, len: usize) -> bool {
        self.range.start <= start && start.saturating_add(len) <= self.range.end
    }

    pub fn enable(&self) {
        let origin = if self.domain.profile().has(FI_MR_VIRT_ADDR) { self.range.start } else { 0 };
        if self.access & FI_REMOTE_READ != 0 {
            self.domain.readable.insert(self.key, self.range.clone(), origin);
        }
    }

    pub fn check_mapped(&self) {
        // SAFETY: neither call changes anything; the second fails on a page that is not mapped.
        let mapped = unsafe {
            let first = self.range.start & !(libc::sysconf(libc::_SC_PAGESIZE) as usize - 1);
            libc::msync(first as *mut c_void, self.range.end - first, libc::MS_ASYNC) == 0
        };
        rule!(10, mapped, "memory was unmapped while its region was open");
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if !self.domain.profile().pins() {
            self.check_mapped();
        }
        REGIONS.count_down();
        self.domain.readable.remove(self.key);
        self.domain.regions.borrow_mut().remove(&self.key);
    }
}

/// An address vector.
pub struct AddressVector {
    pub domain: Rc<Domain>,
    pub names: RefCell<Vec<Name>>,
}

/// libfabric's part `F` of an object, which begins with a `fid`, and then ours.
#[repr(C)]
pub struct Handle<F, S> {
    pub public: F,
    pub state: Rc<S>,
}

impl<F, S> Handle<F, S> {
    /// # Safety
    /// `out` must be writable.
    pub unsafe fn open(out: *mut *mut F, public: F, state: Rc<S>) -> c_int {
        // SAFETY: the caller's promise.
        unsafe { *out = Box::into_raw(Box::new(Self { public, state })).cast() };
        0
    }

    /// # Safety
    /// `handle` must come from [`open`](Self::open), and stay open for `'a`.
    pub unsafe fn state<'a, Any>(handle: *mut Any) -> &'a Rc<S> {
        // SAFETY: the caller's promise.
        unsafe { &(*handle.cast::<Self>()).state }
    }

    /// # Safety
    /// `handle` must come from [`open`](Self::open), and is not used again.
    pub unsafe extern "C" fn close(handle: *mut fid) -> c_int {
        // SAFETY: the caller's promise.
        let handle = unsafe { Box::from_raw(handle.cast::<Self>()) };
        let kind = std::any::type_name::<F>().rsplit("::").next().unwrap_or_default();
        rule!(30, Rc::strong_count(&handle.state) == 1, "a {kind} was closed while in use");
        0
    }
}
