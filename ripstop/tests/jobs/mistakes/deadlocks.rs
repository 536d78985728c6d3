use std::sync::mpsc;

use ripstop::ErrorKind::Deadlock;

use super::*;
use crate::harness::{SHM, fixed_jobs, together};
use crate::slices::SUM;

#[test]
fn each_deadlock_is_told_to_the_stuck_ranks_and_printed_once() {
    together(usual_jobs(), |job| {
        let ending = job.pass(|world| {
            a_cycle_of_messages_is_shown(world);
            threads_and_free_ranks_do_not_hide_a_deadlock(world);
            // Last, since one rank goes on to finish.
            collectives_take_part_in_cycles(world);
        });
        assert_eq!(ending.stderr.matches("ripstop: deadlock").count(), 9, "{}", ending.stderr);
    });
}

fn next(on: &Communicator) -> usize {
    (on.rank() + 1) % on.size()
}

/// How the cycle reads in which each rank waits for the next.
fn ring(on: &Communicator) -> String {
    const NAMED: usize = 8;
    let size = on.size();
    let rest: String =
        (1..size.min(NAMED)).map(|rank| format!("rank {rank}, which waits for ")).collect();
    match size > NAMED {
        true => format!("{rest}rank {NAMED}, and so on round a cycle of {size} ranks:"),
        false => format!("deadlock: rank 0 waits for {rest}rank 0:"),
    }
}

fn a_cycle_of_messages_is_shown(world: &Communicator) {
    scene(world, "halo", |on| {
        let call = "rank 0 posted a receive from rank 1 with tag 7 on communicator \"halo\"";
        // A wait for several requests meets the deadlock once, not once for each.
        let mut second = start_receive(on, Source::Rank(next(on)), 8);
        assert_fails(receive(on, next(on), 7), Deadlock, &[&ring(on), call]);
        assert_fails(second.wait(), Deadlock, &[&ring(on)]);
    });
    scene(world, "sends", |on| {
        let call = "rank 0 started a send to rank 1 with tag 3";
        let result = send(on, next(on), 3, SendMode::Synchronous);
        assert_fails(result, Deadlock, &[&ring(on), call]);
    });
    scene(world, "probes", |on| {
        let call = "rank 0 probed for a message from rank 1 with any tag";
        assert_fails(on.probe(Source::Rank(next(on)), None), Deadlock, &[&ring(on), call]);
    });
    scene(world, "any", |on| {
        let from = [Source::Any, Source::Rank(next(on))];
        let mut requests = from.map(|from| start_receive(on, from, 1));
        let index = on.engine().wait_any(requests.iter().map(Some)).unwrap().unwrap();
        let parts = ["posted a receive from any rank", "waited for any of them"];
        assert_fails(requests[index].wait(), Deadlock, &parts);
    });
}

fn collectives_take_part_in_cycles(world: &Communicator) {
    let (last, others) = (world.size() - 1, the_others(world.size()));
    let usual = format!("{others} called MPI_Allreduce(1000 x MPI_FLOAT, MPI_SUM)");
    scene(world, "instead", |on| {
        let result =
            if is_odd_one(on) { receive(on, 0, 0) } else { allreduce::<f32>(on, 1000, SUM) };
        let odd = format!("rank {last} posted a receive from rank 0");
        assert_fails(result, Deadlock, &[&usual, &odd]);
    });
    scene(world, "rows", |rows| {
        scene(world, "columns", |columns| {
            let result = barrier(if is_odd_one(world) { rows } else { columns });
            let odd = format!("rank {last} called MPI_Barrier on communicator \"rows\"");
            assert_fails(result, Deadlock, &[&odd, "on communicator \"columns\""]);
        });
    });
    if !is_odd_one(world) {
        let end = format!("waits for rank {last}, which has called MPI_Finalize");
        assert_fails(allreduce::<f32>(world, 1000, SUM), Deadlock, &[&usual, &end]);
    }
}

fn threads_and_free_ranks_do_not_hide_a_deadlock(world: &Communicator) {
    scene(world, "threads", |on| {
        let (wake, parked) = mpsc::channel::<()>();
        let wait = |tag| assert_fails(receive(on, next(on), tag), Deadlock, &[&ring(on)]);
        thread::scope(|scope| {
            scope.spawn(move || parked.recv());
            scope.spawn(|| wait(1));
            wait(2);
            drop(wake);
        });
    });
    scene(world, "pair", |on| match on.rank() {
        rank @ (0 | 1) => {
            let cycle = "rank 0 waits for rank 1, which waits for rank 0";
            assert_fails(receive(on, 1 - rank, 0), Deadlock, &[cycle]);
            barrier_by_polling(on);
        }
        _ => barrier_by_polling(on),
    });
}

fn barrier_by_polling(on: &Communicator) {
    poll(start_barrier(on)).unwrap();
}

#[test]
fn a_rank_can_wait_for_itself() {
    fixed_jobs(&[1], SHM)[0].pass(|world| {
        assert_fails(receive(world, 0, 0), Deadlock, &["rank 0 waits for itself"]);
    });
}

#[test]
fn no_thread_hides_a_collective_that_a_finalized_rank_has_skipped() {
    together(usual_jobs(), |job| {
        let ending = job.pass(|world| {
            thread::spawn(|| thread::sleep(Duration::from_secs(3600)));
            if !is_odd_one(world) {
                let end = format!("rank {}, which has called MPI_Finalize", world.size() - 1);
                assert_fails(barrier(world), Deadlock, &[&end, "called MPI_Barrier on"]);
            }
        });
        assert_eq!(ending.stderr.matches("ripstop: deadlock").count(), 1, "{}", ending.stderr);
    });
}
