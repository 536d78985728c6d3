//! Ending all traffic on a communicator, at the word of any one member.
//!
//! That member tells all others. Should it die, perhaps half-way, those who heard it do so again.

use crate::engine::State;
use crate::watch::Notice;
use crate::{Error, ErrorKind, Group};

pub(super) struct Revocation {
    pub(super) members: Group,
    /// The job rank that this one relies on to tell the rest.
    herald: usize,
}

/// What calls on a revoked communicator fail with.
#[cold]
pub(crate) fn revoked() -> Error {
    Error::new(ErrorKind::Revoked, "the communicator has been revoked; shrink it to go on")
}

impl State {
    /// Notes a revocation that job rank `herald` is announcing. False if it is no news.
    pub(crate) fn take_revocation(&mut self, herald: usize, identity: u64, members: Group) -> bool {
        if self.recovery.revocations.contains_key(&identity) {
            return false;
        }
        self.recovery.revocations.insert(identity, Revocation { members, herald });
        if !self.recovery.lives(herald) {
            self.announce(identity);
        }
        let seat = self.seats.iter().find(|(_, seat)| seat.ledger.identity == identity);
        if let Some(seat) = seat.map(|(index, _)| index) {
            self.close_seat(seat);
        }
        true
    }

    pub(super) fn announce(&mut self, communicator: u64) {
        let group = self.recovery.revocations[&communicator].members.clone();
        let members = group.job_ranks().collect();
        self.notify(group.job_ranks(), &Notice::Revoked { communicator, members });
    }

    pub(super) fn repeat_revocations_of(&mut self, dead: usize) {
        let orphans = self.recovery.revocations.iter().filter(|(_, it)| it.herald == dead);
        for identity in Vec::from_iter(orphans.map(|(&identity, _)| identity)) {
            self.announce(identity);
        }
    }

    /// Fails a communicator's unmatched transfers and its collectives, now and later.
    pub(super) fn close_seat(&mut self, seat: usize) {
        let (identity, error) = (self.seats[seat].ledger.identity, revoked());
        for (transfer, awaited) in self.fabric.unmatched() {
            if self.seat_for(&awaited).is_some_and(|seat| seat.ledger.identity == identity) {
                self.give_up(transfer, &error);
            }
        }
        let seat = &mut self.seats[seat];
        if let Ok(inbox) = seat.message_context(seat.ledger.place) {
            self.fabric.free_context(inbox);
        }
        seat.revoke(&error);
    }
}
