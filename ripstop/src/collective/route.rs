//! How a plan's peers are reached by messages.

use ripstop_fabric::{Context, Delivery, Envelope, Fabric, Mode, Pattern, Span, Transfer};

use crate::communicator::{Directory, Stamp, Ticket};
use crate::{Error, ErrorKind, Group, Result};

/// The low bits of a tag tell lanes apart.
const LANE_BITS: u32 = 8;

pub(super) struct Route {
    pub(super) everyone: Group,
    pub(super) directory: Directory,
    /// This rank's place in `everyone`.
    pub(super) me: usize,
    /// The place in `everyone` of the plan's peer 0. The others follow it, wrapping round.
    pub(super) first: usize,
}

impl Route {
    /// `None` if the message has already gone.
    ///
    /// # Safety
    /// The span is lent until the transfer ends.
    pub(super) unsafe fn send(
        &self,
        fabric: &mut Fabric,
        (ticket, lane): (Ticket, usize),
        to: usize,
        span: Span,
    ) -> Option<Transfer> {
        let (member, tag) = (self.member(to), tag(ticket, lane));
        let (context, stamp) = (self.context(member), ticket.stamp.word);
        let envelope = Envelope { context, source: self.me as u32, tag, stamp };
        let peer = self.everyone.job_rank(member);
        // SAFETY: as the caller says.
        unsafe {
            match span {
                Span::Contiguous { address, len }
                    if fabric.try_send(peer, &envelope, address, len) =>
                {
                    None
                }
                _ => Some(fabric.send(peer, &envelope, span, Mode::Standard)),
            }
        }
    }

    /// # Safety
    /// The span is lent until the transfer ends.
    pub(super) unsafe fn receive(
        &self,
        fabric: &mut Fabric,
        (ticket, lane): (Ticket, usize),
        from: usize,
        span: Span,
    ) -> Transfer {
        let member = self.member(from);
        let pattern = Pattern {
            context: self.context(self.me),
            source: Some(member as u32),
            tag: Some(tag(ticket, lane)),
            peer: Some(self.everyone.job_rank(member)),
        };
        // SAFETY: as the caller says.
        unsafe { fabric.receive(&pattern, span) }
    }

    /// Fails unless a message is of this call, and as long as `expected`.
    pub(super) fn check(
        &self,
        stamp: Stamp,
        (from, expected): (usize, usize),
        delivery: &Delivery,
    ) -> Result<()> {
        // The sender's type is that of its other blocks, if this one is empty.
        let theirs =
            if delivery.len == 0 { Stamp::untyped(delivery.stamp) } else { delivery.stamp };
        if !stamp.accepts(theirs) {
            return Err(Stamp::mismatch());
        } else if delivery.len != expected {
            let sender = self.everyone.job_rank(self.member(from));
            return Err(self.wrong_length(sender, delivery.len, expected));
        }
        Ok(())
    }

    /// `sender` is a job rank.
    #[cold]
    pub(super) fn wrong_length(&self, sender: usize, sent: usize, expected: usize) -> Error {
        let me = self.everyone.job_rank(self.me);
        let message =
            format!("rank {sender} sent {sent} bytes where rank {me} expected {expected}");
        Error::new(ErrorKind::Mismatch, message)
    }

    fn member(&self, peer: usize) -> usize {
        let (member, size) = (self.first + peer, self.everyone.size());
        if member < size { member } else { member - size }
    }

    fn context(&self, member: usize) -> Context {
        Context(self.directory.of(member).collectives)
    }
}

fn tag(ticket: Ticket, lane: usize) -> u64 {
    debug_assert!(lane < 1 << LANE_BITS);
    ticket.number << LANE_BITS | lane as u64
}
