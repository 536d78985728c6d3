//! The program that the tests run as a rank: this test binary, following a script.
//!
//! A script is a list of steps such as `join 1:kill=11 barrier leave`. A step that starts with a
//! number is for that rank alone.

use std::process::{self, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, thread};

use ripstop_launch::{Event, Job};

/// The arguments that make this binary a puppet. The script is in the variable.
pub const ARGUMENTS: &str = "--ignored --exact --nocapture --quiet puppet::perform";
pub const SCRIPT: &str = "RIPSTOP_TEST_SCRIPT";
/// What the test harness prints first.
pub const PREAMBLE: [&str; 2] = ["", "running 1 test"];

#[test]
#[ignore = "the other tests run it as a rank"]
fn perform() {
    let mut job = None;
    for step in env::var(SCRIPT).expect("a script").split_whitespace() {
        let rank = job
            .as_ref()
            .map(|job: &Job| job.rank().to_string())
            .or(env::var("RIPSTOP_JOB_RANK").ok());
        let step = match step.split_once(':') {
            Some((only, step)) if Some(only) == rank.as_deref() => step,
            Some(_) => continue,
            None => step,
        };
        match (step.split_once('=').unwrap_or((step, "")), &job) {
            (("join", _), _) => job = Some(Job::join().unwrap_or_else(|error| fail(error))),
            (("exit", status), _) => process::exit(status.parse().unwrap()),
            (("kill", signal), _) => die_of(signal.parse().unwrap()),
            (("sleep", ms), _) => thread::sleep(Duration::from_millis(ms.parse().unwrap())),
            (("hang", _), _) => thread::sleep(Duration::from_secs(600)),
            (("say", word), _) => println!("{word}"),
            (("pid", _), _) => println!("pid {}", process::id()),
            (("complain", word), _) => eprintln!("{word}"),
            (("close", descriptor), _) => close(descriptor.parse().unwrap()),
            (("expect-closed", _), _) => expect_closed(),
            (("catch", signal), _) => catch(signal.parse().unwrap()),
            (("await-signal", _), _) => await_signal(),
            (("fork", _), _) => fork_a_sleeper(),
            (("run-child", _), _) => run_child(),
            ((verb, argument), Some(job)) => take_part(job, verb, argument),
            (_, None) => panic!("{step} needs a job"),
        }
    }
    process::exit(0);
}

fn take_part(job: &Job, verb: &str, argument: &str) {
    match verb {
        "who" => println!("{job:?} app {}", job.app_number()),
        "allgather" => {
            // Rank 0 gives nothing, and the others more than fits any one message of a launcher.
            let part = |rank: usize| {
                (0..rank * 1500).map(|index| (index * 7 + rank) as u8).collect::<Vec<_>>()
            };
            let all = job.allgather(&part(job.rank())).unwrap_or_else(|error| fail(error));
            assert!(all == (0..job.size()).map(part).collect::<Vec<_>>(), "wrong allgather");
        }
        "barrier" => job.barrier(&mut || ()).unwrap_or_else(|error| fail(error)),
        "leave" => job.leave(),
        "abort" => job.abort(argument.parse().unwrap(), "giving up"),
        "report" => job.report(argument, &format!("notice of {argument}")),
        "event" => println!("{:?}", job.await_event(Duration::from_secs(600)).unwrap()),
        "relay" if job.launcher() == "none" => assert!(!job.can_relay()),
        "relay" => relay(job),
        "poll" if job.launcher() == "none" => {}
        "poll" => poll(job, argument.parse().ok()),
        _ => panic!("unknown step {verb}"),
    }
}

/// Each rank sends to the next, and all send one and the same parcel to all.
fn relay(job: &Job) {
    let (rank, size) = (job.rank(), job.size());
    let long = |rank: usize| vec![rank as u8; 2 << 20];
    job.relay([(rank + 1) % size], None, long(rank));
    job.relay(0..size, Some(1), Vec::new());
    let next = || match job.await_event(Duration::from_secs(60)) {
        Some(Event::Relayed { from, bytes }) => (!bytes.is_empty()).then_some((from, bytes)),
        other => panic!("{other:?} in place of a parcel"),
    };
    let before = (rank + size - 1) % size;
    assert!([next(), next()].into_iter().flatten().eq([(before, long(before))]), "wrong parcels");
    job.barrier(&mut || ()).unwrap_or_else(|error| fail(error));
    assert_eq!(job.next_event(), None);
}

/// How all replies to a poll begin.
pub const COMMON: &str = "what-all-ranks-say";

/// The last rank polls all, and all reply but the `silent` one.
fn poll(job: &Job, silent: Option<usize>) {
    let (rank, asker) = (job.rank(), job.size() - 1);
    let reply = |rank: usize| format!("{COMMON}{rank}").into_bytes();
    let next = || match job.await_event(Duration::from_secs(60)) {
        Some(Event::Relayed { from, bytes }) => (from, bytes),
        other => panic!("{other:?} in place of a parcel"),
    };
    // No rank is still looking for the events of an earlier step.
    job.barrier(&mut || ()).unwrap_or_else(|error| fail(error));
    if rank == asker {
        job.poll(0..=asker, b"well?".into());
    }
    assert_eq!(next(), (asker, b"well?".into()));
    if silent != Some(rank) {
        job.reply(asker, reply(rank));
    }
    if rank == asker {
        let repliers = (0..=asker).filter(|&rank| silent != Some(rank));
        let mut replies = Vec::from_iter(repliers.clone().map(|_| next()));
        replies.sort();
        assert!(replies.into_iter().eq(repliers.map(|rank| (rank, reply(rank)))), "wrong replies");
    }
    job.barrier(&mut || ()).unwrap_or_else(|error| fail(error));
}

fn fail(error: ripstop_launch::Error) -> ! {
    eprintln!("{error}");
    process::exit(99)
}

fn die_of(signal: i32) {
    // SAFETY: restoring the default action and raising a signal touch no memory.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// Rust's runtime fills closed streams before `main`, so only closing them here is like C.
fn close(descriptor: i32) {
    // SAFETY: the standard streams have no owner that would close them again.
    unsafe { libc::close(descriptor) };
}

fn expect_closed() {
    for stream in [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()] {
        assert_eq!(rustix::io::write(stream, b"junk"), Err(rustix::io::Errno::BADF));
        assert_eq!(rustix::io::read(stream, &mut [0; 0]), Err(rustix::io::Errno::BADF));
    }
}

static CAUGHT: AtomicBool = AtomicBool::new(false);

fn catch(signal: i32) {
    extern "C" fn note(_: i32) {
        CAUGHT.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler only stores to an atomic.
    unsafe { libc::signal(signal, note as *const () as libc::sighandler_t) };
}

fn await_signal() {
    while !CAUGHT.load(Ordering::Relaxed) {
        thread::sleep(Duration::from_millis(2));
    }
}

fn fork_a_sleeper() {
    // SAFETY: the child only sleeps and exits.
    unsafe {
        if libc::fork() == 0 {
            libc::sleep(600);
            libc::_exit(0);
        }
    }
}

fn run_child() {
    let mut child = Command::new(env::current_exe().unwrap());
    assert!(
        child
            .args(ARGUMENTS.split(' '))
            .env(SCRIPT, "join who allgather leave")
            .status()
            .unwrap()
            .success()
    );
}
