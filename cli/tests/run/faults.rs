//! Deaths and signals. Other ranks hang meanwhile, so that a job ends only if the launcher ends it.

use rustix::process::{Signal, kill_process};

use crate::support::{Session, run};

const THREE: &str = "exec ripstop run -n 3 $PUPPET";
const SURVIVING: &str = "exec ripstop run --survive -n 3 $PUPPET";
/// Ranks that ignore signals, with children and grandchildren that have left their sessions.
/// The launcher takes a hangup even if the tests run under `nohup`.
const STUBBORN: &str = r#"exec env --default-signal=HUP ripstop run -n 2 sh -c '
    trap "" INT TERM HUP; (setsid sh -c "sleep 600 & sleep 600" &); sleep 600 & $PUPPET'"#;

#[test]
fn a_death_ends_the_job_and_is_named() {
    run(THREE, "join barrier 1:kill=11 hang").fails(139, "rank 1 was killed by SIGSEGV");
    run(THREE, "join barrier 2:exit=7 hang")
        .fails(7, "rank 2 exited with status 7 before calling MPI_Finalize");
    run(THREE, "join barrier 0:exit=0 barrier")
        .fails(1, "rank 0 exited with status 0 before calling MPI_Finalize");
    run(THREE, "1:exit=3 hang").fails(3, "rank 1 exited with status 3;");
    run(THREE, "1:exit=0 join allgather").fails(1, "rank 1 exited without calling MPI_Init");
}

#[test]
fn a_death_is_seen_behind_a_wrapper_or_a_forked_child() {
    let lingering = "ripstop run -n 2 sh -c 'exec 2>&-; $PUPPET; sleep 600'";
    run(lingering, "join barrier 1:fork 1:kill=9 hang")
        .fails(1, "rank 1 ended before calling MPI_Finalize");
    run(THREE, "join barrier 1:fork 1:kill=9 hang").fails(137, "rank 1 was killed by SIGKILL");
}

#[test]
fn a_status_after_leaving_is_returned_and_disturbs_nobody() {
    let outcome = run(THREE, "join barrier leave 1:exit=4 sleep=700 say=finished");
    outcome.fails(4, "rank 1 exited with status 4");
    outcome.has_lines(&["finished"; 2]);
}

#[test]
fn the_last_line_blames_the_rank_that_failed_first() {
    // As in Python: rank 2 raises and finalizes, and the others then fail for lack of it.
    let script =
        "join allgather 0:sleep=800 1:sleep=800 barrier leave 0:exit=1 1:exit=1 sleep=200 exit=5";
    run(THREE, script).fails(5, "rank 2 exited with status 5");

    for (step, status, last) in [
        ("exit=7", 7, "ripstop: rank 1 failed first, with status 7"),
        ("abort=9", 9, "ripstop: rank 1 aborted the job with status 9"),
    ] {
        let script = format!("catch=15 join barrier 1:{step} await-signal complain=noise exit=2");
        let outcome = run("ripstop run --grace 60 -n 3 $PUPPET", &script);
        assert_eq!((outcome.status, outcome.stderr.lines().last()), (status, Some(last)));
        assert_eq!(outcome.stderr.matches("noise").count(), 2, "{outcome:?}");
    }
}

#[test]
fn aborts_and_reports_are_printed_once() {
    run(THREE, "join abort=42").fails(42, "giving up");
    run(THREE, "join 1:abort=256 hang").fails(1, "giving up");
    run("$PUPPET", "join abort=42").fails(42, "giving up");
    for command in [THREE, "$PUPPET"] {
        let outcome = run(command, "join report=a report=b report=a leave");
        assert_eq!(outcome.stderr, "notice of a\nnotice of b\n");
    }
}

#[test]
fn no_signal_to_the_launcher_leaves_a_process_or_a_file() {
    for (signal, status) in
        [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129), (Signal::KILL, -9)]
    {
        let session = Session::start(STUBBORN, "join say=ready hang");
        session.await_lines("ready", 2);
        session.signal(signal);
        let outcome = session.finish();
        assert_eq!((outcome.status, outcome.temporary_files), (status, 0), "{outcome:?}");
    }
}

