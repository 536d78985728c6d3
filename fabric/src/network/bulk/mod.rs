//! Large transfers, straight between user buffers.
//!
//! The sender exposes its buffer and hands the receiver an [`Rkey`] for it. The receiver reads it,
//! striped over all of its [rails](rails). Whatever goes wrong, the pull merely ends unfinished,
//! and the caller has the bytes sent as packets instead. Where reads are not safe, it asks for
//! [writes](writes).
//!
//! A buffer must be free the moment that its transfer is abandoned, whatever the peer is doing:
//!
//! | The first rail is | If | A sender | A receiver |
//! |---|---|---|---|
//! | The packet endpoint | Devices serve reads, and no rank may die | Revokes its [lease](leases) | Waits for its device |
//! | An endpoint of its own | Otherwise | Reopens its rails | Reopens its rails |
//!
//! Reopening ends all of a rank's transfers. A peer that was in the middle of one reopens in turn,
//! since nothing else says that its provider has let go of the buffer.
//!
//! Tagged messages would be simpler, but rxm crashes if it is closed during its own rendezvous.

mod control;
mod leases;
mod pulls;
mod rails;
mod sources;
mod writes;

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;

use super::endpoint::{Completion, Label, Region};
use super::offer::{Limits, Offer};
use super::packets::Packets;
use crate::{Adopt, Error};
pub(crate) use control::Rkey;
use control::{Control, MOST_RAILS};
use leases::Leases;
use pulls::{Pull, Queue};
use rails::Rails;
use sources::Source;
use writes::{Flag, Write};

/// Bounds the time for which an abandoned pull waits for its device.
const LARGEST_CHUNK_BYTES: usize = 64 << 20;
/// A rail is worth its registration and its completion for this much of a message.
const STRIPE_BYTES: usize = 256 << 10;
/// The most buffers that are exposed at once.
const MOST_SOURCES: usize = 1024;

/// The bulk transfers of one rank. Each call is handed its packets, which must be dropped first.
pub(super) struct Bulk {
    rails: Rails,
    /// Present just if the first rail is the packet endpoint.
    leases: Option<Leases>,
    is_read_by_device: bool,
    limits: Limits,
    /// Zero if some rank cannot read.
    chunk_bytes: usize,
    sources: Slab<Source>,
    source_indexes: FxHashMap<u64, usize>,
    sources_being_read: usize,
    pulls: FxHashMap<u64, Pull>,
    queues: FxHashMap<usize, Queue>,
    /// The pulls that their senders are writing, and what peers have asked this rank to write.
    flags: FxHashMap<u64, Flag>,
    writes: VecDeque<Write>,
    /// A write copies for long. So it waits one poll, in which this rank can answer an offer that came
    /// with the request; or else the two halves of an exchange would go one after the other.
    has_new_writes: bool,
    /// The pulls that have ended, and whether each has all its bytes.
    ended: VecDeque<(u64, bool)>,
    /// The peers with which a transfer has ended, as sender or not.
    reached: FxHashSet<(usize, bool)>,
    // Empty between calls.
    reads: Vec<(usize, Completion)>,
    completions: Vec<Completion>,
    peers: Vec<usize>,
}

/// What all ranks' providers have in common.
pub(super) struct Terms {
    pub ranks: usize,
    /// The longest read, or zero.
    pub read_bytes: usize,
    pub is_read_by_device: bool,
    pub survives: bool,
}

impl Bulk {
    /// `offers` has one for each rail, and begins with that of `packets`.
    pub fn new(
        packets: &mut Packets,
        offers: Vec<Rc<Offer>>,
        terms: Terms,
        adopt: Adopt,
    ) -> Result<Self, Error> {
        let is_shared = terms.is_read_by_device && !terms.survives;
        Ok(Self {
            limits: offers[0].limits,
            flags: FxHashMap::default(),
            writes: VecDeque::new(),
            has_new_writes: false,
            rails: Rails::new(offers, is_shared, terms.ranks, adopt),
            leases: is_shared.then(|| Leases::new(packets.endpoint(), MOST_SOURCES)).transpose()?,
            is_read_by_device: terms.is_read_by_device,
            chunk_bytes: terms.read_bytes.min(LARGEST_CHUNK_BYTES),
            sources: Slab::new(),
            source_indexes: FxHashMap::default(),
            sources_being_read: 0,
            pulls: FxHashMap::default(),
            queues: FxHashMap::default(),
            ended: VecDeque::new(),
            reached: FxHashSet::default(),
            reads: Vec::new(),
            completions: Vec::new(),
            peers: Vec::new(),
        })
    }

    /// Opens the rails unless that has been tried, and says whether it did.
    pub fn open_once(&mut self) -> bool {
        let is_due = self.rails.epoch() == 0 && self.chunk_bytes > 0;
        if is_due {
            self.rails.open();
        }
        is_due
    }

