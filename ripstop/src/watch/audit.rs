//! The check at the end of a job, for mismatches that nobody waited on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::account::Excerpt;
use super::mismatch::{Comparison, differ};
use super::verdict::{Subject, Verdict};
use crate::engine::Engine;
use crate::{Error, ErrorKind, Result};

/// A rank's word on one communicator.
#[derive(Serialize, Deserialize)]
struct Tally {
    communicator: u64,
    members: usize,
    digest: u64,
    is_broken: bool,
}

impl Engine {
    /// Fails if the ranks differed in any collective and the program has not been told. All ranks
    /// call it, after a barrier, so that none needs this one to make progress.
    pub(crate) fn audit(&self) -> Result<()> {
        let mine = {
            let state = self.lock();
            (state.balance(), !state.watch.mismatches.is_empty())
        };
        let Some(all) = self.share(&mine)? else { return Ok(()) };
        let balance = all.iter().map(|(balance, _)| *balance).fold(0, u64::wrapping_add);
        if balance == 0 && all.iter().all(|(_, knows_of_one)| !knows_of_one) {
            return Ok(());
        }
        self.find_mismatch(balance)
    }

    #[cold]
    fn find_mismatch(&self, balance: u64) -> Result<()> {
        let mine = {
            let state = self.lock();
            let tallies = state.ledgers().map(|ledger| Tally {
                communicator: ledger.identity,
                members: ledger.everyone.size(),
                digest: ledger.digest,
                is_broken: ledger.is_broken,
            });
            (Vec::from_iter(tallies), state.watch.mismatches.clone())
        };
        let Some(all) = self.share(&mine)? else { return Ok(()) };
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
            verdicts.extend(self.compare(communicator)?.inspect(|it| it.print(self.job())));
        } else if balance != 0 && verdicts.is_empty() && !self.anyone_has_failed_a_call()? {
            let text = "mismatch in a collective on a communicator that was freed long ago";
            return Err(Error::new(ErrorKind::Mismatch, text));
        }

        let state = self.lock();
        let mut untold = state.ledgers().filter(|ledger| !ledger.is_told);
        let verdict = untold.find_map(|it| verdicts.iter().find(|v| concerns(v, it.identity)));
        verdict.map_or(Ok(()), |verdict| Err(verdict.error()))
    }

    /// Finds the first call on which the members of a communicator differed.
    fn compare(&self, communicator: u64) -> Result<Option<Verdict>> {
        let mine = {
            let state = self.lock();
            let ledger = state.ledgers().find(|ledger| ledger.identity == communicator);
            ledger.map(|ledger| Excerpt::new(ledger, state.watch.history.of(communicator)))
        };
        let Some(all) = self.share(&mine)? else { return Ok(None) };
        let excerpts = all.iter().enumerate().filter_map(|(rank, it)| Some((rank, it.as_ref()?)));
        let comparison = Comparison(excerpts.collect());
        let calls = comparison.0.values().map(|excerpt| excerpt.calls);
        let skipped = calls.clone().min().filter(|_| differ(calls)).map(|fewest| fewest + 1);
        let number = comparison.first_difference().or(skipped).unwrap_or(0);
        let mut finding = comparison.mismatch(number, None).finding;
        finding.text += "\n  nobody waited for it, so it was found in MPI_Finalize";
        Ok(Some(finding.into_verdict(&BTreeMap::new())))
    }

    fn anyone_has_failed_a_call(&self) -> Result<bool> {
        let mine = self.lock().has_broken_ledger();
        Ok(self.share(&mine)?.is_none_or(|all| all.contains(&true)))
    }
}

fn concerns(verdict: &Verdict, identity: u64) -> bool {
    matches!(verdict.subject, Subject::Mismatch { communicator } if communicator == identity)
}
