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
mod remote;
mod segment;
mod spill;

#[cfg(not(loom))]
use std::sync::atomic::AtomicU64;
use std::{ptr, slice};

use crate::pace::{LONG_PIECE, Pace};
pub(crate) use attach::LocalRanks;
use channel::{Oversized, Reader, Writer};
use doorbell::{Channels, Poller};
pub use heap::{HeapRange, SharedHeap};
pub(crate) use linux::{MemoryServer, failure, random};
#[cfg(loom)]
use loom::sync::atomic::AtomicU64;
use remote::Remote;
use segment::{ChannelView, DoorbellView, Geometry, RANK_LIMIT, Segment};
use spill::{BLOCK_BYTES, BLOCK_PAYLOAD, BLOCKS, Blocks, Loan, Supply};

use crate::Error;
use crate::copy::{Extent, Stores};
use crate::sink::{Flow, Sink};
use crate::wire::{Flaw, Frame, Source};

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
        let secret = random().map_err(|cause| failure("prepare", cause))?;
        let secret = u128::from_ne_bytes(secret) as u64;
        let shared = Self {
            local_rank,
            outgoing: outgoing.collect(),
            incoming: incoming.collect(),
            poller: Poller::new(segment.doorbell(local_rank)),
            packet_bytes: geometry.packet_bytes(),
            blocks: Blocks::new(),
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

    /// The longest payload, up to `wanted`, that the next packet to a rank should have.
    pub(crate) fn piece_bytes(&mut self, local_rank: usize, wanted: usize) -> usize {
        let has_blocks = wanted > self.packet_bytes && self.supply(local_rank) != Supply::None;
        wanted.min(if has_blocks {
            BLOCK_PAYLOAD.max(self.packet_bytes)
        } else {
            self.packet_bytes
        })
    }

    /// [`try_send`](Self::try_send) for a payload that is longer than a channel takes.
    pub(crate) fn try_send_in_block(
        &mut self,
        local_rank: usize,
        frame: Frame,
        Extent { len, skew }: Extent,
        fill: impl FnOnce(&mut [u8], Stores),
    ) -> bool {
        let Supply::Block(block) = self.supply(local_rank) else { return false };
        assert!(skew + len <= BLOCK_BYTES);
        let start = self.segment.block(self.local_rank, block.into());
        let Outgoing { writer, doorbell, pace } = &mut self.outgoing[local_rank];
        let frame = Frame { label: frame.label | Frame::IN_BLOCK, ..frame };
        let place = [block, skew as u16, len as u16];
        let sent = writer.try_write(frame, Extent::aligned(size_of_val(&place)), |payload| {
            payload.copy_from_slice(bytemuck::bytes_of(&place));
            // SAFETY: the range lies in the block, whose last reader is past it.
            pace.write(unsafe { slice::from_raw_parts_mut(start.as_ptr().add(skew), len) }, fill);
        });
        if sent {
            doorbell::ring(doorbell, self.local_rank);
            self.blocks.lend(Loan { reader: local_rank, packets: writer.packets(), block });
        }
        sent
    }

    fn supply(&mut self, local_rank: usize) -> Supply {
        let is_read = |loan: Loan| self.outgoing[loan.reader].writer.has_been_read(loan.packets);
        self.blocks.supply(local_rank, is_read)
    }

    /// Gives waiting packets to `sink`, and says whether there were any.
    #[inline]
    pub(crate) fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let Self { incoming, segment, poller, .. } = self;
        poller.poll(&mut Delivering { incoming, segment, sink })
    }

    pub(crate) fn is_own(&self, local_rank: usize) -> bool {
        local_rank == self.local_rank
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
            let deliver = |mut frame: Frame, payload: &[u8]| {
                let mut payload = Ok(payload);
                if frame.label & Frame::IN_BLOCK != 0 {
                    frame.label &= !Frame::IN_BLOCK;
                    payload = payload.and_then(|place| in_block(self.segment, writer, place));
                }
                payload.map(|it| self.sink.packet(*peer, frame, it)).unwrap_or_else(|what| {
                    self.sink.malformed(*peer, what);
                    Flow::Pause
                })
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

/// The payload at a `place` in the writer's blocks. It stays there while that packet is being read.
#[inline(never)]
fn in_block<'a>(segment: &Segment, writer: usize, place: &'a [u8]) -> Result<&'a [u8], Flaw> {
    let place = bytemuck::try_pod_read_unaligned::<[u16; 3]>(place);
    match place.map(|place| place.map(usize::from)) {
        Ok([block, skew, len]) if block < BLOCKS && skew + len <= BLOCK_BYTES => {
            // SAFETY: the range lies in the block, which the writer leaves alone for that long.
            Ok(unsafe {
                slice::from_raw_parts(segment.block(writer, block).as_ptr().add(skew), len)
            })
        }
        _ => Err("it lies outside its sender's blocks"),
    }
}
