//! Packets between the ranks of one host, a rank and itself included.
//!
//! Ranks are numbered here by their *local rank*, among those on the host.

mod attach;
mod channel;
mod doorbell;
mod heap;
mod linux;
#[cfg(all(test, loom))]
mod loom_tests;
mod segment;

#[cfg(not(loom))]
use std::sync::atomic::AtomicU64;

use crate::pace::{LONG_PIECE, Pace};
pub(crate) use attach::LocalRanks;
use channel::{Oversized, Reader, Writer};
use doorbell::{Channels, Poller};
pub use heap::{HeapRange, SharedHeap};
pub(crate) use linux::{MemoryServer, failure, random};
#[cfg(loom)]
use loom::sync::atomic::AtomicU64;
use segment::{ChannelView, DoorbellView, Geometry, RANK_LIMIT, Segment};

use crate::Error;
use crate::copy::{Extent, Stores};
use crate::sink::{Flow, Sink};
use crate::wire::Frame;

/// The most packets read from one channel in one poll, so that no writer starves the others.
const BATCH: usize = 64;

/// This rank's ends of the channels on its host.
pub(crate) struct SharedMemory {
    local_rank: usize,
    outgoing: Vec<Outgoing>,
    incoming: Vec<Incoming>,
    poller: Poller<DoorbellView>,
    packet_bytes: usize,
    _segment: Segment,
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
    pub(crate) fn open(host: LocalRanks) -> Result<(Self, Option<SharedHeap>), Error> {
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
        let shared = Self {
            local_rank,
            outgoing: outgoing.collect(),
            incoming: incoming.collect(),
            poller: Poller::new(segment.doorbell(local_rank)),
            packet_bytes: geometry.packet_bytes(),
            _segment: segment,
        };
        Ok((shared, heap))
    }

    /// The longest payload.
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
        let Outgoing { writer, doorbell, pace } = &mut self.outgoing[local_rank];
        let sent = writer.try_write(
            frame,
            extent,
            #[inline(always)]
            |payload| {
                if extent.len < LONG_PIECE {
                    fill(payload, Stores::Cached)
                } else {
                    pace.write(payload, fill)
                }
            },
        );
        if sent {
            doorbell::ring(doorbell, self.local_rank);
        }
        sent
    }

    /// Gives waiting packets to `sink`, and says whether there were any.
    #[inline]
    pub(crate) fn poll(&mut self, sink: &mut impl Sink) -> bool {
        self.poller.poll(&mut Delivering { incoming: &mut self.incoming, sink })
    }
}

struct Delivering<'a, S> {
    incoming: &'a mut [Incoming],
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
            match reader.read(|frame, payload| self.sink.packet(*peer, frame, payload)) {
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
