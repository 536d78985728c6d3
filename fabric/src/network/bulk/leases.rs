//! Taking back a buffer that a device lets peers read, without closing anything.
//!
//! A refused read would break the connection that packets use too. So the pages stay registered,
//! and the sender clears a word. A receiver reads that word after the message, and if it finds it
//! cleared, believes none of what it has read.

use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use super::control::Lease;
use crate::Error;
use crate::network::endpoint::{Destination, Endpoint, Region, Remote};

/// The most words that are being read at once.
const COPIES: usize = 64;

/// This rank's words, and places for its copies of other ranks'. It must outlive their endpoint.
pub(super) struct Leases {
    words: Box<[AtomicU64]>,
    first_word: Remote,
    last_serial: u64,
    copies: Box<[AtomicU64]>,
    copies_region: Option<Region>,
    free_copies: Vec<usize>,
}

impl Leases {
    pub fn new(endpoint: &mut Endpoint, count: usize) -> Result<Self, Error> {
        let [words, copies] = [count, COPIES].map(|len| (0..len).map(|_| 0.into()).collect());
        let (words, copies): (Box<[_]>, Box<[_]>) = (words, copies);
        // SAFETY: both outlive the endpoint, and are atomic.
        let ((_, first_word), copies_region) =
            unsafe { (endpoint.expose(bytes(&words))?, endpoint.prepare(bytes(&copies))?) };
        let free_copies = (0..COPIES).collect();
        Ok(Self { words, first_word, last_serial: 0, copies, copies_region, free_copies })
    }

    /// Starts a lease on the word at `index`.
    pub fn grant(&mut self, index: usize) -> Lease {
        self.last_serial += 1;
        self.set(index, self.last_serial);
        let address = self.first_word.address + (index * size_of::<u64>()) as u64;
        Lease { word: Remote { address, ..self.first_word }, serial: self.last_serial }
    }

    pub fn revoke(&mut self, index: usize) {
        self.set(index, 0);
    }

    /// A place to read a peer's word into, unless all are in use, and its index.
    pub fn begin_check(&mut self) -> Option<(usize, Destination)> {
        let index = self.free_copies.pop()?;
        Some((index, (bytes(&self.copies[index..=index]), self.copies_region)))
    }

    /// Frees that place, and says whether `lease` was still good.
    pub fn end_check(&mut self, index: usize, lease: &Lease) -> bool {
        self.free_copies.push(index);
        self.copies[index].swap(0, Ordering::Relaxed) == lease.serial
    }

    fn set(&self, index: usize, serial: u64) {
        self.words[index].store(serial, Ordering::Relaxed);
        // The device must see it before the offer, or the owner's next store to the buffer.
        fence(Ordering::SeqCst);
    }
}

fn bytes(words: &[AtomicU64]) -> *mut [u8] {
    ptr::slice_from_raw_parts_mut(words.as_ptr().cast_mut().cast(), size_of_val(words))
}
