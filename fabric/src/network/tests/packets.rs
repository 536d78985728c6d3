use super::*;

#[test]
fn packets_of_all_sizes_arrive_in_order_between_all_pairs() {
    let mut job = Job::new(3);
    let largest = job.network(0).packet_bytes();
    let sizes = [0, 1, 23, 24, 25, 88, 89, 4096, largest - 1, largest];
    let packet = |from: usize, index: usize| pattern(sizes[index % sizes.len()], from * 31 + index);
    let pairs = [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)];
    for index in 0..50 {
        for (from, to) in pairs {
            job.send(from, to, &packet(from, index));
        }
    }
    for to in 0..3 {
        let mut next = [0; 3];
        for _ in 0..100 {
            let (from, bytes) = job.receive(to);
            assert!(bytes == packet(from, next[from]), "packet {} from {from}", next[from]);
            next[from] += 1;
        }
    }
    job.until(|job| job.ranks.iter().all(|rank| rank.network.is_flushed()).then_some(()));
}

/// Sends numbered packets from rank 0 to a sleeping rank 1 until there is no room, and checks that
/// they all arrive when it wakes. Returns how many there were.
fn fill_window(job: &mut Job, while_full: impl FnOnce(&mut Job)) -> u32 {
    job.ranks[1].asleep = true;
    // The provider may be busy for a moment.
    let mut has_room = |count: &u32| {
        (0..100).any(|_| job.try_send(0, 1, &count.to_ne_bytes()) || (job.poll(), false).1)
    };
    let sent = (0u32..).take_while(&mut has_room).count() as u32;
    while_full(job);
    job.ranks[1].asleep = false;
    for count in 0..sent {
        assert_eq!(job.receive(1), (0, count.to_ne_bytes().to_vec()));
    }
    sent
}

#[test]
fn a_rank_that_does_not_poll_stops_only_the_packets_to_itself() {
    let mut job = Job::new(3);
    job.send(0, 1, b"hello");
    job.receive(1);
    let sent = fill_window(&mut job, |job| {
        job.send(0, 2, b"past the sleeper");
        assert_eq!(job.receive(2), (0, b"past the sleeper".to_vec()));
    });
    assert!(sent <= 16, "{sent} packets took no credit");
}

#[test]
fn a_window_widens_for_full_frames_and_narrows_for_short_ones() {
    let mut job = Job::new(2);
    let largest = job.network(0).packet_bytes();
    let mut window_after = |len| {
        for _ in 0..300 {
            job.send(0, 1, &vec![0; len]);
            job.receive(1);
        }
        job.send(1, 0, b"all the credit there is");
        job.receive(0);
        fill_window(&mut job, |_| {}) as usize
    };
    let in_flight = window_after(largest) * largest;
    assert!(in_flight >= 1000 << 10, "only {in_flight} bytes could be on their way");
    assert_eq!(window_after(8), 8);
}

#[test]
fn corked_packets_share_frames() {
    let mut job = Job::new(2);
    job.send(0, 1, b"hello");
    job.receive(1);
    job.until(|job| job.network(0).is_flushed().then_some(()));
    job.network(0).cork();
    let sent = fill_window(&mut job, |job| job.network(0).uncork());
    assert!(sent > 100, "only {sent} packets fitted");
}

#[test]
fn frames_without_the_key_are_dropped() {
    let mut job = Job::with_keys(&[KEY, KEY, *b"some other job's"]);
    // Rank 2 has greeted rank 0 once its link has nothing pending.
    assert!(!job.try_send(2, 0, b"intruder"));
    job.until(|job| job.network(2).packets.is_idle().then_some(()));
    for _ in 0..100 {
        job.send(1, 0, b"member");
        assert_eq!(job.receive(0), (1, b"member".to_vec()));
        assert!(!job.try_send(2, 0, b"intruder"), "a stranger was given credit");
    }
}

#[test]
fn a_failed_peer_holds_nothing_up() {
    let mut job = Job::new(3);
    job.send(0, 2, b"hello");
    job.receive(2);
    job.ranks.pop();
    let large = pattern(job.network(0).packet_bytes(), 0);
    while job.try_send(0, 2, &large) {}
    job.network(0).fail_peer(2);
    assert!(job.network(0).is_flushed());
    assert!(!job.try_send(0, 2, b"too late"));
    job.send(0, 1, &large);
    assert!(job.receive(1) == (0, large));
}
