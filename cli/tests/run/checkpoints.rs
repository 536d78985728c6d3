//! Signals that ask ranks to save their state, and time limits.

use rustix::process::{Signal, kill_process};

use crate::support::{Session, run};

/// It takes longer than a rank without a handler is given, and needs the other ranks to finish.
const SAVE: &str =
    "catch=15 join say=ready await-signal sleep=1000 allgather barrier leave say=saved";

fn signal_when_ready(command: &str, script: &str, signal: Signal) -> Session {
    let session = Session::start(command, script);
    session.await_lines("ready", 2);
    session.signal(signal);
    session
}

#[test]
fn sigusr1_reaches_only_the_processes_that_handle_it() {
    let script = "0:catch=10 join say=ready 0:await-signal 0:say=caught event barrier leave";
    // A trap for the exit makes bash catch every signal, and still die of it.
    let command = "exec ripstop run -n 2 bash -c 'trap : EXIT; $PUPPET; :'";
    signal_when_ready(command, script, Signal::USR1).finish().prints(&[
        "ready",
        "ready",
        "caught",
        "ShowCalls",
        "ShowCalls",
    ]);
}

#[test]
fn ranks_that_handle_sigterm_finish_even_inside_a_wrapper_that_does_not() {
    let outcome = signal_when_ready(
        "exec ripstop run -n 1 $PUPPET : -n 1 sh -c '$PUPPET; :'",
        SAVE,
        Signal::TERM,
    )
    .finish();
    outcome.fails(143, "ending the job on SIGTERM");
    outcome.has_lines(&["ready", "ready", "saved", "saved"]);
}

#[test]
fn they_also_finish_when_a_batch_system_signals_the_agent_too() {
    let session =
        Session::start("exec ripstop run -n 2 sh -c 'echo pid $PPID; exec $PUPPET'", SAVE);
    session.await_lines("ready", 2);
    kill_process(session.await_pid(), Signal::TERM).unwrap();
    session.signal(Signal::TERM);
    session.await_lines("saved", 2);
    session.finish().fails(143, "ending the job on SIGTERM");
}

#[test]
fn a_handler_s_time_is_limited_and_nobody_else_gets_it() {
    for (grace, wrapper, script) in [
        (0.2, "", "catch=15 join say=ready hang"),
        (600.0, "env --ignore-signal=TERM", "join say=ready hang"),
    ] {
        let command = format!("exec ripstop run --grace {grace} -n 2 {wrapper} $PUPPET");
        signal_when_ready(&command, script, Signal::TERM).finish().fails(143, "on SIGTERM");
    }
}

#[test]
fn a_job_ends_at_its_time_limit() {
    for command in ["ripstop run --timeout 0.2", "MPIEXEC_TIMEOUT=0.2 ripstop run"] {
        run(&format!("{command} -n 2 sleep 600"), "").fails(110, "time limit of 0.2 s");
    }
    run("I_MPI_JOB_TIMEOUT=0.01 ripstop run --timeout 0 -n 1 sleep 0.1", "").prints(&[""; 0]);
    run("MPIEXEC_TIMEOUT=soon ripstop run -n 1 true", "").fails(1, "MPIEXEC_TIMEOUT is \"soon\"");
}

#[test]
fn at_the_limit_the_ranks_are_asked_for_their_calls() {
    let script = "catch=15 join event await-signal say=saved";
    // A busy host may take longer than the first limit just to start the ranks.
    let mut outcomes = [0.5, 3.0, 30.0]
        .into_iter()
        .map(|limit| run(&format!("ripstop run --timeout {limit} --grace 5 -n 2 $PUPPET"), script));
    let outcome = outcomes.find(|outcome| outcome.lines.len() == 4).expect("four lines");
    outcome.fails(110, "at its time limit");
    outcome.has_lines(&["ShowCalls", "ShowCalls", "saved", "saved"]);
}
