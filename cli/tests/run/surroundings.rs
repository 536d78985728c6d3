//! Wrappers, children, limits, neighbours and strangers.

use std::fs;
use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use crate::support::{EXCHANGES, Session, identities, run};

#[test]
fn a_wrapper_may_stand_before_the_program() {
    for wrapper in [
        "sh -c '\"$@\"; true' sh",
        "python3 -c 'import subprocess, sys; subprocess.run(sys.argv[1:], close_fds=True)'",
    ] {
        run(&format!("ripstop run -n 3 {wrapper} $PUPPET"), EXCHANGES)
            .prints(&identities(3, "ripstop"));
    }
}

#[test]
#[ignore = "needs Valgrind"]
fn valgrind_may_stand_before_the_program() {
    run("ripstop run -n 2 valgrind -q --tool=none $PUPPET", EXCHANGES)
        .prints(&identities(2, "ripstop"));
}

#[test]
fn a_script_may_run_one_program_after_another() {
    let expected = [identities(3, "ripstop"), identities(3, "ripstop")].concat();
    run("ripstop run -n 3 sh -c '$PUPPET && $PUPPET'", EXCHANGES).prints(&expected);
}

#[test]
fn a_rank_s_child_is_a_job_of_its_own() {
    let script = "join fork run-child allgather barrier leave 0:run-child";
    run("ripstop run -n 2 $PUPPET", script).prints(&["rank 0 of 1 (launcher: none) app 0"; 3]);
}

#[test]
fn a_rank_may_launch_a_job() {
    let expected = [identities(3, "ripstop"), identities(3, "ripstop")].concat();
    run("ripstop run -n 2 ripstop run -n 3 $PUPPET", EXCHANGES).prints(&expected);
}

#[test]
fn a_process_joins_once() {
    let outcome = run("ripstop run -n 1 $PUPPET", "join leave join");
    outcome.says_once("has joined its job already");
}

#[test]
fn ranks_inherit_the_files_that_the_shell_opened() {
    run("ripstop run -n 1 cat <(echo inherited)", "").prints(&["inherited"]);
}

#[test]
fn a_low_open_file_limit_is_raised_or_named() {
    run("ulimit -Sn 32; ripstop run -n 24 sh -c 'ulimit -n; exec $PUPPET'", "join barrier leave")
        .prints(&["32"; 24]);
    run("ulimit -n 32; ripstop run -n 24 true", "")
        .fails(1, "the open-file limit is 32; raise it with `ulimit -n`");
    run("ulimit -n 96; ripstop run -n 24 $PUPPET", EXCHANGES).prints(&identities(24, "ripstop"));
}

#[test]
fn many_jobs_run_at_once_without_a_temporary_folder() {
    let command = "for job in $(seq 12); do TMPDIR=/nonexistent ripstop run -n 3 $PUPPET >$job.out & done; wait; cat *.out";
    run(command, EXCHANGES).prints(&vec![identities(3, "ripstop"); 12].concat());
}

#[test]
fn strangers_neither_join_nor_disturb() {
    let command = "ripstop run -n 2 sh -c 'echo contact $RIPSTOP_JOB_CONTACT; until [ -e go ]; do sleep 0.02; done; exec $PUPPET'";
    let session = Session::start(command, EXCHANGES);
    let contact = &session.await_lines("contact ", 2)[0];
    let address = SocketAddr::from_abstract_name(contact.split(':').nth(1).unwrap()).unwrap();
    let call = || UnixStream::connect_addr(&address).unwrap();

    let hello_with_wrong_key = [&17u32.to_le_bytes()[..], &[0; 17]].concat();
    for words in
        [&hello_with_wrong_key[..], &[0xff; 64], &[1, 0, 0, 0, 9], b"GET / HTTP/1.1\r\n\r\n"]
    {
        let mut stranger = call();
        stranger.write_all(words).unwrap();
        assert!(!matches!(stranger.read(&mut [0]), Ok(1)), "{words:?} was answered");
    }
    let _silent: Vec<_> = (0..100).map(|_| call()).collect();
    fs::write(session.path("go"), "").unwrap();
    let mut outcome = session.finish();
    outcome.lines.retain(|line| !line.starts_with("contact"));
    outcome.prints(&identities(2, "ripstop"));
}
