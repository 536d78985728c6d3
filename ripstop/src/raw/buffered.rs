//! Sends that work on a copy of the caller's data.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ripstop_fabric::{Envelope, Mode, Scattered, Span};

use super::{Engine, Pending, Request, Stream};
use crate::Result;
use crate::engine::State;
use crate::error::ensure;
use crate::watch::Need;

/// How many bytes buffered sends may hold, and how many they do.
#[derive(Default)]
pub(crate) struct Allowance {
    limit: usize,
    /// Changed only under the engine's lock, where the fabric drops a finished copy.
    used: Arc<AtomicUsize>,
}

impl Engine {
    /// Lets [buffered sends](super::SendMode::Buffered) hold up to `bytes` of data between them.
    pub fn allow_buffered(&self, bytes: usize) {
        self.lock().buffered.limit = bytes;
    }

    /// Waits until no buffered send holds any data.
    pub fn flush_buffered(&self) -> Result<()> {
        self.wait(|| Need::Flush, |state| state.buffered.is_unused().then_some(()))
    }

    /// A request that completes when no buffered send holds any data.
    pub fn start_flush(&'static self) -> Request {
        Request::new(self, Pending::Flush)
    }
}

impl Allowance {
    pub(crate) fn is_unused(&self) -> bool {
        self.used.load(Relaxed) == 0
    }
}

impl State {
    /// # Safety
    /// `data` holds `len` bytes.
    pub(super) unsafe fn send_buffered(
        &mut self,
        peer: usize,
        envelope: &Envelope,
        data: &Stream,
        len: usize,
    ) -> Result<()> {
        // Earlier copies may only be waiting to be noticed as sent.
        self.fabric.progress()?;
        let Allowance { limit, used } = &self.buffered;
        let free = limit.saturating_sub(used.load(Relaxed));
        ensure!(
            len <= free,
            Buffer,
            "a buffered send needs {len} bytes, but {free} of the {limit} attached are free"
        );
        // SAFETY: the caller vouches for `data`, and the span owns its copy.
        let transfer = unsafe {
            let copy = copy(data, len, Some(used.clone()));
            self.fabric.send(peer, envelope, copy, Mode::Standard)
        };
        self.fabric.detach(transfer);
        Ok(())
    }
}

/// A span that owns a packed copy of `data`, counted in `account` for as long as it lives.
///
/// # Safety
/// `data` holds `len` bytes.
pub(super) unsafe fn copy(data: &Stream, len: usize, account: Option<Arc<AtomicUsize>>) -> Span {
    let mut bytes = vec![0; len];
    // SAFETY: both hold `len` bytes.
    unsafe { data.pack(0, bytes.as_mut_ptr(), len) };
    if let Some(account) = &account {
        account.fetch_add(len, Relaxed);
    }
    Span::Scattered { data: Arc::new(Copy { bytes, account }), offset: 0, len }
}

struct Copy {
    bytes: Vec<u8>,
    account: Option<Arc<AtomicUsize>>,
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
