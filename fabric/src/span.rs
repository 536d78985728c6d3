//! User memory that a transfer reads or writes.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

use crate::copy::{Extent, Stores, copy};

/// Between two scattered spans, so much is packed at a time. It stays in the first-level cache.
const BOUNCE_BYTES: usize = 8 << 10;

/// Data that is not one run of bytes, seen as its packed stream.
pub trait Scattered: Send + Sync {
    /// Copies bytes `offset..offset + len` of the stream to `to`. Any byte offset may be asked for.
    ///
    /// # Safety
    /// The range lies in the stream, the data is readable, and `to` has room for `len` bytes.
    unsafe fn pack(&self, offset: usize, to: *mut u8, len: usize);

    /// Overwrites bytes `offset..offset + len` of the stream from `from`.
    ///
    /// # Safety
    /// The range lies in the stream, the data is writable, and `from` holds `len` bytes.
    unsafe fn unpack(&self, offset: usize, from: *const u8, len: usize);
}

/// The bytes that a send reads or a receive writes.
#[derive(Clone)]
pub enum Span {
    /// One run of bytes.
    Contiguous {
        /// Its start, which may be null if it is empty.
        address: *mut u8,
        /// Its length in bytes.
        len: usize,
    },
    /// Part of a packed stream.
    Scattered {
        /// The stream.
        data: Arc<dyn Scattered>,
        /// Where the part starts in it.
        offset: usize,
        /// Its length in bytes.
        len: usize,
    },
}

// SAFETY: a span only names memory; whoever starts a transfer vouches for it on any thread.
unsafe impl Send for Span {}

impl Span {
    /// A span of no bytes.
    pub const EMPTY: Span = Span::Contiguous { address: ptr::null_mut(), len: 0 };

    /// Its length in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        match *self {
            Span::Contiguous { len, .. } | Span::Scattered { len, .. } => len,
        }
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its start, if it is one run of bytes.
    pub(crate) fn address(&self) -> Option<*mut u8> {
        match *self {
            Span::Contiguous { address, .. } => Some(address),
            Span::Scattered { .. } => None,
        }
    }

    /// The extent of its first `len` bytes.
    #[inline]
    pub(crate) fn extent(&self, len: usize) -> Extent {
        Extent::like(self.address().unwrap_or_default(), len)
    }

    /// Fills `to` with the bytes from `at` on.
    ///
    /// # Safety
    /// The span is readable, and holds `at + to.len()` bytes.
    #[inline]
    pub(crate) unsafe fn load(&self, at: usize, to: &mut [u8], stores: Stores) {
        if to.is_empty() {
            return;
        }
        // SAFETY: the caller vouches for the range, and `to` is borrowed exclusively.
        unsafe {
            match self {
                Span::Contiguous { address, .. } => {
                    copy(address.add(at), to.as_mut_ptr(), to.len(), stores);
                }
                Span::Scattered { data, offset, .. } => {
                    data.pack(offset + at, to.as_mut_ptr(), to.len());
                }
            }
        }
    }

    /// Writes as much of `source` as fits.
    ///
    /// # Safety
    /// The span is writable and `source` is readable. Only contiguous ones may overlap.
    #[inline]
    pub(crate) unsafe fn fill_from(&self, source: &Span) {
        use Span::{Contiguous, Scattered};
        let len = self.len().min(source.len());
        // SAFETY: both hold `len` bytes, and the caller vouches for them.
        unsafe {
            match (self, source) {
                _ if len == 0 => {}
                // Some programs send a buffer to itself.
                (Contiguous { address: to, .. }, Contiguous { address, .. }) => {
                    to.copy_from(*address, len)
                }
                (Contiguous { address, .. }, Scattered { data, offset, .. }) => {
                    data.pack(*offset, *address, len)
                }
                (Scattered { data, offset, .. }, Contiguous { address, .. }) => {
                    data.unpack(*offset, *address, len)
                }
                (Scattered { data: to, offset: at, .. }, Scattered { data, offset, .. }) => {
                    repack((&**to, *at), (&**data, *offset), len)
                }
            }
        }
    }

    /// Writes as much of `bytes` as fits from `at` on.
    ///
    /// # Safety
    /// The span is writable, and does not overlap `bytes`.
    #[inline(always)]
    pub(crate) unsafe fn store(&self, at: usize, bytes: &[u8], stores: Stores) {
        let len = bytes.len().min(self.len().saturating_sub(at));
        if len == 0 {
            return;
        }
        // SAFETY: `at + len` is within the span, for which the caller vouches.
        unsafe {
            match self {
                Span::Contiguous { address, .. } => {
                    copy(bytes.as_ptr(), address.add(at), len, stores);
                }
                Span::Scattered { data, offset, .. } => {
                    data.unpack(offset + at, bytes.as_ptr(), len);
                }
            }
        }
    }
}

/// Copies `len` bytes between two streams, each from its offset.
///
/// # Safety
/// Both hold them, and they do not overlap.
#[inline(never)]
unsafe fn repack(
    (to, at): (&dyn Scattered, usize),
    (from, offset): (&dyn Scattered, usize),
    len: usize,
) {
    let mut bounce = MaybeUninit::<[u8; BOUNCE_BYTES]>::uninit();
    for done in (0..len).step_by(BOUNCE_BYTES) {
        let (room, piece) = (bounce.as_mut_ptr().cast(), BOUNCE_BYTES.min(len - done));
        // SAFETY: as the caller says, and packing fills what is unpacked.
        unsafe {
            from.pack(offset + done, room, piece);
            to.unpack(at + done, room, piece);
        }
    }
}
