//! Finds a collective that a member has finalized without joining.
//!
//! Nothing that any thread does later can complete it, so one round of accounts is a proof.

use std::collections::BTreeMap;

use super::account::{Account, CallId};
use super::deadlock;
use super::mismatch::{self, Comparison, Mismatch};
use super::ranks::{self, Ranks};
use super::verdict::{Finding, Subject};

pub(super) fn find(accounts: &BTreeMap<usize, Account>) -> Option<Mismatch> {
    let comparisons = mismatch::compare(accounts);
    let is_finishing = |rank: &usize| accounts[rank].standing.is_finishing();
    let mut calls = (accounts.iter().filter(|(rank, _)| !is_finishing(rank)))
        .flat_map(|(&rank, account)| account.unfinished.iter().map(move |&call| (rank, call)));
    calls.find_map(|(waiter, call)| {
        let comparison = comparisons.get(&call.communicator)?;
        // A rank may leave a communicator on which something has failed.
        if comparison.0.values().any(|excerpt| excerpt.is_broken) {
            return None;
        }
        let behind = comparison.0.iter().filter(|(_, excerpt)| excerpt.calls < call.number);
        let absent = Ranks::from_iter(behind.map(|(&rank, _)| rank).filter(is_finishing));
        describe(comparison, call, waiter, absent)
    })
}

/// `None` if nobody is absent.
fn describe(
    comparison: &Comparison,
    call: CallId,
    waiter: usize,
    absent: Ranks,
) -> Option<Mismatch> {
    let (culprit, summary) = (absent.first()?, comparison.any());
    let mut groups = ranks::group(comparison.0.iter().filter_map(|(&rank, excerpt)| {
        Some((
            rank,
            format!("called {} on {}", excerpt.entries.get(&call.number)?.words, summary.title),
        ))
    }));
    groups.push((absent, "called MPI_Finalize".into()));
    let heard: usize = groups.iter().map(|(ranks, _)| ranks.len()).sum();
    let finding = Finding {
        key: format!("skipped {}", call.communicator),
        text: format!(
            "deadlock: rank {waiter} waits for rank {culprit}, which has called MPI_Finalize:{}",
            deadlock::list(&groups)
        ),
        witnesses: deadlock::witnesses(&groups),
        subject: Subject::Skipped { communicator: call.communicator, by: culprit },
    };
    Some(Mismatch { call, is_complete: heard == summary.members.len(), finding })
}
