//! Messages arrive whole, in order and at the right receive.

use std::sync::Arc;

use ripstop_fabric::{Delivery, Mode, Outcome, Pattern, Scattered, Span};

use crate::rank::{ANYTHING, Rank, jobs, noise, pattern, span, span_mut};

jobs! { everywhere:
    every_size_arrives_expected_or_not on 2,
    data_may_start_anywhere_in_a_line on 2,
    all_pairs_exchange_at_once on 3,
    order_holds_across_protocols on 2,
    a_short_receive_keeps_what_fits on 2,
    scattered_spans_meet_any_other on 2,
    a_synchronous_send_waits_for_its_receive on 2,
    a_claimed_message_matches_nothing_else on 2,
    watched_transfers_are_reported_once on 2,
    notices_keep_their_order_and_are_not_traffic on 2,
}

/// Either side of every power of two and of the room in a cell, and one that takes many packets.
fn sizes() -> impl Iterator<Item = usize> {
    let edges = (0..=19).map(|power| 1 << power).chain([96, (256 << 10) + 32]);
    edges.flat_map(|edge| [edge - 1, edge, edge + 1]).chain([9_000_001])
}

/// One size for each way a message travels.
const KINDS: [usize; 5] = [0, 24, 3000, 100_000, 1_500_000];

fn every_size_arrives_expected_or_not(rank: &mut Rank) {
    for (len, peer) in
        sizes().flat_map(|len| [(len, 1 - rank.me), (len, rank.me)]).collect::<Vec<_>>()
    {
        let (data, mut early, mut late) = (noise(rank.me + len, len), vec![0; len], vec![0; len]);
        let expected = rank.start_receive(peer, 1, &mut early);
        let sends = [rank.start_send(peer, 1, &data), rank.start_send(peer, 2, &data)];
        let probed = rank.until(|fabric| fabric.probe(&pattern(peer, 2)));
        assert_eq!(probed, Delivery { source: peer as u32, tag: 2, stamp: !2, len });
        assert_eq!(rank.receive(peer, 2, &mut late), probed);
        assert_eq!(rank.delivery(expected).len, len);
        assert_eq!(sends.map(|send| rank.wait(send)), [Outcome::Sent, Outcome::Sent]);
        assert!(early == noise(peer + len, len) && late == early, "{len} bytes from {peer}");
    }
}

fn watched_transfers_are_reported_once(rank: &mut Rank) {
    let peer = 1 - rank.me;
    for len in KINDS {
        let (data, mut got) = (noise(rank.me, len), vec![0; len]);
        let transfers = [rank.start_receive(peer, 0, &mut got), rank.start_send(peer, 0, &data)];
        (0..).zip(transfers).for_each(|(token, transfer)| rank.fabric.watch(transfer, token));
        for _ in transfers {
            let token = rank.until(|fabric| fabric.next_completion());
            assert!(rank.fabric.take(transfers[token as usize]).is_some(), "{len} bytes");
        }
        assert_eq!(rank.fabric.next_completion(), None);
    }
}

fn data_may_start_anywhere_in_a_line(rank: &mut Rank) {
    let peer = 1 - rank.me;
    for (start, len) in (0..64).flat_map(|start| [(start, 4096), (start, 130_000)]) {
        let (data, mut got) = (noise(rank.me, start + len), vec![0; len]);
        let send = rank.start_send(peer, 0, &data[start..]);
        assert_eq!(rank.receive(peer, 0, &mut got).len, len);
        assert_eq!(rank.wait(send), Outcome::Sent);
        assert!(got == noise(peer, start + len)[start..], "{len} bytes from {start}");
    }
}

pub fn all_pairs_exchange_at_once(rank: &mut Rank) {
    let (me, size) = (rank.me, rank.size);
    for len in KINDS.into_iter().chain([8; 40]).map(|len| len.min(4_000_000 / size)) {
        let data: Vec<_> = (0..size).map(|to| noise(me * size + to, len)).collect();
        let mut got = vec![vec![0; len]; size];
        let sends: Vec<_> = (0..size).map(|to| rank.start_send(to, 0, &data[to])).collect();
        let receives: Vec<_> =
            (0..size).map(|from| rank.start_receive(from, 0, &mut got[from])).collect();
        receives.into_iter().for_each(|receive| assert_eq!(rank.delivery(receive).len, len));
        sends.into_iter().for_each(|send| assert_eq!(rank.wait(send), Outcome::Sent));
        assert!((0..size).all(|from| got[from] == noise(from * size + me, len)));
    }
}

fn order_holds_across_protocols(rank: &mut Rank) {
    let lengths = || (0..60).map(|tag| (tag as u64, KINDS[tag * 3 % KINDS.len()]));
    let mut buffer = noise(0, KINDS[4]);
    if rank.me == 0 {
        let sends: Vec<_> =
            lengths().map(|(tag, len)| rank.start_send(1, tag, &buffer[..len])).collect();
        sends.into_iter().for_each(|send| assert_eq!(rank.wait(send), Outcome::Sent));
    } else {
        for (tag, len) in lengths() {
            let wildcard = [ANYTHING, Pattern { tag: None, ..pattern(0, 0) }][tag as usize % 2];
            let receive = rank.start_matching(&wildcard, span_mut(&mut buffer));
            assert_eq!(rank.delivery(receive), Delivery { source: 0, tag, stamp: !tag, len });
        }
    }
}

