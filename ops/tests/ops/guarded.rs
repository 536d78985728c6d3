//! Buffers that show any access beyond their ends.

use std::os::fd::AsRawFd;
use std::{ptr, slice};

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};

/// A multiple of every page size.
const GUARD: usize = 64 << 10;
const CANARY: u8 = 0xa5;
/// How far from a buffer canaries reach.
const MARGIN: usize = 256;

/// Where a buffer lies in its arena.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    /// This far after the first guard.
    After(usize),
    /// Ending at the second guard.
    Last,
}

/// Memory between two guards that fault when touched, holding one buffer at a time.
pub struct Arena {
    start: *mut u8,
    capacity: usize,
    buffer: std::ops::Range<usize>,
}

impl Arena {
    pub fn new(bytes: usize) -> Arena {
        let capacity = (bytes + MARGIN).next_multiple_of(GUARD);
        // SAFETY: a fresh mapping, whose middle is then opened.
        let start = unsafe {
            let whole = capacity + 2 * GUARD;
            let base =
                mmap_anonymous(ptr::null_mut(), whole, ProtFlags::empty(), MapFlags::PRIVATE);
            let start = base.unwrap().byte_add(GUARD);
            mprotect(start, capacity, MprotectFlags::READ | MprotectFlags::WRITE).unwrap();
            start.cast()
        };
        Arena { start, capacity, buffer: 0..0 }
    }

    /// Makes a copy of `contents` the buffer, with canaries wherever no guard adjoins it.
    pub fn place(&mut self, contents: &[u8], position: Position) -> *mut u8 {
        let at = match position {
            Position::After(offset) => offset,
            Position::Last => self.capacity - contents.len(),
        };
        self.buffer = at..at + contents.len();
        let [before, buffer, after] = self.parts();
        before.fill(CANARY);
        buffer.copy_from_slice(contents);
        after.fill(CANARY);
        self.start.wrapping_add(at)
    }

    /// The buffer, once its canaries are seen to be intact.
    pub fn contents(&mut self) -> &[u8] {
        let [before, buffer, after] = self.parts();
        assert!(before.iter().chain(&*after).all(|&byte| byte == CANARY), "a stray write");
        buffer
    }

    fn parts(&mut self) -> [&mut [u8]; 3] {
        // SAFETY: the arena owns these bytes.
        let all = unsafe { slice::from_raw_parts_mut(self.start, self.capacity) };
        let (before, rest) = all.split_at_mut(self.buffer.start);
        let (buffer, after) = rest.split_at_mut(self.buffer.len());
        let (first, last) = (before.len().saturating_sub(MARGIN), after.len().min(MARGIN));
        [&mut before[first..], buffer, &mut after[..last]]
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made.
        unsafe { munmap(self.start.sub(GUARD).cast(), self.capacity + 2 * GUARD).unwrap() };
    }
}

#[test]
fn the_bytes_next_to_a_buffer_cannot_even_be_read() {
    let (_reader, writer) = std::io::pipe().unwrap();
    // SAFETY: the kernel checks the address, and reports a fault as an error.
    let readable = |byte: *mut u8| unsafe { libc::write(writer.as_raw_fd(), byte.cast(), 1) } == 1;
    let mut arena = Arena::new(1);
    let first = arena.place(&[0], Position::After(0));
    assert!(readable(first) && !readable(first.wrapping_sub(1)));
    let last = arena.place(&[0], Position::Last);
    assert!(readable(last) && !readable(last.wrapping_add(1)));
}
