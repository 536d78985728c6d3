//! Passing the launcher's standard input to the hosts whose ranks cannot read it themselves.

use std::collections::BTreeSet;

use rustix::io::Errno;

use crate::request::{HostRanks, Readers};

/// The most that is read at once.
const PIECE_BYTES: usize = 1 << 16;

/// Whether `host` has readers that cannot simply inherit the launcher's input.
pub(super) fn needs_forwarding(readers: Readers, host: &HostRanks) -> bool {
    host.ranks.iter().any(|&(rank, _)| readers.include(rank))
        && (readers == Readers::All || !host.is_local)
}

/// The next piece is read when every host has taken the last.
pub(super) struct Input {
    /// The indexes of the hosts that want more.
    hosts: BTreeSet<usize>,
    /// Those that have yet to take the last piece.
    busy: BTreeSet<usize>,
    last_piece: Vec<u8>,
}

impl Input {
    pub(super) fn new(readers: Readers, map: &[HostRanks]) -> Self {
        let hosts = (0..map.len()).filter(|&host| needs_forwarding(readers, &map[host]));
        Self { hosts: hosts.collect(), busy: BTreeSet::new(), last_piece: Vec::new() }
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.busy.is_empty() && !self.hosts.is_empty()
    }

    /// Reads a piece, and returns it with the hosts to send it to. An empty one is the end.
    pub(super) fn read(&mut self) -> Option<(Vec<u8>, &BTreeSet<usize>)> {
        let mut piece = Vec::with_capacity(PIECE_BYTES);
        let result =
            rustix::io::read(rustix::stdio::stdin(), rustix::buffer::spare_capacity(&mut piece));
        if matches!(result, Err(Errno::AGAIN | Errno::INTR)) {
            return None;
        }
        self.busy =
            if piece.is_empty() { std::mem::take(&mut self.hosts) } else { self.hosts.clone() };
        self.last_piece.clone_from(&piece);
        Some((piece, &self.busy))
    }

    /// The piece that `host` has yet to take, if any.
    pub(super) fn owed_to(&self, host: usize) -> Option<Vec<u8>> {
        self.busy.contains(&host).then(|| self.last_piece.clone())
    }

    pub(super) fn taken(&mut self, host: usize, wants_more: bool) {
        self.busy.remove(&host);
        if !wants_more {
            self.hosts.remove(&host);
        }
    }
}
