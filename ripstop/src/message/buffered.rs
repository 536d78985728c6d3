//! Sends that work on a copy of the caller's data.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ripstop_fabric::{Envelope, Fabric, Mode, Scattered, Span, Transfer};

use super::buffers::SendBuffer;
use crate::Result;
use crate::error::ensure;
use crate::request::Pending;

/// How many bytes buffered sends may hold, and how many they do.
#[derive(Default)]
pub(crate) struct Allowance {
    limit: AtomicUsize,
    /// Changed only under the lock, where the fabric drops a finished copy.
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

    pub(super) fn send(
        &self,
        fabric: &mut Fabric,
        peer: usize,
        envelope: &Envelope,
        data: &SendBuffer,
    ) -> Result<()> {
        // Earlier copies may only be waiting to be noticed as sent.
        fabric.progress()?;
        let (limit, len) = (self.limit.load(Relaxed), data.len());
        let free = limit.saturating_sub(self.used.load(Relaxed));
        ensure!(
            len <= free,
            Buffer,
            "a buffered send needs {len} bytes, but {free} of the {limit} attached are free"
        );
        self.used.fetch_add(len, Relaxed);
        let copy = Copy { bytes: data.to_vec(), account: Some(self.used.clone()) };
        let transfer = copy.send(fabric, peer, envelope);
        fabric.detach(transfer);
        Ok(())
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
