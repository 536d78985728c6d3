//! Transfers that end early strand nobody, and leave their buffers alone.

use ripstop_fabric::{Context, Envelope, Error, Mode, Outcome, Pattern, Span};

use crate::rank::{ANYTHING, DEATH, Rank, jobs, noise, pattern, span};

jobs! { everywhere:
    unmatched_transfers_can_be_cancelled on 2,
    a_matched_send_ignores_a_cancel on 2,
    either_end_may_be_abandoned_at_any_moment on 2,
    a_freed_context_drops_its_traffic on 2,
    a_freed_context_serves_its_posted_receives on 2,
    a_detached_send_still_arrives on 2,
}
jobs! { surviving:
    survivors_go_on_after_a_death on 3,
}

const LONG: usize = 3_000_000;

fn unmatched_transfers_can_be_cancelled(rank: &mut Rank) {
    let (peer, data) = (1 - rank.me, noise(0, LONG));
    let receive = rank.start_receive(peer, 1, &mut []);
    let long = rank.start_send(peer, 2, &data);
    let synchronous = rank.start_send_in(Mode::Synchronous, peer, 2, span(b"short"));
    rank.sync_with(peer);
    for transfer in [receive, synchronous, long] {
        rank.fabric.cancel(transfer);
        assert_eq!(rank.wait(transfer), Outcome::Cancelled);
    }
    rank.sync_with(peer);
    assert_eq!(rank.fabric.probe(&pattern(peer, 2)), None);
    rank.send(peer, 1, b"for the next receive");
    assert_eq!(rank.receive(peer, 1, &mut []).len, 20);
}

fn a_matched_send_ignores_a_cancel(rank: &mut Rank) {
    let (peer, data, mut got) = (1 - rank.me, noise(0, LONG), vec![0; LONG]);
    let receive = rank.start_receive(peer, 0, &mut got);
    rank.sync_with(peer);
    let send = rank.start_send(peer, 0, &data);
    rank.until(|fabric| (fabric.is_flushed() || fabric.is_done(send)).then_some(()));
    rank.fabric.cancel(send);
    assert_eq!(rank.wait(send), Outcome::Sent);
    assert!(rank.delivery(receive).len == LONG && got == data);
}

/// The ranks take turns to poll, so that each round stops the transfer a step later.
fn either_end_may_be_abandoned_at_any_moment(rank: &mut Rank) {
    let peer = 1 - rank.me;
    let cases = [200_000, LONG].into_iter().flat_map(|len| [(len, 0), (len, 1)]);
    let rounds = cases.flat_map(|case| (0..6).map(move |steps| (case, steps)));
    for (tag, ((len, quitter), steps)) in (0..).zip(rounds) {
        rank.sync_with(peer);
        rank.barrier();
        rank.barrier_asleep();
        let (data, stays) = (noise(len, len), rank.me != quitter);
        let mut buffers = vec![if rank.me == 0 { data.clone() } else { vec![0; len] }; 3];
        let start = |buffer: &mut Vec<u8>| match rank.me {
            0 => rank.start_send(peer, tag, buffer),
            _ => rank.start_receive(peer, tag, buffer),
        };
        let transfers: Vec<_> = buffers.iter_mut().map(start).collect();
        for step in 0..steps {
            if step % 2 != rank.me {
                rank.fabric.progress().unwrap();
            }
            rank.barrier_asleep();
        }
        if !stays {
            transfers.iter().for_each(|&transfer| rank.fabric.abandon(transfer));
            buffers.iter_mut().for_each(|buffer| buffer.fill(0));
        }
        rank.barrier_asleep();
        rank.sync_with(peer);
        for (transfer, buffer) in transfers.into_iter().zip(&buffers).filter(|_| stays) {
            rank.fabric.cancel(transfer);
            match rank.wait(transfer) {
                Outcome::Received(_) => assert!(*buffer == data, "round {tag} brought wrong data"),
                Outcome::Failed(Error::Abandoned { .. } | Error::Unreachable { .. }) => {}
                outcome => assert!(matches!(outcome, Outcome::Sent | Outcome::Cancelled)),
            }
        }
        rank.sync_with(peer);
        let is_untouched = buffers.iter().all(|buffer| *buffer == vec![0; len]);
        assert!(stays || is_untouched, "round {tag} wrote to an abandoned buffer");
        while rank.fabric.probe(&pattern(peer, tag)).is_some() {
            rank.receive(peer, tag, &mut buffers[0]);
            assert!(buffers[0] == data);
        }
    }
    crate::delivery::all_pairs_exchange_at_once(rank);
}

