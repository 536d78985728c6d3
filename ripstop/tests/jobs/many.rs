//! Jobs so large that their notices follow the launcher's tree.

use std::time::Duration;
use std::{fs, thread};

use ripstop::ErrorKind::{Deadlock, Mismatch, RankFailed, Revoked};
use ripstop::Sum;
use rustix::process::{Signal, getpid, kill_process};

use crate::harness::{NETWORK, fixed_jobs};
use crate::typed::{kind, world};

const RANKS: usize = 12;

fn sockets() -> usize {
    let files = fs::read_dir("/proc/self/fd").unwrap().flatten();
    let targets = files.filter_map(|file| fs::read_link(file.path()).ok());
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
}

#[test]
fn asking_about_a_slow_rank_opens_no_connection_and_mistakes_are_found() {
    for job in fixed_jobs(&[RANKS], NETWORK) {
        let ending = job.set("RIPSTOP_PATIENCE", 2).pass(|_| {
            let (world, last) = (world(), RANKS - 1);
            (0..3).for_each(|_| world.barrier().unwrap());
            let before = sockets();
            if world.rank() == last {
                thread::sleep(Duration::from_secs(5));
            }
            world.barrier().unwrap();
            assert!(sockets() <= before, "{} sockets after {before}", sockets());
            world.barrier().unwrap();

            let next = (world.rank() + 1) % RANKS;
            assert_eq!(kind(world.receive(&mut [0], next, 0)), Some(Deadlock));
            let mut data = vec![0; if world.rank() == last { 2 } else { 1 }];
            let other = world.duplicate().unwrap();
            assert_eq!(kind(other.allreduce_in_place(&mut data, Sum)), Some(Mismatch));
        });
        assert!(ending.stderr.contains("waiting for rank 11"), "{}", ending.stderr);
    }
}

#[test]
fn revoking_and_agreeing_open_no_connection() {
    for job in fixed_jobs(&[RANKS], NETWORK) {
        job.survive(1, |_| {
            let world = world();
            (0..3).for_each(|_| world.barrier().unwrap());
            let before = sockets();
            let _ = world.agree(&mut 0);
            match world.rank() {
                0 => kill_process(getpid(), Signal::KILL).unwrap(),
                // These learn of it only from the others.
                1 | 2 => assert_eq!(kind(world.receive(&mut [0], 3, 0)), Some(Revoked)),
                _ => {
                    let error = kind(world.receive(&mut [0], 0, 0));
                    assert!(matches!(error, Some(RankFailed | Revoked)));
                    world.revoke().unwrap();
                }
            }
            let rest = world.shrink().unwrap();
            assert!(sockets() <= before, "{} sockets after {before}", sockets());
            rest.agree(&mut 0).unwrap();
            assert_eq!(rest.allreduce_value(1, Sum).unwrap(), RANKS - 1);
        });
    }
}
