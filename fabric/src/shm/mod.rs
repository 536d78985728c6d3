//! Packets between the ranks of one host, a rank and itself included.
//!
//! Ranks are numbered here by their *place* among those on the host.

mod bell;
mod channel;
mod linux;
#[cfg(all(test, loom))]
mod loom_tests;
mod meeting;
mod segment;

use std::ptr::NonNull;
#[cfg(not(loom))]
use std::sync::atomic::AtomicU64;

use crate::pace::{LONG_PIECE, Pace};
use bell::{Channels, Listener};
use channel::{Oversized, Reader, Writer};
pub(crate) use linux::{Door, random};
#[cfg(loom)]
use loom::sync::atomic::AtomicU64;
pub(crate) use meeting::{Meeting, failure};
use segment::{BoardView, ChannelView, Geometry, RANK_LIMIT, Segment};

use crate::Error;
use crate::copy::{Extent, Stores};
use crate::links::{Flow, Sink};
use crate::wire::Frame;

/// The most packets read from one channel in one poll, so that no writer starves the others.
const BATCH: usize = 64;

/// This rank's ends of the channels on its host.
pub(crate) struct SharedMemory {
    place: usize,
    outgoing: Vec<Outgoing>,
    incoming: Vec<Incoming>,
    listener: Listener<BoardView>,
    packet_bytes: usize,
    segment: Segment,
}

// SAFETY: the views point into `segment`, which moves with them and belongs to no thread.
unsafe impl Send for SharedMemory {}

struct Outgoing {
    writer: Writer<ChannelView>,
    board: BoardView,
    pace: Pace,
}

struct Incoming {
    reader: Reader<ChannelView>,
    peer: usize,
    /// Cleared for good when the channel turns out to be corrupt.
    sound: bool,
}

impl SharedMemory {
    pub(crate) fn open(meeting: Meeting<'_>, reserved_bytes: usize) -> Result<Self, Error> {
        let (ranks, place) = (meeting.members.len(), meeting.place);
        if ranks > RANK_LIMIT {
            return Err(Error::SharedMemory(format!(
                "{ranks} ranks are on this host, and the limit is {RANK_LIMIT}; use more hosts"
            )));
        }
        let peers: Vec<_> = meeting.members.iter().map(|&(rank, _)| rank).collect();
        let geometry = Geometry::new(ranks, reserved_bytes);
        let segment = meeting.hold(geometry)?;
        let outgoing = (0..ranks).map(|other| Outgoing {
            writer: Writer::new(segment.channel(place, other)),
            board: segment.board(other),
            pace: Pace::new(),
        });
        let incoming = peers.iter().enumerate().map(|(other, &peer)| Incoming {
            reader: Reader::new(segment.channel(other, place)),
            peer,
            sound: true,
        });
        Ok(Self {
            place,
            outgoing: outgoing.collect(),
            incoming: incoming.collect(),
            listener: Listener::new(segment.board(place)),
            packet_bytes: geometry.packet_bytes(),
            segment,
        })
    }

    /// The longest payload.
    #[inline]
    pub(crate) fn packet_bytes(&self) -> usize {
        self.packet_bytes
    }

    pub(crate) fn reserved(&self, place: usize) -> NonNull<u8> {
        self.segment.reserved(place)
    }

    /// Sends a packet whose payload `fill` writes, if there is room for it.
    #[inline(always)]
    pub(crate) fn try_send(
        &mut self,
        place: usize,
        frame: Frame,
        extent: Extent,
        fill: impl FnOnce(&mut [u8], Stores),
    ) -> bool {
        let Outgoing { writer, board, pace } = &mut self.outgoing[place];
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
            bell::announce(board, self.place);
        }
        sent
    }

    /// Gives waiting packets to `sink`, and says whether there were any.
    #[inline(always)]
    pub(crate) fn poll(&mut self, sink: &mut impl Sink) -> bool {
        self.listener.poll(&mut Delivering { incoming: &mut self.incoming, sink })
    }
}

struct Delivering<'a, S> {
    incoming: &'a mut [Incoming],
    sink: &'a mut S,
}

impl<S: Sink> Channels for Delivering<'_, S> {
    #[inline(always)]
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
