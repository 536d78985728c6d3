//! What only the double can count or cause. These must run one at a time.

#[path = "../../../tests/jobs/double.rs"]
mod variables;

use variables::variable;

use super::bulk::{LARGE, Transfer};
use super::*;

/// For the profiles that have devices.
mod devices {
    use super::*;

    #[test]
    #[ignore = "takes the double"]
    fn a_rank_has_one_endpoint_unless_it_must_survive_deaths() {
        // No device is left over for a second rail.
        let endpoints = |open: fn(usize) -> Job| {
            variable(c"ENDPOINTS").during(|| {
                let job = &mut open(4);
                assert!(
                    (0..4).all(|rank| Transfer::start(job, (rank, 3 - rank), LARGE, 1).finish(job))
                );
            })
        };
        assert_eq!([Job::new, Job::surviving].map(endpoints), [4, 8]);
    }

    #[test]
    #[ignore = "takes the double"]
    fn a_rank_locks_little_memory() {
        let bytes = variable(c"LOCKED_BYTES").during(|| drop(Job::new(1)));
        assert!(bytes <= 36 << 20, "{bytes} bytes");
    }

    #[test]
    #[ignore = "takes the double"]
    fn a_buffer_is_registered_once_until_it_is_unmapped() {
        let (mut job, registrations) = (Job::new(4), variable(c"REGISTRATIONS"));
        let regions = variable(c"REGIONS").get();
        let mut transfer = Transfer::new((0, 1), LARGE, 0);
        let first = registrations.during(|| transfer.repeat(&mut job));
        assert!(matches!(first, 1 | 2), "{first}");
        for way in 0..3 {
            assert_eq!(registrations.during(|| (0..3).for_each(|_| transfer.repeat(&mut job))), 0);
            transfer.replace_pages(way);
            assert_eq!(registrations.during(|| transfer.repeat(&mut job)), first);
        }
        drop(transfer);
        job.until(|_| (variable(c"REGIONS").get() == regions).then_some(()));
    }

    #[test]
    #[ignore = "takes the double"]
    fn a_long_pull_is_striped_over_spare_devices_and_shuns_one_that_fails() {
        let (mut job, reading) = (Job::new(2), variable(c"DEVICES_READING"));
        let short = reading.during(|| Transfer::new((0, 1), 300_000, 0).repeat(&mut job));
        let mut long = Transfer::new((0, 1), 8 * LARGE, 0);
        let striped = reading.during(|| (0..3).for_each(|_| long.repeat(&mut job)));
        assert_eq!([short, striped].map(usize::count_ones), [1, 2]);
        variable(c"FAILING_READS").with(striped & !short, || {
            assert!(!Transfer::start(&mut job, (0, 1), 8 * LARGE, 9).finish(&mut job));
            assert_eq!(reading.during(|| long.repeat(&mut job)), short);
        });
    }

    #[test]
    #[ignore = "takes the double"]
    fn the_first_pull_over_a_spare_device_never_waits_for_its_sender() {
        let mut job = Job::new(2);
        let mut transfers = [1, 2].map(|token| Transfer::new((0, 1), 8 * LARGE, token));
        assert!(transfers.iter_mut().all(|transfer| transfer.offer(&mut job)));
        job.ranks[0].asleep = true;
        assert!(transfers.iter_mut().all(|transfer| transfer.pull(&mut job)));
        // Had it waited in vain, it would have closed the network.
        job.network(1).abandon(1);
        assert!(transfers[1].arrive(&mut job));
    }

    #[test]
    #[ignore = "takes the double"]
    fn a_failed_send_is_reported_however_short() {
        let mut job = Job::new(3);
        job.send(0, 1, b"hello");
        job.receive(1);
        (0..100).for_each(|_| job.poll());
        // A frame, and the bare header that greets a new peer.
        for peer in [1, 2] {
            variable(c"FAILING_SENDS").with(1, || {
                assert_eq!(job.try_send(0, peer, &[]), peer == 1);
                assert_eq!(job.until(|job| job.ranks[0].lost.pop()), peer);
            });
        }
    }

