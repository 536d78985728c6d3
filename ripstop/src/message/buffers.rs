//! Memory that has been lent to messages. Making one is unsafe, and using it is not.

use std::ops::Range;

use ripstop_fabric::{Claimed, Envelope, Fabric, Mode, Pattern, Transfer};

use crate::buffer::{Buffer, Stream};

pub(crate) struct SendBuffer {
    stream: Stream,
    len: usize,
}

pub(crate) struct ReceiveBuffer {
    stream: Stream,
    len: usize,
}

impl SendBuffer {
    /// # Safety
    /// `buffer` is readable and unchanged whenever the result is used, and until each transfer
    /// started from it has ended.
    #[inline]
    pub(crate) unsafe fn new(buffer: Buffer<'_>) -> Self {
        Self { stream: buffer.stream(), len: buffer.bytes() }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        // SAFETY: both hold `len` bytes, and the stream is readable by the contract of `new`.
        unsafe { self.stream.pack(0, bytes.as_mut_ptr(), self.len) };
        bytes
    }

    /// Sends it if that can be finished right now.
    #[inline]
    pub(super) fn try_send(&self, fabric: &mut Fabric, peer: usize, envelope: &Envelope) -> bool {
        let Some(address) = self.stream.contiguous() else { return false };
        // SAFETY: the bytes are readable by the contract of `new`.
        unsafe { fabric.try_send(peer, envelope, address, self.len) }
    }

    #[inline]
    pub(super) fn send(
        &self,
        fabric: &mut Fabric,
        peer: usize,
        envelope: &Envelope,
        mode: Mode,
    ) -> Transfer {
        // SAFETY: the bytes are lent to the transfer by the contract of `new`.
        unsafe { fabric.send(peer, envelope, self.stream.span(0, self.len), mode) }
    }

    /// Sends some of its bytes. `None` if they have gone already.
    pub(super) fn send_part(
        &self,
        fabric: &mut Fabric,
        peer: usize,
        envelope: &Envelope,
        bytes: Range<usize>,
    ) -> Option<Transfer> {
        assert!(bytes.end <= self.len);
        let (start, len) = (bytes.start, bytes.len());
        // SAFETY: the bytes lie in the buffer, and are lent by the contract of `new`.
        unsafe {
            if self
                .stream
                .run(start, len)
                .is_some_and(|at| fabric.try_send(peer, envelope, at, len))
            {
                return None;
            }
            Some(fabric.send(peer, envelope, self.stream.span(start, len), Mode::Standard))
        }
    }
}

impl ReceiveBuffer {
    /// # Safety
    /// `buffer` is writable, and nothing else uses it, while a transfer into the result goes on.
    #[inline]
    pub(crate) unsafe fn new(buffer: Buffer<'_>) -> Self {
        Self { stream: buffer.stream(), len: buffer.bytes() }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn receive(&self, fabric: &mut Fabric, pattern: &Pattern) -> Transfer {
        // SAFETY: the bytes are lent to the transfer by the contract of `new`.
        unsafe { fabric.receive(pattern, self.stream.span(0, self.len)) }
    }

    /// Receives into some of its bytes. What lies beyond its end is dropped.
    pub(super) fn receive_part(
        &self,
        fabric: &mut Fabric,
        pattern: &Pattern,
        bytes: Range<usize>,
    ) -> Transfer {
        let bytes = bytes.start.min(self.len)..bytes.end.min(self.len);
        // SAFETY: the bytes lie in the buffer, and are lent by the contract of `new`.
        unsafe { fabric.receive(pattern, self.stream.span(bytes.start, bytes.len())) }
    }

    pub(super) fn receive_claimed(&self, fabric: &mut Fabric, message: Claimed) -> Transfer {
        // SAFETY: the bytes are lent to the transfer by the contract of `new`.
        unsafe { fabric.receive_claimed(message, self.stream.span(0, self.len)) }
    }
}
