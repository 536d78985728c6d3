//! Why an agent cannot run its part of the job.

use crate::error::Error;

/// The reason, and the status with which the job ends.
pub(super) struct Refusal {
    pub(super) status: u8,
    pub(super) reason: String,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { status: 1, reason: error.to_string() }
    }
}
