//! Jobs under a mock of `srun --mpi=pmi2` that keeps its limits: one read of at most 1024 bytes is
//! one command, values appear only after a barrier, and nobody minds when a rank dies.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

use rustix::process::{Signal, kill_process};

use crate::support::{EXCHANGES, Outcome, Session, identities, run};

struct Server {
    published: Mutex<HashMap<String, String>>,
    barrier: Barrier,
    requests: AtomicUsize,
}

impl Server {
    /// A breach of the rules panics, which hangs up on the rank and so fails it.
    fn serve(&self, mut socket: UnixStream) {
        let mut unpublished = Vec::new();
        let mut buffer = [0; 1024];
        while let Ok(len @ 1..) = socket.read(&mut buffer) {
            self.requests.fetch_add(1, Ordering::Relaxed);
            let line =
                str::from_utf8(&buffer[..len]).unwrap().strip_suffix('\n').expect("a whole line");
            assert!(!line.contains('\n'), "two commands in one read");
            let words: HashMap<_, _> =
                line.split(' ').map(|word| word.split_once('=').unwrap()).collect();
            let reply = match words["cmd"] {
                "init" => {
                    assert_eq!(line, "cmd=init pmi_version=1 pmi_subversion=1");
                    "response_to_init rc=0 pmi_version=1 pmi_subversion=1".into()
                }
                "get_maxes" => "maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024".into(),
                "get_my_kvsname" => format!("my_kvsname rc=0 kvsname={}", "7".repeat(255)),
                "get_appnum" => "appnum rc=0 appnum=-1".into(),
                "put" => {
                    assert!(words["key"].len() < 64 && !words["value"].is_empty());
                    unpublished.push((words["key"].to_owned(), words["value"].to_owned()));
                    "put_result rc=0".into()
                }
                "barrier_in" => {
                    self.barrier.wait();
                    for (key, value) in unpublished.drain(..) {
                        assert!(
                            self.published.lock().unwrap().insert(key, value).is_none(),
                            "a key is put twice"
                        );
                    }
                    self.barrier.wait();
                    "barrier_out rc=0".into()
                }
                "get" => match self.published.lock().unwrap().get(words["key"]) {
                    Some(value) => format!("get_result rc=0 value={value}"),
                    None => "get_result rc=1".into(),
                },
                "finalize" => return socket.write_all(b"cmd=finalize_ack rc=0\n").unwrap(),
                "abort" => continue,
                other => panic!("unknown command {other}"),
            };
            socket.write_all(format!("cmd={reply}\n").as_bytes()).unwrap();
        }
    }
}

fn srun(size: usize, script: &str) -> Vec<Session> {
    srun_of("$PUPPET", size, script).1
}

fn srun_of(program: &str, size: usize, script: &str) -> (Arc<Server>, Vec<Session>) {
    let mapping = ("PMI_process_mapping".into(), format!("(vector,(0,1,{size}))"));
    let published = Mutex::new([mapping].into());
    let server = Arc::new(Server { published, barrier: Barrier::new(size), requests: 0.into() });
    let start = |rank| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let server = Arc::clone(&server);
        thread::spawn(move || server.serve(ours));
        let command = format!(
            "PMI_FD=7 PMI_RANK={rank} PMI_SIZE={size} SLURM_STEP_NUM_TASKS={size} exec {program} \
             7<&0 </dev/null"
        );
        Session::start_with(&command, script, OwnedFd::from(theirs).into())
    };
    let ranks = (0..size).map(start).collect();
    (server, ranks)
}

/// The output of all ranks, and the status of rank 0.
fn finish(ranks: Vec<Session>) -> Outcome {
    let merge = |mut all: Outcome, next: Outcome| {
        all.lines.extend(next.lines);
        all.stderr += &next.stderr;
        all
    };
    ranks.into_iter().map(Session::finish).reduce(merge).unwrap()
}

#[test]
fn ranks_find_each_other() {
    for size in [1, 2, 6] {
        finish(srun(size, EXCHANGES)).prints(&identities(size, "PMI-1"));
    }
}

#[test]
fn a_rank_makes_ten_requests_whatever_it_exchanges() {
    let (server, ranks) = srun_of("$PUPPET", 16, EXCHANGES);
    finish(ranks).prints(&identities(16, "PMI-1"));
    // Rank 0 has no parent to ask about.
    assert_eq!(server.requests.load(Ordering::Relaxed), 16 * 10 - 1);
}

#[test]
#[ignore = "needs root, or user namespaces"]
fn ranks_that_cannot_connect_exchange_through_the_launcher() {
    let isolated = "unshare --user --map-current-user --net $PUPPET";
    let outcome = finish(srun_of(isolated, 3, "join who allgather barrier leave").1);
    outcome.has_lines(&identities(3, "PMI-1"));
    assert_eq!(outcome.status, 0);
    assert_eq!(outcome.stderr.matches("cannot reach rank 0").count(), 2, "{outcome:?}");
}

#[test]
fn the_check_uses_the_job_as_it_is() {
    let outcome = finish(srun_of("ripstop check --hostfile unread", 3, "").1);
    assert!(outcome.lines.contains(&"Collectives: 18 of 18 are right".into()), "{outcome:?}");
    assert_eq!(outcome.lines[1].split_whitespace().nth(1), Some("3"));
    outcome.says_once("ignoring --hostfile");
}

#[test]
fn the_ranks_themselves_end_the_job_when_one_dies() {
    finish(srun(5, "join barrier 4:kill=9 hang")).fails(1, "rank 4 on");
    for dead in [0, 1] {
        let outcome = finish(srun(5, &format!("join barrier {dead}:kill=9 hang")));
        let names_it = |line: &str| line.starts_with(&format!("ripstop: rank {dead} on"));
        assert!(!outcome.stderr.is_empty() && outcome.stderr.lines().all(names_it), "{outcome:?}");
    }
}

#[test]
fn a_closed_stream_does_not_become_a_socket() {
    finish(srun(3, "close=0 close=1 close=2 join expect-closed barrier leave")).prints(&[""; 0]);
}

#[test]
fn reports_and_aborts_are_printed_once() {
    let outcome = finish(srun(5, "join report=a barrier abort=9"));
    assert_eq!((outcome.status, &*outcome.stderr), (9, "notice of a\ngiving up\n"));
}

#[test]
fn a_stopped_rank_is_not_accused() {
    let ranks = srun(3, "join 1:pid 1:kill=19 barrier leave");
    let stopped = ranks[1].await_pid();
    ranks[1].await_state(stopped, 'T');
    thread::sleep(Duration::from_secs(1));
    kill_process(stopped, Signal::CONT).unwrap();
    let outcome = finish(ranks);
    assert_eq!((outcome.status, &*outcome.stderr), (0, ""));
}

#[test]
fn a_launcher_that_cannot_be_used_is_explained() {
    run("SLURM_STEP_NUM_TASKS=4 $PUPPET", "join").fails(99, "add --mpi=pmix or --mpi=pmi2");
    run("PMI_FD=77 PMI_RANK=0 PMI_SIZE=2 $PUPPET", "join").fails(99, "close_fds=False");
}
