//! Packets between the ranks of one host, a rank and itself included.
//!
//! Ranks are numbered here by their *local rank*, among those on the host.

mod arenas;
mod attach;
mod blocks;
mod channel;
mod doorbell;
mod heap;
mod linux;
mod lone;
mod long;
#[cfg(all(test, loom))]
mod loom_tests;
mod remote;
mod segment;

use std::ptr;
#[cfg(not(loom))]
use std::sync::atomic::AtomicU64;

use ripstop_topology::Caches;

use crate::pace::Pace;
pub use arenas::{Allotment, Arenas, Mapping};
pub(crate) use attach::LocalRanks;
use blocks::{BLOCK_PAYLOAD, Blocks, SHORTEST_IN_BLOCK};
use channel::{Oversized, Reader, Writer};
use doorbell::{Channels, Poller};
pub use heap::{HeapRange, SharedHeap};
pub(crate) use linux::{MemoryServer, failure, random};
pub(crate) use lone::{LoneReader, LoneWriter};
#[cfg(loom)]
use loom::sync::atomic::AtomicU64;
use remote::Remote;
pub(crate) use remote::end_loan;
use segment::{ChannelView, DoorbellView, Geometry, RANK_LIMIT, Segment};

use crate::Error;
use crate::copy::{Extent, Stores};
use crate::sink::{Flow, Sink};
use crate::wire::{Frame, Source};

/// The most packets read from one channel in one poll, so that no writer starves the others.
const BATCH: usize = 64;

/// This rank's ends of the channels on its host.
pub(crate) struct SharedMemory {
    local_rank: usize,
    outgoing: Vec<Outgoing>,
    incoming: Vec<Incoming>,
    poller: Poller<DoorbellView>,
    packet_bytes: usize,
    blocks: Blocks,
    remote: Remote,
    segment: Segment,
}

// SAFETY: the views point into `segment`, which moves with them and belongs to no thread.
unsafe impl Send for SharedMemory {}

struct Outgoing {
    writer: Writer<ChannelView>,
    doorbell: DoorbellView,
    pace: Pace,
}

struct Incoming {
    reader: Reader<ChannelView>,
    peer: usize,
    /// Cleared for good when the channel turns out to be corrupt.
    sound: bool,
}

impl SharedMemory {
    pub(crate) fn open(
        host: LocalRanks,
        caches: Caches,
        crowded: bool,
    ) -> Result<(Self, Option<SharedHeap>), Error> {
        let (ranks, local_rank) = (host.members.len(), host.local_rank);
        if ranks > RANK_LIMIT {
            return Err(Error::SharedMemory(format!(
                "{ranks} ranks are on this host, and the limit is {RANK_LIMIT}; use more hosts"
            )));
        }
        let peers = host.members.clone();
        let geometry = Geometry::new(ranks);
        let (segment, heap) = host.attach(geometry)?;
        let outgoing = (0..ranks).map(|other| Outgoing {
            writer: Writer::new(segment.channel(local_rank, other)),
            doorbell: segment.doorbell(other),
            pace: Pace::new(),
        });
        let incoming = peers.iter().enumerate().map(|(other, &peer)| Incoming {
            reader: Reader::new(segment.channel(other, local_rank)),
            peer,
            sound: true,
        });
        let secret = random().map_err(|cause| failure("prepare", cause))?;
        let secret = u128::from_ne_bytes(secret) as u64;
        let blocks = Blocks::new(local_rank, ranks, caches.l2);
        // Ranks that share CPUs gain nothing from lines that have left a cache.
        let prefers_rings = crowded && geometry.packet_bytes() >= BLOCK_PAYLOAD;
        let shared = Self {
            local_rank,
            outgoing: outgoing.collect(),
            incoming: incoming.collect(),
            poller: Poller::new(segment.doorbell(local_rank)),
            packet_bytes: geometry.packet_bytes(),
            blocks: if prefers_rings { blocks.without_any() } else { blocks },
            remote: Remote::new(segment.identity(local_rank), ranks, secret),
            segment,
        };
        Ok((shared, heap))
    }

    /// The longest payload that a channel takes.
    #[inline]
    pub(crate) fn packet_bytes(&self) -> usize {
        self.packet_bytes
    }

