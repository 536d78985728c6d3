//! What an operation tells its caller.

use ripstop_fabric::Delivery;

/// What a receive or probe found. For other operations only `cancelled` has a meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The sender's rank and the tag; `None` if there was no message.
    pub envelope: Option<(usize, u32)>,
    /// Whether this was a receive from [`Source::Nobody`](crate::raw::Source::Nobody).
    pub from_nobody: bool,
    /// Whether the operation was cancelled.
    pub cancelled: bool,
    /// How many bytes the message has, or how many were stored if it was truncated.
    pub bytes: usize,
}

impl Status {
    pub(crate) const NOBODY: Self =
        Self { envelope: None, from_nobody: true, cancelled: false, bytes: 0 };

    #[inline]
    pub(crate) fn of(delivery: &Delivery) -> Self {
        let envelope = Some((delivery.source as usize, delivery.tag as u32));
        Self { envelope, bytes: delivery.len, ..Self::default() }
    }
}
