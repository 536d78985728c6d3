//! Pulling where reads are not safe: the receiver has the sender write the bytes.
//!
//! Such a provider has one rail, keeps writes in order, and moves them only while it is polled.

use std::cell::Cell;
use std::ptr;

use super::Bulk;
use super::control::{Control, Ending, Request};
use crate::Error;
use crate::network::endpoint::{Refusal, Region, Remote};
use crate::network::packets::Packets;

static SET: [u8; 1] = [1];

/// The byte that a pull's sender sets last. It must outlive its region.
pub(super) struct Flag {
    byte: Box<Cell<u8>>,
    region: Region,
}

/// What a peer has asked for, and how many bytes of it have been posted.
pub(super) struct Write {
    pub peer: usize,
    pub request: Request,
    pub done: usize,
}

impl Bulk {
    /// # Safety
    /// The buffer of the pull must stay writable until that ends.
    pub(super) unsafe fn ask_for_writes(&mut self, packets: &mut Packets, token: u64) {
        // SAFETY: the caller's promise.
        let Ok(request) = (unsafe { self.prepare_request(packets, token) }) else {
            return self.fail(packets, token);
        };
        let pull = self.pulls.get_mut(&token).expect("it has just begun");
        pull.live = 1;
        self.rails.introduce(packets, pull.peer);
        Control::Write(request).send(packets, pull.peer);
    }

    /// # Safety
    /// As for [`ask_for_writes`](Self::ask_for_writes).
    unsafe fn prepare_request(
        &mut self,
        packets: &mut Packets,
        token: u64,
    ) -> Result<Request, Error> {
        let pull = self.pulls.get_mut(&token).expect("it has just begun");
        let (epoch, endpoint) = (self.rails.epoch(), self.rails.endpoint(packets, 0));
        // SAFETY: the pull ends only once all is written or the endpoint is closed.
        let (region, target) = unsafe { endpoint.open_to_writes(pull.buffer) }?;
        pull.regions[0] = Some(region);
        let ending = if self.limits.signals_writes {
            Ending::Signal(token)
        } else {
            let byte = Box::new(Cell::new(0));
            let bytes = ptr::slice_from_raw_parts_mut(byte.as_ptr(), 1);
            // SAFETY: the flag is kept for as long as the pull.
            let (region, flag) = unsafe { endpoint.open_to_writes(bytes) }?;
            self.flags.insert(token, Flag { byte, region });
            Ending::Flag(flag)
        };
        Ok(Request { token: pull.rkey.token, epoch, len: pull.buffer.len(), target, ending })
    }

    /// Ends the pulls whose flags are set.
    pub(super) fn end_flagged(&mut self, packets: &mut Packets) {
        while let Some((&token, _)) = self.flags.iter().find(|(_, flag)| flag.byte.get() != 0) {
            self.end_written(packets, token);
        }
    }

    pub(super) fn end_written(&mut self, packets: &mut Packets, token: u64) {
        if let Some(flag) = self.flags.remove(&token) {
            self.rails.endpoint(packets, 0).release(flag.region);
        }
        if let Some(pull) = self.pulls.get(&token).filter(|_| self.limits.pulls_by_writes) {
            self.reached.insert((pull.peer, false));
            self.end(packets, token, true);
        }
    }

    pub(super) fn post_writes(&mut self, packets: &mut Packets) {
        for _ in 0..self.writes.len() {
            let mut write = self.writes.pop_front().expect("they were counted");
            match self.post_write(packets, &mut write) {
                Ok(()) => {}
                Err(Refusal::Busy) => self.writes.push_back(write),
                Err(Refusal::Failed(_)) => return self.reopen(packets),
            }
        }
    }

    /// Does nothing if either end has reopened, as the pull has then failed.
    fn post_write(&mut self, packets: &mut Packets, write: &mut Write) -> Result<(), Refusal> {
        let &mut Write {
            peer,
            request: Request { token, epoch, len, target, ending },
            ref mut done,
        } = write;
        let source = self.find_source(peer, token).map(|index| self.sources[index].bytes);
        let Some(bytes) = source.filter(|bytes| len <= bytes.len()) else { return Ok(()) };
        if self.rails.count_to(peer, epoch) == 0 {
            return Ok(());
        }
        let to = self.rails.address(packets, peer, 0).map_err(Refusal::Failed)?;
        let endpoint = self.rails.endpoint(packets, 0);
        while *done < len {
            let end = len.min(*done + self.chunk_bytes);
            let chunk =
                ptr::slice_from_raw_parts(bytes.cast::<u8>().wrapping_add(*done), end - *done);
            let place = Remote { address: target.address.wrapping_add(*done as u64), ..target };
            let signal = match ending {
                Ending::Signal(signal) if end == len => Some(signal),
                _ => None,
            };
            // SAFETY: the chunk is within the source, which is given back only when the peer has
            // all of it or the endpoint is closed.
            unsafe { endpoint.write((to, place), chunk, signal) }?;
            *done = end;
        }
        match ending {
            Ending::Signal(_) => Ok(()),
            // SAFETY: it is static.
            Ending::Flag(flag) => unsafe { endpoint.write((to, flag), &raw const SET, None) },
        }
    }
}
