//! The receiver's side: reading a peer's buffer, a chunk at a time.

use std::collections::VecDeque;
use std::ptr;
use std::time::{Duration, Instant};

use super::control::{Control, MOST_RAILS, Rkey};
use super::{Bulk, rails_for};
use crate::Error;
use crate::network::endpoint::{Label, Refusal, Region, Remote};
use crate::network::packets::Packets;

/// Reads that are posted to one peer, which so cannot take up an endpoint's queue by not polling.
const MOST_READS: usize = 16;
/// A shorter message fits a socket's buffer, and leaves in one of its sender's polls.
const DRIVEN_BYTES: usize = 1 << 20;
/// A device ends a read by itself, if only by giving up on its peer.
const DEVICE_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct Pull {
    pub peer: usize,
    pub buffer: *mut [u8],
    pub rkey: Rkey,
    rails: usize,
    pub regions: [Option<Region>; MOST_RAILS],
    /// The bytes, and the chunks, for which reads have been posted.
    offset: usize,
    chunks: usize,
    /// The reads that have not ended.
    pub live: usize,
    /// Where the sender's lease is being read to, once all bytes are in.
    check: Option<usize>,
    has_failed: bool,
}

/// The pulls from one peer.
#[derive(Default)]
pub(super) struct Queue {
    /// Those that have a read to post.
    ready: VecDeque<u64>,
    live: usize,
}

impl Bulk {
    /// # Safety
    /// As for [`Network::pull`](crate::network::Network::pull).
    pub unsafe fn pull(
        &mut self,
        packets: &mut Packets,
        peer: usize,
        rkey: &Rkey,
        buffer: *mut [u8],
        token: u64,
    ) -> bool {
        let wanted = rails_for(buffer.len()).min(rkey.rails as usize);
        let (mut rails, mut regions) = (0, [None; MOST_RAILS]);
        while rails < wanted.min(self.rails.count_to(peer, rkey.epoch))
            // SAFETY: the caller's promise; `end` releases the region.
            && let Ok(region) = unsafe { self.rails.endpoint(packets, rails).prepare(buffer) }
        {
            (regions[rails], rails) = (region, rails + 1);
        }
        if rails == 0 {
            return false;
        }
        let (rkey, check, has_failed) = (*rkey, None, false);
        let (offset, chunks, live) = (0, 0, 0);
        let pull =
            Pull { peer, buffer, rkey, rails, regions, offset, chunks, live, check, has_failed };
        self.pulls.insert(token, pull);
        if self.limits.pulls_by_writes {
            // SAFETY: the caller's promise.
            unsafe { self.ask_for_writes(packets, token) };
            return true;
        }
        self.queues.entry(peer).or_default().ready.push_back(token);
        self.post_reads(packets, peer);
        if !self.is_read_by_device && buffer.len() >= DRIVEN_BYTES {
            Control::Reading { token: rkey.token }.send(packets, peer);
        }
        true
    }

    /// Posts what reads from `peer` there is room for.
    pub(super) fn post_reads(&mut self, packets: &mut Packets, peer: usize) {
        while let Some(queue) = self.queues.get_mut(&peer).filter(|queue| queue.live < MOST_READS) {
            let Some(&token) = queue.ready.front() else {
                if queue.live == 0 {
                    self.queues.remove(&peer);
                }
                return;
            };
            let Some(pull) = self.pulls.get(&token).filter(|pull| pull.has_read_to_post()) else {
                queue.ready.pop_front();
                continue;
            };
            let posted = if pull.offset < pull.buffer.len() {
                self.read_chunk(packets, token)
            } else {
                self.read_lease(packets, token)
            };
            match posted {
                Ok(()) => {
                    self.pulls.entry(token).and_modify(|pull| pull.live += 1);
                    self.queues.entry(peer).or_default().live += 1;
                }
                Err(Refusal::Busy) => return,
                Err(Refusal::Failed(_)) => self.fail(packets, token),
            }
        }
    }

    /// Rails take chunks in turn, but one that is busy, or still connecting, is passed over.
    fn read_chunk(&mut self, packets: &mut Packets, token: u64) -> Result<(), Refusal> {
        let pull = self.pulls.get_mut(&token).expect("it is in the queue");
        let chunk_bytes = pull.buffer.len().div_ceil(pull.rails).min(self.chunk_bytes);
        let start = pull.buffer.cast::<u8>().wrapping_add(pull.offset);
        let bytes =
            ptr::slice_from_raw_parts_mut(start, chunk_bytes.min(pull.buffer.len() - pull.offset));
        for rail in (pull.chunks..).take(pull.rails).map(|turn| turn % pull.rails) {
            let from = match self.rails.address_to_read(packets, pull.peer, rail) {
                Err(Refusal::Busy) => continue,
                from => from?,
            };
            let Remote { key, address } = pull.rkey.starts[rail];
            let remote = Remote { key, address: address.wrapping_add(pull.offset as u64) };
            let (endpoint, label) = (self.rails.endpoint(packets, rail), Label::Read { token });
            // SAFETY: the chunk is within the buffer, which is given back only when its reads have
            // ended or the endpoint is closed.
            match unsafe { endpoint.read((from, remote), (bytes, pull.regions[rail]), label) } {
                Err(Refusal::Busy) => {}
                posted => {
                    (pull.offset, pull.chunks) = (pull.offset + bytes.len(), pull.chunks + 1);
                    return posted;
                }
            }
        }
        Err(Refusal::Busy)
    }

