//! Where connections wait until they have shown the key, at no cost to anyone else.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;

use super::{Channel, Hello, Inbox, Key};
use crate::waits::Waits;

/// How many callers may keep silent, beyond those expected, before the oldest is dropped.
const SPARE_SEATS: usize = 8;

pub(crate) struct Lobby {
    key: Key,
    callers: VecDeque<Channel>,
    seats: usize,
}

impl Lobby {
    pub(crate) fn new(key: Key, expected: usize) -> Self {
        Self { key, callers: VecDeque::new(), seats: expected + SPARE_SEATS }
    }

    /// Seats a new caller, and returns it in case it is to be greeted.
    pub(crate) fn enter(&mut self, socket: OwnedFd) -> io::Result<&mut Channel> {
        if self.callers.len() == self.seats {
            self.callers.pop_front();
        }
        let index = self.callers.len();
        self.callers.push_back(Channel::over_socket(socket, Inbox::STRANGER_LIMIT)?);
        Ok(&mut self.callers[index])
    }

    pub(crate) fn watch<'a, T: Copy>(&'a self, waits: &mut Waits<'a, T>, token: T) {
        for caller in &self.callers {
            caller.watch(waits, token);
        }
    }

    /// The callers that have now shown the key, each with the rank that it claims. Those that have
    /// said anything else are dropped.
    pub(crate) fn admit(&mut self) -> Vec<(usize, Channel)> {
        let mut admitted = Vec::new();
        for mut caller in std::mem::take(&mut self.callers) {
            match caller.exchange().and_then(|_| caller.inbox.take::<Hello>()) {
                Ok(None) => self.callers.push_back(caller),
                Ok(Some(hello)) if hello.key == self.key => {
                    caller.inbox.trust();
                    admitted.push((hello.rank, caller));
                }
                Ok(Some(_)) | Err(_) => {}
            }
        }
        admitted
    }
}
