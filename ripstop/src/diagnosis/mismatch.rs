//! Compares what the members of a communicator say that they called.

use std::collections::{BTreeMap, BTreeSet};

use super::account::{Account, CallId, Dispute, Entry, Excerpt};
use super::ranks::{self, Ranks};
use super::verdict::{Finding, Subject};
use crate::communicator::Stamp;

/// How long a rank that has seen a wrong stamp waits to learn whose it was, and of what call.
const DISPUTE_SECONDS: u64 = 30;

/// A message tells no more than this many different calls.
const TOLD: usize = 8;

/// A proven disagreement.
pub(super) struct Mismatch {
    pub(super) call: CallId,
    /// Whether every member has said what it called.
    pub(super) is_complete: bool,
    pub(super) finding: Finding,
}

/// The excerpts of one communicator, by job rank. There is at least one.
pub(super) struct Comparison<'a>(pub(super) BTreeMap<usize, &'a Excerpt>);

/// The excerpts in some accounts, by communicator.
pub(super) fn compare(accounts: &BTreeMap<usize, Account>) -> BTreeMap<u64, Comparison<'_>> {
    let mut comparisons = BTreeMap::new();
    for (&rank, account) in accounts {
        for excerpt in &account.excerpts {
            let comparison = comparisons.entry(excerpt.communicator);
            comparison.or_insert_with(|| Comparison(BTreeMap::new())).0.insert(rank, excerpt);
        }
    }
    comparisons
}

pub(super) fn find(accounts: &BTreeMap<usize, Account>) -> Option<Mismatch> {
    compare(accounts).into_iter().find_map(|(communicator, comparison)| {
        let disputes = accounts.values().flat_map(|account| &account.disputes);
        let dispute = (disputes.filter(|dispute| dispute.call.communicator == communicator))
            .min_by_key(|dispute| dispute.call.number);
        match (comparison.first_difference(), dispute) {
            // An old failure is not news, except to a rank that has only now met its leavings.
            (_, None) if comparison.0.values().any(|excerpt| excerpt.is_broken) => None,
            (Some(number), _) => Some(comparison.mismatch(number, None)),
            (None, Some(dispute)) if comparison.can_settle(dispute) => {
                Some(comparison.mismatch(dispute.call.number, Some(&dispute.evidence)))
            }
            (None, _) => None,
        }
    })
}

impl Comparison<'_> {
    /// The number of the earliest call on which two members differ.
    pub(super) fn first_difference(&self) -> Option<u64> {
        let numbers = self.0.values().flat_map(|excerpt| excerpt.entries.keys().copied());
        numbers.collect::<BTreeSet<_>>().into_iter().find(|&number| {
            let entries = self.entries(number);
            differ(entries.clone().map(|entry| entry.class))
                || differ(entries.filter_map(|entry| Some(entry.stamp? & Stamp::agreed_bits())))
        })
    }

    /// Whether to stop waiting for an explanation, when the signatures heard so far agree.
    fn can_settle(&self, dispute: &Dispute) -> bool {
        let entries = self.entries(dispute.call.number);
        let types = entries.clone().filter_map(|entry| entry.stamp).map(|stamp| stamp as u8);
        self.0.len() == self.any().members.len()
            || differ(types.filter(|&representation| representation != 0))
            || entries.clone().any(|entry| entry.varies)
            || dispute.seconds >= DISPUTE_SECONDS
    }

    pub(super) fn mismatch(&self, number: u64, evidence: Option<&str>) -> Mismatch {
        let Excerpt { communicator, title, members, .. } = self.any();
        let words = |(&rank, excerpt): (&usize, &&Excerpt)| {
            Some((rank, excerpt.entries.get(&number)?.words.clone()))
        };
        let calls = ranks::group(self.0.iter().filter_map(words));
        // The commonest call comes last, and is always told.
        let untold = if calls.len() > TOLD { TOLD - 1..calls.len() - 1 } else { 0..0 };
        let told = || calls[..untold.start].iter().chain(&calls[untold.end..]);
        let mut clauses: Vec<_> =
            told().map(|(ranks, words)| format!("{ranks} called {words}")).collect();
        let others = Ranks::from_iter(calls[untold.clone()].iter().flat_map(|it| it.0.iter()));
        let (behind, forgetful): (Vec<_>, Vec<_>) = (self.0.keys())
            .filter(|rank| !self.0[rank].entries.contains_key(&number))
            .partition(|rank| self.0[rank].calls < number);
        let silent = Ranks::from_iter(members.iter().filter(|rank| !self.0.contains_key(rank)));
        let is_complete = silent.is_empty() && behind.is_empty();
        let rest = [
            (others, "made yet other calls"),
            (Ranks::from_iter(behind), "did not get that far"),
            (Ranks::from_iter(forgetful), "made too many calls since to remember it"),
            (silent, "did not answer from outside ripstop"),
        ];
        let rest = rest.into_iter().filter(|(ranks, _)| !ranks.is_empty());
        clauses.extend(rest.map(|(ranks, words)| format!("{ranks} {words}")));

        let which =
            if number == 0 { "a collective".into() } else { format!("collective {number}") };
        let mut text = format!("mismatch in {which} on {title}:\n  {}", clauses.join("; "));
        let alike = || calls.len() <= 1 || self.entries(number).any(|entry| entry.varies);
        match evidence {
            Some(evidence) if alike() => text += &format!("\n  {evidence}"),
            None if calls.len() == 1 && self.first_difference() == Some(number) => {
                text += "\n  their counts, datatypes or reproducibility differ";
            }
            _ => {}
        }
        if self.is_tolerable(number) {
            text += "\n  the sizes agree, so RIPSTOP_MISMATCH=warn would let the program go on";
        }
        let finding = Finding {
            key: format!("mismatch {communicator}"),
            text,
            witnesses: told().filter_map(|(ranks, _)| ranks.first()).collect(),
            subject: Subject::Mismatch { communicator: *communicator },
        };
        Mismatch { call: CallId { communicator: *communicator, number }, is_complete, finding }
    }

    /// Whether the members' calls differ, but only in ways that a setting would excuse.
    fn is_tolerable(&self, number: u64) -> bool {
        let stamps = Vec::from_iter(self.entries(number).filter_map(|entry| entry.stamp));
        !Stamp::is_tolerant()
            && !self.entries(number).any(|entry| entry.varies)
            && stamps.iter().all(|&stamp| Stamp::move_alike(stamp, stamps[0]))
            && differ(stamps.iter())
    }

    fn entries(&self, number: u64) -> impl Iterator<Item = &Entry> + Clone {
        self.0.values().filter_map(move |excerpt| excerpt.entries.get(&number))
    }

    pub(super) fn any(&self) -> &Excerpt {
        self.0.values().next().expect("a comparison has an excerpt")
    }
}

pub(super) fn differ<T: PartialEq>(mut values: impl Iterator<Item = T>) -> bool {
    values.next().is_some_and(|first| values.any(|other| other != first))
}
