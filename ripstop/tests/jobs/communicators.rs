//! Making, using and freeing communicators.

use ripstop::raw::{Collective, Communicator, Locality};
use ripstop::{ErrorKind, Group};

use crate::harness::{BOTH, SHM, case, jobs};
use crate::slices::*;

fn job_ranks(group: &Group) -> Vec<usize> {
    group.job_ranks().collect()
}

fn allreduce_algorithm(on: &Communicator) -> &'static str {
    on.algorithm(Collective::Allreduce(reduction(None, &mut [0u32], SUM))).unwrap()
}

#[test]
fn splits_order_ranks_by_key_and_leave_some_out() {
    for job in jobs(&[6], BOTH) {
        job.run(|world| {
            let me = world.rank();
            let part = world.split((me > 0).then_some(me as u32 % 2), -(me as i64)).unwrap();
            let expected: Vec<_> =
                (1..world.size()).rev().filter(|rank| rank % 2 == me % 2).collect();
            assert_eq!(part.is_some(), me > 0);
            if let Some(part) = part {
                assert_eq!(job_ranks(part.group()), expected);
                assert_eq!(total(&part, me), expected.iter().sum::<usize>());
                let again = world.create_among(part.group(), 5).unwrap().unwrap();
                assert_eq!(total(&again, again.rank() * me), total(&part, part.rank() * me));
            }
            let host = world.split_by(Some(Locality::Host), 0).unwrap().unwrap();
            assert_eq!(total(world, if host.rank() == 0 { host.size() } else { 0 }), world.size());
        });
    }
}

#[test]
fn two_groups_connect_exchange_and_merge() {
    for job in jobs(&[2, 5], BOTH) {
        job.run(|world| {
            let (me, odd) = (world.rank(), world.rank() % 2 == 1);
            let side = |odd| (usize::from(odd)..world.size()).step_by(2).collect::<Vec<_>>();
            let half = world.split(Some(odd.into()), 0).unwrap().unwrap();
            // One group's choice must not put the two at odds.
            half.set_reproducible(odd);
            let bridge =
                half.connect(0, Some((world, usize::from(!odd))), 3).unwrap().duplicate().unwrap();
            assert_eq!(job_ranks(bridge.remote_group().unwrap()), side(!odd));

            let mut theirs = [0u32];
            let mine = [me as u32 + 1];
            call(
                &bridge,
                Mode::Nonblocking,
                Collective::Allreduce(reduction(Some(&mine), &mut theirs, SUM)),
            );
            assert_eq!(theirs[0] as usize, side(!odd).iter().map(|rank| rank + 1).sum::<usize>());

            let odd_first = bridge.merge(!odd).unwrap();
            assert_eq!(job_ranks(odd_first.group()), [side(true), side(false)].concat());
            let either = bridge.merge(true).unwrap();
            assert_eq!(total(&either, either.rank()), (0..world.size()).sum::<usize>());
            if world.size() > 2 {
                assert_eq!(bridge.merge(me == 0).err().unwrap().kind(), ErrorKind::Argument);
            }
            assert_eq!(world.merge(true).err().unwrap().kind(), ErrorKind::Communicator);
        });
    }
}

#[test]
fn thousands_live_at_once_and_freed_slots_are_used_again() {
    for job in jobs(&[3], SHM) {
        job.run(|world| {
            let many: Vec<_> = (0..5000).map(|_| world.duplicate().unwrap()).collect();
            assert!(allreduce_algorithm(&many[0]).starts_with("slots"));
            assert!(allreduce_algorithm(&many[4999]).starts_with("slots"));
            for (index, communicator) in many.iter().enumerate().step_by(7) {
                assert_eq!(total(communicator, index), index * world.size());
            }
            drop(many);
            for round in 0..200 {
                total(world, 0);
                let fresh = world.duplicate().unwrap();
                assert!(allreduce_algorithm(&fresh).starts_with("slots"), "round {round}");
                assert_eq!(total(&fresh, round), round * world.size());
            }
        });
    }
}

#[test]
fn threads_make_and_use_communicators_at_once() {
    for job in jobs(&[3], BOTH) {
        job.run(|world| {
            let parents: Vec<_> = (0..4).map(|_| world.duplicate().unwrap()).collect();
            std::thread::scope(|scope| {
                for (thread, parent) in parents.iter().enumerate() {
                    scope.spawn(move || {
                        let slow_sum = user(true, 1, u32::wrapping_add);
                        for round in 0..40 {
                            let child = match round % 2 {
                                0 => parent.duplicate().unwrap(),
                                _ => world
                                    .create_among(world.group(), thread as u32)
                                    .unwrap()
                                    .unwrap(),
                            };
                            assert_eq!(
                                total(&child, thread + round),
                                (thread + round) * world.size()
                            );
                            let mut ones = [1u32; 100];
                            call(
                                &child,
                                Mode::Blocking,
                                Collective::Allreduce(reduction(None, &mut ones, &slow_sum)),
                            );
                            assert_eq!(ones, [world.size() as u32; 100]);
                        }
                    });
                }
            });
        });
    }
}

#[test]
fn a_bad_setting_stops_the_job_with_one_message() {
    for job in jobs(&[3], SHM) {
        let ending = job.set("RIPSTOP_ALLREDUCE", "rings").attempt(|_| ());
        assert_eq!(ending.status, Some(1));
        assert_eq!(
            ending.stderr.matches("RIPSTOP_ALLREDUCE=\"rings\" is not valid").count(),
            1,
            "{}",
            ending.stderr
        );
    }
}

#[test]
fn only_a_job_that_spans_hosts_needs_libfabric() {
    for job in jobs(&[2], BOTH) {
        let job = job.set("RIPSTOP_LIBFABRIC", "/nowhere/libfabric.so.1").case("sum");
        let ending = job.attempt(|world| println!("{} {}", case(), total(world, 2)));
        if job.transport == crate::harness::Transport::Shm {
            let sums = ending.stdout.matches(&format!("sum {}", 2 * job.ranks)).count();
            assert_eq!((ending.status, sums), (Some(0), job.ranks));
        } else {
            assert_eq!(ending.status, Some(1));
            assert_eq!(
                ending
                    .stderr
                    .lines()
                    .filter(|line| line.contains("/nowhere/libfabric.so.1"))
                    .count(),
                1,
                "{}",
                ending.stderr
            );
        }
    }
}
