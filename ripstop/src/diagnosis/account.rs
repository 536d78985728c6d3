//! A rank's answer to "what are you doing?".

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::linux;
use super::ranks::Ranks;
use super::view::{Until, View, members, title};
use crate::ErrorKind;
use crate::communicator::{Record, Summary};
use crate::progress::{Need, TaskId};

/// How many calls up to each one asked about are quoted: an earlier one may be the cause.
const QUOTED: usize = 8;

/// How many of its unfinished collectives a rank offers for comparison, at each end of the list.
const OFFERED: usize = 4;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Question {
    pub(super) round: u64,
    /// The collectives to compare.
    pub(super) calls: Vec<CallId>,
    /// The ranks that seemed deadlocked in the round before.
    pub(super) suspects: Ranks,
}

/// A collective's communicator and number in sequence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct CallId {
    pub(super) communicator: u64,
    pub(super) number: u64,
}

/// What most ranks have in common comes first, here and in its parts, so that it travels once.
#[derive(Serialize, Deserialize)]
pub(super) struct Account {
    pub(super) unfinished: Vec<CallId>,
    pub(super) disputes: Vec<Dispute>,
    pub(super) excerpts: Vec<Excerpt>,
    pub(super) standing: Standing,
    /// How many seconds its longest wait has lasted that the user has not been told of.
    pub(super) waited: u64,
}

/// The part of an account that stays the same for as long as nothing happens on its rank.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Standing {
    pub(super) has_left: bool,
    pub(super) waits: Vec<Wait>,
    /// Whether a thread that is not in one of those waits could make a call.
    pub(super) has_free_thread: bool,
    /// For each communicator with unfinished collectives, the ranks that could set one moving.
    /// `None` if one may move by itself.
    pub(super) movers: BTreeMap<u64, Option<Ranks>>,
    /// A hash of how far its collectives and its other threads have got.
    pub(super) activity: u64,
    /// Packets exchanged with the suspects.
    pub(super) sent: u64,
    pub(super) received: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Wait {
    pub(super) words: String,
    pub(super) until: Until,
    pub(super) serial: u64,
}

/// A collective that has met data of another call.
#[derive(Serialize, Deserialize)]
pub(super) struct Dispute {
    /// Its number is 0 if the call has been forgotten.
    pub(super) call: CallId,
    pub(super) evidence: String,
    pub(super) seconds: u64,
}

/// Some of a rank's calls on one communicator.
#[derive(Serialize, Deserialize)]
pub(super) struct Excerpt {
    pub(super) communicator: u64,
    pub(super) title: String,
    pub(super) members: Ranks,
    pub(super) calls: u64,
    pub(super) is_broken: bool,
    pub(super) entries: BTreeMap<u64, Entry>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    /// Its kind and mode.
    pub(super) class: [u8; 2],
    /// `None` for a bystander, whose other arguments do not count.
    pub(super) stamp: Option<u64>,
    pub(super) varies: bool,
    pub(super) words: String,
}

impl Account {
    /// The user has been told of the long waits up to the serial `noted`.
    pub(super) fn new(view: &View, question: &Question, noted: u64, has_left: bool) -> Self {
        let unnoted = view.progress.waits.long.iter().filter(|wait| wait.serial > noted);
        Self {
            standing: Standing::new(view, &question.suspects, has_left),
            waited: unnoted.map(|wait| wait.since.elapsed().as_secs()).max().unwrap_or(0),
            unfinished: unfinished(view),
            disputes: disputes(view),
            excerpts: excerpts(view, &question.calls),
        }
    }
}

impl Standing {
    /// Whether the rank waits, and for nothing but the end of the job.
    pub(super) fn is_finishing(&self) -> bool {
        !self.waits.is_empty() && self.waits.iter().all(|wait| wait.until == Until::Finish)
    }

