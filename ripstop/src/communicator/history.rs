//! This rank's latest collective calls.

use super::label::Label;
use super::signature::{Kind, Mode, Signature, Size};

/// How many calls are remembered, over all communicators.
const REMEMBERED: usize = 1024;

/// A ring of records.
pub(crate) struct History {
    records: Box<[Record; REMEMBERED]>,
    made: usize,
}

/// One call, in one cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Record {
    /// The identity of its communicator.
    pub(crate) communicator: u64,
    /// Its number in sequence there, from 1.
    pub(crate) number: u64,
    pub(crate) stamp: u64,
    pub(crate) label: Label,
}

impl History {
    pub(super) fn new() -> Self {
        let label = Label::bare(&Signature::new(Kind::Barrier, Mode::Blocking, Size::Pairwise));
        let blank = Record { communicator: 0, number: 0, stamp: 0, label };
        let records = vec![blank; REMEMBERED].try_into().unwrap_or_else(|_| unreachable!());
        Self { records, made: 0 }
    }

    #[inline]
    pub(super) fn push(&mut self, record: Record) {
        self.records[self.made % REMEMBERED] = record;
        self.made = self.made.wrapping_add(1);
    }

    /// The remembered calls on one communicator, the latest first.
    pub(crate) fn of(&self, communicator: u64) -> impl Iterator<Item = &Record> {
        (self.made.saturating_sub(REMEMBERED)..self.made)
            .rev()
            .map(|index| &self.records[index % REMEMBERED])
            .filter(move |record| record.communicator == communicator)
    }

    pub(crate) fn find(&self, communicator: u64, stamp: u64) -> Option<&Record> {
        self.of(communicator).find(|record| record.stamp == stamp)
    }
}

const _: () = assert!(size_of::<Record>() == 64);
