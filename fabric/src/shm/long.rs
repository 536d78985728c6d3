//! Where a long packet's payload goes: in a block, or in its channel's ring.

use std::slice;

use bytemuck::{Pod, Zeroable};

use super::blocks::{BLOCK_BYTES, BLOCK_PAYLOAD, Block, Blocks, Loan, Room, SHORTEST_IN_BLOCK};
use super::segment::Segment;
use super::{Outgoing, SharedMemory, doorbell};
use crate::copy::{Extent, LINE, Stores};
use crate::pace::LONG_PIECE;
use crate::sink::{Flow, Sink};
use crate::wire::Frame;

/// A message is cut in at least so many pieces, unless they would be shorter than this.
const PIECES: usize = 4;
const SHORTEST_PIECE: usize = 4 << 10;
/// A longer message outruns the warm blocks. Between distant cores they then cost twice as much as
/// lent ones, which can be written past the cache.
const LONGEST_ROAMING: usize = 256 << 10;

/// What a channel carries in place of a payload that lies in a block.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Place {
    block: Block,
    offset: u16,
    len: u16,
}

impl SharedMemory {
    /// Sends the piece of `whole` that starts `at` so many bytes, and gives its length, if there is
    /// room for it.
    #[inline]
    pub(crate) fn try_send_piece(
        &mut self,
        local_rank: usize,
        frame: Frame,
        (whole, at): (Extent, usize),
        fill: impl FnOnce(&mut [u8], Stores),
    ) -> Option<usize> {
        let may_roam = whole.len <= LONGEST_ROAMING;
        let len = self.piece_bytes(local_rank, whole.len, may_roam).min(whole.len - at);
        let piece = Extent { len, ..whole };
        let sent = match len < SHORTEST_IN_BLOCK {
            true => self.try_send(local_rank, frame, piece, fill),
            false => self.try_send_long(local_rank, frame, piece, may_roam, fill),
        };
        sent.then_some(len)
    }

    /// How long the next piece of a message of `len` bytes to a rank should be.
    fn piece_bytes(&mut self, local_rank: usize, len: usize, may_roam: bool) -> usize {
        // The reader copies one piece out while the next is copied in. Into a warm block that is
        // too quick to matter.
        let fewest = len.div_ceil(BLOCK_PAYLOAD).max(1);
        if may_roam && self.blocks.has_warm() {
            return len.div_ceil(fewest).next_multiple_of(LINE);
        }
        let wanted = len.div_ceil(fewest.max(PIECES)).next_multiple_of(LINE).max(SHORTEST_PIECE);
        // A reader that holds blocks will soon give one back, which is worth waiting for.
        let has_room = wanted.min(len) <= self.packet_bytes
            || self.spare(local_rank, BLOCK_BYTES).is_some()
            || self.blocks.has_lent_to(local_rank);
        if has_room { wanted } else { self.packet_bytes }
    }

    /// Whether such a message goes as one packet, if it goes at all.
    #[inline]
    pub(crate) fn is_one_piece(&self, len: usize) -> bool {
        len <= if self.blocks.has_warm() {
            BLOCK_PAYLOAD
        } else {
            SHORTEST_PIECE.min(self.packet_bytes)
        }
    }

    /// Whether a rank holds all the blocks that it may, and so will soon give one back.
    pub(crate) fn awaits_block(&mut self, local_rank: usize) -> bool {
        self.spare(local_rank, BLOCK_BYTES).is_none() && self.blocks.has_lent_to(local_rank)
    }

    #[inline(never)]
    pub(super) fn try_send_long(
        &mut self,
        local_rank: usize,
        frame: Frame,
        extent @ Extent { len, skew }: Extent,
        may_roam: bool,
        fill: impl FnOnce(&mut [u8], Stores),
    ) -> bool {
        let warm = may_roam.then(|| self.blocks.warm(len)).flatten();
        let room = warm
            .or_else(|| {
                may_roam.then(|| self.blocks.cold(self.segment.returns(self.local_rank)))?
            })
            .or_else(|| self.spare(local_rank, skew + len));
        if room.is_none() && len > self.packet_bytes {
            return false;
        }
        let Outgoing { writer, doorbell, pace } = &mut self.outgoing[local_rank];
        let fill = |payload: &mut [u8]| match warm.is_some() || room.is_none() || len < LONG_PIECE {
            true => fill(payload, Stores::Cached),
            false => pace.write(payload, fill),
        };
        let sent = if let Some(Room { block, offset }) = room {
            let offset = offset + skew;
            assert!(offset + len <= BLOCK_BYTES);
            let start = self.segment.block(block).expect("it was checked as it came");
            let frame = Frame { label: frame.label | Frame::IN_BLOCK, ..frame };
            let place = Place { block, offset: offset as u16, len: len as u16 };
            writer.try_write(frame, Extent::aligned(size_of::<Place>()), |payload| {
                // SAFETY: the range lies in the block, which is this rank's to write.
                fill(unsafe { slice::from_raw_parts_mut(start.as_ptr().add(offset), len) });
                // Last, since the reader is watching this line and would take it back meanwhile.
                payload.copy_from_slice(bytemuck::bytes_of(&place));
            })
        } else {
            writer.try_write(frame, extent, fill)
        };
        if sent {
            doorbell::ring(doorbell, self.local_rank);
            self.blocks.sent(room, (local_rank, skew + len), writer.packets());
        }
        sent
    }

    fn spare(&mut self, local_rank: usize, bytes: usize) -> Option<Room> {
        let is_read = |loan: Loan| self.outgoing[loan.reader].writer.has_been_read(loan.packets);
        self.blocks.spare((local_rank, bytes), is_read)
    }
}

/// Gives `sink` a packet whose payload lies at a `place` in a block.
#[inline(never)]
pub(super) fn deliver(
    segment: &Segment,
    blocks: &mut Blocks,
    sink: &mut impl Sink,
    peer: usize,
    frame: Frame,
    place: &[u8],
) -> Flow {
    let found = bytemuck::try_pod_read_unaligned(place).ok().and_then(|place: Place| {
        let (start, offset, len) =
            (segment.block(place.block)?, place.offset.into(), place.len.into());
        // SAFETY: the range lies in the block, which nobody writes until its packet has been read.
        let payload = || unsafe { slice::from_raw_parts(start.as_ptr().add(offset), len) };
        (offset + len <= BLOCK_BYTES).then(|| (place.block, payload()))
    });
    let Some((block, payload)) = found else {
        sink.malformed(peer, "it lies outside every block");
        return Flow::Pause;
    };
    let flow = sink.packet(peer, Frame { label: frame.label & !Frame::IN_BLOCK, ..frame }, payload);
    if let Some(extra) = blocks.received(Some((block, payload.len() as u16))) {
        segment.returns(extra.home.into()).add(extra);
    }
    flow
}
