//! Inside a host, a receive needs nothing more of a sender that has offered its message.

use std::time::{Duration, Instant};

use ripstop_fabric::{Error, Mode, Outcome};

use crate::delivery::Backwards;
use crate::rank::{ANYTHING, Rank, jobs, noise, span, span_mut};

jobs! { inside_a_host:
    a_long_receive_completes_while_its_sender_sleeps on 2,
    a_short_synchronous_message_is_received_while_its_sender_sleeps on 2,
    a_buffer_that_was_taken_back_is_not_delivered on 2,
    a_sender_may_return_at_any_moment_and_reuse_its_buffer on 2,
}

const LONG: usize = 3_000_001;

/// Often enough that some messages are pulled as a trial, and the rest for want of an answer.
fn a_long_receive_completes_while_its_sender_sleeps(rank: &mut Rank) {
    for round in 0..50 {
        let (data, is_scattered) = (noise(round, LONG), round < 2);
        if rank.me == 0 {
            let send = rank.start_send(1, 0, &data);
            rank.barrier_asleep();
            assert_eq!(rank.wait(send), Outcome::Sent);
            continue;
        }
        let mut buffer = vec![0; LONG - round % 2];
        let span = if is_scattered { Backwards::span } else { span_mut }(&mut buffer);
        let receive = rank.start_matching(&ANYTHING, span);
        assert_eq!(rank.delivery(receive).len, LONG);
        if is_scattered {
            buffer.reverse();
        }
        assert!(data.starts_with(&buffer), "round {round}");
        rank.barrier_asleep();
    }
}

fn a_short_synchronous_message_is_received_while_its_sender_sleeps(rank: &mut Rank) {
    for (len, room) in [(0, 4), (1, 4), (16, 16), (32, 40), (32, 5), (8, 0)] {
        let data = noise(len, len);
        if rank.me == 0 {
            let send = rank.start_send_in(Mode::Synchronous, 1, 0, span(&data));
            rank.barrier_asleep();
            assert_eq!(rank.wait(send), Outcome::Sent);
            continue;
        }
        let (mut buffer, stored) = ([7; 50], len.min(room));
        assert_eq!(rank.receive(0, 0, &mut buffer[..room]).len, len);
        assert!(buffer[..stored] == data[..stored] && buffer[stored..].iter().all(|&it| it == 7));
        rank.barrier_asleep();
    }
}

/// The other message was lent before the recall too, and comes through the channel.
fn a_buffer_that_was_taken_back_is_not_delivered(rank: &mut Rank) {
    let mut buffers = [0, 1].map(|_| if rank.me == 0 { noise(0, LONG) } else { vec![0; LONG] });
    let [abandoned, kept] = [0, 1].map(|tag| match rank.me {
        0 => rank.start_send(1, tag, &buffers[tag as usize]),
        _ => rank.start_receive(0, tag, &mut buffers[tag as usize]),
    });
    if rank.me == 0 {
        rank.fabric.abandon(abandoned);
        buffers[0].fill(0);
    }
    rank.barrier_asleep();
    let began = Instant::now();
    while rank.me == 1 && began.elapsed() < Duration::from_millis(50) {
        rank.fabric.progress().unwrap();
    }
    rank.barrier_asleep();
    if rank.me == 1 {
        assert_eq!(rank.wait(abandoned), Outcome::Failed(Error::Abandoned { peer: 0 }));
    }
    assert!(matches!(rank.wait(kept), Outcome::Sent | Outcome::Received(_)));
    assert!(buffers[1] == noise(0, LONG));
}

/// The messages fit the channel, so the sender can finish while a read is under way.
fn a_sender_may_return_at_any_moment_and_reuse_its_buffer(rank: &mut Rank) {
    const LEN: usize = 300_000;
    let data = noise(0, LEN);
    let mut buffer = vec![0; LEN];
    for round in 0..1500 {
        if rank.me == 0 {
            buffer.copy_from_slice(&data);
            let (send, began) = (rank.start_send(1, 0, &buffer), Instant::now());
            while began.elapsed() < Duration::from_micros(round % 100) {}
            assert_eq!(rank.wait(send), Outcome::Sent);
            buffer.iter_mut().rev().step_by(4096).for_each(|byte| *byte = 0);
        } else {
            let receive = rank.start_receive(0, 0, &mut buffer);
            rank.delivery(receive);
            assert!(buffer == data, "round {round}");
        }
        rank.sync_with(1 - rank.me);
    }
}