    fn read_lease(&mut self, packets: &mut Packets, token: u64) -> Result<(), Refusal> {
        let pull = self.pulls.get_mut(&token).expect("it is in the queue");
        let leases = self.leases.as_mut().expect("without one the pull would have ended");
        let (index, place) = leases.begin_check().ok_or(Refusal::Busy)?;
        let from = (packets.address(pull.peer), pull.rkey.lease.word);
        // SAFETY: the place is this read's alone, and outlives the endpoint.
        let posted = unsafe { packets.endpoint().read(from, place, Label::Read { token }) };
        match posted {
            Ok(()) => pull.check = Some(index),
            Err(_) => _ = leases.end_check(index, &pull.rkey.lease),
        }
        posted
    }

    /// Takes in the end of a read on `rail`.
    pub(super) fn complete(&mut self, packets: &mut Packets, rail: usize, token: u64, is_ok: bool) {
        let Some(pull) = self.pulls.get_mut(&token) else { return };
        let queue = self.queues.entry(pull.peer).or_default();
        (pull.live, queue.live) = (pull.live - 1, queue.live - 1);
        self.reached.insert((pull.peer, false));
        if !is_ok {
            self.rails.avoid(pull.peer, rail);
        }
        let is_leased = (self.leases.as_mut().zip(pull.check))
            .map(|(leases, index)| leases.end_check(index, &pull.rkey.lease));
        if !is_ok || pull.has_failed || is_leased == Some(false) {
            self.fail(packets, token);
        } else if pull.live == 0 && pull.offset == pull.buffer.len() {
            match self.leases.is_some() && is_leased.is_none() {
                true => queue.ready.push_front(token),
                false => self.end(packets, token, true),
            }
        }
    }

    /// Ends a pull as soon as no read can write to its buffer.
    pub(super) fn fail(&mut self, packets: &mut Packets, token: u64) {
        let Some(pull) = self.pulls.get_mut(&token) else { return };
        pull.has_failed = true;
        if pull.live == 0 {
            self.end(packets, token, false);
        } else if self.leases.is_none() {
            self.reopen(packets);
        }
    }

    /// Ends a pull before this returns, and reports nothing.
    pub(super) fn abandon_pull(&mut self, packets: &mut Packets, token: u64) {
        self.fail(packets, token);
        let start = Instant::now();
        while let Some(&Pull { peer, .. }) = self.pulls.get(&token) {
            let polled = packets.reap().and_then(|_| self.reap(packets));
            let is_late = start.elapsed() > DEVICE_TIMEOUT;
            if let Some(why) = polled.err().or_else(|| is_late.then(|| never_ended(peer))) {
                self.rails.close(packets, &why);
                self.fail_all_pulls();
            }
            std::thread::yield_now();
        }
        self.ended.retain(|&(ended, _)| ended != token);
    }

    /// Ends every pull, once the endpoints that they were on are closed.
    pub(super) fn fail_all_pulls(&mut self) {
        self.ended.extend(self.pulls.drain().map(|(token, _)| (token, false)));
        self.queues.clear();
        self.flags.clear();
    }

    pub(super) fn pulls_from(&self, peer: usize) -> Vec<u64> {
        self.pulls.iter().filter(|(_, pull)| pull.peer == peer).map(|(&token, _)| token).collect()
    }

    pub(super) fn end(&mut self, packets: &mut Packets, token: u64, is_whole: bool) {
        let pull = self.pulls.remove(&token).expect("a pull ends once");
        self.release(packets, pull.regions);
        self.ended.push_back((token, is_whole));
    }
}

impl Pull {
    fn has_read_to_post(&self) -> bool {
        !self.has_failed && (self.offset < self.buffer.len() || self.live == 0)
    }
}

fn never_ended(peer: usize) -> Error {
    Error::Network(format!(
        "the network was closed to take back a buffer, as a read from rank {peer} had not ended \
         after {} s",
        DEVICE_TIMEOUT.as_secs()
    ))
}
