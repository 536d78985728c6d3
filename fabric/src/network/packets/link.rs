//! The numbering of frames between this rank and one peer.

use std::collections::VecDeque;

use crate::network::frame::{self, Kind, lead};

#[derive(Default)]
pub(super) struct Link {
    /// The number of the next frame to the peer.
    next_out: u32,
    /// The number of the next frame to deliver from the peer.
    next_in: u32,
    /// The length of the records in the latest frame that had any.
    pub latest_bytes: usize,
    /// Copies of frames whose receives completed before an earlier one's.
    early: Vec<(u32, Box<[u8]>)>,
    /// Frames that the provider has not taken yet.
    pub frames: VecDeque<Outgoing>,
    /// Controls that no frame had room for yet.
    pub controls: VecDeque<Vec<u8>>,
    pub sends_posted: usize,
    /// Whether the peer is in the list of pending ones.
    pub remembered: bool,
    /// Whether anything has come from it.
    pub is_heard: bool,
    pub failed: bool,
}

/// A frame in a send buffer.
#[derive(Clone, Copy)]
pub(super) struct Outgoing {
    pub buffer: usize,
    pub number: u32,
    pub len: usize,
}

impl Link {
    /// Takes in a frame of a peer that has `credit` for so many. Delivers the records that are now
    /// in order, and says of how many frames.
    pub fn accept(
        &mut self,
        (number, records): (u32, &[u8]),
        credit: u32,
        mut deliver: impl FnMut(Kind, &[u8]),
    ) -> Result<u32, &'static str> {
        if records.is_empty() {
            return Ok(0);
        }
        self.latest_bytes = records.len();
        let repeated = self.early.iter().any(|early| early.0 == number);
        if repeated || lead(number, self.next_in) < 0 {
            return Err("a frame came twice");
        }
        if number.wrapping_sub(self.next_in) >= credit {
            return Err("a frame came without credit");
        }
        if number != self.next_in {
            self.early.push((number, records.into()));
            return Ok(0);
        }
        self.deliver(records, &mut deliver)?;
        while let Some(at) = self.early.iter().position(|early| early.0 == self.next_in) {
            let (_, records) = self.early.swap_remove(at);
            self.deliver(&records, &mut deliver)?;
        }
        let frames = self.next_in.wrapping_sub(number);
        // A peer may have given back credit that an early frame had used.
        if frames <= credit { Ok(frames) } else { Err("a frame came without credit") }
    }

    fn deliver(
        &mut self,
        mut records: &[u8],
        deliver: &mut impl FnMut(Kind, &[u8]),
    ) -> Result<(), &'static str> {
        self.next_in = self.next_in.wrapping_add(1);
        while !records.is_empty() {
            let (kind, contents) =
                frame::next_record(&mut records).ok_or("a record does not fit its frame")?;
            deliver(kind, contents);
        }
        Ok(())
    }

    /// Whether a new frame with credit could leave at once.
    pub fn may_send(&self) -> bool {
        self.frames.is_empty() && !self.failed
    }

    pub fn take_number(&mut self) -> u32 {
        let number = self.next_out;
        self.next_out = number.wrapping_add(1);
        number
    }

    /// Whether nothing is waiting to be posted.
    pub fn is_clear(&self) -> bool {
        self.frames.is_empty() && self.controls.is_empty()
    }

    pub fn is_flushed(&self) -> bool {
        self.failed || (self.is_clear() && self.sends_posted == 0)
    }

    /// Ends the link, and returns the frames that will never leave.
    pub fn fail(&mut self) -> VecDeque<Outgoing> {
        self.failed = true;
        self.early.clear();
        self.controls.clear();
        std::mem::take(&mut self.frames)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives `link` a frame whose one record is its number, and returns what it delivers.
    fn accept(link: &mut Link, number: u32) -> Result<Vec<u32>, &'static str> {
        let mut records = vec![0; frame::record_bytes(4)];
        frame::begin_record(&mut records, Kind::Packet, 4).copy_from_slice(&number.to_ne_bytes());
        let mut delivered = Vec::new();
        link.accept((number, &records), 4, |_, contents| {
            delivered.push(bytemuck::pod_read_unaligned(contents));
        })?;
        Ok(delivered)
    }

    #[test]
    fn frames_are_delivered_in_order_across_the_wrap() {
        let mut link = Link { next_in: u32::MAX, ..Link::default() };
        assert_eq!(accept(&mut link, 1), Ok(vec![]));
        assert_eq!(accept(&mut link, 0), Ok(vec![]));
        assert_eq!(accept(&mut link, u32::MAX), Ok(vec![u32::MAX, 0, 1]));
    }

    #[test]
    fn repeated_frames_and_frames_without_credit_are_refused() {
        let mut link = Link::default();
        assert_eq!(accept(&mut link, 0), Ok(vec![0]));
        assert_eq!(accept(&mut link, 0), Err("a frame came twice"));
        assert_eq!(accept(&mut link, 2), Ok(vec![]));
        assert_eq!(accept(&mut link, 2), Err("a frame came twice"));
        assert_eq!(accept(&mut link, 5), Err("a frame came without credit"));
    }
}