    fn new(view: &View, suspects: &Ranks, has_left: bool) -> Self {
        let (progress, long) = (view.progress, &view.progress.waits.long);
        let waits = long.iter().map(|wait| Wait {
            serial: wait.serial,
            until: if wait.failure.is_some() { Until::Soon } else { view.until(&wait.need) },
            words: view.describe(&wait.need),
        });
        let other_threads = match long.as_slice() {
            [] => None,
            _ if view.process.is_concurrent() => {
                linux::idle_threads(&Vec::from_iter(long.iter().map(|wait| wait.thread)))
            }
            // The program has promised that no other thread calls while this one waits.
            _ => Some(0),
        };
        let (mut positions, mut movers) = (Vec::new(), BTreeMap::new());
        for task in view.tasks() {
            let (origin, report) = (progress.tasks.origin(task), progress.report(task));
            positions.push((origin, report.position));
            let known = movers.entry(origin.communicator).or_insert(Some(BTreeSet::new()));
            match (known.as_mut(), report.blocked_by) {
                (Some(known), Some(partners)) => known.extend(partners.any),
                _ => *known = None,
            }
        }
        let traffic = suspects.iter().map(|rank| progress.fabric.traffic(rank));
        Self {
            has_left,
            waits: waits.collect(),
            has_free_thread: other_threads.is_none(),
            movers: movers.into_iter().map(|(key, it)| (key, it.map(Ranks::from_iter))).collect(),
            activity: FxBuildHasher.hash_one((other_threads, positions)),
            sent: traffic.clone().map(|traffic| traffic.sent).sum(),
            received: traffic.map(|traffic| traffic.received).sum(),
        }
    }
}

/// The collectives that are likeliest to show a mismatch, if there is one.
pub(super) fn unfinished(view: &View) -> Vec<CallId> {
    let awaited = view.progress.waits.long.iter().filter_map(|wait| match wait.need {
        Need::Task(task) => Some(task),
        _ => None,
    });
    let running = view.tasks().into_iter();
    let disputed = running.clone().filter(|&task| view.progress.tasks.dispute(task).is_some());
    let ends = running.clone().take(OFFERED).chain(running.rev().take(OFFERED));
    let tasks = disputed.take(OFFERED).chain(awaited).chain(ends);
    Vec::from_iter(tasks.filter_map(|task| call_id(view, task)).collect::<BTreeSet<_>>())
}

fn call_id(view: &View, task: TaskId) -> Option<CallId> {
    let communicator = Some(view.progress.tasks.origin(task).communicator).filter(|&it| it != 0)?;
    Some(CallId { communicator, number: view.record(task).map_or(0, |record| record.number) })
}

fn disputes(view: &View) -> Vec<Dispute> {
    let disputes = view.tasks().into_iter().filter_map(|task| {
        let (error, since) = view.progress.tasks.dispute(task)?;
        let (call, seconds) = (call_id(view, task)?, since.elapsed().as_secs());
        let dispute = Dispute { call, evidence: error.to_string(), seconds };
        (error.kind() == ErrorKind::Mismatch).then_some(dispute)
    });
    disputes.take(OFFERED).collect()
}

fn excerpts(view: &View, calls: &[CallId]) -> Vec<Excerpt> {
    let excerpt = |summary: &Summary| {
        let mut asked = calls.iter().filter(|it| it.communicator == summary.identity).peekable();
        asked.peek()?;
        let records = asked.flat_map(|call| {
            let latest = view.table.history.of(call.communicator);
            latest.filter(|record| record.number <= call.number).take(QUOTED)
        });
        Some(Excerpt::new(summary, records))
    };
    view.table.summaries().filter_map(excerpt).collect()
}

impl Excerpt {
    pub(super) fn new<'a>(summary: &Summary, records: impl Iterator<Item = &'a Record>) -> Self {
        let entry = |&Record { number, stamp, label, .. }| {
            let class = [label.kind as u8, label.mode as u8];
            let stamp = (!label.is_bystander()).then_some(stamp);
            (number, Entry { class, stamp, varies: label.varies(), words: label.to_string() })
        };
        Self {
            communicator: summary.identity,
            title: title(summary),
            members: members(summary),
            calls: summary.calls,
            is_broken: summary.is_broken,
            entries: records.map(entry).collect(),
        }
    }
}
