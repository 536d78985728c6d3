//! What changes about a communicator as this rank uses it.

use ripstop_fabric::{Context, Pattern};

use super::contexts::Directory;
use super::history::{History, Record};
use super::label::Label;
use super::stamp::{Digest, Ticket};
use super::summary::Summary;
use crate::progress::{Failures, revoked};
use crate::{Error, ErrorKind, Result};

/// This rank's state in one communicator.
pub(crate) struct State {
    pub(crate) summary: Summary,
    pub(crate) reproducible: bool,
    pub(crate) is_revoked: bool,
    /// How many of its dead the program has acknowledged, oldest first.
    pub(crate) acknowledged: usize,
    /// How many agreements this rank has begun on it.
    pub(crate) agreements: u64,
    /// `None` until all members' offers are in, and again once it is revoked.
    pub(super) directory: Option<Directory>,
    /// Set by a failed collective, which leaves the members out of step for good.
    pub(super) broken: Option<Error>,
}

impl State {
    pub(super) fn new(reproducible: bool) -> Self {
        Self {
            summary: Summary::new(),
            reproducible,
            is_revoked: false,
            acknowledged: 0,
            agreements: 0,
            directory: None,
            broken: None,
        }
    }

    #[inline]
    pub(super) fn next_ticket(&mut self, digest: &Digest) -> Result<Ticket> {
        self.check()?;
        Ok(digest.ticket(self.summary.calls + 1))
    }

    #[inline(always)]
    pub(super) fn record(&mut self, ticket: Ticket, label: &Label, history: &mut History) {
        let (communicator, number) = (self.summary.identity, ticket.number);
        let record = Record { communicator, number, stamp: ticket.stamp.word, label: *label };
        self.summary.calls = number;
        self.summary.enter(&record);
        history.push(record);
    }

    /// Fails if collectives can no longer work here.
    #[inline]
    pub(crate) fn check(&mut self) -> Result<()> {
        let Some(error) = &self.broken else { return Ok(()) };
        self.summary.is_told = true;
        Err(error.clone())
    }

    /// Fails if a wait for a matching message that has not arrived could be in vain.
    pub(crate) fn check_senders(&self, failures: &Failures, pattern: &Pattern) -> Result<()> {
        if self.is_revoked {
            return Err(revoked());
        }
        let mut news = failures.dead_in(&self.summary.everyone).skip(self.acknowledged);
        let sender = pattern.peer.or_else(|| news.find(|&it| self.summary.peers.contains(it)));
        sender.map_or(Ok(()), |rank| failures.check_rank(rank))
    }

    /// Fails if it has not been founded yet, or has been revoked.
    #[inline]
    pub(crate) fn directory(&self) -> Result<&Directory> {
        self.directory.as_ref().ok_or_else(|| self.out_of_use())
    }

    /// Where messages go that are for this member of `everyone`.
    #[inline]
    pub(crate) fn message_context(&self, member: usize) -> Result<Context> {
        Ok(Context(self.directory()?.of(member).messages))
    }

    /// Fails if it has not been founded yet.
    pub(crate) fn identity(&self) -> Result<u64> {
        Some(self.summary.identity).filter(|&it| it != 0).ok_or_else(|| self.out_of_use())
    }

    #[cold]
    fn out_of_use(&self) -> Error {
        let message = "the communicator is not ready: wait for the request that makes it";
        if self.is_revoked { revoked() } else { Error::new(ErrorKind::Communicator, message) }
    }
}