    /// Sends a packet whose payload `fill` writes, if there is room for it.
    #[inline(always)]
    pub(crate) fn try_send(
        &mut self,
        local_rank: usize,
        frame: Frame,
        extent: Extent,
        fill: impl FnOnce(&mut [u8], Stores),
    ) -> bool {
        if extent.len >= SHORTEST_IN_BLOCK {
            return self.try_send_long(local_rank, frame, extent, true, fill);
        }
        let Outgoing { writer, doorbell, .. } = &mut self.outgoing[local_rank];
        let sent = writer.try_write(
            frame,
            extent,
            #[inline(always)]
            |payload| fill(payload, Stores::Cached),
        );
        if sent {
            doorbell::ring(doorbell, self.local_rank);
        }
        sent
    }

    /// Gives waiting packets to `sink`, and says whether there were any.
    #[inline]
    pub(crate) fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let Self { incoming, segment, blocks, poller, .. } = self;
        poller.poll(&mut Delivering { incoming, segment, blocks, sink })
    }

    pub(crate) fn is_own(&self, local_rank: usize) -> bool {
        local_rank == self.local_rank
    }

    #[inline]
    pub(crate) fn has_own_packet(&self) -> bool {
        self.has_packet(self.local_rank)
    }

    /// Whether a packet from that rank is waiting.
    pub(crate) fn has_packet(&self, local_rank: usize) -> bool {
        self.incoming[local_rank].reader.is_ready()
    }
}

/// Single copies, from one rank's own memory to another's.
impl SharedMemory {
    /// Lets a rank read a buffer until the next [`recall`](Self::recall).
    pub(crate) fn lend(&mut self, local_rank: usize, address: *const u8) -> Source {
        if !self.is_own(local_rank) {
            self.remote.admit(self.segment.identity(local_rank));
        }
        self.segment.identity(self.local_rank).lend(address)
    }

    pub(crate) fn recall(&self) {
        self.segment.identity(self.local_rank).recall();
    }

    /// Whether a [`read`](Self::read) from a rank that has lent a buffer is worth trying.
    pub(crate) fn can_read(&mut self, local_rank: usize) -> bool {
        self.is_own(local_rank)
            || self.remote.can_read(local_rank, self.segment.identity(local_rank))
    }

    /// Copies the bytes from `at` on in a lent buffer. If it says no, `to` holds nothing of use.
    ///
    /// # Safety
    /// `to` has room for `len` bytes. If the buffer is this rank's own, it holds the range, and its
    /// send has not succeeded.
    pub(crate) unsafe fn read(
        &self,
        local_rank: usize,
        (source, at): (Source, usize),
        to: *mut u8,
        len: usize,
    ) -> bool {
        let (owner, address) =
            (self.segment.identity(local_rank), source.address.wrapping_add(at as u64));
        if !self.is_own(local_rank) {
            // SAFETY: as the caller says.
            return unsafe { remote::read(owner, address, to, len) }.is_ok()
                && owner.is_lent(source);
        }
        let is_lent = owner.is_lent(source);
        if is_lent {
            let from = ptr::with_exposed_provenance(address as usize);
            // SAFETY: likewise, and this rank's own send is still lending it the source.
            unsafe { ptr::copy(from, to, len) };
        }
        is_lent
    }
}

struct Delivering<'a, S> {
    incoming: &'a mut [Incoming],
    segment: &'a Segment,
    blocks: &'a mut Blocks,
    sink: &'a mut S,
}

impl<S: Sink> Channels for Delivering<'_, S> {
    #[inline]
    fn is_ready(&self, writer: usize) -> bool {
        self.incoming.get(writer).is_some_and(|from| from.reader.is_ready() && from.sound)
    }

    #[inline(never)]
    fn serve(&mut self, writer: usize) {
        let Incoming { reader, peer, sound } = &mut self.incoming[writer];
        for _ in 0..BATCH {
            let deliver = |frame: Frame, payload: &[u8]| {
                if frame.label & Frame::IN_BLOCK != 0 {
                    return long::deliver(
                        self.segment,
                        self.blocks,
                        self.sink,
                        *peer,
                        frame,
                        payload,
                    );
                } else if payload.len() >= SHORTEST_IN_BLOCK {
                    self.blocks.received(None);
                }
                self.sink.packet(*peer, frame, payload)
            };
            match reader.read(deliver) {
                Ok(Some(Flow::Continue)) => reader.read_ahead(),
                Ok(Some(Flow::Pause) | None) => break,
                Err(Oversized) => {
                    *sound = false;
                    return self.sink.malformed(*peer, "it is longer than its channel");
                }
            }
        }
    }
}
