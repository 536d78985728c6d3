//! `RIPSTOP_CHECK=on`: keeps track of the buffers that are lent to calls.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use rustc_hash::FxHasher;
use slab::Slab;

use crate::error::ensure;
use crate::observer::{Access, Observer, OnCompletion, Subject};
use crate::process::Process;
use crate::progress::Listener;
use crate::threads::lock;
use crate::{Error, ErrorKind, Result};

pub(super) struct Checks {
    process: &'static Process,
    loans: Mutex<Loans>,
}

/// The calls that have not been waited for.
#[derive(Default)]
struct Loans(Slab<Loan>);

struct Loan {
    call: String,
    uses: Vec<(Range<usize>, Access)>,
}

/// A call's place among the loans, which it leaves when this is dropped.
struct Lease {
    checks: &'static Checks,
    key: usize,
}

impl Checks {
    pub(super) fn new(process: &'static Process) -> Self {
        Self { process, loans: Mutex::default() }
    }

    fn loans(&self) -> MutexGuard<'_, Loans> {
        lock(&self.loans)
    }

    /// Ranks that have the same to say share one warning.
    fn warn_of<'a>(&self, neglect: &str, counts: impl Iterator<Item = (&'a str, usize)>) {
        let counts = counts.filter(|(_, count)| *count > 0);
        let list = Vec::from_iter(counts.map(|(name, count)| format!("{count} x {name}")));
        if !list.is_empty() {
            let (rank, leak) = (self.process.rank(), format!("{neglect} {}", list.join(", ")));
            self.process.job.report(&leak, &format!("ripstop: warning: leak: rank {rank} {leak}"));
        }
    }
}

impl Listener for Checks {}

impl Observer for Checks {
    fn inspects_calls(&self) -> bool {
        true
    }

    fn on_call(&'static self, subject: &Subject) -> Result<Option<OnCompletion>> {
        let key = self.loans().add(subject)?;
        let (lease, before) = (Lease { checks: self, key }, checksum(subject));
        Ok(Some(Box::new(move |subject, _, _| {
            drop(lease);
            ensure!(
                checksum(subject) == before,
                Buffer,
                "the send buffer of {} was changed in flight; wait for the request before writing \
                 to it",
                subject.name
            );
            Ok(())
        })))
    }

    fn on_leaks(&self, alive: &[(&str, usize)]) {
        self.warn_of("never freed", alive.iter().copied());
    }

    fn on_finish(&self) -> Result<()> {
        let unreturned = self.loans().unreturned();
        self.warn_of("never waited for", unreturned.iter().map(|(it, n)| (it.as_str(), *n)));
        Ok(())
    }
}

impl Loans {
    /// How many calls of each name there are.
    fn unreturned(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        self.0.iter().for_each(|(_, loan)| *counts.entry(loan.call.clone()).or_default() += 1);
        counts
    }

    fn add(&mut self, subject: &Subject) -> Result<usize> {
        let call = &subject.name;
        let uses = Vec::from_iter(subject.areas.iter().map(|it| (it.addresses.clone(), it.access)));
        for (index, mine) in uses.iter().enumerate() {
            let own = uses[..index].iter().map(|other| (None, other));
            let pending = (self.0.iter())
                .flat_map(|(_, loan)| loan.uses.iter().map(|other| (Some(&loan.call), other)));
            for (owner, other) in own.chain(pending) {
                let shared = mine.0.start.max(other.0.start)..mine.0.end.min(other.0.end);
                if shared.is_empty() || (mine.1, other.1) == (Access::Read, Access::Read) {
                    continue;
                }
                let (first, second) = (role(mine.1), role(other.1));
                let other = match owner {
                    None => format!("its own {second} buffer"),
                    Some(owner) => format!("the {second} buffer of an unfinished {owner}"),
                };
                let start = shared.start;
                let message =
                    format!("the {first} buffer of {call} overlaps {other}, at {start:#x}");
                return Err(Error::new(ErrorKind::Buffer, message));
            }
        }
        Ok(self.0.insert(Loan { call: call.clone(), uses }))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.checks.loans().0.remove(self.key);
    }
}

fn role(access: Access) -> &'static str {
    if access == Access::Read { "send" } else { "receive" }
}

fn checksum(subject: &Subject) -> u64 {
    let mut hasher = FxHasher::default();
    for area in subject.areas.iter().filter(|area| area.access == Access::Read) {
        area.read(area.len, |piece| hasher.write(piece));
    }
    hasher.finish()
}
