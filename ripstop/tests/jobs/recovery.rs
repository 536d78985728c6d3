//! Jobs that carry on after ranks have been killed.

use std::thread;
use std::time::Duration;

use ripstop::ErrorKind::{RankFailed, Revoked};
use ripstop::{Any, Call, Communicator, Group, Max, Min, Result, Sum};
use rustix::process::{Signal, getpid, kill_process};

use crate::harness::{BOTH, Job, NETWORK, fixed_jobs, jobs, together};
use crate::typed::{kind, on, world};

fn survive(jobs: Vec<Job>, deaths: usize, body: fn(&Communicator) -> Result<()>) {
    together(jobs, |job| job.survive(deaths, |_| body(&world()).unwrap()));
}

/// Kills a rank once all have got here. A barrier could fail on ranks that are slow to leave it.
fn kill(world: &Communicator, victim: usize) {
    let _ = world.agree(&mut 0);
    if world.rank() == victim {
        die();
    }
}

fn die() -> ! {
    kill_process(getpid(), Signal::KILL).unwrap();
    unreachable!()
}

fn ranks(group: &Group) -> Vec<usize> {
    group.job_ranks().collect()
}

#[test]
fn calls_that_need_a_dead_rank_fail_and_others_go_on() {
    survive(jobs(&[2, 5], BOTH), 1, |world| {
        let last = world.size() - 1;
        let rest = world.split((world.rank() == last).into(), 0)?;
        kill(world, last);
        assert_eq!(kind(world.allreduce_value(1, Sum)), Some(RankFailed));
        assert_eq!(ranks(&world.failed()?), [last]);
        // A root waits for nobody, and fails all the same.
        assert_eq!(kind(world.bcast(&mut [1], world.rank())), Some(RankFailed));
        assert_eq!(kind(world.duplicate()), Some(RankFailed));
        assert_eq!(kind(world.create_among(world.group(), 0)), Some(RankFailed));
        assert_eq!(kind(world.send(&[1], last, 0)), Some(RankFailed));
        assert_eq!(kind(world.receive(&mut [1], last, 0)), Some(RankFailed));
        assert_eq!(kind(world.probe::<u8>(last, 0)), Some(RankFailed));
        assert_eq!(kind(world.receive_vec::<u8>(last, 0)), Some(RankFailed));
        assert_eq!(rest.allreduce_value(1, Sum)?, last);
        assert_eq!(rest.failed()?.size(), 0);
        Ok(())
    });
}

#[test]
fn a_death_fails_wildcards_and_agreements_until_it_is_acknowledged() {
    survive(fixed_jobs(&[4], BOTH), 1, |world| {
        kill(world, 0);
        assert_eq!(kind(world.receive(&mut [0], Any, 0)), Some(RankFailed));
        assert_eq!(kind(world.try_probe::<u8>(Any, 0)), Some(RankFailed));
        assert_eq!(world.acknowledge_failed(0).size(), 0);
        if world.rank() != 2 {
            assert_eq!(ranks(&world.acknowledge_failed(9)), [0]);
        }
        let mut flags = !(1 << world.rank());
        assert_eq!((kind(world.agree(&mut flags)), flags), (Some(RankFailed), !0b1110));

        world.acknowledge_failed(1);
        world.agree(&mut flags)?;
        if world.rank() == 1 {
            // Long enough for the others to be asked why they wait.
            thread::sleep(Duration::from_millis(1500));
            return [2, 3].into_iter().try_for_each(|to| world.send(&[7], to, 0));
        }
        let mut message = [0];
        world.receive(&mut message, Any, 0)?;
        assert_eq!(message, [7]);
        Ok(())
    });
}

#[test]
fn a_revocation_ends_every_kind_of_wait() {
    // It needs no launcher that survives.
    on(&[5], BOTH, |world| {
        let team = world.duplicate()?;
        assert!(!team.is_revoked()?);
        world.barrier()?;
        let interrupted = match team.rank() {
            0 => {
                thread::sleep(Duration::from_millis(200));
                team.revoke().and_then(|()| team.barrier())
            }
            1 => team.barrier(),
            2 => team.receive(&mut [0], 0, 0).map(drop),
            3 => team.probe::<u8>(Any, Any).map(drop),
            _ => team.send(&vec![0_u8; 8 << 20], 0, 0),
        };
        assert_eq!(kind(interrupted), Some(Revoked));
        assert!(team.is_revoked()? && !world.is_revoked()?);
        assert_eq!(kind(team.send(&[0], 0, 0)), Some(Revoked));
        assert_eq!(kind(team.receive(&mut [0], 0, 0)), Some(Revoked));
        assert_eq!(team.shrink()?.allreduce_value(1, Sum)?, world.size());
        Ok(())
    });
}

#[test]
fn ranks_agree_though_leaders_die_while_they_agree_and_shrink() {
    survive(jobs(&[5], BOTH), 3, |world| {
        let (mut team, mut history) = (world.shrink()?, 0_u64);
        let mut is_doomed = false;
        while team.size() > world.size() - 3 {
            if team.rank() == 0 && !std::mem::replace(&mut is_doomed, true) {
                thread::spawn(|| {
                    thread::sleep(Duration::from_millis(5));
                    die()
                });
            }
            let mut flags = !(1 << (world.rank() % 32));
            let agreed = team.agree(&mut flags).is_ok();
            team = team.shrink()?;
            for seen in [flags.into(), agreed.into(), team.size() as u64] {
                history = history.wrapping_mul(31).wrapping_add(seen);
            }
        }
        assert_eq!(ranks(team.group()), Vec::from_iter(3..world.size()));
        assert_eq!(team.allreduce_value(history, Min)?, team.allreduce_value(history, Max)?);
        Ok(())
    });
}

#[test]
fn an_intercommunicator_agrees_and_shrinks() {
    survive(fixed_jobs(&[5], BOTH), 1, |world| {
        let side = world.rank() % 2;
        let both = world.split(side as u32, 0)?.connect(world, 1 - side, 0)?;
        kill(world, 0);
        let mut flags = !(1 << world.rank());
        assert_eq!(kind(both.agree(&mut flags)), Some(RankFailed));
        assert_eq!(!flags, [0b01010, 0b10100][side]);
        let mut theirs = [0];
        both.shrink()?.allreduce(&[world.rank()], &mut theirs, Sum)?;
        assert_eq!(theirs[0], [1 + 3, 2 + 4][side]);
        Ok(())
    });
}

#[test]
fn a_death_in_mid_transfer_is_not_blamed_on_an_old_revocation() {
    survive(fixed_jobs(&[2], NETWORK), 1, |world| {
        world.revoke()?;
        let (team, mut data) = (world.shrink()?, vec![0_u8; 64 << 20]);
        if team.rank() == 0 {
            assert_eq!(kind(team.send(&data, 1, 0)), Some(RankFailed));
            return Ok(());
        }
        team.probe::<u8>(0, 0)?;
        ripstop::scope(|scope| {
            team.start(scope, Call::receive(&mut data, 0, 0))?.is_done()?;
            thread::sleep(Duration::from_millis(50));
            die()
        })
    });
}
