//! What a rank can say about its calls on a communicator, even after freeing it.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::history::Record;
use super::stamp::Stamp;
use crate::Group;

/// How many freed communicators can still be named.
const REMEMBERED: usize = 256;

/// One rank's count and digest of the collectives on one communicator.
#[derive(Clone)]
pub(crate) struct Summary {
    /// The same number on every member, and on no other communicator. It is 0 until founding.
    pub(crate) identity: u64,
    pub(crate) name: String,
    pub(crate) is_window: bool,
    pub(crate) calls: u64,
    pub(crate) digest: u64,
    /// The bits of a stamp that go into the digest.
    agreed_bits: u64,
    pub(crate) everyone: Group,
    /// The members that are of this job, if some are not.
    pub(crate) own_job: Option<Group>,
    /// Whom messages come from.
    pub(crate) peers: Group,
    /// This rank's place in `everyone`.
    pub(crate) place: usize,
    /// Whether a collective has failed, so that the members are out of step for a known reason.
    pub(crate) is_broken: bool,
    /// Whether the program has been handed that failure.
    pub(crate) is_told: bool,
}

/// The summarys of freed communicators.
#[derive(Default)]
pub(super) struct Retired {
    pub(super) latest: VecDeque<Summary>,
    /// The sum of the [shares](Summary::share) of all of them.
    pub(super) balance: u64,
    pub(super) any_broken: bool,
}

impl Summary {
    pub(super) fn new() -> Self {
        Self {
            identity: 0,
            name: String::new(),
            is_window: false,
            calls: 0,
            digest: 0,
            agreed_bits: 0,
            everyone: Group::empty(),
            own_job: None,
            peers: Group::empty(),
            place: 0,
            is_broken: false,
            is_told: false,
        }
    }

    pub(super) fn open(&mut self, identity: u64, everyone: &Group, peers: &Group, place: usize) {
        (self.identity, self.place) = (identity, place);
        (self.everyone, self.peers) = (everyone.clone(), peers.clone());
        // Between two groups even the sizes may differ.
        self.agreed_bits = if peers.size() == everyone.size() { Stamp::agreed_bits() } else { 0 };
    }

    pub(crate) fn spans_jobs(&self) -> bool {
        self.own_job.is_some()
    }

    #[inline]
    pub(super) fn enter(&mut self, record: &Record) {
        let call = record.label.kind as u64 | (record.label.mode as u64) << 5;
        let word = record.stamp & self.agreed_bits | call;
        self.digest = (self.digest.rotate_left(23) ^ !word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    /// The digest times a weight. The members' weights add up to 0, and so do their shares if they
    /// made the same calls: one sum over the job checks every communicator that ever was
    /// the job's alone.
    pub(super) fn share(&self) -> u64 {
        if self.spans_jobs() {
            return 0;
        }
        let mark =
            |place| BuildHasherDefault::<DefaultHasher>::new().hash_one((self.identity, place));
        let next = (self.place + 1) % self.everyone.size().max(1);
        self.digest.wrapping_mul(mark(self.place).wrapping_sub(mark(next)))
    }
}

impl Retired {
    pub(super) fn push(&mut self, summary: Summary) {
        self.balance = self.balance.wrapping_add(summary.share());
        self.any_broken |= summary.is_broken;
        if self.latest.len() == REMEMBERED {
            self.latest.pop_front();
        }
        self.latest.push_back(summary);
    }
}
