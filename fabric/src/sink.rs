//! Where the transports deliver what arrives.

use crate::Error;
use crate::wire::{Flaw, Frame};

/// Whatever consumes what the transports deliver.
pub(crate) trait Sink {
    fn packet(&mut self, peer: usize, frame: Frame, payload: &[u8]) -> Flow;
    fn malformed(&mut self, peer: usize, what: Flaw);
    fn pulled(&mut self, token: u64, is_whole: bool);
    fn unreachable(&mut self, peer: usize, error: Error);
}

/// Whether a sink wants a peer's next packet now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Continue,
    /// If the packet can stay where it is, its receive may be posted before the next poll.
    Pause,
}
