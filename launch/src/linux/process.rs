//! Starting, adopting and ending processes.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Once, mpsc};
use std::time::{Duration, Instant};
use std::{io, panic, ptr, thread};

use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};

use super::errno::checked;
use super::gfortran;
use super::procfs::{descendants_of, numbered_entries};
use super::signals::{spawn_without_signals, unblock_all};

/// How long killed processes get to disappear. One that is stuck in the kernel may never.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

/// Runs `work` in a copy of this process which, like a new program, has lost every close-on-exec
/// descriptor but `socket`. That saves loading a program, and works whichever program this is.
pub(crate) fn fork(socket: OwnedFd, work: fn(OwnedFd)) -> io::Result<Pid> {
    // SAFETY: the child never returns into the caller. The C library keeps its allocator and loader
    // usable across a fork, and `work`, a plain function, is handed nothing that other threads
    // share.
    if let Some(child) = Pid::from_raw(checked(unsafe { libc::fork() })?) {
        return Ok(child);
    }
    for raw in
        numbered_entries("/proc/self/fd").into_iter().filter(|&raw| raw != socket.as_raw_fd())
    {
        // SAFETY: the owners of these descriptors are never used or dropped in this process.
        unsafe {
            if libc::fcntl(raw, libc::F_GETFD) == libc::FD_CLOEXEC {
                libc::close(raw);
            }
        }
    }
    let status = i32::from(panic::catch_unwind(|| work(socket)).is_err());
    // SAFETY: this skips the exit handlers, which are the parent's to run.
    unsafe { libc::_exit(status) }
}

/// Ends this process once C's buffered output is written. It runs no exit handlers, since they
/// might call back into a library that has just given up.
pub(crate) fn exit_now(status: u8) -> ! {
    flush_output();
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status.into()) }
}

/// Writes the program's buffered output, for a process that is about to end. That needs every stream's lock,
/// which a thread that waits for input holds for ever. So other threads try, for a second.
pub(crate) fn flush_output() {
    static FLUSHED: Once = Once::new();
    FLUSHED.call_once(|| {
        let (done, flushed) = mpsc::channel();
        for flush in [flush_c, gfortran::flush] {
            let done = done.clone();
            // The process ends whatever comes of it.
            let _ = spawn_without_signals("ripstop-flush", move || {
                flush();
                drop::<mpsc::Sender<()>>(done);
            });
        }
        drop(done);
        let _ = flushed.recv_timeout(Duration::from_secs(1));
    });
}

fn flush_c() {
    // SAFETY: a null stream means all of them.
    unsafe { libc::fflush(ptr::null_mut()) };
}

/// Sees to it that this process ends within a few seconds, whatever it gets stuck in.
pub(crate) fn exit_soon() {
    // SAFETY: the action is no handler.
    unsafe {
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::alarm(5);
    }
}

/// Makes this process the parent of every descendant that loses its own, and puts it out of reach
/// of signals that are meant for the launcher's process group.
pub(crate) fn become_subreaper() -> io::Result<()> {
    // A remote shell has made it a session's leader already.
    let _ = process::setsid();
    // SAFETY: neither action is a handler.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
    }
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// Kills and waits for every descendant. Orphans become this process's children, so that having
/// no child means having no descendant.
pub(crate) fn kill_descendants() {
    let deadline = Instant::now() + KILL_PATIENCE;
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) if Instant::now() < deadline => {
                for pid in descendants_of(process::getpid()) {
                    // It may have just ended.
                    let _ = process::kill_process(pid, Signal::KILL);
                }
                thread::sleep(Duration::from_millis(2));
            }
            Ok(None) | Err(_) => return,
        }
    }
}

/// How a child differs from its parent, besides dying with it and starting with ordinary signals.
#[derive(Default)]
pub(crate) struct ChildSetup {
    /// Whether it leaves the terminal's session.
    pub(crate) own_session: bool,
    /// The CPUs that it is bound to; none leaves it unbound.
    pub(crate) cpus: Vec<usize>,
    pub(crate) open_files: Option<Rlimit>,
}

impl ChildSetup {
    pub(crate) fn apply_to(self, command: &mut Command) {
        let parent = process::getpid();
        let setup = move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if process::getppid() != Some(parent) {
                return Err(io::ErrorKind::Interrupted.into());
            }
            if self.own_session {
                process::setsid()?;
            }
            if !self.cpus.is_empty() {
                // Binding only tunes: a rank runs without it where it is forbidden.
                let _ = ripstop_topology::bind_thread(&self.cpus);
            }
            if let Some(limit) = self.open_files {
                process::setrlimit(Resource::Nofile, limit)?;
            }
            // SAFETY: the action is no handler. Shells make background jobs ignore this signal.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            unblock_all();
            Ok(())
        };
        // SAFETY: the closure only makes system calls: it neither allocates nor locks.
        unsafe { command.pre_exec(setup) };
    }
}

/// Raises the limit on locked memory as far as it may go.
pub(crate) fn raise_memlock_limit() {
    let maximum = process::getrlimit(Resource::Memlock).maximum;
    // If this is refused, a network that needs more names the limit.
    let _ = process::setrlimit(Resource::Memlock, Rlimit { current: maximum, maximum });
}

/// Raises the open-file limit as far as it may go, and returns what it was.
pub(crate) fn raise_open_file_limit() -> Rlimit {
    let before = process::getrlimit(Resource::Nofile);
    // If this is refused, the error for the first file too many names the limit.
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current: before.maximum, ..before });
    before
}