#[test]
fn a_job_under_nohup_outlives_a_hangup() {
    let session =
        Session::start("exec nohup ripstop run -n 2 $PUPPET", "join say=ready event leave");
    session.await_lines("ready", 2);
    session.signal(Signal::HUP);
    session.signal(Signal::USR1);
    session.finish().prints(&["ready", "ready", "ShowCalls", "ShowCalls"]);
}

#[test]
fn a_killed_agent_takes_its_ranks_and_their_children_along() {
    let session = Session::start(
        "ripstop run -n 2 sh -c 'sleep 600 & echo pid $PPID; $PUPPET'",
        "join say=ready hang",
    );
    session.await_lines("ready", 2);
    kill_process(session.await_pid(), Signal::KILL).unwrap();
    session.finish().fails(1, "lost the connection to host");
}

#[test]
fn a_finished_job_leaves_no_background_process() {
    run("ripstop run -n 2 sh -c 'setsid sleep 600 & echo done'", "").prints(&["done"; 2]);
}

#[test]
fn ranks_get_the_signal_that_ends_the_job() {
    let session = Session::start("exec ripstop run -n 2 $PUPPET", "join say=ready hang");
    session.await_lines("ready", 2);
    session.signal(Signal::INT);
    session.finish().fails(130, "ending the job on SIGINT");

    let session = Session::start(
        r#"exec ripstop run -n 2 bash -c 'trap "echo caught; exit" USR2; sleep 600 & echo ready; wait'"#,
        "",
    );
    session.await_lines("ready", 2);
    session.signal(Signal::USR2);
    session.finish().has_lines(&["ready", "ready", "caught", "caught"]);
}

#[test]
fn a_signal_asks_every_rank_for_its_call() {
    let session = Session::start(THREE, "2:hang join say=ready event event hang");
    session.await_lines("ready", 2);
    for (signal, seen) in [(Signal::USR1, 2), (Signal::QUIT, 4)] {
        session.signal(signal);
        session.await_lines("ShowCalls", seen);
    }
    session.signal(Signal::TERM);
    assert_eq!(session.finish().stderr.matches("rank 2: not yet in MPI_Init").count(), 2);
}

#[test]
fn suspending_the_launcher_suspends_the_ranks() {
    let session = Session::start(THREE, "join barrier 0:pid 0:event barrier leave");
    let rank = session.await_pid();
    session.signal(Signal::TSTP);
    session.await_state(rank, 'T');
    session.await_state(session.pid(), 'T');
    session.signal(Signal::CONT);
    session.signal(Signal::USR1);
    assert_eq!(session.finish().status, 0);
}

#[test]
fn survivors_hear_of_each_death_and_go_on() {
    let outcome =
        run(SURVIVING, "join barrier 1:kill=9 event barrier 0:exit=5 event barrier leave");
    let first = r#"Failed { rank: 1, cause: "was killed by SIGKILL (signal 9)" }"#;
    let second = r#"Failed { rank: 0, cause: "exited with status 5 before calling MPI_Finalize" }"#;
    outcome.has_lines(&[first, first, second]);
    assert_eq!((outcome.status, outcome.stderr.lines().count()), (0, 2), "{outcome:?}");
}

#[test]
fn a_late_joiner_hears_of_earlier_deaths() {
    let outcome = run(SURVIVING, "1:kill=9 sleep=300 join event leave");
    outcome.has_lines(&[r#"Failed { rank: 1, cause: "was killed by SIGKILL (signal 9)" }"#; 2]);
}

#[test]
fn a_surviving_job_still_fails_if_its_survivors_do() {
    assert_eq!(run(SURVIVING, "join kill=9").status, 137);
    assert_eq!(run(SURVIVING, "join 1:kill=9 event leave 2:exit=6").status, 6);
    assert_eq!(run(SURVIVING, "join 1:kill=9 event 0:abort=8 hang").status, 8);
}
