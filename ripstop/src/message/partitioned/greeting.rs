//! The message in which a partitioned send, as it first starts, tells its receive how it is cut.

use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard};

use ripstop_fabric::{Scattered, Span, Transfer};

use super::cut::Cut;
use super::wire::Wire;
use crate::Result;
use crate::threads::lock;

/// It owns its bytes, since its transfer may outlast its request.
#[derive(Default)]
pub(super) struct Greeting(Mutex<Cut>);

impl Greeting {
    pub(super) fn send(wire: &mut Wire, cut: Cut) -> Result<()> {
        let (envelope, span) =
            (wire.envelope(cut.greeting(), 0)?, Arc::new(Self(cut.into())).span());
        // SAFETY: the span owns its bytes.
        unsafe { wire.send_detached(&envelope, span) };
        Ok(())
    }

    /// The greeting holds the sender's cut once the transfer is done.
    pub(super) fn receive(wire: &mut Wire, tag: u64) -> Result<(Arc<Self>, Transfer)> {
        let (greeting, pattern) = (Arc::<Self>::default(), wire.pattern(tag)?);
        // SAFETY: the span owns its bytes.
        Ok((greeting.clone(), unsafe { wire.fabric.receive(&pattern, greeting.span()) }))
    }

    pub(super) fn cut(&self) -> MutexGuard<'_, Cut> {
        lock(&self.0)
    }

    fn span(self: Arc<Self>) -> Span {
        Span::Scattered { data: self, offset: 0, len: size_of::<Cut>() }
    }
}

impl Scattered for Greeting {
    unsafe fn pack(&self, offset: usize, to: *mut u8, len: usize) {
        let cut = self.cut();
        // SAFETY: the fabric gives room for `len` bytes.
        unsafe { ptr::copy(bytemuck::bytes_of(&*cut)[offset..][..len].as_ptr(), to, len) };
    }

    unsafe fn unpack(&self, offset: usize, from: *const u8, len: usize) {
        let mut cut = self.cut();
        let to = &mut bytemuck::bytes_of_mut(&mut *cut)[offset..][..len];
        // SAFETY: the fabric gives `len` bytes.
        unsafe { ptr::copy(from, to.as_mut_ptr(), len) };
    }
}
