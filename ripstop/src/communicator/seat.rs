//! What changes about a communicator as this rank uses it.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use ripstop_fabric::Context;

use crate::collective::{PlanCache, Signature, Ticket};
use crate::recovery::{Health, revoked};
use crate::watch::{History, Label, Ledger, Record};
use crate::{Error, ErrorKind, Result};

/// This rank's state in one communicator. It lives under the engine's lock.
pub(crate) struct Seat {
    pub(crate) ledger: Ledger,
    pub(crate) health: Health,
    /// `None` until all members' offers are in, and again once it is revoked.
    pub(super) directory: Option<Directory>,
    /// The page of shared slots that this rank has offered, until it is put to use or returned.
    pub(super) page: Option<u32>,
    /// Its index among the engine's channels, if all members had a page.
    pub(crate) channel: Option<usize>,
    pub(crate) reproducible: bool,
    pub(crate) plans: PlanCache,
    /// Set by a failed collective, which leaves the members out of step for good.
    broken: Option<Error>,
}

/// The two contexts on which a rank receives. Each rank picks its own, so that making a
/// communicator needs no agreement and never waits for another thread that is making one.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Inboxes {
    pub(crate) messages: u32,
    pub(crate) collectives: u32,
}

/// Every member's inboxes.
#[derive(Clone)]
pub(crate) enum Directory {
    /// Ranks that make the same communicators pick the same contexts, so this is the usual case.
    Alike(Inboxes),
    Each(Arc<[Inboxes]>),
}

impl Directory {
    pub(super) fn new(mut inboxes: impl Iterator<Item = Inboxes> + Clone) -> Self {
        let all = inboxes.clone();
        match inboxes.next() {
            Some(first) if inboxes.all(|other| other == first) => Self::Alike(first),
            _ => Self::Each(all.collect()),
        }
    }

    #[inline]
    pub(crate) fn of(&self, member: usize) -> Inboxes {
        match self {
            Self::Alike(inboxes) => *inboxes,
            Self::Each(inboxes) => inboxes[member],
        }
    }
}

impl Seat {
    pub(super) fn new(page: Option<u32>, reproducible: bool) -> Self {
        Self {
            ledger: Ledger::new(),
            health: Health::default(),
            directory: None,
            page,
            channel: None,
            reproducible,
            plans: PlanCache::default(),
            broken: None,
        }
    }

    /// Gives a collective its number in sequence, and records it.
    #[inline(always)]
    pub(crate) fn admit(
        &mut self,
        signature: &Signature,
        label: Label,
        history: &mut History,
    ) -> Result<Ticket> {
        self.check()?;
        self.ledger.calls += 1;
        let Ledger { identity: communicator, calls: number, .. } = self.ledger;
        let ticket = signature.ticket(number, self.reproducible);
        let record = Record { communicator, number, stamp: ticket.stamp.word, label };
        self.ledger.enter(&record);
        history.push(record);
        Ok(ticket)
    }

    /// Fails if collectives can no longer work here.
    #[inline(always)]
    pub(crate) fn check(&mut self) -> Result<()> {
        let Some(error) = &self.broken else { return Ok(()) };
        self.ledger.is_told = true;
        Err(error.clone())
    }

    pub(crate) fn break_with(&mut self, error: &Error) {
        self.ledger.is_broken = true;
        self.broken.get_or_insert_with(|| error.clone());
    }

    #[inline(always)]
    pub(crate) fn directory(&self) -> Result<&Directory> {
        self.directory.as_ref().ok_or_else(|| self.out_of_use())
    }

    /// Fails if it has not been founded yet.
    pub(crate) fn identity(&self) -> Result<u64> {
        Some(self.ledger.identity).filter(|&it| it != 0).ok_or_else(|| self.out_of_use())
    }

    #[cold]
    fn out_of_use(&self) -> Error {
        let message = "the communicator is not ready: wait for the request that makes it";
        if self.health.is_revoked {
            revoked()
        } else {
            Error::new(ErrorKind::Communicator, message)
        }
    }

    /// Makes collectives and sends fail, by way of tests that they make anyway.
    pub(crate) fn revoke(&mut self, error: &Error) {
        (self.health.is_revoked, self.directory, self.broken) = (true, None, None);
        self.break_with(error);
    }

    #[inline(always)]
    pub(crate) fn message_context(&self, member: usize) -> Result<Context> {
        Ok(Context(self.directory()?.of(member).messages))
    }

    pub(super) fn set_reproducible(&mut self, reproducible: bool) {
        self.reproducible = reproducible;
        self.plans = PlanCache::default();
    }
}
