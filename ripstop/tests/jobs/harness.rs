//! Runs the body of a test on every rank of a real job.
//!
//! A test's child processes run the same test, as far as its first [`Job::run`], and do their part
//! there. So a test has one body, which learns its case from [`Job::case`] and the settings.
//!
//! Loading libfabric costs a rank more than most tests do, so a test has few jobs, and tries smaller
//! rank counts inside them with [`each_size`]. `ci/long/jobs` gives each count a job of its own.
//!
//! These variables aim the tests elsewhere:
//!
//! - `RIPSTOP_TEST_TRANSPORT`: `shm` or `network`, to run only that.
//! - `RIPSTOP_TEST_RANKS`: rank counts, with commas, in place of those given to [`jobs`].
//! - `RIPSTOP_TEST_LAUNCHER`: a command to put before `-n N PROGRAM`.
//! - `RIPSTOP_TEST_SECONDS`: how long a job may take.
//! - `RIPSTOP_TEST_MAX_BYTES`: the longest vector.
//! - `FI_PROVIDER` (tcp if unset) and `RIPSTOP_LIBFABRIC` reach the ranks.

use std::process::{self, Command, Stdio};
use std::{env, thread};

use ripstop::raw::{Communicator, Engine, Threads};
use ripstop_launch::Launch;

const ROLE: &str = "RIPSTOP_TEST_ROLE";
const SURVIVE: &str = "RIPSTOP_TEST_SURVIVE";
const PASSED: &str = "this rank passed";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Shm,
    Network,
}

pub const BOTH: &[Transport] = &[Transport::Shm, Transport::Network];
pub const SHM: &[Transport] = &[Transport::Shm];
pub const NETWORK: &[Transport] = &[Transport::Network];

#[derive(Clone, Debug)]
pub struct Job {
    pub ranks: usize,
    pub transport: Transport,
    variables: Vec<(&'static str, String)>,
}

/// How a job ended.
pub struct Ending {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A job for each rank count on each transport, for a test that works on other counts too.
pub fn jobs(ranks: &[usize], transports: &[Transport]) -> Vec<Job> {
    let ranks = match env::var("RIPSTOP_TEST_RANKS") {
        Ok(list) => list.split(',').map(|ranks| ranks.parse().unwrap()).collect(),
        Err(_) => ranks.to_vec(),
    };
    fixed_jobs(&ranks, transports)
}

/// Like [`jobs`], for a test that is written for just these counts.
pub fn fixed_jobs(ranks: &[usize], transports: &[Transport]) -> Vec<Job> {
    if env::var_os(ROLE).is_some() {
        return vec![Job { ranks: 0, transport: Transport::Shm, variables: Vec::new() }];
    }
    let only = env::var("RIPSTOP_TEST_TRANSPORT").ok();
    let wanted = |it: &&Transport| {
        only.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(&format!("{it:?}")))
    };
    let each = |&transport| {
        ranks.iter().map(move |&ranks| Job { ranks, transport, variables: Vec::new() })
    };
    transports.iter().filter(wanted).flat_map(each).collect()
}

/// Does `each` for all jobs at once, which suits jobs that mostly sleep.
pub fn together(jobs: Vec<Job>, each: impl Fn(&Job) + Sync) {
    if env::var_os(ROLE).is_some() {
        return each(&jobs[0]);
    }
    let test = thread::current().name().unwrap().to_owned();
    thread::scope(|scope| {
        for job in &jobs {
            thread::Builder::new().name(test.clone()).spawn_scoped(scope, || each(job)).unwrap();
        }
    });
}

/// Inside a rank: runs `body` on the world, and on its first ranks for each of `sizes` that is
/// smaller, unless the rank counts have been chosen from outside.
pub fn each_size(world: &Communicator, sizes: &[usize], body: impl Fn(&Communicator)) {
    body(world);
    if env::var_os("RIPSTOP_TEST_RANKS").is_none() {
        for &size in sizes.iter().filter(|&&size| size < world.size()) {
            world.split((world.rank() < size).then_some(0), 0).unwrap().iter().for_each(&body);
        }
    }
}

/// Inside a rank: what [`Job::case`] was given.
pub fn case() -> String {
    env::var("RIPSTOP_TEST_CASE").unwrap()
}

/// The longest vector that a test should try, if it would like to try `bytes`.
pub fn at_most(bytes: usize) -> usize {
    bytes.min(longest_or(bytes))
}

/// The longest vector that the tests were asked to try, or else `bytes`.
pub fn longest_or(bytes: usize) -> usize {
    env::var("RIPSTOP_TEST_MAX_BYTES").map_or(bytes, |limit| limit.parse().unwrap())
}

impl Job {
    pub fn set(&self, name: &'static str, value: impl ToString) -> Self {
        let mut job = self.clone();
        job.variables.push((name, value.to_string()));
        job
    }

