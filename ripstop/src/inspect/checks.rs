//! `RIPSTOP_CHECK=on`: keeps track of the buffers that are lent to calls.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::ops::Range;
use std::sync::Mutex;

use rustc_hash::FxHasher;
use slab::Slab;

use super::subject::Access;
use super::{Subject, lock};
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// The calls that have not been waited for.
#[derive(Default)]
pub(super) struct Loans(Slab<Loan>);

struct Loan {
    call: String,
    uses: Vec<(Range<usize>, Access)>,
}

/// A call's place among the loans, which it leaves when this is dropped.
pub(super) struct Lease {
    loans: &'static Mutex<Loans>,
    key: usize,
    checksum: u64,
}

impl Loans {
    /// How many calls of each name there are.
    pub(super) fn unreturned(&self) -> BTreeMap<String, usize> {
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

impl Lease {
    /// # Safety
    /// The subject's buffers are lent.
    pub(super) unsafe fn take(loans: &'static Mutex<Loans>, subject: &Subject) -> Result<Self> {
        let key = lock(loans).add(subject)?;
        // SAFETY: as the caller says.
        Ok(Self { loans, key, checksum: unsafe { checksum(subject) } })
    }

    /// # Safety
    /// The subject's buffers are still lent.
    pub(super) unsafe fn end(self, subject: &Subject) -> Result<()> {
        // SAFETY: as the caller says.
        let is_intact = unsafe { checksum(subject) } == self.checksum;
        ensure!(
            is_intact,
            Buffer,
            "the send buffer of {} was changed in flight; wait for the request before writing to it",
            subject.name
        );
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(self.loans).0.remove(self.key);
    }
}

fn role(access: Access) -> &'static str {
    if access == Access::Read { "send" } else { "receive" }
}

unsafe fn checksum(subject: &Subject) -> u64 {
    let mut hasher = FxHasher::default();
    for area in subject.areas.iter().filter(|area| area.access == Access::Read) {
        // SAFETY: the caller lends the buffers.
        unsafe { area.pieces(area.len, |_, piece| hasher.write(piece)) };
    }
    hasher.finish()
}
