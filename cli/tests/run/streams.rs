//! Standard input, output and error.

use std::io::Write;
use std::process::Stdio;

use crate::support::{Session, run};

#[test]
fn input_goes_to_rank_0_alone() {
    run("seq 3 | ripstop run -n 3 --tag-output wc -l", "").prints(&["[0] 3", "[1] 0", "[2] 0"]);
    run("seq 2 | { ripstop run -n 2 true; cat; }", "").prints(&["1", "2"]);
}

#[test]
fn lines_stay_whole_whatever_their_length() {
    let writer = r#"
import os
letter = b"abcd"[int(os.environ["RIPSTOP_JOB_RANK"]):][:1]
for index in range(30):
    for piece in range(10):
        os.write(1 + index // 15, letter * 10000)
    os.write(1 + index // 15, b"\n")
    if index == 14:
        os.close(1)"#;
    let outcome = run(&format!("ripstop run -n 4 python3 -c '{writer}' 2>&1"), "");
    let is_whole = |line: &&String| {
        line.len() == 100_000 && line.bytes().all(|byte| byte == line.as_bytes()[0])
    };
    assert_eq!(
        (outcome.status, outcome.lines.len(), outcome.lines.iter().filter(is_whole).count()),
        (0, 120, 120)
    );
}

#[test]
fn one_writer_s_bytes_pass_unchanged_through_a_slow_reader() {
    let command = "head -c 20000000 /dev/urandom >data; ripstop run -n 1 cat data | { sleep 0.3; cmp - data && echo same; }";
    run(command, "").prints(&["same"]);
}

#[test]
fn a_prompt_appears_before_its_answer() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let command = "ripstop run -n 1 sh -c 'printf \"name? \"; read name; echo $name'";
    let session = Session::start_with(command, "", Stdio::from(reader));
    session.await_lines("name? ", 1);
    writer.write_all(b"Ada\n").unwrap();
    session.finish().prints(&["name? Ada"]);
}

#[test]
fn ranks_see_a_terminal_if_the_launcher_does() {
    let job = "ripstop run -n 2 sh -c 'test -t 1 && echo terminal || echo pipe'";
    run(job, "").prints(&["pipe"; 2]);
    run(&format!("script -qec \"{job}\" /dev/null"), "").prints(&["terminal"; 2]);
}

#[test]
fn output_that_cannot_be_written_ends_the_job() {
    run("ripstop run -n 2 yes | head -1; echo ${PIPESTATUS[0]}", "").prints(&["y", "141"]);
    run("ripstop run -n 2 echo result >/dev/full", "").fails(1, "No space left on device");
}

#[test]
fn a_stalled_reader_does_not_keep_a_failed_job_s_ranks_alive() {
    let command = r#"ripstop run -n 1 sh -c 'echo $$ >pid; exec yes' : -n 1 sh -c 'until [ -s pid ]; do sleep 0.1; done; sleep 0.3; exit 3' |
        { until [ -s pid ] && [ ! -e /proc/$(cat pid) ]; do sleep 0.05; done; cat >/dev/null; }
        exit ${PIPESTATUS[0]}"#;
    run(command, "").fails(3, "rank 1 exited with status 3");
}
