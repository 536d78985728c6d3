//! Accepted connections that have yet to show the key, and hold up nobody meanwhile.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;

use super::connection::Connection;
use super::frame::Inbox;
use super::key::Key;
use super::messages::Hello;
use crate::waits::Waits;

/// How many connections may keep silent, beyond those expected, before the oldest is dropped.
const SPARE_BACKLOG: usize = 8;

pub(crate) struct Handshakes {
    key: Key,
    pending: VecDeque<Connection>,
    backlog: usize,
}

impl Handshakes {
    pub(crate) fn new(key: Key, expected: usize) -> Self {
        Self { key, pending: VecDeque::new(), backlog: expected + SPARE_BACKLOG }
    }

    /// Takes a new connection, and returns it in case this side is to speak first.
    pub(crate) fn begin(&mut self, socket: OwnedFd) -> io::Result<&mut Connection> {
        if self.pending.len() == self.backlog {
            self.pending.pop_front();
        }
        let index = self.pending.len();
        self.pending.push_back(Connection::over_socket(socket, Inbox::HANDSHAKE_LIMIT)?);
        Ok(&mut self.pending[index])
    }

    pub(crate) fn watch<'a, T: Copy>(&'a self, waits: &mut Waits<'a, T>, token: T) {
        for connection in &self.pending {
            connection.watch(waits, token);
        }
    }

    /// The connections that have now shown the key, each with the rank that it claims. Those that
    /// have sent anything else are dropped.
    pub(crate) fn take_completed(&mut self) -> Vec<(usize, Connection)> {
        let mut completed = Vec::new();
        for mut connection in std::mem::take(&mut self.pending) {
            match connection.exchange().and_then(|_| connection.inbox.take::<Hello>()) {
                Ok(None) => self.pending.push_back(connection),
                Ok(Some(hello)) if hello.key == self.key => {
                    connection.inbox.trust();
                    completed.push((hello.rank, connection));
                }
                Ok(Some(_)) | Err(_) => {}
            }
        }
        completed
    }
}
