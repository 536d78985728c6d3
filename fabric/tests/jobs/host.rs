//! What ranks on one host share.

use ripstop_fabric::Roster;

use crate::delivery::all_pairs_exchange_at_once;
use crate::rank::{RESERVED_BYTES, Rank, jobs, noise};

jobs! { inside_a_host:
    reserved_bytes_are_shared_zeroed_and_aligned on 3,
    direct_reads_work_on_all_ranks_or_none on 3,
    a_fork_disturbs_nothing on 2,
    a_rank_alone_talks_to_itself on 1,
    more_ranks_than_a_bell_word_holds_all_talk on 67,
}

fn reserved_bytes_are_shared_zeroed_and_aligned(rank: &mut Rank) {
    let start = |rank: &Rank, peer| rank.fabric.reserved(peer).unwrap();
    // SAFETY: the bytes are mapped, and barriers keep readers and the writer apart.
    let read =
        |rank: &Rank, peer| unsafe { start(rank, peer).cast::<[u8; RESERVED_BYTES]>().read() };
    assert!(start(rank, rank.me).addr().get().is_multiple_of(4096));
    assert_eq!(read(rank, rank.me), [0; RESERVED_BYTES]);
    // SAFETY: as above.
    unsafe { start(rank, rank.me).write_bytes(rank.me as u8 + 1, RESERVED_BYTES) };
    all_pairs_exchange_at_once(rank);
    rank.barrier();
    for peer in 0..rank.size {
        assert_eq!(read(rank, peer), [peer as u8 + 1; RESERVED_BYTES]);
        assert_eq!(rank.fabric.host_of(peer), 0);
    }
}

fn direct_reads_work_on_all_ranks_or_none(rank: &mut Rank) {
    let (data, reader) = (noise(rank.me, 100_000), rank.fabric.direct_reader());
    let address = reader.as_ref().map_or(0, |_| data.as_ptr().expose_provenance());
    for (peer, entry) in rank.member.allgather(&address.to_ne_bytes()).unwrap().iter().enumerate() {
        let address = usize::from_ne_bytes(entry[..].try_into().unwrap());
        assert_eq!(address != 0, reader.is_some());
        let Some(reader) = &reader else { continue };
        let mut got = vec![0; data.len()];
        // SAFETY: `got` has room, and the peer keeps its data until the barrier.
        let mut read = |address| unsafe { reader.read(peer, address, got.as_mut_ptr(), got.len()) };
        assert!(read(0).is_err() && read(address).is_ok());
        assert!(got == noise(peer, data.len()));
    }
    rank.barrier();
}

fn a_fork_disturbs_nothing(rank: &mut Rank) {
    let shared = rank.fabric.reserved(rank.me).unwrap().as_ptr();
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

fn more_ranks_than_a_bell_word_holds_all_talk(rank: &mut Rank) {
    all_pairs_exchange_at_once(rank);
}
