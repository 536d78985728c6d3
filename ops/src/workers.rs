//! The threads that share a very large reduction.

use std::sync::OnceLock;

use rayon::{ThreadPool, ThreadPoolBuilder};
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::{Kernel, LINE, Stores};

/// A thread for each of the given CPUs, started at first use.
///
/// The pool is private because rayon's global one belongs to the application, and spreads over
/// cores that other ranks own.
#[derive(Debug)]
pub(crate) struct Workers {
    cpus: Vec<usize>,
    pool: OnceLock<Option<ThreadPool>>,
}

impl Workers {
    pub(crate) fn new(cpus: Vec<usize>) -> Workers {
        Workers { cpus, pool: OnceLock::new() }
    }

    /// [`Kernel::apply_with`], each thread taking an equal share. The same thread always takes the
    /// same share, and so finds it in its own cache the next time.
    ///
    /// # Safety
    /// As for [`Kernel::apply`].
    pub(crate) unsafe fn apply(
        &self,
        kernel: Kernel,
        stores: Stores,
        out: *mut u8,
        a: *const u8,
        b: *const u8,
        count: usize,
    ) {
        let Some(pool) = self.pool.get_or_init(|| self.start()) else {
            // SAFETY: the caller's contract.
            return unsafe { kernel.apply_with(stores, out, a, b, count) };
        };
        let share = count.div_ceil(pool.current_num_threads()).next_multiple_of(LINE);
        let buffers = &Buffers { out, a, b };
        pool.broadcast(move |thread| {
            let first = (thread.index() * share).min(count);
            let at = first * kernel.element_bytes;
            let Buffers { out, a, b } = *buffers;
            let own = share.min(count - first);
            // SAFETY: shares lie apart within the caller's buffers, and `broadcast` waits for all.
            unsafe { kernel.apply_with(stores, out.add(at), a.add(at), b.add(at), own) };
        });
    }

    /// Where threads cannot be started, the calling one does the work.
    fn start(&self) -> Option<ThreadPool> {
        if self.cpus.len() < 2 {
            return None;
        }
        let cpus = self.cpus.clone();
        ThreadPoolBuilder::new()
            .num_threads(cpus.len())
            .thread_name(|index| format!("ripstop-ops-{index}"))
            .start_handler(move |index| bind_to(cpus[index]))
            .build()
            .ok()
    }
}

/// A thread that cannot be bound keeps the binding of the rank that started it.
fn bind_to(cpu: usize) {
    if cpu < CpuSet::MAX_CPU {
        let mut set = CpuSet::new();
        set.set(cpu);
        sched_setaffinity(None, &set).ok();
    }
}

struct Buffers {
    out: *mut u8,
    a: *const u8,
    b: *const u8,
}

// SAFETY: threads only copy the addresses; `Workers::apply` answers for what they do with them.
unsafe impl Sync for Buffers {}
