//! A wait whose end only a part above progress can tell.

use super::state::Progress;
use crate::Error;

/// Each method is called with the lock held.
pub(crate) trait Condition: Send + Sync {
    /// Whether the wait is over, for better or worse.
    fn is_settled(&self, progress: &Progress) -> bool;

    /// Why it is not, for those who ask.
    fn obstacle(&self, progress: &Progress) -> Obstacle;

    /// Settles it with `error`.
    fn give_up(&self, progress: &mut Progress, error: &Error);
}

/// What a [`Condition`] is waiting for.
pub(crate) struct Obstacle {
    /// The name of the call that waits, and the identity of the communicator that it is on.
    pub(crate) call: &'static str,
    pub(crate) communicator: u64,
    /// What follows those in a sentence.
    pub(crate) detail: String,
    /// The job ranks of which one must make another call; none if no call is known to be missing.
    pub(crate) callers: Vec<usize>,
    /// The job rank that must be inside ripstop, and that has said who the callers are.
    pub(crate) server: Option<usize>,
}
