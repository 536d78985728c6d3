//! The sender's side: buffers that peers may read.

use bytemuck::Zeroable;

use super::control::{MOST_RAILS, Rkey};
use super::{Bulk, MOST_SOURCES, rails_for};
use crate::network::endpoint::Region;
use crate::network::packets::Packets;

/// A buffer that is exposed to one peer.
pub(super) struct Source {
    pub peer: usize,
    pub bytes: *const [u8],
    rkey: Rkey,
    regions: [Option<Region>; MOST_RAILS],
    /// Whether the peer has said that it is reading.
    is_being_read: bool,
}

impl Bulk {
    /// # Safety
    /// As for [`Network::expose`](crate::network::Network::expose).
    pub unsafe fn expose(
        &mut self,
        packets: &mut Packets,
        peer: usize,
        bytes: *const [u8],
        token: u64,
    ) -> Option<Rkey> {
        if let Some(&index) = self.source_indexes.get(&token) {
            return Some(self.sources[index].rkey);
        }
        if self.chunk_bytes == 0 || self.sources.len() == MOST_SOURCES {
            return None;
        }
        let (mut rkey, mut regions) = (Rkey { token, ..Rkey::zeroed() }, [None; MOST_RAILS]);
        let rails = rails_for(bytes.len()).min(self.rails.count());
        for (rail, kept) in regions[..rails].iter_mut().enumerate() {
            // SAFETY: `abandon` closes the endpoint unless a device serves the reads.
            let exposed = unsafe { self.rails.endpoint(packets, rail).expose(bytes) };
            let Ok((region, start)) = exposed else { break };
            (*kept, rkey.starts[rail], rkey.rails) = (Some(region), start, rkey.rails + 1);
        }
        regions[0]?;
        rkey.epoch = self.rails.epoch();
        if let Some(leases) = &mut self.leases {
            rkey.lease = leases.grant(self.sources.vacant_key());
        }
        let index =
            self.sources.insert(Source { peer, bytes, rkey, regions, is_being_read: false });
        self.source_indexes.insert(token, index);
        self.rails.introduce(packets, peer);
        Some(rkey)
    }

    pub fn retract(&mut self, packets: &mut Packets, peer: usize, token: u64) {
        let Some(index) = self.find_source(peer, token) else { return };
        self.source_indexes.remove(&token);
        let source = self.sources.remove(index);
        self.sources_being_read -= usize::from(source.is_being_read);
        self.reached.insert((peer, true));
        self.release(packets, source.regions);
    }

    pub(super) fn abandon_source(&mut self, packets: &mut Packets, token: u64) {
        let Some(&index) = self.source_indexes.get(&token) else { return };
        match &mut self.leases {
            Some(leases) => leases.revoke(index),
            None => self.reopen(packets),
        }
    }

    /// Forgets what is exposed to a peer whose results no longer count.
    pub(super) fn drop_sources(&mut self, packets: &mut Packets, peer: usize) {
        let its = self.sources.iter().filter(|(_, source)| source.peer == peer);
        for token in Vec::from_iter(its.map(|(_, source)| source.rkey.token)) {
            self.abandon_source(packets, token);
            self.retract(packets, peer, token);
        }
    }

    pub(super) fn note_reading(&mut self, peer: usize, token: u64) {
        if let Some(index) = self.find_source(peer, token) {
            let was = std::mem::replace(&mut self.sources[index].is_being_read, true);
            self.sources_being_read += usize::from(!was);
        }
    }

    pub(super) fn find_source(&self, peer: usize, token: u64) -> Option<usize> {
        self.source_indexes.get(&token).copied().filter(|&index| self.sources[index].peer == peer)
    }
}
