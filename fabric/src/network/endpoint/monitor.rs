//! News of memory that the process has given back, on which a kept registration is worthless.
//!
//! The kernel holds up whoever unmaps watched memory until a thread has read of it from a
//! `userfaultfd`. That needs no hook in the allocator, and misses no system call.

use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{io, mem, ptr, slice, thread};

use linux_raw_sys::general::*;
use linux_raw_sys::ioctl::{UFFDIO_API, UFFDIO_REGISTER, UFFDIO_WRITEPROTECT};
use ripstop_topology::{Mapping, mappings};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::mm::{UserfaultfdFlags, userfaultfd};

/// A reader that falls further behind than this must distrust all memory.
const KEPT_LOSSES: usize = 64;

/// The process's one monitor. It never stops, since unmapping would then wait for ever.
pub(super) struct Monitor {
    events: OwnedFd,
    /// Nobody frees memory while holding this, for that might wait for the monitor's thread.
    log: Mutex<Log>,
}

#[derive(Clone, Copy)]
struct Log {
    count: usize,
    latest: [(u64, u64); KEPT_LOSSES],
}

impl Monitor {
    /// `None` if the kernel is older than Linux 5.11, or forbids it.
    pub fn get() -> Option<&'static Self> {
        static MONITOR: OnceLock<Option<&Monitor>> = OnceLock::new();
        *MONITOR.get_or_init(|| Self::start().ok())
    }

    fn start() -> io::Result<&'static Self> {
        let unprivileged = UserfaultfdFlags::from_bits_retain(UFFD_USER_MODE_ONLY);
        let flags = UserfaultfdFlags::CLOEXEC | UserfaultfdFlags::NONBLOCK | unprivileged;
        // SAFETY: no page is ever protected or filled through it.
        let events = unsafe { userfaultfd(flags) }?;
        let log = Mutex::new(Log { count: 0, latest: [(0, 0); KEPT_LOSSES] });
        let monitor = Self { events, log };
        let features =
            UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP;
        let mut api = uffdio_api { api: UFFD_API.into(), features: features.into(), ioctls: 0 };
        // SAFETY: the argument is the request's.
        unsafe { monitor.request(UFFDIO_API, &mut api) }?;
        let monitor = &*Box::leak(Box::new(monitor));
        // The thread allocates as it starts, which must be over before anything is watched.
        let (started, wait) = std::sync::mpsc::sync_channel(0);
        thread::Builder::new().name("ripstop-unmaps".into()).stack_size(128 << 10).spawn(
            move || {
                let _ = started.send(());
                monitor.listen();
            },
        )?;
        wait.recv().map_err(io::Error::other)?;
        Ok(monitor)
    }

    /// Starts to watch `bytes`, and says whether it can.
    ///
    /// It watches whole mappings, since one that is split can no longer be given to `mremap`; and
    /// only private, anonymous ones, since a file can lose its pages with no word to this process.
    pub fn watch(&self, bytes: &Range<usize>) -> bool {
        let Some(Range { start, end }) = anonymous_mappings(bytes) else { return false };
        let range = uffdio_range { start: start as u64, len: (end - start) as u64 };
        // In this mode no fault is reported, as no page is protected.
        let mode = UFFDIO_REGISTER_MODE_WP.into();
        // SAFETY: the argument is the request's.
        unsafe { self.request(UFFDIO_REGISTER, &mut uffdio_register { range, mode, ioctls: 0 }) }
            .is_ok()
    }

    /// Tells `lost` of all that has been given back since the call that left `seen`.
    pub fn catch_up(&self, seen: &mut usize, mut lost: impl FnMut(Range<usize>)) {
        // Another thread's unmapping frees its addresses before it can be read of. Until then the
        // kernel answers this request with "try again"; otherwise it refuses the empty range.
        let range = uffdio_range { start: 0, len: 0 };
        // SAFETY: the argument is the request's.
        while unsafe {
            self.request(UFFDIO_WRITEPROTECT, &mut uffdio_writeprotect { range, mode: 0 })
        }
        .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        {
            thread::yield_now();
        }
        let Log { count, latest } = *self.log();
        let first = mem::replace(seen, count);
        if count - first > KEPT_LOSSES {
            return lost(0..usize::MAX);
        }
        for (start, end) in (first..count).map(|number| latest[number % KEPT_LOSSES]) {
            lost(start as usize..end as usize);
        }
    }

    /// It never allocates: the thread that waits for it may hold the allocator's lock.
    fn listen(&self) -> ! {
        loop {
            let _ = poll(&mut [PollFd::new(&self.events, PollFlags::IN)], None);
            // Reading lets the other thread go on, which must then find the loss in the log.
            let mut log = self.log();
            if let Some(loss) = self.next_loss() {
                let place = log.count % KEPT_LOSSES;
                (log.latest[place], log.count) = (loss, log.count + 1);
            }
        }
    }

    fn next_loss(&self) -> Option<(u64, u64)> {
        // SAFETY: a message is plain data, and its event says which form its argument has.
        unsafe {
            let mut message: uffd_msg = mem::zeroed();
            let bytes = slice::from_raw_parts_mut((&raw mut message).cast(), size_of::<uffd_msg>());
            rustix::io::read::<_, &mut [u8]>(&self.events, bytes).ok()?;
            let argument = message.arg;
            Some(match u32::from(message.event) {
                UFFD_EVENT_REMAP => (argument.remap.from, argument.remap.from + argument.remap.len),
                _ => (argument.remove.start, argument.remove.end),
            })
        }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    /// `T` must be the argument that `request` takes.
    unsafe fn request<T>(&self, request: u32, argument: &mut T) -> io::Result<()> {
        // SAFETY: the caller's promise.
        match unsafe { libc::ioctl(self.events.as_raw_fd(), request as _, ptr::from_mut(argument)) }
        {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// The whole mappings that hold `bytes`, if all are private and anonymous.
fn anonymous_mappings(bytes: &Range<usize>) -> Option<Range<usize>> {
    let mut first = None;
    for Mapping { range, is_private, file } in mappings() {
        if range.end <= bytes.start {
            continue;
        } else if !is_private || file.is_some() {
            return None;
        }
        let first = *first.get_or_insert(range.start);
        if bytes.end <= range.end {
            return Some(first..range.end);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use memmap2::{MmapMut, MmapOptions, RemapOptions};
    use rustix::fs::{MemfdFlags, ftruncate, memfd_create};

    use super::*;

    const LEN: usize = 4 << 20;

    fn first_quarter(map: &MmapMut) -> Range<usize> {
        map.as_ptr().addr()..map.as_ptr().addr() + LEN / 4
    }

    #[test]
    fn the_mapping_of_a_file_is_never_trusted() {
        let file = memfd_create("test", MemfdFlags::CLOEXEC).unwrap();
        ftruncate(&file, LEN as u64).unwrap();
        // SAFETY: nothing else has the file.
        let maps = unsafe { [MmapMut::map_mut(&file), MmapOptions::new().map_copy(&file)] };
        for map in maps {
            assert_eq!(anonymous_mappings(&first_quarter(&map.unwrap())), None);
        }
    }

    #[test]
    fn a_mapping_that_was_watched_in_part_can_still_grow() {
        let mut map = MmapMut::map_anon(LEN).unwrap();
        let whole = anonymous_mappings(&first_quarter(&map)).unwrap();
        assert!(whole.contains(&map.as_ptr().addr()) && whole.end >= map.as_ptr().addr() + LEN);
        if let Some(monitor) = Monitor::get() {
            monitor.watch(&first_quarter(&map));
        }
        // SAFETY: it is anonymous, so any length is backed.
        unsafe { map.remap(2 * LEN, RemapOptions::new().may_move(true)) }.unwrap();
    }
}
