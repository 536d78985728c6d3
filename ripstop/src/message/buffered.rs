//! Sends that work on a copy of the caller's data.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ripstop_fabric::{Envelope, Fabric, Mode, Scattered, Span, Transfer};

use super::buffers::SendBuffer;
use crate::request::Pending;
use crate::{Error, ErrorKind, Result};

/// How many bytes buffered sends may hold, and how many they do.
#[derive(Default)]
pub(crate) struct Allowance {
    limit: AtomicUsize,
    /// It publishes nothing, and the lock orders its fall with the waits for that.
    used: Arc<AtomicUsize>,
}

impl Allowance {
    pub(crate) fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
    }

    /// Ends when no buffered send holds any data.
    pub(crate) fn flush(&self) -> Pending {
        Pending::Flush(self.used.clone())
    }

    /// A copy of `data` that counts against the limit for as long as it lives.
    pub(super) fn copy(&self, data: &SendBuffer) -> Result<Copy> {
        let (limit, len) = (self.limit.load(Relaxed), data.len());
        let take = |used: usize| (len <= limit.saturating_sub(used)).then(|| used + len);
        self.used.fetch_update(Relaxed, Relaxed, take).map_err(|used| {
            let free = limit.saturating_sub(used);
            let message = format!(
                "a buffered send needs {len} bytes, but {free} of the {limit} attached are free"
            );
            Error::new(ErrorKind::Buffer, message)
        })?;
        Ok(Copy { bytes: data.to_vec(), account: Some(self.used.clone()) })
    }
}

/// Packed data, counted in an account for as long as it lives.
pub(super) struct Copy {
    bytes: Vec<u8>,
    account: Option<Arc<AtomicUsize>>,
}

impl Copy {
    pub(super) fn new(data: &SendBuffer) -> Self {
        Self { bytes: data.to_vec(), account: None }
    }

    pub(super) fn send(self, fabric: &mut Fabric, peer: usize, envelope: &Envelope) -> Transfer {
        let span = Span::Scattered { len: self.bytes.len(), data: Arc::new(self), offset: 0 };
        // SAFETY: the span owns its bytes.
        unsafe { fabric.send(peer, envelope, span, Mode::Standard) }
    }
}

impl Scattered for Copy {
    unsafe fn pack(&self, offset: usize, to: *mut u8, len: usize) {
        // SAFETY: the fabric gives room for `len` bytes.
        unsafe { ptr::copy_nonoverlapping(self.bytes[offset..][..len].as_ptr(), to, len) };
    }

    unsafe fn unpack(&self, _: usize, _: *const u8, _: usize) {
        unreachable!("a copy is only ever sent");
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        if let Some(account) = &self.account {
            account.fetch_sub(self.bytes.len(), Relaxed);
        }
    }
}
