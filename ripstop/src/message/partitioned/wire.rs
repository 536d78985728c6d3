//! How the two ends of a partitioned message reach each other.
//!
//! They use the context of collectives, where no receive of the program's can match, under tags that
//! no collective has.

use ripstop_fabric::{Context, Envelope, Fabric, Mode, Outcome, Pattern, Span, Transfer};

use super::SharedCommunicator;
use crate::Result;
use crate::progress::{Failures, Held, Progress};

/// The other end, as the program has named it.
pub(super) struct Address {
    pub(super) on: SharedCommunicator,
    pub(super) rank: usize,
    /// Its job rank.
    pub(super) peer: usize,
    pub(super) tag: u32,
    /// The communicator's.
    pub(super) identity: u64,
}

impl Address {
    pub(super) fn new(on: SharedCommunicator, rank: usize, tag: u32) -> Result<Self> {
        let identity = on.with_state(|state| state.summary.identity);
        Ok(Self { peer: on.peer(rank)?, on, rank, tag, identity })
    }
}

/// An address while the lock is held.
pub(super) struct Wire<'a> {
    pub(super) address: &'a Address,
    pub(super) fabric: &'a mut Fabric,
    pub(super) held: &'a Held,
    failures: &'a mut Failures,
}

impl<'a> Wire<'a> {
    pub(super) fn new(address: &'a Address, progress: &'a mut Progress) -> Self {
        let Progress { fabric, failures, held, .. } = progress;
        Self { address, fabric, held, failures }
    }

    pub(super) fn envelope(&self, tag: u64, stamp: u64) -> Result<Envelope> {
        let Address { on, rank, .. } = self.address;
        let context = self.context_of(on.members.first_peer + rank)?;
        Ok(Envelope { context, source: on.rank() as u32, tag, stamp })
    }

    pub(super) fn pattern(&self, tag: u64) -> Result<Pattern> {
        let &Address { ref on, rank, peer, .. } = self.address;
        let context = self.context_of(on.members.flat_rank())?;
        Ok(Pattern { context, source: Some(rank as u32), tag: Some(tag), peer: Some(peer) })
    }

    pub(super) fn send_nothing(&mut self, tag: u64, stamp: u64) -> Result<()> {
        let envelope = self.envelope(tag, stamp)?;
        // SAFETY: no memory is lent.
        unsafe { self.send_detached(&envelope, Span::EMPTY) };
        Ok(())
    }

    /// # Safety
    /// `span` owns its bytes.
    pub(super) unsafe fn send_detached(&mut self, envelope: &Envelope, span: Span) {
        // SAFETY: as the caller says.
        let transfer =
            unsafe { self.fabric.send(self.address.peer, envelope, span, Mode::Standard) };
        self.fabric.detach(transfer);
    }

    /// Fails if the other end is known to be dead.
    pub(super) fn check_peer(&self) -> Result<()> {
        self.failures.check_rank(self.address.peer)
    }

    /// Collects a transfer if it is done, and gives the stamp of what it has received.
    pub(super) fn take(&mut self, transfer: Transfer) -> Result<Option<u64>> {
        match self.fabric.take(transfer) {
            None => Ok(None),
            Some(Outcome::Received(delivery)) => Ok(Some(delivery.stamp)),
            Some(Outcome::Sent | Outcome::Cancelled) => Ok(Some(0)),
            Some(Outcome::Failed(failure)) => {
                let reason = self.failures.take_reason(transfer);
                Err(reason.or(self.failures.cause_of(&failure)).unwrap_or_else(|| failure.into()))
            }
        }
    }

    pub(super) fn abandon(&mut self, transfer: Transfer) {
        self.fabric.abandon(transfer);
        self.failures.take_reason(transfer);
    }

    /// It fails if the communicator has been revoked.
    fn context_of(&self, member: usize) -> Result<Context> {
        Ok(Context(self.address.on.state(self.held).directory()?.of(member).collectives))
    }
}