    #[test]
    #[ignore = "takes the double"]
    fn an_event_fails_the_network_only_if_it_may_have_cost_packets() {
        let mut job = Job::surviving(2);
        Transfer::new((0, 1), LARGE, 0).repeat(&mut job);
        let [other, receiver] = [c"OTHER_EVENT", c"RECEIVER_S_EVENT"].map(variable);
        for (event, code) in [(other, libc::EIO), (receiver, libc::ECONNABORTED)] {
            event.with(code as usize, || job.until(|_| (event.get() == 0).then_some(())));
            Transfer::new((0, 1), LARGE, 0).repeat(&mut job);
        }
        let error = receiver.with(libc::ENOBUFS as usize, || {
            (0..POLLS_PER_SWEEP).find_map(|_| job.network(0).poll(|_| {}).err())
        });
        assert!(error.unwrap().to_string().contains("No buffer space"));
    }

    #[test]
    #[ignore = "takes the double"]
    fn credit_for_more_busy_peers_than_windows_is_backed_by_buffers() {
        // The double's shallowest queue takes 256 receives, and so has 128 windows.
        const RANKS: usize = 150;
        const FRAMES: u8 = 6;
        let (mut job, mut sent) = (Job::new(RANKS), [0; RANKS]);
        while sent[1..].iter().any(|&count| count < FRAMES) {
            // The senders get all their credit used before the receiver looks.
            job.ranks[0].asleep = true;
            for _ in 0..4 {
                for (rank, sent) in sent.iter_mut().enumerate().skip(1) {
                    *sent += u8::from(*sent < FRAMES && job.try_send(rank, 0, &[*sent]));
                }
                job.poll();
            }
            job.ranks[0].asleep = false;
            job.poll();
        }
        let mut next = [0; RANKS];
        for _ in 0..(RANKS - 1) * usize::from(FRAMES) {
            let (rank, bytes) = job.receive(0);
            assert_eq!(bytes, [next[rank]]);
            next[rank] += 1;
        }
        (0..40).for_each(|_| job.poll());
        job.ranks[0].asleep = true;
        let mut promised = 0;
        for _ in 0..40 {
            promised += (1..RANKS).filter(|&rank| job.try_send(rank, 0, &[])).count();
            job.poll();
        }
        let buffers = job.network(0).packets.buffers();
        assert!((1..=buffers).contains(&promised), "{promised} frames for {buffers} buffers");
    }
}

/// For all profiles at once, with `FI_PROVIDER` unset.
mod choosing {
    use super::*;

    #[test]
    #[ignore = "takes the double"]
    fn with_no_rdma_route_a_job_takes_tcp_and_says_so() {
        let open = || Job::of(open(&vec![(config(), KEY); 2], false));
        assert_eq!(open().network(0).provider(), "efa");
        let mut job = variable(c"NO_RDMA_ROUTE").with(1, open);
        assert_eq!(job.network(0).provider(), "tcp");
        let [warning] = job.network(0).warnings() else { panic!("one warning is due") };
        assert!(
            warning.starts_with("using tcp") && warning.contains("over efa. Tried"),
            "{warning}"
        );
        Transfer::new((0, 1), LARGE, 0).repeat(&mut job);
    }

    #[test]
    #[ignore = "takes the double"]
    fn efa_without_rdma_still_lets_a_sender_take_its_buffer_back() {
        variable(c"EMULATED_READS").with(1, || {
            super::super::bulk::a_source_that_was_taken_back_is_never_pulled_whole();
        });
    }
}

#[test]
#[ignore = "takes the double's verbs"]
fn no_rank_takes_the_slow_device() {
    assert_eq!(variable(c"DEVICES_OPENED").during(|| drop(Job::new(5))), 0b11110);
}
