//! Why a job ends, and how much time that leaves its processes.

use std::time::Duration;

use crate::wire::Grace;

/// After a failure, the time from SIGTERM to SIGKILL.
const AFTER_FAILURE: Duration = Duration::from_millis(250);
/// The time for any other reason, which also lets a finished job's background processes finish.
const USUAL: Duration = Duration::from_millis(700);
/// The time to write a checkpoint, which is what Slurm gives by default.
const FOR_CHECKPOINT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// All ranks have ended.
    Completion,
    Failure,
    /// Ctrl-C. Python catches it whatever the program, and never acts on it inside an MPI call.
    Interrupt,
    /// SIGTERM, SIGHUP or the time limit.
    Request,
}

impl Ending {
    /// The user may have `chosen` the time for processes that handle the signal.
    pub(super) fn grace(self, chosen: Option<Duration>) -> Grace {
        let (usual, for_handlers) = match self {
            Self::Completion => return Grace { usual: USUAL, for_handlers: USUAL },
            Self::Failure => (AFTER_FAILURE, AFTER_FAILURE),
            Self::Interrupt => (USUAL, USUAL),
            Self::Request => (USUAL, FOR_CHECKPOINT),
        };
        let for_handlers = chosen.unwrap_or(for_handlers);
        Grace { usual: usual.min(for_handlers), for_handlers }
    }
}