    /// Acts on a control from `peer`.
    pub fn obey(
        &mut self,
        packets: &mut Packets,
        peer: usize,
        control: &[u8],
    ) -> Result<(), Error> {
        let control = postcard::from_bytes(control)
            .map_err(|_| Error::Malformed { peer, what: "an unknown control" })?;
        match control {
            Control::Opened { epoch, names, words } => {
                self.pulls_from(peer).into_iter().for_each(|token| self.fail(packets, token));
                self.rails.follow(peer, epoch, names, words);
            }
            Control::Reading { token } => self.note_reading(peer, token),
            Control::Write(request) => {
                self.note_reading(peer, request.token);
                self.writes.push_back(Write { peer, request, done: 0 });
                self.has_new_writes = true;
            }
            Control::Interrupted => {
                if !self.is_read_by_device && self.sources.iter().any(|(_, it)| it.peer == peer) {
                    self.reopen(packets);
                }
            }
        }
        Ok(())
    }

    pub fn abandon(&mut self, packets: &mut Packets, token: u64) {
        self.abandon_source(packets, token);
        self.abandon_pull(packets, token);
    }

    pub fn fail_peer(&mut self, packets: &mut Packets, peer: usize) {
        self.pulls_from(peer).into_iter().for_each(|token| self.abandon_pull(packets, token));
        self.drop_sources(packets, peer);
    }

    /// Whether this is tcp, on which a frame costs a system call.
    pub fn is_over_sockets(&self) -> bool {
        self.limits.pulls_by_writes
    }

    /// Whether there is a reason to poll.
    #[inline]
    pub fn is_active(&self) -> bool {
        // A short read comes with no warning.
        let may_be_read = !self.sources.is_empty() && !self.limits.pulls_by_writes;
        may_be_read || self.needs_driving() || !self.ended.is_empty() || !self.writes.is_empty()
    }

    /// Whether bytes are on their way that move only while this rank polls.
    pub fn needs_driving(&self) -> bool {
        !self.pulls.is_empty() || self.sources_being_read > 0
    }

    /// Drives the rails, and says whether a read ended.
    pub fn poll(&mut self, packets: &mut Packets) -> Result<bool, Error> {
        let moved =
            self.reap(packets).or_else(|error| self.recover(packets, error).map(|()| true))?;
        let mut peers = std::mem::take(&mut self.peers);
        peers.extend(self.queues.keys());
        peers.drain(..).for_each(|peer| self.post_reads(packets, peer));
        self.peers = peers;
        if self.limits.pulls_by_writes {
            if !std::mem::take(&mut self.has_new_writes) {
                self.post_writes(packets);
            }
            self.end_flagged(packets);
        }
        Ok(moved)
    }

    pub fn sweep(&mut self, packets: &mut Packets) -> Result<(), Error> {
        self.rails.sweep().or_else(|error| self.recover(packets, error))
    }

    pub fn connections(&self) -> usize {
        self.reached.len()
    }

    /// The names of the endpoints that have been opened or heard of since the last call.
    pub fn take_names(&mut self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.rails.new_names)
    }

    /// The token of the next pull that has ended, and whether it has all its bytes.
    pub fn next_ended(&mut self) -> Option<(u64, bool)> {
        self.ended.pop_front()
    }

    fn reap(&mut self, packets: &mut Packets) -> Result<bool, Error> {
        let mut reads = std::mem::take(&mut self.reads);
        self.rails.poll(packets, &mut reads, &mut self.completions)?;
        let moved = !reads.is_empty();
        let mut has_lost_a_write = false;
        for (rail, (label, result)) in reads.drain(..) {
            match label {
                Label::Read { token } => self.complete(packets, rail, token, result.is_ok()),
                Label::Trial { peer } => self.rails.conclude(peer, rail, result.is_ok()),
                Label::Signal { token } => self.end_written(packets, token),
                _ => has_lost_a_write |= result.is_err(),
            }
        }
        self.reads = reads;
        if has_lost_a_write {
            self.reopen(packets);
        }
        Ok(moved)
    }

    /// Replaces rails that have failed, unless packets depend on them.
    #[cold]
    fn recover(&mut self, packets: &mut Packets, error: Error) -> Result<(), Error> {
        if self.leases.is_some() {
            self.rails.close(packets, &error);
            self.fail_all_pulls();
            return Err(error);
        }
        self.reopen(packets);
        Ok(())
    }

    /// Closes the rails, which frees every buffer, and tells the peers that this concerns.
    #[cold]
    fn reopen(&mut self, packets: &mut Packets) {
        self.rails.open();
        self.sources.drain().for_each(|source| self.rails.introduce(packets, source.peer));
        self.source_indexes.clear();
        self.writes.clear();
        self.sources_being_read = 0;
        let interrupted = self.pulls.values().filter(|pull| pull.live > 0).map(|pull| pull.peer);
        for peer in FxHashSet::from_iter(interrupted) {
            Control::Interrupted.send(packets, peer);
        }
        self.fail_all_pulls();
    }

    fn release(&mut self, packets: &mut Packets, regions: [Option<Region>; MOST_RAILS]) {
        for (rail, region) in regions.into_iter().enumerate() {
            region.inspect(|&region| self.rails.endpoint(packets, rail).release(region));
        }
    }
}

/// How many rails a message of `len` bytes is worth.
fn rails_for(len: usize) -> usize {
    (len / STRIPE_BYTES).clamp(1, MOST_RAILS)
}
