//! The buffers and contexts that operations borrow.

use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;

use crate::objects::{Domain, Region};
use crate::rule::rule;
use crate::sys::{FI_READ, FI_RECV, fi_context2};

const POISON: u8 = 0xdb;

/// Whether the device could lock the page at `address`. efa's always asks to write to it.
pub fn can_register(domain: &Domain, address: usize) -> bool {
    let word = address & !3;
    let add_zero = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0);
    // SAFETY: the kernel adds zero to the word atomically, or says that it is not writable.
    let writable = || unsafe {
        libc::syscall(
            libc::SYS_futex,
            word,
            libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG,
            0,
            0,
            word,
            add_zero,
        ) >= 0
    };
    !domain.profile().is_efa() || writable()
}

/// The arguments that all operations have.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub bytes: *mut [u8],
    pub descriptor: *mut c_void,
    pub context: *mut c_void,
}

/// A buffer and a context that are the provider's until the operation's completion is read.
pub struct Posted {
    bytes: *mut [u8],
    pub context: *mut c_void,
    /// What the buffer must still hold.
    expected: Vec<u8>,
    _region: Option<Rc<Region>>,
}

impl Posted {
    /// # Safety
    /// The buffer and the context must be valid for as long as the result is used.
    pub unsafe fn new(domain: &Domain, buffer: Buffer, access: u64) -> Self {
        let Buffer { bytes, descriptor, context } = buffer;
        rule!(12, !context.is_null(), "an operation has no context");
        rule!(5, !(domain.needs_descriptors && descriptor.is_null()), "a buffer has no descriptor");
        let region = (!descriptor.is_null()).then(|| {
            // A descriptor is its region's key.
            let region = domain.regions.borrow().get(&(descriptor.addr() as u64)).cloned();
            let region = region.and_then(|region| region.upgrade());
            let region = region.filter(|region| region.covers(bytes.addr(), bytes.len()));
            rule!(6, region.is_some(), "a descriptor is of no open region around its buffer");
            let region = region.unwrap();
            rule!(7, region.access & access != 0, "a region is used without that access");
            region
        });
        // SAFETY: the caller's promise.
        unsafe {
            context.cast::<u8>().write_bytes(POISON, size_of::<fi_context2>());
            if access & (FI_RECV | FI_READ) != 0 {
                bytes.cast::<u8>().write_bytes(POISON, bytes.len());
            }
            Self { bytes, context, expected: contents(bytes).to_vec(), _region: region }
        }
    }

    /// The buffer as it is now, which must be as it was posted.
    pub fn read(&self) -> &[u8] {
        // SAFETY: the promise made to `new`.
        let (bytes, context) = unsafe {
            (contents(self.bytes), &*self.context.cast::<[u8; size_of::<fi_context2>()]>())
        };
        rule!(12, context.iter().all(|&byte| byte == POISON), "a context changed while posted");
        rule!(11, bytes == self.expected, "a buffer changed while posted");
        bytes
    }

    /// Ends the operation, leaving `message` in the buffer.
    pub fn complete(self, message: &[u8]) -> *mut c_void {
        assert!(message.len() <= self.read().len());
        // SAFETY: the promise made to `new`; and only receives and reads are given a message.
        unsafe { ptr::copy_nonoverlapping(message.as_ptr(), self.bytes.cast(), message.len()) };
        self.context
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }
}

/// # Safety
/// `bytes` must be empty or readable.
pub unsafe fn contents<'a>(bytes: *const [u8]) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if bytes.is_empty() { &[] } else { unsafe { &*bytes } }
}
