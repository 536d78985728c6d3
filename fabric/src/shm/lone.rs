//! One channel in memory of its own, between two processes that share no segment.

use std::io;
use std::os::unix::net::UnixStream;

use super::BATCH;
use super::channel::{Oversized, Reader, Writer};
use super::linux;
use super::segment::{ChannelView, Geometry, Segment};
use crate::copy::{Extent, Stores};
use crate::sink::{Flow, Sink};
use crate::wire::Frame;

/// One end of such a channel. The memory goes when both have.
pub(crate) struct Lone<End> {
    end: End,
    _segment: Segment,
}

pub(crate) type LoneWriter = Lone<Writer<ChannelView>>;
pub(crate) type LoneReader = Lone<Reader<ChannelView>>;

// SAFETY: the view points into the segment, which moves with it and belongs to no thread.
unsafe impl<End> Send for Lone<End> {}

impl LoneWriter {
    /// Makes the memory, and sends it down `socket` with a zero byte. It can be written at once.
    pub(crate) fn offer(socket: &UnixStream) -> io::Result<Self> {
        let geometry = Geometry::new(1);
        let file = linux::create(geometry.segment_bytes())?;
        let segment = Segment::new(linux::map(&file, geometry.segment_bytes())?, geometry);
        linux::send_file(socket, &file)?;
        Ok(Self { end: Writer::new(segment.channel(0, 0)), _segment: segment })
    }

    pub(crate) fn try_send(
        &mut self,
        frame: Frame,
        extent: Extent,
        fill: impl FnOnce(&mut [u8], Stores),
    ) -> bool {
        self.end.try_write(frame, extent, |payload| fill(payload, Stores::Cached))
    }
}

impl LoneReader {
    /// Maps the memory that has come down `socket`.
    pub(crate) fn take(socket: &UnixStream) -> io::Result<Self> {
        let (geometry, file) = (Geometry::new(1), linux::receive_file(socket)?);
        let segment = Segment::new(linux::map(&file, geometry.segment_bytes())?, geometry);
        Ok(Self { end: Reader::new(segment.channel(0, 0)), _segment: segment })
    }

    /// Gives `sink` some of the packets that are waiting, and says whether there were any.
    pub(crate) fn poll(&mut self, peer: usize, sink: &mut impl Sink) -> bool {
        let is_ready = self.end.is_ready();
        for _ in (0..BATCH).take_while(|_| is_ready) {
            match self.end.read(|frame, payload| sink.packet(peer, frame, payload)) {
                Ok(Some(Flow::Continue)) => {}
                Ok(Some(Flow::Pause) | None) => break,
                Err(Oversized) => {
                    sink.malformed(peer, "it is longer than its channel");
                    return false;
                }
            }
        }
        is_ready
    }
}
