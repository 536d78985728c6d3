//! The bounded set of pages that a rank lends to channels.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Channel;
use super::page::Page;
use crate::Fabric;

/// This rank's pages, in the shared memory that the fabric reserves for them.
pub struct Pool {
    first: NonNull<Page>,
    free: Vec<u32>,
    /// Pages of closed channels that other members may still be reading, and how many they are.
    closed: Vec<(u32, u32)>,
}

// SAFETY: the pages are shared memory that belongs to no thread.
unsafe impl Send for Pool {}

impl Pool {
    /// How many pages a rank has. Memory is only used as they are touched.
    pub const PAGES: usize = 20;

    /// What [`Config::reserved_bytes`](crate::Config::reserved_bytes) must be.
    pub const RESERVED_BYTES: usize = Self::PAGES * size_of::<Page>();

    /// A pool of the first `pages` pages of `rank`; empty if the fabric has no shared memory.
    ///
    /// # Safety
    /// `fabric` reserved [`RESERVED_BYTES`](Self::RESERVED_BYTES), which nothing else uses, and
    /// outlives the pool and its channels.
    pub unsafe fn new(fabric: &Fabric, rank: usize, pages: usize) -> Self {
        let first = fabric.reserved(rank).map(NonNull::cast);
        let pages = first.map_or(0, |_| pages.min(Self::PAGES) as u32);
        // The lowest is taken first, so that few pages are ever touched.
        let free = (0..pages).rev().collect();
        Self { first: first.unwrap_or(NonNull::dangling()), free, closed: Vec::new() }
    }

    /// An unused page to offer to other ranks, if more than `spare` are left.
    pub fn take(&mut self, spare: usize) -> Option<u32> {
        self.reclaim();
        if self.free.len() > spare { self.free.pop() } else { None }
    }

    /// Takes back a page that did not become part of a channel.
    pub fn give_back(&mut self, page: u32) {
        self.free.push(page);
    }

    /// The channel of `members`, each a job rank on this host with the page that it took for
    /// this. This rank is number `rank` among them.
    pub fn open(
        &self,
        fabric: &Fabric,
        rank: usize,
        members: impl Iterator<Item = (usize, u32)>,
    ) -> Channel {
        let locate = |(peer, page): (usize, u32)| {
            assert!((page as usize) < Self::PAGES, "rank {peer} offered page {page}");
            let first = fabric.reserved(peer).expect("members share a host").cast::<Page>();
            // SAFETY: every rank reserved this many pages.
            unsafe { first.add(page as usize) }
        };
        // SAFETY: the fabric outlives the channel, and `take` gives only unused pages.
        unsafe { Channel::new(members.map(locate).collect(), rank) }
    }

    /// Leaves a channel. Its page is used again once all members have left.
    pub fn close(&mut self, channel: Channel) {
        for page in &channel.pages {
            // SAFETY: no member reuses its page until this count is full.
            // Release: pairs with the acquire in `reclaim`, so our reads precede its clearing.
            unsafe { page.as_ref() }.departures.0.fetch_add(1, Release);
        }
        // SAFETY: `open` derived the channel's own page from `first`.
        let page = unsafe { channel.own.offset_from(self.first) };
        self.closed.push((page as u32, channel.pages.len() as u32));
    }

    fn reclaim(&mut self) {
        self.closed.retain(|&(index, members)| {
            // SAFETY: it is one of this rank's pages.
            let page = unsafe { self.first.add(index as usize).as_ref() };
            // Acquire: pairs with the releases in `close`.
            let in_use = page.departures.0.load(Acquire) < members;
            if !in_use {
                // The message that offers the page again publishes these.
                page.cells.iter().for_each(|cell| cell.flag.store(0, Relaxed));
                page.finished.0.store(0, Relaxed);
                page.departures.0.store(0, Relaxed);
                self.free.push(index);
            }
            in_use
        });
    }
}
