//! Running a shell command as a user would, and seeing what it prints and leaves behind.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::puppet;

/// Far longer than anything here takes on a loaded machine, and far shorter than a rank's `hang`.
const PATIENCE: Duration = Duration::from_secs(90);
/// Every process of a session has this variable, with the session's folder.
const MARK: &str = "RIPSTOP_TEST_SESSION";

/// Runs `command` to its end. See [`Session::start`].
pub fn run(command: &str, script: &str) -> Outcome {
    Session::start(command, script).finish()
}

/// A shell command that is running in a folder of its own.
pub struct Session {
    shell: Child,
    folder: TempDir,
}

impl Session {
    /// In `command`, `ripstop` is on the path, `$ROOT` is the repository, and `$PUPPET` is a
    /// program that follows `script`.
    pub fn start(command: &str, script: &str) -> Self {
        Self::start_with(command, script, Stdio::null())
    }

    pub fn start_with(command: &str, script: &str, input: Stdio) -> Self {
        let folder = TempDir::new().unwrap();
        let file = |name| fs::File::create(folder.path().join(name)).unwrap();
        let bin = Path::new(env!("CARGO_BIN_EXE_ripstop")).parent().unwrap();
        std::os::unix::fs::symlink(env::current_exe().unwrap(), folder.path().join("puppet"))
            .unwrap();
        fs::create_dir(folder.path().join("tmp")).unwrap();
        let shell = Command::new("bash")
            .args(["--norc", "-c", command])
            .current_dir(&folder)
            .env_clear()
            .envs(env::vars_os().filter(|(name, _)| {
                ["HOME", "XDG_CACHE_HOME", "MPI_PEERS"].iter().any(|kept| name == kept)
            }))
            .env("PATH", format!("{}:{}", bin.display(), env::var("PATH").unwrap()))
            .env("ROOT", Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap())
            .env("PUPPET", format!("./puppet {}", puppet::ARGUMENTS))
            .env("TMPDIR", folder.path().join("tmp"))
            .env(puppet::SCRIPT, script)
            .env(MARK, folder.path())
            .stdin(input)
            .stdout(file("stdout"))
            .stderr(file("stderr"))
            .spawn()
            .unwrap();
        Self { shell, folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Waits for `count` lines of output that start with `start`, and returns the rest of each.
    pub fn await_lines(&self, start: &str, count: usize) -> Vec<String> {
        self.await_some(&format!("{count} lines of {start:?}"), || {
            let output = self.read("stdout");
            let lines: Vec<_> = output
                .lines()
                .filter_map(|line| Some(line.strip_prefix(start)?.to_owned()))
                .collect();
            (lines.len() >= count).then_some(lines)
        })
    }

    /// The number of the process that has printed `pid N`.
    pub fn await_pid(&self) -> Pid {
        Pid::from_raw(self.await_lines("pid ", 1)[0].parse().unwrap()).unwrap()
    }

    /// Waits until `/proc` gives `state` for `process`: T is stopped, and Z has ended.
    pub fn await_state(&self, process: Pid, state: char) {
        let stat = || fs::read_to_string(format!("/proc/{}/stat", process.as_raw_pid())).unwrap();
        self.await_some(&format!("state {state}"), || {
            stat().contains(&format!(") {state} ")).then_some(())
        });
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.shell)
    }

    /// Signals the command, which should have been started with `exec`.
    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Waits for the command, and checks that no process that it started lives on.
    pub fn finish(mut self) -> Outcome {
        self.await_state(self.pid(), 'Z');
        self.await_some("its processes to disappear", || self.processes().is_empty().then_some(()));
        let status = self.shell.wait().unwrap();
        let stdout = self.read("stdout");
        Outcome {
            status: status.code().or(status.signal().map(|signal| -signal)).unwrap(),
            lines: stdout
                .lines()
                .filter(|line| !puppet::PREAMBLE.contains(line))
                .map(Into::into)
                .collect(),
            stderr: self.read("stderr"),
            temporary_files: fs::read_dir(self.path("tmp")).unwrap().count(),
        }
    }

    fn processes(&self) -> Vec<Pid> {
        let mark = format!("{MARK}={}\0", self.folder.path().display());
        let is_marked = |pid: &i32| {
            fs::read(format!("/proc/{pid}/environ"))
                .is_ok_and(|all| String::from_utf8_lossy(&all).contains(&mark))
        };
        let all = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        all.filter(is_marked).filter_map(Pid::from_raw).collect()
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }

    fn await_some<T>(&self, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            if let Some(found) = look() {
                return found;
            }
            assert!(
                start.elapsed() < PATIENCE,
                "waited in vain for {what}\n{}",
                ["stdout", "stderr", "out", "err"]
                    .map(|name| fs::read_to_string(self.path(name)).unwrap_or_default())
                    .concat()
            );
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if thread::panicking() {
            self.processes().into_iter().for_each(|pid| _ = kill_process(pid, Signal::KILL));
        }
    }
}

#[derive(Debug)]
#[must_use]
pub struct Outcome {
    /// The exit status, or minus the signal.
    pub status: i32,
    pub lines: Vec<String>,
    pub stderr: String,
    pub temporary_files: usize,
}

impl Outcome {
    /// Checks for a silent success that printed `expected`, in any order.
    #[track_caller]
    pub fn prints(&self, expected: &[impl AsRef<str>]) {
        assert_eq!((self.status, &*self.stderr), (0, ""), "{self:?}");
        self.has_lines(expected);
    }

    #[track_caller]
    pub fn has_lines(&self, expected: &[impl AsRef<str>]) {
        let mut expected: Vec<_> = expected.iter().map(AsRef::as_ref).collect();
        let mut lines = self.lines.clone();
        expected.sort_unstable();
        lines.sort_unstable();
        assert_eq!(lines, expected, "{self:?}");
    }

    /// Checks for `status`, and for one line on standard error that holds `message`.
    #[track_caller]
    pub fn fails(&self, status: i32, message: &str) {
        assert_eq!((self.status, self.stderr.lines().count()), (status, 1), "{self:?}");
        self.says_once(message);
    }

    #[track_caller]
    pub fn says_once(&self, message: &str) {
        assert_eq!(self.stderr.matches(message).count(), 1, "{message:?} in {self:?}");
    }
}

/// What the ranks of a job with one program print for the step `who`.
pub fn identities(size: usize, launcher: &str) -> Vec<String> {
    (0..size).map(|rank| format!("rank {rank} of {size} (launcher: {launcher}) app 0")).collect()
}

/// A script that uses every exchange.
pub const EXCHANGES: &str = "join who allgather barrier relay poll allgather barrier leave";
