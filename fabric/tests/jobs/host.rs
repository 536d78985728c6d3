//! What ranks on one host share.

use ripstop_fabric::{Config, Mode, Outcome, SharedHeap};

use crate::delivery::{Backwards, all_pairs_exchange_at_once};
use crate::rank::{Rank, jobs, noise, open, pattern, span_mut};

jobs! { inside_a_host:
    the_heap_is_shared_and_zeroed_in_whatever_order_it_grows on 3,
    a_ban_on_reading_other_processes_changes_nothing on 3,
    a_fork_disturbs_nothing on 2,
    a_rank_alone_talks_to_itself on 1,
    a_send_to_a_posted_receive_of_its_own_needs_no_packet on 1,
    many_ranks_all_talk_and_long_packets_stay_long on 67,
}

fn the_heap_is_shared_and_zeroed_in_whatever_order_it_grows(rank: &mut Rank) {
    const LEN: usize = SharedHeap::GRAIN;
    let heap = rank.fabric.take_heap().unwrap();
    let map = |index| (index, heap.map(index * LEN, LEN).unwrap());
    let ranges: Vec<_> = (0..rank.size).map(|step| map((rank.me + step) % rank.size)).collect();
    let mark = |index: usize, peer: usize| (1 + index * 10 + peer) as u8;
    // SAFETY: the bytes are mapped, and a barrier keeps readers and the writer apart.
    let read = |start: std::ptr::NonNull<u8>| unsafe { start.cast::<[u8; LEN]>().read() };
    for (index, range) in &ranges {
        assert!(read(range.part(rank.me)) == [0; LEN]);
        // SAFETY: as above.
        unsafe { range.part(rank.me).write_bytes(mark(*index, rank.me), LEN) };
    }
    all_pairs_exchange_at_once(rank);
    rank.barrier();
    for (index, range) in &ranges {
        assert!((0..rank.size).all(|peer| read(range.part(peer)) == [mark(*index, peer); LEN]));
    }
}

fn a_ban_on_reading_other_processes_changes_nothing(rank: &mut Rank) {
    if rank.me == 1 {
        forbid_direct_reads();
    }
    rank.fabric = open(&rank.member, &Config::default());
    all_pairs_exchange_at_once(rank);
}

/// Installs a seccomp filter on this thread, as a container runtime might.
fn forbid_direct_reads() {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_process_vm_readv as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the program outlives the call, which copies it.
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) }, 0);
}

fn a_fork_disturbs_nothing(rank: &mut Rank) {
    let range = rank.fabric.take_heap().unwrap().map(0, SharedHeap::GRAIN).unwrap();
    let shared = range.part(rank.me).as_ptr();
    let mut status = -1;
    // SAFETY: the child makes only system calls, which do not touch the memory that they name.
    unsafe {
        match libc::fork() {
            0 => libc::_exit((libc::madvise(shared.cast(), 1, libc::MADV_NORMAL) == 0).into()),
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    assert_eq!(status, 0, "the child inherited the shared memory");
    all_pairs_exchange_at_once(rank);
}

fn a_rank_alone_talks_to_itself(rank: &mut Rank) {
    all_pairs_exchange_at_once(rank);
}

fn a_send_to_a_posted_receive_of_its_own_needs_no_packet(rank: &mut Rank) {
    let spans = [span_mut, Backwards::span];
    for (len, room) in [(1, 1), (20_000, 20_000), (20_000, 9_000), (600_000, 700_000)] {
        for [from, to] in [[0, 0], [0, 1], [1, 0], [1, 1]] {
            let (mut data, mut got) = (noise(len, len), vec![0; room]);
            let receive = rank.start_matching(&pattern(0, 1), spans[to](&mut got));
            let send = rank.start_send_in(Mode::Synchronous, 0, 1, spans[from](&mut data));
            assert_eq!(rank.fabric.take(send), Some(Outcome::Sent));
            assert_eq!(rank.delivery(receive).len, len);
            for (kind, bytes) in [(from, &mut data), (to, &mut got)] {
                if kind == 1 {
                    bytes.reverse();
                }
            }
            let (filled, rest) = got.split_at(len.min(room));
            assert!(data.starts_with(filled) && rest.iter().all(|&byte| byte == 0));
        }
    }
    assert_eq!(rank.fabric.traffic(0).sent, 0);
}

/// There are more than a word of the doorbell holds, and their channels take 16 KiB at a time.
fn many_ranks_all_talk_and_long_packets_stay_long(rank: &mut Rank) {
    const LEN: usize = 1 << 20;
    all_pairs_exchange_at_once(rank);
    let mut buffer = noise(0, LEN);
    // A source with gaps cannot be pulled. The second time, the readers need more blocks than there are.
    for readers in [1..2, 1..12] {
        let before = rank.fabric.traffic(0).received;
        rank.barrier_asleep();
        if rank.me == 0 {
            let span = Backwards::span(&mut buffer);
            let start = |peer| rank.start_send_in(Mode::Standard, peer, 1, span.clone());
            let sends = Vec::from_iter(readers.map(start));
            sends.into_iter().for_each(|send| assert_eq!(rank.wait(send), Outcome::Sent));
        } else if readers.contains(&rank.me) {
            rank.receive(0, 1, &mut buffer);
            assert!(buffer.iter().rev().eq(&noise(0, LEN)));
            let packets = rank.fabric.traffic(0).received - before;
            assert!(readers.len() > 1 || packets as usize == 1 + LEN / (32 << 10), "{packets}");
        }
    }
}
