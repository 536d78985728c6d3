//! What a rank hears from the launcher without having asked.

use serde::{Deserialize, Serialize};

/// News from the launcher.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// A rank has died, and the job [survives](crate::Job::survives).
    Failed {
        /// Its rank in the job.
        rank: usize,
        /// What became of it, worded to follow "rank 3": "was killed by SIGSEGV".
        cause: String,
    },
    /// The user has sent the launcher SIGUSR1 or SIGQUIT, to see what each rank is doing.
    ShowCalls,
    /// What a rank has [relayed](crate::Job::relay) to this one.
    Relayed {
        /// Its rank in the job.
        from: usize,
        /// What it sent.
        bytes: Vec<u8>,
    },
}
