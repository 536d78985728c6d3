//! What the ranks say to each other in an inquiry.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::account::{Account, Question};
use super::verdict::Verdict;
use crate::process::Process;
use crate::progress::{Notice, Progress};

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// What are you doing?
    Question(Question),
    Answer {
        round: u64,
        account: Account,
    },
    /// Where in the program are the witnesses? A verdict follows within the limit.
    Locate {
        witnesses: Vec<usize>,
        limit: Duration,
    },
    Site(Option<String>),
    Verdict(Verdict),
    /// The user has been told of the present long waits.
    Noted {
        seconds: u64,
    },
}

impl Notice for Message {
    const PROTOCOL: u8 = b'd';
}

impl Message {
    pub(super) fn send_to_others(&self, progress: &mut Progress, process: &Process) {
        let others = (0..process.job_size()).filter(|&rank| rank != process.rank());
        self.send(process, &mut progress.fabric, others);
    }
}
