//! A proven mistake, as the user is told of it: once.

use std::collections::BTreeMap;

use ripstop_launch::Job;
use serde::{Deserialize, Serialize};

use super::ranks::Ranks;
use crate::{Error, ErrorKind};

/// A proven mistake, still without source lines.
pub(super) struct Finding {
    /// The same whichever rank finds it, so that it is printed once.
    pub(super) key: String,
    pub(super) text: String,
    /// One rank for each call that the text tells of.
    pub(super) witnesses: Vec<usize>,
    pub(super) subject: Subject,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub(super) key: String,
    pub(super) text: String,
    pub(super) subject: Subject,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Subject {
    Mismatch {
        communicator: u64,
    },
    /// A rank has finalized without joining a collective.
    Skipped {
        communicator: u64,
        by: usize,
    },
    /// With the serial of each stuck rank's first long wait, so that no later wait is failed for it.
    Deadlock {
        stuck: Ranks,
        serials: Vec<u64>,
    },
}

impl Finding {
    pub(super) fn into_verdict(self, sites: &BTreeMap<usize, Option<String>>) -> Verdict {
        let Self { key, mut text, witnesses, subject } = self;
        for rank in witnesses {
            if let Some(Some(site)) = sites.get(&rank) {
                text += &format!("\n  rank {rank} is {site}");
            }
        }
        Verdict { key, text, subject }
    }
}

impl Verdict {
    pub(super) fn print(&self, job: &Job) {
        job.report(&self.key, &format!("ripstop: {}", self.text));
    }

    /// What a job that this ends says last, after the text has been printed.
    pub(super) fn last_words(&self) -> String {
        let words = "ending the job because of the error above";
        match self.subject {
            Subject::Skipped { by, .. } => format!("{words}: rank {by} finalized too early"),
            _ => words.into(),
        }
    }

    pub(super) fn error(&self) -> Error {
        let kind = match self.subject {
            Subject::Mismatch { .. } => ErrorKind::Mismatch,
            Subject::Skipped { .. } | Subject::Deadlock { .. } => ErrorKind::Deadlock,
        };
        Error::new(kind, &self.text)
    }
}