fn a_freed_context_drops_its_traffic(rank: &mut Rank) {
    let (peer, data) = (1 - rank.me, noise(0, LONG));
    let context = rank.fabric.new_context().unwrap();
    assert_ne!(context, Context::BOOTSTRAP);
    rank.sync_with(peer);
    // Both ranks have made the same contexts, so their ids agree.
    let envelope = Envelope { context, ..rank.envelope(0) };
    // SAFETY: `data` outlives every wait.
    let send = |rank: &mut Rank, len| unsafe {
        rank.fabric.send(peer, &envelope, span(&data[..len]), Mode::Standard)
    };
    let before = [send(rank, 8), send(rank, LONG)];
    rank.sync_with(peer);
    assert_eq!(rank.fabric.probe(&pattern(peer, 0)), None, "contexts are apart");
    rank.fabric.free_context(context);
    rank.sync_with(peer);
    let next = rank.fabric.new_context().unwrap();
    let after = [send(rank, 8), send(rank, LONG)];
    for sends in [before, after] {
        let refused = Outcome::Failed(Error::Abandoned { peer });
        assert_eq!(sends.map(|send| rank.wait(send)), [Outcome::Sent, refused]);
    }
    assert_eq!(rank.fabric.probe(&Pattern { context: next, ..ANYTHING }), None);
}

fn a_freed_context_serves_its_posted_receives(rank: &mut Rank) {
    let (peer, context) = (1 - rank.me, rank.fabric.new_context().unwrap());
    let posted = rank.start_matching(&Pattern { context, ..ANYTHING }, Span::EMPTY);
    rank.fabric.free_context(context);
    rank.sync_with(peer);
    let envelope = Envelope { context, ..rank.envelope(7) };
    // SAFETY: the span is empty.
    unsafe { rank.fabric.send(peer, &envelope, Span::EMPTY, Mode::Synchronous) };
    assert_eq!(rank.delivery(posted).tag, 7);
}

fn a_detached_send_still_arrives(rank: &mut Rank) {
    let (peer, data, mut got) = (1 - rank.me, noise(0, LONG), vec![0; LONG]);
    let send = rank.start_send(peer, 0, &data);
    rank.fabric.detach(send);
    rank.receive(peer, 0, &mut got);
    // The buffer is lent until this side has heard of the end, too.
    rank.until(|fabric| fabric.is_flushed().then_some(()));
    rank.barrier();
    assert!(got == data && rank.fabric.take(send).is_none());
}

fn survivors_go_on_after_a_death(rank: &mut Rank) {
    let (victim, data, mut got) = (2, noise(0, 10 * LONG), vec![0; 10 * LONG]);
    if rank.me == victim {
        for survivor in [0, 1] {
            rank.sync_with(survivor);
            rank.send(survivor, 1, b"last words");
            rank.start_send(survivor, 2, &data);
            rank.start_send(survivor, 3, &data);
        }
        rank.barrier();
        rank.barrier_asleep();
        rank.barrier_asleep();
        // SAFETY: the signal's default action ends the process.
        unsafe { libc::raise(DEATH) };
    }
    rank.sync_with(victim);
    let (claimed, _) = rank.until(|fabric| fabric.claim(&pattern(victim, 3)));
    rank.barrier();
    rank.barrier_asleep();
    let mut doomed = vec![
        rank.start_receive(victim, 2, &mut got),
        rank.start_receive(victim, 4, &mut []),
        rank.start_send(victim, 0, &data),
    ];
    let wildcard = rank.start_matching(&Pattern { tag: Some(5), ..ANYTHING }, Span::EMPTY);
    rank.barrier_asleep();
    rank.barrier_asleep();
    rank.fabric.fail_peer(victim);

    // SAFETY: the span is empty.
    doomed.push(unsafe { rank.fabric.receive_claimed(claimed, Span::EMPTY) });
    doomed.extend([rank.start_send(victim, 0, b"late"), rank.start_receive(victim, 4, &mut [])]);
    for transfer in doomed {
        assert_eq!(
            rank.fabric.take(transfer),
            Some(Outcome::Failed(Error::PeerFailed { peer: 2 }))
        );
    }
    assert_eq!(rank.receive(victim, 1, &mut got).len, 10);
    rank.send(1 - rank.me, 5, &[]);
    assert_eq!(rank.delivery(wildcard).source as usize, 1 - rank.me);
    rank.size = 2;
    crate::delivery::all_pairs_exchange_at_once(rank);
}
