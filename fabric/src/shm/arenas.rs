//! Memory that some of a host's ranks share for a while, as the members of a window do.
//!
//! It lies far out in the host's sparse file, where each rank has an arena to itself. So one rank
//! can set a range aside without asking, and the others need only its offset.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memmap2::{Advice, MmapRaw};
use rustix::fs::FallocateFlags;

use super::SharedHeap;
use super::linux::{self, failure};
use super::segment::RANK_LIMIT;
use crate::Error;

/// More than any host has, or than its heap can grow to.
const ARENA_BYTES: u64 = 1 << 48;
const _: () = assert!((RANK_LIMIT as u64 + 1) * ARENA_BYTES < i64::MAX as u64);

/// The arenas of a host's ranks. Clones are the same.
#[derive(Clone)]
pub struct Arenas {
    file: Arc<OwnedFd>,
    own_start: u64,
    /// The start and the end of each range that is in use in this rank's.
    taken: Arc<Mutex<BTreeMap<u64, u64>>>,
}

/// A range of this rank's arena, which is zero at first. Unless it is [freed](Self::free), it lasts
/// as long as the job, since others may still be using it.
pub struct Allotment {
    arenas: Arenas,
    start: u64,
}

/// Memory in this process's address space, until it is dropped.
pub struct Mapping(MmapRaw);

impl Arenas {
    pub(super) fn new(file: Arc<OwnedFd>, local_rank: usize) -> Self {
        Self { file, own_start: (local_rank as u64 + 1) * ARENA_BYTES, taken: Arc::default() }
    }

    /// Sets aside the first gap that holds `bytes`, which must not be zero.
    pub fn allot(&self, bytes: usize) -> Result<Allotment, Error> {
        check_room(bytes)?;
        let (bytes, mut taken) = (bytes.next_multiple_of(SharedHeap::GRAIN) as u64, self.taken());
        let mut start = self.own_start;
        for (&next, &end) in taken.iter() {
            if next - start >= bytes {
                break;
            }
            start = end;
        }
        if start + bytes > self.own_start + ARENA_BYTES {
            return Err(no_room(io::ErrorKind::OutOfMemory.into()));
        }
        taken.insert(start, start + bytes);
        Ok(Allotment { arenas: self.clone(), start })
    }

    /// Maps `bytes` at the [offset](Allotment::offset) of any local rank's allotment.
    pub fn map(&self, offset: u64, bytes: usize) -> Result<Mapping, Error> {
        let mapping = linux::map_more(&self.file, offset, bytes).map_err(no_room)?;
        // These are the program's data, which a child that it forks may read.
        mapping.advise(Advice::DoFork).map_err(no_room)?;
        Ok(Mapping(mapping))
    }

    fn taken(&self) -> MutexGuard<'_, BTreeMap<u64, u64>> {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Allotment {
    /// What the host's ranks know it by.
    pub fn offset(&self) -> u64 {
        self.start
    }

    /// Gives its memory back to the system, once no rank will touch it again.
    pub fn free(self) {
        let (Self { arenas, start }, flags) =
            (self, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE);
        let end = arenas.taken()[&start];
        // A range that is not zero again cannot be used again.
        if rustix::fs::fallocate(&arenas.file, flags, start, end - start).is_ok() {
            arenas.taken().remove(&start);
        }
    }
}

impl Mapping {
    /// Zeroed memory for a rank that shares with nobody.
    pub fn private(bytes: usize) -> Result<Self, Error> {
        check_room(bytes)?;
        linux::map_private(bytes).map(Self).map_err(no_room)
    }

    /// Its first byte, which starts a page.
    pub fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }
}

/// The kernel would grant any amount of shared memory, and kill a process when it was used.
fn check_room(bytes: usize) -> Result<(), Error> {
    let system = rustix::system::sysinfo();
    let total = (system.totalram + system.totalswap) as usize * system.mem_unit as usize;
    if bytes > total {
        let text = format!("{bytes} bytes are asked of a host that has {total}, with its swap");
        return Err(Error::OutOfMemory(text));
    }
    Ok(())
}

fn no_room(cause: io::Error) -> Error {
    Error::OutOfMemory(failure("grow", cause).to_string())
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_freed_range_is_zero_when_it_is_used_again() {
        let file = Arc::new(linux::create(4096).unwrap());
        let [mine, theirs] = [0, 1].map(|rank| Arenas::new(file.clone(), rank));
        let [first, second] = [100, 100_000].map(|bytes| mine.allot(bytes).unwrap());
        let offset = first.offset();
        assert!(second.offset() > offset && theirs.allot(100).unwrap().offset() > second.offset());

        let [here, there] = [&mine, &theirs].map(|it| it.map(offset, 100).unwrap());
        // SAFETY: both mappings have a byte.
        unsafe {
            here.start().write(7);
            assert_eq!(there.start().read(), 7);
            first.free();
            assert_eq!(there.start().read(), 0);
        }
        assert!(mine.allot(100_000).unwrap().offset() > second.offset());
        assert_eq!(mine.allot(50).unwrap().offset(), offset);
        assert!(matches!(mine.allot(usize::MAX / 2), Err(Error::OutOfMemory(_))));
    }
}
