//! The check at the end of a job, for mismatches that nobody waited on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::account::Excerpt;
use super::mismatch::{Comparison, differ};
use super::verdict::{Subject, Verdict};
use crate::communicator::{Registry, Summary, Table};
use crate::{Error, ErrorKind, Result};

/// A rank's word on one communicator.
#[derive(Serialize, Deserialize)]
struct Tally {
    communicator: u64,
    members: usize,
    digest: u64,
    is_broken: bool,
}

/// A mismatch in any collective that the program has not been told of. `known` are those that this
/// rank has heard of. All ranks call it, after a barrier, so that none needs this one to make
/// progress.
pub(super) fn run(registry: &Registry, known: Vec<Verdict>) -> Result<Option<Verdict>> {
    let mine = (read(registry, Table::balance), !known.is_empty());
    let Some(all) = registry.worker.process.share(&mine)? else { return Ok(None) };
    let balance = all.iter().map(|(balance, _)| *balance).fold(0, u64::wrapping_add);
    if balance == 0 && all.iter().all(|(_, knows_of_one)| !knows_of_one) {
        return Ok(None);
    }
    find_mismatch(registry, known, balance)
}

#[cold]
fn find_mismatch(
    registry: &Registry,
    known: Vec<Verdict>,
    balance: u64,
) -> Result<Option<Verdict>> {
    let process = &registry.worker.process;
    let tally = |summary: &Summary| Tally {
        communicator: summary.identity,
        members: summary.everyone.size(),
        digest: summary.digest,
        is_broken: summary.is_broken,
    };
    let tallies = read(registry, |table| Vec::from_iter(table.summaries().map(tally)));
    let Some(all) = process.share(&(tallies, known))? else { return Ok(None) };
    let mut verdicts: Vec<_> = all.iter().flat_map(|(_, verdicts)| verdicts.clone()).collect();
    let mut communicators = BTreeMap::<_, Vec<_>>::new();
    for tally in all.iter().flat_map(|(tallies, _)| tallies) {
        communicators.entry(tally.communicator).or_default().push(tally);
    }
    let is_known = |communicator, tallies: &[&Tally]| {
        tallies.iter().any(|tally| tally.is_broken)
            || verdicts.iter().any(|verdict| concerns(verdict, communicator))
    };
    let unexplained = communicators.iter().find(|&(&communicator, tallies)| {
        !is_known(communicator, tallies)
            && tallies.len() == tallies[0].members
            && differ(tallies.iter().map(|tally| tally.digest))
    });
    if let Some((&communicator, _)) = unexplained {
        verdicts.extend(compare(registry, communicator)?.inspect(|it| it.print(process.job)));
    } else if balance != 0 && verdicts.is_empty() && !anyone_has_failed_a_call(registry)? {
        let text = "mismatch in a collective on a communicator that was freed long ago";
        return Err(Error::new(ErrorKind::Mismatch, text));
    }
    Ok(read(registry, |table| {
        let mut untold = table.summaries().filter(|summary| !summary.is_told);
        untold.find_map(|it| verdicts.iter().find(|v| concerns(v, it.identity))).cloned()
    }))
}

/// Finds the first call on which the members of a communicator differed.
fn compare(registry: &Registry, communicator: u64) -> Result<Option<Verdict>> {
    let mine = read(registry, |table| {
        Some(Excerpt::new(table.summary(communicator)?, table.history.of(communicator)))
    });
    let Some(all) = registry.worker.process.share(&mine)? else { return Ok(None) };
    let excerpts = all.iter().enumerate().filter_map(|(rank, it)| Some((rank, it.as_ref()?)));
    let comparison = Comparison(excerpts.collect());
    let calls = comparison.0.values().map(|excerpt| excerpt.calls);
    let skipped = calls.clone().min().filter(|_| differ(calls)).map(|fewest| fewest + 1);
    let number = comparison.first_difference().or(skipped).unwrap_or(0);
    let mut finding = comparison.mismatch(number, None).finding;
    finding.text += "\n  nobody waited for it, so it was found in MPI_Finalize";
    Ok(Some(finding.into_verdict(&BTreeMap::new())))
}

fn anyone_has_failed_a_call(registry: &Registry) -> Result<bool> {
    let all = registry.worker.process.share(&read(registry, Table::has_broken))?;
    Ok(all.is_none_or(|all| all.contains(&true)))
}

fn read<T>(registry: &Registry, look: impl FnOnce(&Table) -> T) -> T {
    look(&registry.table(&registry.worker.lock().held))
}

fn concerns(verdict: &Verdict, identity: u64) -> bool {
    matches!(verdict.subject, Subject::Mismatch { communicator } if communicator == identity)
}
