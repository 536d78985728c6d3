//! How the parts above progress hear of what is rare.

use super::notice::Incoming;
use super::scheduler::Origin;
use super::state::Progress;
use crate::Error;

/// Each method is called with the lock held, by whichever thread is making progress.
#[expect(unused_variables, reason = "a listener ignores what it does not override")]
pub(crate) trait Listener: Sync {
    /// A notice has come, perhaps for another listener.
    fn on_notice(&self, progress: &mut Progress, notice: &Incoming) {}

    /// A job rank has died. Calls that need it fail with `error`.
    fn on_death(&self, progress: &mut Progress, rank: usize, error: &Error) {}

    /// A task has ended with an error.
    fn on_task_failure(&self, progress: &mut Progress, origin: Origin, error: &Error) {}

    /// Called ten times a second while a thread waits or polls, and after any notices.
    fn on_tick(&self, progress: &mut Progress) {}

    /// What this rank is doing, worded to follow "rank 3", for a user who has asked.
    fn describe_calls(&self, progress: &Progress) -> Option<String> {
        None
    }

    /// Whether it will fail the tasks that have met a mismatch, once it knows the cause.
    fn explains_mismatches(&self) -> bool {
        false
    }
}
