//! A rank's answer to "what are you doing?".

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::need::Until;
use super::ranks::Ranks;
use super::{Ledger, Need, Record, Stage, linux};
use crate::ErrorKind;
use crate::engine::{Engine, State, TaskId};

/// How many calls up to each one asked about are quoted: an earlier one may be the cause.
const QUOTED: usize = 8;

/// How many of its unfinished collectives a rank offers for comparison, at each end of the list.
const OFFERED: usize = 4;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Question {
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

#[derive(Serialize, Deserialize)]
pub(crate) struct Account {
    pub(super) standing: Standing,
    /// How many seconds its longest wait has lasted that the user has not been told of.
    pub(super) waited: u64,
    pub(super) unfinished: Vec<CallId>,
    pub(super) disputes: Vec<Dispute>,
    pub(super) excerpts: Vec<Excerpt>,
}

/// The part of an account that stays the same for as long as nothing happens on its rank.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Standing {
    pub(super) stage: Stage,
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
    pub(super) serial: u64,
    pub(super) until: Until,
    pub(super) words: String,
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

impl Engine {
    pub(super) fn account(&self, state: &State, question: &Question) -> Account {
        let unnoted = state.watch.vigils.iter().filter(|vigil| !vigil.noted);
        Account {
            standing: self.standing(state, &question.suspects),
            waited: unnoted.map(|vigil| vigil.since.elapsed().as_secs()).max().unwrap_or(0),
            unfinished: state.unfinished(),
            disputes: state.disputes(),
            excerpts: state.excerpts(&question.calls),
        }
    }

    fn standing(&self, state: &State, suspects: &Ranks) -> Standing {
        let vigils = &state.watch.vigils;
        let waits = vigils.iter().map(|vigil| Wait {
            serial: vigil.serial,
            until: if vigil.doom.is_some() { Until::Soon } else { state.until(&vigil.need) },
            words: state.describe(&vigil.need),
        });
        let other_threads = match vigils.as_slice() {
            [] => None,
            _ if self.is_concurrent() => {
                linux::idle_threads(&Vec::from_iter(vigils.iter().map(|vigil| vigil.thread)))
            }
            // The program has promised that no other thread calls while this one waits.
            _ => Some(0),
        };
        let positions: Vec<_> = state.tasks.running().map(|it| state.tasks.position(it)).collect();
        let traffic = suspects.iter().map(|rank| state.fabric.traffic(rank));
        Standing {
            stage: state.watch.stage,
            waits: waits.collect(),
            has_free_thread: other_threads.is_none(),
            movers: state.movers(),
            activity: FxBuildHasher.hash_one((other_threads, positions)),
            sent: traffic.clone().map(|traffic| traffic.sent).sum(),
            received: traffic.map(|traffic| traffic.received).sum(),
        }
    }
}

impl State {
    fn movers(&self) -> BTreeMap<u64, Option<Ranks>> {
        let mut movers = BTreeMap::new();
        for task in self.tasks.running() {
            let communicator = self.ledger_of(task).map_or(0, |ledger| ledger.identity);
            let known = movers.entry(communicator).or_insert(Some(BTreeSet::new()));
            match (known.as_mut(), self.partners(task)) {
                (Some(known), Some(partners)) => known.extend(partners.any),
                _ => *known = None,
            }
        }
        movers.into_iter().map(|(key, ranks)| (key, ranks.map(Ranks::from_iter))).collect()
    }

    /// The collectives that are likeliest to show a mismatch, if there is one.
    pub(super) fn unfinished(&self) -> Vec<CallId> {
        let awaited = self.watch.vigils.iter().filter_map(|vigil| match vigil.need {
            Need::Task(task) => Some(task),
            _ => None,
        });
        let running = self.tasks.running();
        let disputed = running.clone().filter(|&task| self.tasks.dispute(task).is_some());
        let ends = running.clone().take(OFFERED).chain(running.rev().take(OFFERED));
        let tasks = disputed.take(OFFERED).chain(awaited).chain(ends);
        Vec::from_iter(tasks.filter_map(|task| self.call_id(task)).collect::<BTreeSet<_>>())
    }

    fn call_id(&self, task: TaskId) -> Option<CallId> {
        let communicator = self.ledger_of(task)?.identity;
        let record = self.watch.history.find(communicator, self.tasks.stamp(task));
        Some(CallId { communicator, number: record.map_or(0, |record| record.number) })
    }

    fn disputes(&self) -> Vec<Dispute> {
        let disputes = self.tasks.running().filter_map(|task| {
            let (error, since) = self.tasks.dispute(task)?;
            let (call, seconds) = (self.call_id(task)?, since.elapsed().as_secs());
            let dispute = Dispute { call, evidence: error.to_string(), seconds };
            (error.kind() == ErrorKind::Mismatch).then_some(dispute)
        });
        disputes.take(OFFERED).collect()
    }

    fn excerpts(&self, calls: &[CallId]) -> Vec<Excerpt> {
        let excerpt = |ledger: &Ledger| {
            let mut asked = calls.iter().filter(|it| it.communicator == ledger.identity).peekable();
            asked.peek()?;
            let records = asked.flat_map(|call| {
                let latest = self.watch.history.of(call.communicator);
                latest.filter(|record| record.number <= call.number).take(QUOTED)
            });
            Some(Excerpt::new(ledger, records))
        };
        self.ledgers().filter_map(excerpt).collect()
    }
}

impl Excerpt {
    pub(super) fn new<'a>(ledger: &Ledger, records: impl Iterator<Item = &'a Record>) -> Self {
        let entry = |&Record { number, stamp, label, .. }| {
            let class = [label.kind as u8, label.mode as u8];
            let stamp = (!label.is_bystander()).then_some(stamp);
            (number, Entry { class, stamp, varies: label.varies(), words: label.to_string() })
        };
        Self {
            communicator: ledger.identity,
            title: ledger.title(),
            members: ledger.members(),
            calls: ledger.calls,
            is_broken: ledger.is_broken,
            entries: records.map(entry).collect(),
        }
    }
}
