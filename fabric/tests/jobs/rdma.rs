//! What whole messages do on a device. They take the double, and one a real device too.

use ripstop_fabric::Outcome;

use crate::double::variable;
use crate::rank::{Rank, jobs, noise, pattern};

jobs! { on_a_device:
    a_message_of_64_kib_takes_one_trip on 2,
    a_long_message_arrives_while_its_sender_sleeps on 2,
    a_buffer_that_the_device_refuses_goes_in_packets on 2,
    a_message_whose_read_fails_goes_in_packets on 2,
}

const LONG: usize = 4 << 20;

fn a_long_message_arrives_while_its_sender_sleeps(rank: &mut Rank) {
    let (data, mut got) = (noise(0, LONG), vec![0; LONG]);
    if rank.me == 0 {
        let send = rank.start_send(1, 0, &data);
        rank.barrier();
        rank.barrier_asleep();
        rank.barrier_asleep();
        assert_eq!(rank.wait(send), Outcome::Sent);
    } else {
        rank.until(|fabric| fabric.probe(&pattern(0, 0)));
        rank.barrier();
        rank.barrier_asleep();
        rank.receive(0, 0, &mut got);
        assert!(got == data);
        rank.barrier_asleep();
    }
}

fn a_message_of_64_kib_takes_one_trip(rank: &mut Rank) {
    let (data, mut got) = (noise(0, 64 << 10), vec![0; 64 << 10]);
    rank.sync_with(1 - rank.me);
    rank.until(|fabric| fabric.is_flushed().then_some(()));
    rank.barrier();
    rank.barrier_asleep();
    let trips = variable(c"TRIPS").during(|| {
        if rank.me == 0 {
            let send = rank.start_send(1, 0, &data);
            // Anything that it posts after hearing from rank 1 counts as a later trip.
            (0..1000).for_each(|_| _ = rank.fabric.progress().unwrap());
            rank.barrier_asleep();
            assert_eq!(rank.wait(send), Outcome::Sent);
        } else {
            rank.barrier_asleep();
            rank.receive(0, 0, &mut got);
        }
    });
    assert!(rank.me == 0 || (got == data && trips == 1), "{trips} trips");
}

fn exchange(rank: &mut Rank) {
    let (peer, data, mut got) = (1 - rank.me, noise(0, LONG), vec![0; LONG]);
    let send = rank.start_send(peer, 0, &data);
    rank.receive(peer, 0, &mut got);
    assert!(rank.wait(send) == Outcome::Sent && got == data);
    rank.barrier();
}

fn a_buffer_that_the_device_refuses_goes_in_packets(rank: &mut Rank) {
    const READ: usize = 1 << 8;
    const REMOTE_READ: usize = 1 << 12;
    for access in [READ, REMOTE_READ] {
        variable(c"REFUSED_ACCESS").with(access, || exchange(rank));
    }
}

fn a_message_whose_read_fails_goes_in_packets(rank: &mut Rank) {
    let reading = variable(c"DEVICES_READING");
    assert_ne!(reading.during(|| variable(c"FAILING_READS").with(!0, || exchange(rank))), 0);
}
