//! What authenticates a connection.

use serde::{Deserialize, Serialize};

/// A secret that only a job's own processes know.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Key(pub(super) [u8; 16]);

impl Key {
    pub(crate) fn random() -> std::io::Result<Self> {
        crate::linux::random_bytes().map(Self)
    }
}

impl PartialEq for Key {
    /// Compares in one step, so that its time does not tell how much of a guess was right.
    fn eq(&self, other: &Self) -> bool {
        u128::from_ne_bytes(self.0) ^ u128::from_ne_bytes(other.0) == 0
    }
}
