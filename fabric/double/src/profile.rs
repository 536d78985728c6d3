//! The providers that are imitated, and their limits.

pub const INJECT_BYTES: usize = 64;
pub const MESSAGE_BYTES: usize = 128 << 10;
/// Of sends, and of receives.
pub const QUEUE_DEPTH: usize = 64;

/// The provider being imitated.
#[derive(Clone, Copy, PartialEq)]
pub enum Profile {
    Efa,
    Verbs,
}

impl Profile {
    pub fn name_bytes(self) -> usize {
        match self {
            Self::Efa => 32,
            Self::Verbs => 16,
        }
    }
}
