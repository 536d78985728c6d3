//! Memory that is registered with a provider.

use std::ffi::c_void;
use std::ptr;

use crate::Error;
use crate::network::domain::{Domain, Object, call};
use crate::network::sys::{FI_REMOTE_WRITE, FI_WRITE, fid_mr};

/// A registration, which lasts for one operation. Providers cache them, and watch for memory being
/// unmapped, so none outlives the pages that it was made for.
pub(super) struct Region {
    /// Closes before `copy` is freed.
    region: Object<fid_mr>,
    copy: Option<Box<[u8]>>,
}

impl Region {
    /// Registers `bytes` for peers to write. `key` is used if the provider makes none of its own.
    ///
    /// # Safety
    /// `bytes` must stay mapped until the region is dropped.
    pub unsafe fn target(domain: &Domain, bytes: *mut [u8], key: u64) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        unsafe { register(domain, bytes, FI_REMOTE_WRITE, key) }
            .map(|region| Self { region, copy: None })
    }

    /// Registers `bytes` to be written to a peer, or else a copy of them, as efa cannot register
    /// read-only memory. Left to do this itself, efa would answer any failure with "try again".
    ///
    /// # Safety
    /// `bytes` must be readable, and stay mapped until the region is dropped.
    pub unsafe fn source(domain: &Domain, bytes: *const [u8], key: u64) -> Result<Self, Error> {
        // SAFETY: the caller's promise; and the copy lives as long as its region.
        unsafe {
            if let Ok(region) = register(domain, bytes, FI_WRITE, key) {
                return Ok(Self { region, copy: None });
            }
            let copy = Box::<[u8]>::from(&*bytes);
            let region = register(domain, ptr::from_ref(&*copy), FI_WRITE, key)?;
            Ok(Self { region, copy: Some(copy) })
        }
    }

    /// Where the registered bytes are, if they are a copy.
    pub fn copy(&self) -> Option<*const u8> {
        self.copy.as_deref().map(<[u8]>::as_ptr)
    }

    /// What a peer names the region by.
    pub fn key(&self) -> u64 {
        // SAFETY: the region is open.
        unsafe { (*self.region.raw()).key }
    }

    /// What the provider names the region by.
    pub fn descriptor(&self) -> *mut c_void {
        // SAFETY: the region is open.
        unsafe { (*self.region.raw()).mem_desc }
    }
}

/// # Safety
/// `bytes` must stay mapped until the result is dropped.
unsafe fn register(
    domain: &Domain,
    bytes: *const [u8],
    access: u64,
    key: u64,
) -> Result<Object<fid_mr>, Error> {
    let (start, len, key) = (bytes.cast(), bytes.len(), key & domain.offer().limits.key_mask);
    // SAFETY: the caller's promise.
    unsafe {
        Object::open(domain.offer(), "registering a buffer", |out| {
            call!(domain, mr.reg(start, len, access, 0, key, 0, out, ptr::null_mut()))
        })
    }
}
