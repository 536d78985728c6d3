//! What calls cost in allocations, memory and threads.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;
use std::{fs, thread};

use ripstop::raw::{Blocks, Buffer, Collective, Root};

use crate::harness::{BOTH, NETWORK, SHM, at_most, fixed_jobs, jobs};
use crate::slices::*;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    /// The bytes that this thread has allocated, less those that it has freed.
    static BALANCE: Cell<isize> = const { Cell::new(0) };
    static DELAY: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Delays this thread's next allocation of 256 KiB or more, as reading debug information makes.
/// Gives the earlier delay, if that has not been served.
pub fn slow_down_backtraces(by: Duration) -> Duration {
    DELAY.replace(by)
}

#[global_allocator]
static COUNTING: Counting = Counting;

struct Counting;

// SAFETY: it is the system's allocator, with counts and a delay.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        BALANCE.set(BALANCE.get() + layout.size() as isize);
        if layout.size() >= 256 << 10 {
            thread::sleep(DELAY.take());
        }
        // SAFETY: the caller's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        BALANCE.set(BALANCE.get() - layout.size() as isize);
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(address, layout) }
    }
}

/// A field of `/proc/self/status`.
pub fn status(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap()
}

#[test]
fn the_typed_layer_allocates_nothing_either() {
    for job in jobs(&[2], SHM) {
        job.run(|_| {
            let world = crate::typed::world();
            let allocations = |_| {
                let before = ALLOCATIONS.get();
                for _ in 0..200 {
                    world.allreduce_in_place(&mut [1.0_f32; 16], ripstop::Sum).unwrap();
                }
                ALLOCATIONS.get() - before
            };
            assert_eq!((0..5).map(allocations).min(), Some(0));
        });
    }
}

#[test]
fn a_small_allreduce_allocates_nothing() {
    for job in jobs(&[2, 5], BOTH) {
        job.run(|world| {
            let mut vector = [1u32; 16];
            let mut allocations = |calls| {
                let before = ALLOCATIONS.get();
                for mode in [Mode::Blocking, Mode::Nonblocking].into_iter().cycle().take(calls) {
                    call(world, mode, Collective::Allreduce(reduction(None, &mut vector, SUM)));
                }
                ALLOCATIONS.get() - before
            };
            assert!(
                allocations(500) > 0,
                "the first calls fill the pools, which shows that counting works"
            );
            // A pool may still grow once, when more happens at once than ever before.
            assert_eq!((0..5).map(|_| allocations(200)).min(), Some(0));
        });
    }
}

#[test]
fn memory_stays_under_32_mib_whatever_the_message_size() {
    for job in [jobs(&[2, 8], SHM), jobs(&[3], NETWORK)].concat() {
        job.run(|world| {
            // libfabric's own pools are not ours to bound; they fill as every pair first talks.
            let exchange = |input: &[u32], output: &mut [u32]| {
                let count = input.len() / world.size();
                let (send, receive) =
                    (Buffer { count, ..buffer(input) }, Buffer { count, ..buffer_mut(output) });
                let (send, receive) = (Some(Blocks::Uniform(send)), Blocks::Uniform(receive));
                call(world, Mode::Blocking, Collective::Alltoall { send, receive });
            };
            let network = std::env::var_os("RIPSTOP_SHM").is_some_and(|it| it == "off");
            exchange(&vec![0; world.size() << 16], &mut vec![0; world.size() << 16]);
            let libfabric = if network { status("VmRSS") } else { 0 };

            let count = at_most(36 << 20) / 4;
            let (input, mut output) = (vec![1u32; count], vec![1u32; count]);
            for operation in [SUM, &user(false, 1, compose)] {
                let data = reduction(Some(&input), &mut output, operation);
                call(world, Mode::Blocking, Collective::Allreduce(data));
                call(world, Mode::Blocking, Collective::Reduce { data, root: Root::Rank(1) });
                call(world, Mode::Blocking, Collective::Scan(data));
            }
            exchange(&input, &mut output);
            let own_kib = status("VmHWM") - libfabric - 2 * count * 4 / 1024;
            assert!(own_kib < 32 << 10, "{own_kib} KiB");
        });
    }
}

#[test]
fn only_a_rank_with_cores_to_spare_reduces_on_several_threads() {
    let cpus = thread::available_parallelism().unwrap().get();
    // A job of one rank is left unbound; with a rank for each CPU, each owns one.
    for job in fixed_jobs(&[1, cpus], SHM) {
        job.run(|world| {
            let (input, mut inout) = (vec![1u32; 8 << 20], vec![2u32; 8 << 20]);
            let before = status("Threads");
            // SAFETY: both vectors have the same length.
            unsafe {
                world.engine().reduce_local(input.as_ptr().cast(), buffer_mut(&mut inout), SUM)
            }
            .unwrap();
            assert_each(&inout, |_| 3, "the sum");
            let spare = world.size() == 1 && thread::available_parallelism().unwrap().get() > 1;
            assert_eq!(status("Threads") > before, spare);
        });
    }
}

#[test]
fn revoking_shrinking_and_freeing_leaves_nothing_behind() {
    for job in fixed_jobs(&[2], SHM) {
        job.run(|world| {
            let growth = |rounds| {
                let before = BALANCE.get();
                for _ in 0..rounds {
                    let on = world.duplicate().unwrap();
                    on.revoke().and_then(|()| on.shrink()).unwrap();
                }
                BALANCE.get() - before
            };
            growth(600);
            // A leak grows every batch, and a pool or a record of the latest only some.
            let least = (0..4).map(|_| growth(300)).min().unwrap();
            assert!(least < 300, "{least} bytes");
        });
    }
}

#[test]
fn no_thread_of_ripstop_or_its_libraries_takes_signals() {
    for job in jobs(&[2], BOTH) {
        job.set("RIPSTOP_PROGRESS", "thread").run(|world| {
            call(world, Mode::Blocking, Collective::Barrier);
            let own = [std::process::id() as i32, rustix::thread::gettid().as_raw_nonzero().get()];
            let mut others = 0;
            for thread in fs::read_dir("/proc/self/task").unwrap().map(Result::unwrap) {
                if own.iter().all(|id| thread.file_name() != *id.to_string()) {
                    let status = fs::read_to_string(thread.path().join("status")).unwrap();
                    let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:"));
                    let mask = u64::from_str_radix(mask.unwrap().trim(), 16).unwrap();
                    let blocks = |signal: i32| mask >> (signal - 1) & 1 == 1;
                    let signals = [libc::SIGINT, libc::SIGUSR1, libc::SIGTERM, libc::SIGRTMIN()];
                    assert!(signals.into_iter().all(blocks), "{status}");
                    others += 1;
                }
            }
            assert!(others >= 2, "the timer and the progress thread are missing");
        });
    }
}

#[test]
fn running_out_of_communicators_is_an_error_on_all_members() {
    for job in fixed_jobs(&[2], SHM) {
        job.run(|world| {
            let alone = world.engine().alone();
            let more = || (world.rank() == 1).then(|| alone.duplicate().ok())?;
            let mut all = Vec::from_iter(std::iter::from_fn(more));
            assert!(world.rank() == 0 || all.len() > 500_000);
            let error = world.duplicate().err().unwrap().to_string();
            assert!(error.contains("rank 1 has as many communicators as it can"), "{error}");
            all.pop();
            call(&world.duplicate().unwrap(), Mode::Blocking, Collective::Barrier);
        });
    }
}
