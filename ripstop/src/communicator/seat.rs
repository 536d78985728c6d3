//! What changes about a communicator as this rank uses it.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use ripstop_fabric::Context;

use crate::collective::{PlanCache, Signature, Ticket};
use crate::{Error, ErrorKind, Result};

/// This rank's state in one communicator. It lives under the engine's lock.
pub(crate) struct Seat {
    /// The same number on every member, and on no other communicator.
    pub(crate) identity: u64,
    pub(crate) name: String,
    /// `None` until all members' offers are in.
    pub(super) directory: Option<Directory>,
    /// The page of shared slots that this rank has offered, until it is put to use or returned.
    pub(super) page: Option<u32>,
    /// Its index among the engine's channels, if all members had a page.
    pub(crate) channel: Option<usize>,
    pub(crate) reproducible: bool,
    pub(crate) plans: PlanCache,
    /// How many collectives this rank has called on it.
    calls: u64,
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
            identity: 0,
            name: String::new(),
            directory: None,
            page,
            channel: None,
            reproducible,
            plans: PlanCache::default(),
            calls: 0,
            broken: None,
        }
    }

    /// Gives a collective its number in sequence.
    #[inline(always)]
    pub(crate) fn admit(&mut self, signature: &Signature) -> Result<Ticket> {
        self.check()?;
        self.calls += 1;
        Ok(signature.ticket(self.calls, self.reproducible))
    }

    /// Fails if collectives can no longer work here.
    #[inline(always)]
    pub(crate) fn check(&self) -> Result<()> {
        self.broken.as_ref().map_or(Ok(()), |error| Err(error.clone()))
    }

    pub(crate) fn break_with(&mut self, error: &Error) {
        self.broken.get_or_insert_with(|| error.clone());
    }

    #[inline(always)]
    pub(crate) fn directory(&self) -> Result<&Directory> {
        self.directory.as_ref().ok_or_else(|| {
            let message = "the communicator is not ready: wait for the request that makes it";
            Error::new(ErrorKind::Communicator, message)
        })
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
