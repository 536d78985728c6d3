//! Telling the user of a proven mistake, once, and failing the calls that it concerns.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ripstop_launch::Job;
use serde::{Deserialize, Serialize};

use super::need::Until;
use super::ranks::Ranks;
use super::{Need, Notice};
use crate::engine::{Engine, State};
use crate::{Error, ErrorKind};

/// The key and text of the latest verdicts. [`Engine::abort`] has no engine to find them in.
static HEARD: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());

/// How many verdicts a rank keeps.
const KEPT: usize = 64;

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
pub(crate) struct Verdict {
    key: String,
    text: String,
    pub(super) subject: Subject,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Subject {
    Mismatch {
        communicator: u64,
    },
    /// With the serial of each stuck rank's first vigil, so that no later wait is failed for it.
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
        print(job, &self.key, &self.text);
    }

    pub(super) fn error(&self) -> Error {
        let mut heard = heard();
        if heard.len() == KEPT {
            heard.remove(0);
        }
        heard.push((self.key.clone(), self.text.clone()));
        let kind = match self.subject {
            Subject::Mismatch { .. } => ErrorKind::Mismatch,
            Subject::Deadlock { .. } => ErrorKind::Deadlock,
        };
        Error::new(kind, &self.text)
    }
}

impl Engine {
    pub(super) fn pronounce(
        &self,
        state: &mut State,
        finding: Finding,
        sites: &BTreeMap<usize, Option<String>>,
    ) {
        let verdict = finding.into_verdict(sites);
        verdict.print(self.job());
        state.notify(self.other_ranks(), &Notice::Verdict(verdict.clone()));
        self.enforce(state, verdict);
    }

    pub(super) fn enforce(&self, state: &mut State, verdict: Verdict) {
        state.watch.inquiry.take_verdict(&verdict.key);
        match &verdict.subject {
            &Subject::Mismatch { communicator } => {
                let mut seats = state.seats.iter_mut().map(|(_, seat)| seat);
                if let Some(seat) = seats.find(|seat| seat.ledger.identity == communicator) {
                    seat.break_with(&verdict.error());
                }
                if state.watch.mismatches.len() == KEPT {
                    state.watch.mismatches.remove(0);
                }
                state.watch.mismatches.push(verdict);
            }
            Subject::Deadlock { stuck, serials } => {
                let mine = stuck.iter().zip(serials).find(|(rank, _)| *rank == self.job_rank());
                let first_vigil = state.watch.vigils.first().map(|vigil| vigil.serial);
                if mine.is_some_and(|(_, &serial)| first_vigil == Some(serial)) {
                    state.break_deadlock(stuck, &verdict.error());
                }
            }
        }
    }
}

impl State {
    /// Fails all that depends on the stuck ranks, not only what is being waited for: a wait for
    /// many requests would otherwise meet the same deadlock once for each.
    fn break_deadlock(&mut self, stuck: &Ranks, error: &Error) {
        let all_stuck = |ranks: &Ranks| ranks.iter().all(|rank| stuck.contains(rank));
        for task in Vec::from_iter(self.tasks.running()) {
            if let Until::Collective { each, any, .. } = self.until_task(task)
                && (all_stuck(&any) || each.iter().any(|rank| stuck.contains(rank)))
            {
                self.fail_task(task, error);
            }
        }
        for (transfer, awaited) in self.fabric.unmatched() {
            if all_stuck(&self.counterparts(&awaited)) {
                self.give_up(transfer, error);
            }
        }
        for vigil in &mut self.watch.vigils {
            // These have no request that could carry the error.
            if matches!(vigil.need, Need::Probe(_) | Need::Flush) {
                vigil.doom = Some(error.clone());
            }
        }
    }
}

/// The last words of a rank, less any verdict that they quote, which is printed once by itself.
pub(crate) fn without_verdict(job: &Job, message: &str) -> String {
    let heard = heard();
    let Some((key, text)) = heard.iter().rfind(|(_, text)| message.contains(text)) else {
        return message.into();
    };
    // The job may end before the inquirer's own report has got through.
    print(job, key, text);
    message.replace(text, "ending the job because of the error above")
}

fn print(job: &Job, key: &str, text: &str) {
    job.report(key, &format!("ripstop: {text}"));
}

fn heard() -> MutexGuard<'static, Vec<(String, String)>> {
    HEARD.lock().unwrap_or_else(PoisonError::into_inner)
}
