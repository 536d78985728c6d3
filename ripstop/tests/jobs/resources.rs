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

// SAFETY: it is the system's allocator, with a count and a delay.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        if layout.size() >= 256 << 10 {
            thread::sleep(DELAY.take());
        }
        // SAFETY: the caller's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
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
