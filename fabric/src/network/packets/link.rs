//! The numbering and credit of frames between this rank and one peer.

use std::collections::VecDeque;

use crate::network::frame::{self, Header, Kind};

#[derive(Default)]
pub(super) struct Link {
    /// The number of the next frame to the peer.
    next_out: u32,
    /// Frames to the peer must have numbers below this.
    limit: u32,
    /// The number of the next frame to deliver from the peer.
    next_in: u32,
    /// The limit that the peer was last given.
    pub granted: u32,
    /// The window that it has shown a need for.
    pub window: u32,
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
    /// The [round](super::share) in which it was last heard, or zero.
    pub heard: u32,
    pub failed: bool,
}

/// A frame in a send buffer.
#[derive(Clone, Copy)]
pub(super) struct Outgoing {
    pub buffer: usize,
    pub number: u32,
    pub len: usize,
}

/// How far `later` is past `earlier`, on numbers that wrap.
fn lead(later: u32, earlier: u32) -> i32 {
    later.wrapping_sub(earlier) as i32
}

impl Link {
    /// Takes in a frame, and delivers the records that are now in order.
    pub fn accept(
        &mut self,
        header: &Header,
        records: &[u8],
        mut deliver: impl FnMut(Kind, &[u8]),
    ) -> Result<(), &'static str> {
        if self.failed {
            return Ok(());
        }
        if lead(header.limit, self.limit) > 0 {
            self.limit = header.limit;
        }
        if records.is_empty() {
            return Ok(());
        }
        self.latest_bytes = records.len();
        let repeated = self.early.iter().any(|&(number, _)| number == header.number);
        if repeated || lead(header.number, self.next_in) < 0 {
            return Err("a frame came twice");
        }
        if lead(self.granted, header.number) <= 0 {
            return Err("a frame came without credit");
        }
        if header.number != self.next_in {
            self.early.push((header.number, records.into()));
            return Ok(());
        }
        self.deliver(records, &mut deliver)?;
        while let Some(at) = self.early.iter().position(|&(number, _)| number == self.next_in) {
            let (_, records) = self.early.swap_remove(at);
            self.deliver(&records, &mut deliver)?;
        }
        Ok(())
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

    /// Whether a new frame could leave at once.
    pub fn may_send(&self) -> bool {
        lead(self.limit, self.next_out) > 0 && self.frames.is_empty() && !self.failed
    }

    pub fn take_number(&mut self) -> u32 {
        let number = self.next_out;
        self.next_out = number.wrapping_add(1);
        number
    }

    /// The limit to give the peer now, if none may have more than a `share` of frames on their way.
    /// Windows narrow, but a grant is never taken back.
    pub fn next_grant(&self, share: u32) -> u32 {
        let limit = self.next_in.wrapping_add(self.window.min(share));
        if lead(limit, self.granted) > 0 { limit } else { self.granted }
    }

    pub fn is_owed_credit(&self, share: u32) -> bool {
        2 * lead(self.granted, self.next_in) < self.window.min(share) as i32 && !self.failed
    }

    /// Whether nothing is waiting to be posted.
    pub fn is_clear(&self) -> bool {
        self.frames.is_empty() && self.controls.is_empty()
    }

    pub fn has_work(&self, share: u32) -> bool {
        !self.is_clear() || self.is_owed_credit(share)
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
    use bytemuck::Zeroable;

    use super::*;

    /// Gives `link` a frame whose one record is its number, and returns what it delivers.
    fn accept(link: &mut Link, number: u32) -> Result<Vec<u32>, &'static str> {
        let mut records = vec![0; frame::record_bytes(4)];
        frame::begin_record(&mut records, Kind::Packet, 4).copy_from_slice(&number.to_ne_bytes());
        let mut delivered = Vec::new();
        link.accept(&Header { number, ..Header::zeroed() }, &records, |_, contents| {
            delivered.push(bytemuck::pod_read_unaligned(contents));
        })?;
        Ok(delivered)
    }

    #[test]
    fn frames_are_delivered_in_order_across_the_wrap() {
        let mut link = Link { next_in: u32::MAX, granted: 3, ..Link::default() };
        assert_eq!(accept(&mut link, 1), Ok(vec![]));
        assert_eq!(accept(&mut link, 0), Ok(vec![]));
        assert_eq!(accept(&mut link, u32::MAX), Ok(vec![u32::MAX, 0, 1]));
    }

    #[test]
    fn repeated_frames_and_frames_without_credit_are_refused() {
        let mut link = Link { granted: 4, ..Link::default() };
        assert_eq!(accept(&mut link, 0), Ok(vec![0]));
        assert_eq!(accept(&mut link, 0), Err("a frame came twice"));
        assert_eq!(accept(&mut link, 2), Ok(vec![]));
        assert_eq!(accept(&mut link, 2), Err("a frame came twice"));
        assert_eq!(accept(&mut link, 4), Err("a frame came without credit"));
    }
}