fn a_short_receive_keeps_what_fits(rank: &mut Rank) {
    for (len, room) in KINDS.into_iter().flat_map(|len| [(len, 0), (len, len / 2)]) {
        let (data, mut got) = (noise(len, len), vec![0; len]);
        if rank.me == 0 {
            rank.send(1, 0, &data);
        } else {
            assert_eq!(rank.receive(0, 0, &mut got[..room]).len, len);
            assert!(got[..room] == data[..room] && got[room..].iter().all(|&byte| byte == 0));
        }
    }
}

/// A buffer whose stream runs from its last byte to its first.
pub struct Backwards {
    end: usize,
}

impl Backwards {
    pub fn span(bytes: &mut [u8]) -> Span {
        // The stream starts five bytes before the span does.
        let end = bytes.as_mut_ptr_range().end.expose_provenance() + 5;
        Span::Scattered { data: Arc::new(Backwards { end }), offset: 5, len: bytes.len() }
    }

    fn at(&self, offset: usize) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.end - 1 - offset)
    }
}

impl Scattered for Backwards {
    unsafe fn pack(&self, offset: usize, to: *mut u8, len: usize) {
        assert!(len <= 1 << 20, "pieces are bounded");
        // SAFETY: the caller vouches for both ranges.
        (0..len).for_each(|at| unsafe { *to.add(at) = *self.at(offset + at) });
    }

    unsafe fn unpack(&self, offset: usize, from: *const u8, len: usize) {
        // SAFETY: the caller vouches for both ranges.
        (0..len).for_each(|at| unsafe { *self.at(offset + at) = *from.add(at) });
    }
}

fn scattered_spans_meet_any_other(rank: &mut Rank) {
    for len in KINDS {
        for backwards in [[true, false], [false, true], [true, true]] {
            let mut buffer = if rank.me == 0 { noise(len, len) } else { vec![0; len] };
            let span = if backwards[rank.me] { Backwards::span } else { span_mut }(&mut buffer);
            if rank.me == 0 {
                let send = rank.start_send_in(Mode::Standard, 1, 0, span);
                assert_eq!(rank.wait(send), Outcome::Sent);
                continue;
            }
            let receive = rank.start_matching(&ANYTHING, span);
            rank.delivery(receive);
            if backwards[0] != backwards[1] {
                buffer.reverse();
            }
            assert!(buffer == noise(len, len), "{len} bytes, backwards: {backwards:?}");
        }
    }
}

fn a_synchronous_send_waits_for_its_receive(rank: &mut Rank) {
    let peer = 1 - rank.me;
    for len in KINDS {
        let (data, mut got) = (noise(len, len), vec![0; len]);
        let send = rank.start_send_in(Mode::Synchronous, peer, 0, span(&data));
        rank.sync_with(peer);
        assert!(!rank.fabric.is_done(send));
        rank.sync_with(peer);
        rank.receive(peer, 0, &mut got);
        assert!(rank.wait(send) == Outcome::Sent && got == data);
    }
}

fn a_claimed_message_matches_nothing_else(rank: &mut Rank) {
    let peer = 1 - rank.me;
    for len in KINDS {
        let (data, mut got) = (noise(len, len), vec![0; len]);
        let sends = [rank.start_send(peer, 0, &data), rank.start_send(peer, 0, b"next")];
        let (claimed, delivery) = rank.until(|fabric| fabric.claim(&ANYTHING));
        assert_eq!((delivery.len, rank.receive(peer, 0, &mut [0; 4]).len), (len, 4));
        // SAFETY: `got` outlives the wait.
        let receive = unsafe { rank.fabric.receive_claimed(claimed, span_mut(&mut got)) };
        assert!(rank.delivery(receive) == delivery && got == data);
        assert_eq!(sends.map(|send| rank.wait(send)), [Outcome::Sent, Outcome::Sent]);
    }
}

fn notices_keep_their_order_and_are_not_traffic(rank: &mut Rank) {
    let (me, peer) = (rank.me, 1 - rank.me);
    let lengths = [0, 3 << 20, 5, 70_000];
    lengths.iter().for_each(|&len| rank.fabric.notify(peer, &noise(me, len)));
    rank.send(peer, 0, b"after");
    rank.receive(peer, 0, &mut [0; 5]);
    for len in lengths {
        assert!(rank.fabric.next_notice() == Some((peer, noise(peer, len))));
    }
    assert_eq!(rank.fabric.next_notice(), None);
    let traffic = rank.fabric.traffic(peer);
    assert_eq!((traffic.sent, traffic.received), (1, 1));
}
