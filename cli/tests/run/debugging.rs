//! One rank under the real gdb.

use std::io::Write;

use rustix::process::Signal;

use crate::support::{Session, run};

#[test]
#[ignore = "needs gdb"]
fn a_rank_runs_under_gdb_which_takes_input_and_ctrl_c() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let script = "catch=12 join barrier 1:say=ready 1:await-signal barrier leave say=finished";
    let command = "exec ripstop run --debug-rank 1 -n 3 $PUPPET";
    let session = Session::start_with(command, script, reader.into());
    writeln!(writer, "set prompt\nrun").unwrap();
    session.await_lines("ready", 1);
    session.signal(Signal::INT);
    session.await_lines("Thread 1 \"puppet\" received signal SIGINT", 1);
    writeln!(writer, "signal SIGUSR2").unwrap();
    session.await_lines("finished", 3);
    drop(writer);
    assert_eq!(session.finish().status, 0);
}

#[test]
fn a_missing_rank_or_debugger_is_named() {
    run("ripstop run --debug-rank 2 -n 2 true", "").fails(1, "--debug-rank names rank 2");
    run("own=$(which ripstop); PATH=nowhere $own run --debug-rank 0 -n 1 /bin/true", "")
        .fails(127, "--debug-rank needs gdb");
}
