//! What this rank's waits need: as other ranks are told it, and in words.

use std::cell::Ref;
use std::sync::atomic::Ordering::Relaxed;

use ripstop_fabric::{Awaited, Pattern};
use serde::{Deserialize, Serialize};

use super::ranks::Ranks;
use crate::communicator::{Record, Registry, Summary, Table};
use crate::process::Process;
use crate::progress::{Need, Obstacle, Partners, Progress, Report, TaskId};

/// How many of the requests in a wait for any are put into words.
const DESCRIBED: usize = 3;

/// All of the engine that diagnosis reads.
pub(super) struct View<'a> {
    pub(super) process: &'a Process,
    pub(super) progress: &'a Progress,
    pub(super) table: Ref<'a, Table>,
}

/// A [`Need`] in terms of other ranks.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Until {
    /// It may end whatever they do.
    Soon,
    /// No call is known to be missing, but it moves only while these are inside ripstop.
    Underway(Ranks),
    /// This rank will start nothing more.
    Finish,
    /// One of these makes another call.
    Call(Ranks),
    /// Likewise, by the word of a `server` that may have more to say.
    Reported {
        callers: Ranks,
        server: usize,
    },
    /// Its [`Partners`] make another call, or move in a collective on the same communicator.
    Collective {
        communicator: u64,
        each: Ranks,
        any: Ranks,
    },
    AnyOf(Vec<Until>),
    AllOf(Vec<Until>),
}

impl<'a> View<'a> {
    pub(super) fn new(registry: &'a Registry, progress: &'a Progress) -> Self {
        Self { process: &registry.worker.process, progress, table: registry.table(&progress.held) }
    }

    pub(super) fn until(&self, need: &Need) -> Until {
        let each = |needs: &[Need]| {
            let mut each: Vec<_> = needs.iter().map(|need| self.until(need)).collect();
            each.sort_unstable();
            each.dedup();
            each
        };
        match need {
            Need::Transfer(transfer) => match self.progress.fabric.awaited(*transfer) {
                Some(awaited) => Until::Call(self.counterparts(&awaited)),
                None => Until::Underway(Ranks::from_iter(self.progress.fabric.peer_of(*transfer))),
            },
            Need::Task(task) => self.until_task(*task),
            Need::Probe(pattern) if self.progress.fabric.has_message(pattern) => Until::Soon,
            Need::Probe(pattern) => Until::Call(self.counterparts(&Awaited::Message(*pattern))),
            Need::Condition(condition) if condition.is_settled(self.progress) => Until::Soon,
            Need::Condition(condition) => match condition.obstacle(self.progress) {
                Obstacle { callers, server, .. } if callers.is_empty() => {
                    Until::Underway(Ranks::from_iter(server))
                }
                Obstacle { callers, server: None, .. } => Until::Call(Ranks::from_iter(callers)),
                Obstacle { callers, server: Some(server), .. } => {
                    Until::Reported { callers: Ranks::from_iter(callers), server }
                }
            },
            Need::AnyOf(needs) => Until::AnyOf(each(needs)),
            Need::AllOf(needs) => Until::AllOf(each(needs)),
            Need::Flush(used) if used.load(Relaxed) == 0 => Until::Soon,
            Need::Flush(_) => Until::Call(self.whole_job()),
            Need::Finish => Until::Finish,
            Need::Agreement(members) => Until::Underway(
                members.job_ranks().filter(|&it| self.progress.failures.lives(it)).collect(),
            ),
            Need::OtherJob(_) | Need::Nothing => Until::Soon,
        }
    }

    pub(super) fn until_task(&self, task: TaskId) -> Until {
        let Report { peers, blocked_by, .. } = self.progress.report(task);
        let Some(Partners { each, any }) = blocked_by else {
            return Until::Underway(Ranks::from_iter(peers));
        };
        let communicator = self.progress.tasks.origin(task).communicator;
        Until::Collective { communicator, each: Ranks::from_iter(each), any: Ranks::from_iter(any) }
    }

    /// The ranks that could match a transfer.
    pub(super) fn counterparts(&self, awaited: &Awaited) -> Ranks {
        match *awaited {
            Awaited::Receive { peer, .. } | Awaited::Message(Pattern { peer: Some(peer), .. }) => {
                Ranks::from_iter([peer])
            }
            Awaited::Message(_) => match self.table.carrier(awaited) {
                Some(state) => state.summary.peers.job_ranks().collect(),
                None => self.whole_job(),
            },
        }
    }

