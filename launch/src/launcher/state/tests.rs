//! The orders of events that real processes cannot be made to produce at will.

use super::*;

const SEGFAULT: End = End::Killed(11);

fn joined(size: usize, survives: bool) -> JobState {
    let mut job = JobState::new(vec![None; size], survives);
    (0..size).for_each(|rank| job.joined(rank));
    job
}

fn abort(status: u8) -> FromRank {
    FromRank::Abort { status, message: format!("abort {status}") }
}

#[test]
fn a_crash_explains_an_earlier_abort_until_the_ranks_are_killed() {
    let mut job = joined(3, false);
    job.heard(0, abort(5));
    job.ended(0, End::Exited(5));
    job.ended(1, SEGFAULT);
    job.ended(2, End::Killed(6));
    assert_eq!(job.status(), 139);

    let mut job = joined(2, false);
    job.heard(0, abort(5));
    job.fix_failure();
    job.ended(1, End::Killed(15));
    assert_eq!(job.status(), 5);
    assert_eq!(job.take_actions(), [Action::Print("abort 5".into()), Action::Halt]);
}

#[test]
fn an_exit_is_blamed_before_the_sigabrt_that_follows_it() {
    let mut job = joined(2, false);
    job.ended(1, End::Exited(3));
    job.ended(0, End::Killed(6));
    assert_eq!((job.status(), job.conclusion(false)), (3, None));
    assert_eq!(job.conclusion(true), Some("rank 1 failed first, with status 3"));
}

#[test]
fn a_rank_that_dies_in_a_barrier_does_not_stand_in_for_another() {
    let mut job = joined(3, true);
    job.heard(0, FromRank::Barrier);
    job.heard(1, FromRank::Barrier);
    job.ended(1, SEGFAULT);
    assert!(!job.take_actions().contains(&Action::Tell(ToRank::Released)));
    job.heard(2, FromRank::Barrier);
    assert_eq!(job.take_actions(), [Action::Tell(ToRank::Released)]);
}

#[test]
fn an_allgather_names_the_dead_rank_that_it_lacks() {
    let mut job = joined(2, true);
    job.heard(0, FromRank::Allgather(vec![1]));
    job.ended(1, SEGFAULT);
    assert_eq!(job.take_actions().last(), Some(&Action::Tell(ToRank::Missing(1))));
}

#[test]
fn a_job_has_not_survived_unless_a_rank_finishes() {
    let mut job = joined(2, true);
    job.ended(1, SEGFAULT);
    job.ended(0, End::Exited(3));
    assert_eq!(job.status(), 139);
}

#[test]
fn a_host_whose_ranks_have_finished_is_not_missed() {
    let mut job = joined(2, false);
    job.heard(1, FromRank::Leave);
    job.ended(1, End::Exited(0));
    job.lost(&[1], "gone");
    assert_eq!(job.take_actions(), []);
}

#[test]
fn a_rank_that_never_joins_gets_a_stand_in_only_if_all_who_wait_allow_that() {
    for all_allow in [true, false] {
        let mut job = JobState::new(vec![None; 3], false);
        for rank in 0..2 {
            job.joined(rank);
            if all_allow || rank == 0 {
                job.heard(rank, FromRank::AllowAbsences);
            }
            job.heard(rank, FromRank::Allgather(Vec::new()));
        }
        job.ended(2, End::Exited(0));
        let last = if all_allow { Action::StandIn(2) } else { Action::Halt };
        assert_eq!(job.take_actions().pop(), Some(last));
    }
}
