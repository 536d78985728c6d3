//! Several hosts, through a stand-in for ssh that runs its command on this one.

use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Signal, kill_process};

use crate::support::{EXCHANGES, Session, identities, run};

/// Like a real login, the stand-in prints a banner and starts afresh in another folder.
pub fn remotely(arguments: &str) -> String {
    format!(
        r#"echo 'printf "Welcome\nto $1"; cd /; exec env -i RIPSTOP_TEST_SESSION=$RIPSTOP_TEST_SESSION HOST=$1 /bin/sh -c "$2"' >login
        exec ripstop run --rsh 'sh login' {arguments}"#
    )
}

#[test]
fn ranks_on_several_hosts_find_each_other() {
    run(&remotely("--host a:2,localhost,b:2 $PUPPET"), EXCHANGES).prints(&identities(5, "ripstop"));
}

#[test]
fn ranks_go_where_they_are_mapped() {
    let outcome =
        run(&remotely("-l -H a:2,b --map-by node printenv HOST : -H c printenv HOST"), "");
    outcome.prints(&["[0] a", "[1] b", "[2] a", "[3] c"]);
}

#[test]
fn input_reaches_a_remote_rank_0() {
    let command = format!("seq 200000 >data; exec <data; {}", remotely("-H a cmp - data"));
    run(&command, "").prints(&[""; 0]);
    run(&format!("exec </dev/zero; {}", remotely("-H a echo unread")), "").prints(&["unread"]);
}

#[test]
fn scripts_read_their_rank_under_every_launcher_s_names() {
    let names = [
        "$RIPSTOP_JOB_RANK $RIPSTOP_JOB_SIZE $RIPSTOP_JOB_LOCAL_RANK $RIPSTOP_JOB_LOCAL_SIZE",
        "$OMPI_COMM_WORLD_RANK $OMPI_COMM_WORLD_SIZE $OMPI_COMM_WORLD_LOCAL_RANK $OMPI_COMM_WORLD_LOCAL_SIZE",
        "$PMI_RANK $PMI_SIZE $MPI_LOCALRANKID $MPI_LOCALNRANKS",
    ];
    let job = remotely(&format!("-H a,b:2 sh -c 'echo {}'", names.join("; echo ")));
    run(&format!("export PMI_RANK=7 MPI_LOCALRANKID=7; {job}"), "")
        .prints(&["0 3 0 1", "1 3 0 2", "2 3 1 2"].repeat(3));
}

#[test]
fn a_remote_failure_names_its_host() {
    run(&remotely("-H a,b $PUPPET"), "join barrier 1:kill=6 hang")
        .fails(134, "rank 1 on b was killed by SIGABRT");
    run(&remotely("-H a sleep 600 : -H b nonesuch"), "").fails(127, "on b: cannot run nonesuch");
}

#[test]
fn a_failed_login_says_what_to_check() {
    run("ripstop run --rsh nonesuch -H a true", "")
        .fails(1, "cannot run the remote shell nonesuch");
    run("ripstop run --rsh false -H localhost,a sleep 600", "")
        .fails(1, "cannot start host a (rank 1): check");
    run("ripstop run --rsh 'sh -c \"sleep 600\"' --host-timeout 0.1 -H a true", "")
        .fails(1, "host a (rank 0) has not answered the login within 0.3 s");
    run("ripstop run --rsh 'sh -c \"echo ripstop agent, protocol 0; cat\"' -H a true", "")
        .fails(1, "another version of ripstop");
}

#[test]
fn a_lost_host_is_survived() {
    let session = Session::start(
        &remotely("--survive -H a:2 $PUPPET : -H b:2 sh -c 'echo pid $PPID; exec $PUPPET'"),
        "join barrier say=ready event event barrier leave",
    );
    session.await_lines("ready", 4);
    kill_process(session.await_pid(), Signal::KILL).unwrap();
    session.await_lines(r#"Failed { rank: 3, cause: "was lost: "#, 2);
    session.finish().fails(0, "lost the connection to host b (ranks 2-3)");
}

#[test]
fn a_stopped_rank_is_not_a_silent_host() {
    let session = Session::start(
        &remotely("--host-timeout 3 -H a,b $PUPPET"),
        "join barrier 1:pid 1:kill=19 barrier leave",
    );
    let rank = session.await_pid();
    session.await_state(rank, 'T');
    sleep(Duration::from_secs(4));
    kill_process(rank, Signal::CONT).unwrap();
    let outcome = session.finish();
    assert_eq!((outcome.status, &*outcome.stderr), (0, ""));
}
