//! Memory stays bounded, and unmatched messages hold up nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::thread;
use std::time::Duration;

use ripstop_fabric::{Fabric, Outcome};

use crate::rank::{Rank, jobs, noise, pattern};

jobs! { everywhere:
    the_last_of_100_000_pending_sends_is_received_first on 2,
    a_flood_of_blocking_sends_takes_bounded_memory on 2,
}
jobs! { inside_a_host:
    small_messages_allocate_nothing on 2,
}
jobs! { on_request:
    a_flood_from_128_ranks_takes_bounded_memory on 129,
}

/// Counts the calling thread's use of the heap.
struct Meter;

#[global_allocator]
static METER: Meter = Meter;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static HELD: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
}

// SAFETY: every call is passed on unchanged.
unsafe impl GlobalAlloc for Meter {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        HELD.set(HELD.get() + layout.size() as isize);
        PEAK.set(PEAK.get().max(HELD.get()));
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        // SAFETY: the caller's promise is the same.
        unsafe { System.dealloc(address, layout) }
    }
}

fn the_last_of_100_000_pending_sends_is_received_first(rank: &mut Rank) {
    let values: Vec<_> = (0..100_000u64).map(u64::to_ne_bytes).collect();
    if rank.me == 0 {
        let sends: Vec<_> = (0..).zip(&values).map(|(tag, v)| rank.start_send(1, tag, v)).collect();
        sends.into_iter().for_each(|send| assert_eq!(rank.wait(send), Outcome::Sent));
        return;
    }
    let mut got = vec![[0; 8]; values.len()];
    rank.receive(0, 99_999, &mut got[99_999]);
    let rest = got[..99_999].iter_mut().enumerate().rev();
    let receives: Vec<_> =
        rest.map(|(tag, into)| rank.start_receive(0, tag as u64, into)).collect();
    receives.into_iter().for_each(|receive| assert_eq!(rank.delivery(receive).len, 8));
    assert!(got == values);
}

fn a_flood_of_blocking_sends_takes_bounded_memory(rank: &mut Rank) {
    let count = if rank.fabric.provider().is_none() { 1_000_000u64 } else { 50_000 };
    let mut message = [0; 1000];
    rank.sync_with(1 - rank.me);
    let before = HELD.get();
    PEAK.set(before);
    for number in 0..count {
        if rank.me == 0 {
            message[..8].copy_from_slice(&number.to_ne_bytes());
            rank.send(1, 0, &message);
        } else {
            // A slow receiver that takes in all that it is sent is the worst case.
            while rank.fabric.progress().unwrap() {}
            rank.receive(0, 0, &mut message);
            assert_eq!(message[..8], number.to_ne_bytes());
        }
    }
    let grown = PEAK.get() - before;
    assert!(grown < 6 << 20, "the heap grew by {grown} bytes");
}

/// The senders have 130 MiB for a rank that takes in all that arrives, and receives from one at a time.
fn a_flood_from_128_ranks_takes_bounded_memory(rank: &mut Rank) {
    const LONG: usize = 100_000;
    let lens = [8, 1000, 30_000, LONG].repeat(8);
    let before = peak_resident_bytes();
    if rank.me != 0 {
        let data = noise(rank.me, LONG);
        let sends: Vec<_> = lens.iter().map(|&len| rank.start_send(0, 0, &data[..len])).collect();
        // So many ranks that polled as usual would leave the receiver no CPU.
        let doze = |fabric: &mut Fabric| {
            if (0..16).filter(|_| fabric.progress().unwrap()).count() == 0 {
                thread::sleep(Duration::from_millis(30));
            }
        };
        for send in sends {
            while !rank.fabric.is_done(send) {
                doze(&mut rank.fabric);
            }
            assert_eq!(rank.wait(send), Outcome::Sent);
        }
        return rank.member.barrier(|| doze(&mut rank.fabric));
    }
    for peer in 1..rank.size {
        rank.until(|fabric| fabric.probe(&pattern(peer, 0)));
    }
    let mut buffers = vec![vec![0; LONG]; lens.len()];
    for peer in 1..rank.size {
        let receives: Vec<_> =
            buffers.iter_mut().map(|it| rank.start_receive(peer, 0, it)).collect();
        for ((receive, &len), got) in receives.into_iter().zip(&lens).zip(&buffers) {
            assert_eq!(rank.delivery(receive).len, len);
            assert!(got[..len] == noise(peer, len));
        }
    }
    rank.barrier();
    let grown = peak_resident_bytes() - before;
    eprintln!("the receiver grew by {} MiB", grown >> 20);
    assert!(grown < 80 << 20);
}

/// This counts libfabric's memory too.
fn peak_resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

fn small_messages_allocate_nothing(rank: &mut Rank) {
    let peer = 1 - rank.me;
    let round = |rank: &mut Rank| {
        let mut expected = [0; 8];
        let receive = rank.start_receive(peer, 1, &mut expected);
        rank.send(peer, 0, &[7; 500]);
        rank.send(peer, 1, &[7; 8]);
        rank.delivery(receive);
        rank.receive(peer, 0, &mut [0; 500]);
    };
    // Tables grow to their working size a step at a time, whenever the timing first calls for it.
    let quiet_stretch = (0..20).any(|_| {
        let before = ALLOCATIONS.get();
        (0..2000).for_each(|_| round(rank));
        let mine = [u8::from(ALLOCATIONS.get() == before)];
        let mut theirs = [0];
        rank.send(peer, 2, &mine);
        rank.receive(peer, 2, &mut theirs);
        mine == [1] && theirs == [1]
    });
    assert!(quiet_stretch);
}
