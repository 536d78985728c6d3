//! Point-to-point messages.

use ripstop::ErrorKind;
use ripstop::raw::{Communicator, Request, SendMode, Source};

use crate::harness::{BOTH, at_most, jobs};
use crate::slices::*;

fn send(on: &Communicator, data: &[u32], to: usize, tag: u32, mode: SendMode) -> Request {
    // SAFETY: the tests keep their data until the request has completed.
    unsafe { on.start_send(buffer(data), Some(to), tag, mode) }.unwrap()
}

fn receive(on: &Communicator, data: &mut [u32], from: Source, tag: Option<u32>) -> Request {
    // SAFETY: the tests keep their data until the request has completed.
    unsafe { on.start_receive(buffer_mut(data), from, tag) }.unwrap()
}

fn ring(world: &Communicator) -> (usize, usize) {
    ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size())
}

#[test]
fn every_size_and_mode_goes_round_a_ring() {
    for job in jobs(&[1, 2, 3], BOTH) {
        job.run(|world| {
            let (next, previous) = ring(world);
            let largest = at_most(20 << 20) / 4;
            world.engine().allow_buffered(4 * largest);
            let edges = (0..19).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
            let modes =
                [SendMode::Standard, SendMode::Synchronous, SendMode::Buffered, SendMode::Standard];
            for (count, mode) in
                edges.filter(|&count| count < largest).chain([largest]).zip(modes.iter().cycle())
            {
                let outgoing: Vec<_> =
                    (0..count).map(|index| pattern(world.rank(), index)).collect();
                let mut incoming = vec![0; count + 1];
                let sending = send(world, &outgoing, next, 7, *mode);
                let receiving = receive(world, &mut incoming, Source::Rank(previous), Some(7));
                let status = Request::both(sending, receiving).wait().unwrap();
                assert_eq!((status.envelope, status.bytes), (Some((previous, 7)), 4 * count));
                assert_each(
                    &incoming,
                    |index| if index < count { pattern(previous, index) } else { 0 },
                    mode,
                );
                world.engine().flush_buffered().unwrap();
            }
        });
    }
}

#[test]
fn wildcards_and_probes_keep_each_senders_order() {
    for job in jobs(&[3], BOTH) {
        job.run(|world| {
            let length = |tag: u32| [1, 30_000, 5][tag as usize % 3];
            if world.rank() > 0 {
                for tag in 0..60 {
                    send(world, &vec![tag; length(tag)], 0, tag, SendMode::Standard)
                        .wait()
                        .unwrap();
                }
                return;
            }
            let mut next = vec![0; world.size()];
            for _ in 0..60 * (world.size() - 1) {
                let seen = world.probe(Source::Any, None).unwrap();
                let (from, tag) = seen.envelope.unwrap();
                assert_eq!((tag, seen.bytes), (next[from], 4 * length(tag)));
                let (message, claimed) = world.claim(Source::Rank(from), None).unwrap();
                assert_eq!(claimed, seen);
                let mut data = vec![u32::MAX; length(tag)];
                // SAFETY: the data outlives the wait.
                let receiving = unsafe { message.start_receive(buffer_mut(&mut data)) };
                assert_eq!(receiving.unwrap().wait().unwrap(), seen);
                assert_each(&data, |_| tag, from);
                next[from] += 1;
            }
            assert_eq!(world.try_probe(Source::Any, None).unwrap(), None);
        });
    }
}

#[test]
fn truncation_cancellation_and_bad_ranks_are_reported() {
    for job in jobs(&[2], BOTH) {
        job.run(|world| {
            let (next, previous) = ring(world);
            let (long, mut short) = ([1, 2, 3], [0; 3]);
            let mut sending = send(world, &long, next, 0, SendMode::Standard);
            let mut receiving = receive(world, &mut short[..2], Source::Rank(previous), Some(0));
            let error = receiving.wait().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Truncated);
            assert!(error.to_string().contains("12 bytes") && error.to_string().contains("only 8"));
            assert_eq!((short, receiving.status().bytes), ([1, 2, 0], 8));
            sending.wait().unwrap();

            let mut unmatched = receive(world, &mut short, Source::Any, Some(99));
            unmatched.cancel().unwrap();
            assert!(unmatched.wait().unwrap().cancelled);

            assert!(receive(world, &mut short, Source::Nobody, None).wait().unwrap().from_nobody);
            let stranger = world.probe(Source::Rank(world.size()), None).unwrap_err();
            assert_eq!(stranger.kind(), ErrorKind::Rank);
        });
    }
}

#[test]
fn a_receive_outlives_its_communicator() {
    for job in jobs(&[2], BOTH) {
        job.run(|world| {
            let (doomed, mut data) = (world.duplicate().unwrap(), [0]);
            if world.rank() == 0 {
                let mut receiving = receive(&doomed, &mut data, Source::Rank(1), Some(0));
                drop(doomed);
                total(world, 0);
                receiving.wait().unwrap();
                assert_eq!(data, [42]);
            } else {
                total(world, 0);
                if world.rank() == 1 {
                    send(&doomed, &[42], 0, 0, SendMode::Synchronous).wait().unwrap();
                }
            }
        });
    }
}
