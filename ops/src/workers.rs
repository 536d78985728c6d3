//! The threads that share a very large reduction.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::OnceLock;

use rayon::{ThreadPool, ThreadPoolBuilder};
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::isa::LINE;
use crate::{Kernel, Stores};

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
        let builder = ThreadPoolBuilder::new()
            .num_threads(cpus.len())
            .thread_name(|index| format!("ripstop-ops-{index}"))
            .start_handler(move |index| bind_to(cpus[index]));
        with_signals_blocked(|| builder.build().ok())
    }
}

/// Threads that `spawn` starts inherit the mask, and so leave the program's signals to its own.
fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled in before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
    }
    let spawned = spawn();
    // SAFETY: likewise.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    spawned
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

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Mutex;
    use std::thread::{self, ThreadId};

    use rustix::thread::sched_getaffinity;

    use super::*;
    use crate::{Element, Isa, Kernels, Machine, Operator};

    /// A thread that ran the kernel, and its binding.
    type Visit = (ThreadId, Vec<usize>);

    fn binding() -> Vec<usize> {
        let set = sched_getaffinity(None).unwrap();
        (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()
    }

    fn visits(cpus: &[usize], bytes: usize) -> HashSet<Visit> {
        static VISITS: Mutex<Vec<Visit>> = Mutex::new(Vec::new());
        extern "C" fn record(_: *mut u8, _: *const u8, _: *const u8, _: usize) {
            VISITS.lock().unwrap().push((thread::current().id(), binding()));
        }
        let machine = Machine { l1: 1 << 15, l2: 1 << 20, last_level_share: 0, cpus: cpus.into() };
        let kernels = Kernels::new(Isa::best(), machine).unwrap();
        let sum = kernels.get(Element::U8, Operator::Sum).unwrap();
        let mut buffer = vec![0; bytes];
        let data = buffer.as_mut_ptr();
        // SAFETY: all three are the one buffer.
        unsafe {
            kernels.reduce_local(Kernel { function: record, ..sum }, data, data, data, bytes)
        };
        VISITS.lock().unwrap().drain(..).collect()
    }

    #[test]
    fn workers_block_signals_and_their_caller_does_not() {
        let blocks_all = || {
            let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
            let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:\t")).unwrap();
            let mask = u64::from_str_radix(mask, 16).unwrap();
            [libc::SIGTERM, libc::SIGUSR1].iter().all(|signal| mask >> (signal - 1) & 1 == 1)
        };
        let pool = Workers::new(vec![binding()[0]; 2]).start().unwrap();
        assert_eq!(pool.broadcast(|_| blocks_all()), [true; 2]);
        assert!(!blocks_all());
    }

    #[test]
    fn only_a_very_large_reduction_runs_on_a_thread_bound_to_each_cpu() {
        let own = binding();
        let cpus = [own[0], own[own.len() - 1]];
        let caller = HashSet::from([(thread::current().id(), own)]);
        assert_eq!(visits(&cpus, 1 << 20), caller);
        assert_eq!(visits(&cpus[..1], 8 << 20), caller);

        let shared = visits(&cpus, 8 << 20);
        assert!(shared.is_disjoint(&caller));
        let mut bindings: Vec<_> = shared.into_iter().map(|(_, binding)| binding).collect();
        bindings.sort();
        assert_eq!(bindings, cpus.map(|cpu| vec![cpu]));
    }
}
