//! Standard input, output and error.

use std::io::Write;
use std::process::Stdio;

use crate::remote::remotely;
use crate::support::{Session, run};

#[test]
fn input_goes_to_rank_0_alone() {
    run("seq 3 | ripstop run -n 3 --tag-output wc -l", "").prints(&["[0] 3", "[1] 0", "[2] 0"]);
    run("seq 2 | { ripstop run -n 2 true; cat; }", "").prints(&["1", "2"]);
}

#[test]
fn input_goes_to_the_ranks_that_are_named() {
    run("seq 3 | ripstop run -n 2 -l --stdin 1 wc -l", "").prints(&["[0] 0", "[1] 3"]);
    run("seq 3 | ripstop run -n 2 --stdin none wc -l", "").prints(&["0"; 2]);
    run("ripstop run -n 2 --stdin 2 true", "")
        .fails(1, "--stdin names rank 2, but the job's last is 1");
    // Ranks that end without reading hold up nobody.
    let job = remotely("-s all -H localhost:2,a wc -l : -H a:2,b true");
    run(&format!("seq 100000 >data; exec <data; {job}"), "").prints(&["100000"; 3]);
}

const TALKER: &str = "sh -c 'echo out $PMI_RANK; echo err $PMI_RANK >&2'";

#[test]
fn output_is_kept_in_open_mpi_s_folders() {
    let show = "grep -r . logs% | grep 'rank.0[01]'";
    let outcome =
        run(&format!("ripstop run -n 10 --output-filename logs%:nocopy {TALKER}; {show}"), "");
    outcome.prints(&[
        "logs%/1/rank.00/stdout:out 0",
        "logs%/1/rank.00/stderr:err 0",
        "logs%/1/rank.01/stdout:out 1",
        "logs%/1/rank.01/stderr:err 1",
    ]);
    run(&format!("ripstop run -n 1 --output-filename o {TALKER} 2>&1; cat o/1/rank.0/*"), "")
        .prints(&["out 0", "err 0"].repeat(2));
    run(&format!("ripstop run -n 1 --output tag,merge,file=o:nocopy {TALKER}; grep . o.* -H"), "")
        .prints(&["o.0.out:[0] out 0", "o.0.out:[0] err 0"]);
}

#[test]
fn output_goes_to_the_files_of_mpich_s_patterns() {
    let job =
        remotely(&format!("-H a:2,b -outfile-pattern out.%h -errfile-pattern err.%r {TALKER}"));
    run(&format!("echo stale >out.a; ({job}); grep . out.* err.*"), "").prints(&[
        "out.a:out 0",
        "out.a:out 1",
        "out.b:out 2",
        "err.0:err 0",
        "err.1:err 1",
        "err.2:err 2",
    ]);
    run("touch file; ripstop run -n 1 -outfile file/%r echo ran", "")
        .fails(1, "cannot make the output file file/0");
    run("ripstop run -n 1 -outfile /dev/full echo ran", "").fails(1, "No space left on device");
}

#[test]
fn lines_are_prefixed_merged_and_picked() {
    let options = "-prepend-pattern '%r%% ' --merge-stderr-to-stdout -output-from 1";
    run(&format!("ripstop run -n 2 {options} {TALKER}"), "").prints(&["1% out 1", "1% err 1"]);
    run("ripstop run -n 1 -l --timestamp-output echo x | tr 0-9 9", "")
        .prints(&["9999-99-99T99:99:99.999Z [9] x"]);
}

#[test]
fn a_closed_stream_never_becomes_a_descriptor_of_ripstop_s() {
    let closed = "<&- >&- 2>&-";
    let script = "close=0 close=1 close=2 join allgather expect-closed barrier leave";
    for launcher in ["", "ripstop run -n 2"] {
        run(&format!("{launcher} $PUPPET"), script).prints(&[""; 0]);
    }
    for job in ["exec ripstop run -n 2 $PUPPET".into(), remotely("-H a,localhost $PUPPET")] {
        run(&format!("{job} {closed}"), "join say=lost allgather report=lost leave")
            .prints(&[""; 0]);
    }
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