    fn whole_job(&self) -> Ranks {
        (0..self.progress.fabric.job_size()).collect()
    }

    /// The unfinished tasks, oldest first.
    pub(super) fn tasks(&self) -> Vec<TaskId> {
        let mut tasks = Vec::from_iter(self.progress.tasks.unfinished());
        tasks.sort_unstable_by_key(|&task| self.progress.tasks.serial(task));
        tasks
    }

    /// A task's call, unless it has been forgotten.
    pub(super) fn record(&self, task: TaskId) -> Option<&Record> {
        let origin = self.progress.tasks.origin(task);
        self.table.history.find(origin.communicator, origin.stamp)
    }

    /// What the program did to begin the wait, worded to follow "rank 3" or "ranks 0-2".
    pub(super) fn describe(&self, need: &Need) -> String {
        match need {
            Need::Transfer(transfer) => match self.progress.fabric.awaited(*transfer) {
                Some(awaited @ Awaited::Message(_)) => self.message("posted a receive", &awaited),
                Some(awaited) => self.message("started a send", &awaited),
                None => "waited for a message that is on its way".into(),
            },
            Need::Task(task) => self.describe_task(*task),
            Need::Probe(pattern) => {
                self.message("probed for a message", &Awaited::Message(*pattern))
            }
            Need::Condition(condition) if condition.is_settled(self.progress) => {
                "waited for something that has happened".into()
            }
            Need::Condition(condition) => {
                let Obstacle { call, communicator, detail, .. } = condition.obstacle(self.progress);
                let title = self.table.summary(communicator).map(title).unwrap_or_default();
                format!("called {call} on {title}{detail}")
            }
            Need::AnyOf(needs) | Need::AllOf(needs) => {
                let mut each: Vec<_> =
                    needs.iter().take(DESCRIBED).map(|need| self.describe(need)).collect();
                if needs.len() > DESCRIBED {
                    each.push(format!("started {} more", needs.len() - DESCRIBED));
                }
                if needs.len() > 1 && matches!(need, Need::AnyOf(_)) {
                    each.push("waited for any of them".into());
                }
                each.join(", and ")
            }
            Need::Flush(_) => "waited for buffered sends to be received".into(),
            Need::Agreement(_) => "called MPIX_Comm_agree or MPIX_Comm_shrink".into(),
            Need::Finish => "called MPI_Finalize".into(),
            Need::OtherJob(doing) => (*doing).into(),
            Need::Nothing => "waited for a generalized request, or for data to leave".into(),
        }
    }

    fn describe_task(&self, task: TaskId) -> String {
        if let Some((words, communicator)) = self.progress.describe(task) {
            return format!(
                "{words} on {}",
                self.table.summary(communicator).map(title).unwrap_or_default()
            );
        }
        let Some(summary) = self.table.summary(self.progress.tasks.origin(task).communicator)
        else {
            return "began to make a communicator from a group".into();
        };
        match self.record(task) {
            Some(record) => format!("called {} on {}", record.label, title(summary)),
            None => format!("started a collective on {}", title(summary)),
        }
    }

    fn message(&self, verb: &str, awaited: &Awaited) -> String {
        let (way, peer, tag) = match *awaited {
            Awaited::Message(Pattern { peer, tag, .. }) => ("from", peer, tag),
            Awaited::Receive { peer, envelope } => ("to", Some(peer), Some(envelope.tag)),
        };
        let peer = peer.map_or("any rank".into(), |peer| self.process.roster.title(peer));
        let tag = tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
        let title = self
            .table
            .carrier(awaited)
            .map_or("a freed communicator".into(), |it| title(&it.summary));
        format!("{verb} {way} {peer} with {tag} on {title}")
    }
}

/// What a message calls a communicator.
pub(super) fn title(summary: &Summary) -> String {
    let (name, mut members) = (&summary.name, members(summary).to_string());
    if summary.spans_jobs() {
        members += " and another job";
    }
    let noun = if summary.is_window { "window" } else { "communicator" };
    match name.as_str() {
        "MPI_COMM_WORLD" | "MPI_COMM_SELF" => name.clone(),
        "" => format!("an unnamed {noun} of world {members}"),
        _ => format!("{noun} {name:?} of world {members}"),
    }
}

/// Those of a communicator's members that an inquiry reaches.
pub(super) fn members(summary: &Summary) -> Ranks {
    summary.own_job.as_ref().unwrap_or(&summary.everyone).job_ranks().collect()
}