    pub fn case(&self, case: impl ToString) -> Self {
        self.set("RIPSTOP_TEST_CASE", case)
    }

    /// Runs `body` on every rank, checks that all got to its end, and gives what they printed.
    pub fn run(&self, body: impl FnOnce(&Communicator)) -> String {
        self.pass(body).stdout
    }

    /// Like [`run`](Self::run), and gives their standard error too.
    pub fn pass(&self, body: impl FnOnce(&Communicator)) -> Ending {
        let ending = self.attempt(body);
        let Ending { status, stdout, stderr } = &ending;
        let passed = stdout.matches(PASSED).count();
        assert!(
            *status == Some(0) && passed == self.ranks,
            "{self:?}: {status:?}\n{stdout}{stderr}"
        );
        ending
    }

    /// Runs `body` on every rank, and checks that the job survives the death of so many.
    pub fn survive(&self, deaths: usize, body: impl FnOnce(&Communicator)) {
        let Ending { status, stdout, stderr } = self.set(SURVIVE, "on").attempt(body);
        let passed = stdout.matches(PASSED).count();
        let accuses = stderr.contains("deadlock") || stderr.contains("mismatch");
        assert!(
            status == Some(0) && passed + deaths == self.ranks && !accuses,
            "{self:?}: {status:?}\n{stdout}{stderr}"
        );
    }

    /// Runs `body` on every rank, however that ends.
    pub fn attempt(&self, body: impl FnOnce(&Communicator)) -> Ending {
        match env::var(ROLE).as_deref() {
            Ok("rank") => be_a_rank(body),
            Ok(ranks) => be_the_launcher(ranks.parse().unwrap()),
            Err(_) => self.start(),
        }
    }

    fn start(&self) -> Ending {
        let mut command = Command::new("timeout");
        command.args(["-k", "5", &env::var("RIPSTOP_TEST_SECONDS").unwrap_or("240".into())]);
        match env::var("RIPSTOP_TEST_LAUNCHER") {
            Ok(launcher) => {
                command.args(launcher.split_whitespace()).args(["-n", &self.ranks.to_string()]);
                command.env(ROLE, "rank")
            }
            Err(_) => command.env(ROLE, self.ranks.to_string()),
        };
        let test = thread::current().name().unwrap().to_owned();
        command.arg(env::current_exe().unwrap());
        command.args(["--exact", &test, "--nocapture", "--include-ignored", "--quiet"]);
        // Otherwise a thread watches the clock, which makes the rank a program with threads.
        command.arg("--test-threads=1");
        if self.transport == Transport::Network {
            command.env("RIPSTOP_SHM", "off");
        }
        if env::var_os("FI_PROVIDER").is_none() {
            command.env("FI_PROVIDER", "tcp");
        }
        let output = command.envs(self.variables.clone()).stdin(Stdio::null()).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ending {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

fn be_the_launcher(ranks: usize) -> ! {
    let launch = Launch::new(env::current_exe().unwrap(), env::args_os().skip(1), ranks);
    let launch = if env::var_os(SURVIVE).is_some() { launch.survive() } else { launch };
    process::exit(ripstop_launch::run(launch.env(ROLE, "rank")).unwrap().into())
}

fn be_a_rank(body: impl FnOnce(&Communicator)) -> ! {
    // A failed assertion ends the job at once, instead of unwinding into calls that wait.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.payload_as_str() != Some(INTENDED_PANIC) {
            report(panic);
            process::exit(101);
        }
    }));
    // SAFETY: it promises nothing at this level.
    let engine = unsafe { Engine::start(Threads::Concurrent) };
    let engine = engine.unwrap_or_else(|error| Engine::abort(1, &error.to_string()));
    body(engine.world());
    engine.finish().unwrap();
    println!("\n{PASSED}");
    process::exit(0)
}

/// The message of a panic that a test causes on purpose.
pub const INTENDED_PANIC: &str = "an intended panic";
