//! The launcher's handle on one host's agent: a forked process, or a remote shell.

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::{env, io};

use rustix::io::{Errno, ioctl_fionbio};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};

use super::wording::list_ranks;
use crate::agent::{AGENT_FLAG, serve_parent};
use crate::error::{Attempt, Error};
use crate::linux::{self, ChildSetup};
use crate::request::HostRanks;
use crate::waits::{Heartbeat, Waits};
use crate::wire::{AGENT_PROTOCOL, BANNER, Connection, Frame, FromAgent, Inbox};

pub(super) struct AgentHandle {
    pub(super) host: String,
    pub(super) is_local: bool,
    /// In ascending order.
    pub(super) ranks: Vec<usize>,
    /// Bytes of its output for which it has not yet been given new room.
    pub(super) unacknowledged: usize,
    connection: Connection,
    /// The agent, or the remote shell.
    pid: Pid,
    /// The remote shell's standard error.
    shell_stderr: Option<OwnedFd>,
    /// What is to be sent once a remote agent has answered. Until then, a login script might read
    /// it.
    before_banner: Option<Vec<Frame>>,
    silent_beats: u32,
}

impl AgentHandle {
    pub(super) fn open(entry: &HostRanks, remote_shell: &[OsString]) -> Result<Self, Error> {
        let (ours, theirs) =
            UnixStream::pair().to(format!("make a connection for {}", entry.host))?;
        let connection =
            Connection::over_socket(ours.into(), Inbox::LIMIT).to("set up a connection")?;
        let (pid, shell_stderr) = match entry.is_local {
            true => (linux::fork(theirs.into(), serve_parent).to("start this host's agent")?, None),
            false => log_in(&entry.host, remote_shell, theirs.into())
                .map(|(pid, pipe)| (pid, Some(pipe)))?,
        };
        Ok(Self {
            host: entry.host.clone(),
            is_local: entry.is_local,
            ranks: entry.ranks.iter().map(|&(rank, _)| rank).collect(),
            unacknowledged: 0,
            connection,
            pid,
            shell_stderr,
            before_banner: (!entry.is_local).then(Vec::new),
            silent_beats: 0,
        })
    }

    pub(super) fn has_answered(&self) -> bool {
        self.before_banner.is_none()
    }

    pub(super) fn send(&mut self, frame: Frame) {
        match &mut self.before_banner {
            Some(held) => held.push(frame),
            None => self.connection.queue(frame),
        }
    }

    pub(super) fn watch<'a, T: Copy>(&'a self, waits: &mut Waits<'a, T>, token: T) {
        self.connection.watch(waits, token);
        if let Some(pipe) = &self.shell_stderr {
            waits.readable(pipe.as_fd(), token);
        }
    }

    /// The messages that have now arrived. An error says what became of the host.
    pub(super) fn receive(&mut self) -> Result<Vec<FromAgent>, String> {
        self.try_receive().map_err(|error| match (self.has_answered(), error.kind()) {
            (_, io::ErrorKind::Other) => format!("cannot understand {}: {error}", self.name()),
            (true, _) => format!("lost the connection to {}", self.name()),
            (false, _) => format!(
                "cannot start {}: check that you can log in there without a password, and that \
                 {} is there too, with hwloc (on Debian, the package libhwloc15)",
                self.name(),
                env::current_exe().unwrap_or_default().display()
            ),
        })
    }

    fn try_receive(&mut self) -> io::Result<Vec<FromAgent>> {
        if self.connection.exchange()? && self.has_answered() {
            self.silent_beats = 0;
        }
        while !self.has_answered() {
            let Some(line) = self.connection.inbox.take_line()? else { return Ok(Vec::new()) };
            match line.strip_prefix(BANNER) {
                Some(AGENT_PROTOCOL) => {
                    self.silent_beats = 0;
                    self.before_banner
                        .take()
                        .into_iter()
                        .flatten()
                        .for_each(|frame| self.connection.queue(frame));
                }
                Some(_) => {
                    return Err(io::Error::other(
                        "it has another version of ripstop; install the same one on every host",
                    ));
                }
                None => {}
            }
        }
        let messages = std::iter::from_fn(|| self.connection.inbox.take().transpose())
            .collect::<io::Result<Vec<_>>>()?;
        let is_its_own = |message: &FromAgent| {
            message.rank().is_none_or(|rank| self.ranks.binary_search(&rank).is_ok())
        };
        if messages.iter().all(is_its_own) {
            Ok(messages)
        } else {
            Err(io::Error::other("it speaks of another host's rank"))
        }
    }

    /// What the remote shell has written to its standard error since the last call.
    pub(super) fn read_shell_stderr(&mut self) -> Option<Vec<u8>> {
        let mut bytes = Vec::with_capacity(1 << 12);
        match rustix::io::read(
            self.shell_stderr.as_ref()?,
            rustix::buffer::spare_capacity(&mut bytes),
        ) {
            Ok(1..) => return Some(bytes),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => self.shell_stderr = None,
        }
        None
    }

    /// Counts a beat without word from a remote host. An error says that it has been too many.
    pub(super) fn miss_beat(&mut self, heartbeat: &Heartbeat) -> Result<(), String> {
        self.silent_beats += 1;
        let (limit, failing) = match self.has_answered() {
            true => (Heartbeat::TIMEOUT_BEATS, "has been silent for"),
            false => (Heartbeat::PATIENT_BEATS, "has not answered the login within"),
        };
        if self.is_local || self.silent_beats <= limit {
            return Ok(());
        }
        Err(format!(
            "{} {failing} {} s (see --host-timeout)",
            self.name(),
            heartbeat.duration_of(limit).as_secs_f32()
        ))
    }

    /// Kills what an agent on this host has left behind by dying.
    pub(super) fn kill_orphans(&self) {
        if self.is_local {
            for pid in linux::descendants_of(self.pid) {
                // It may have just ended.
                let _ = kill_process(pid, Signal::KILL);
            }
        }
    }

    fn name(&self) -> String {
        format!("host {} ({})", self.host, list_ranks(&self.ranks))
    }
}

impl Drop for AgentHandle {
    /// An agent that loses its connection ends its ranks and exits. A remote shell might hang on
    /// instead.
    fn drop(&mut self) {
        self.connection.hang_up();
        if !self.is_local {
            let _ = kill_process_group(self.pid, Signal::KILL);
        }
        let _ = rustix::io::retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty()));
    }
}

/// Runs the agent through the remote shell, and returns that shell with its standard error.
///
/// Only the executable's path passes through the far side's shell. Programs, arguments and
/// variables follow over the connection, where no byte has a special meaning.
fn log_in(host: &str, remote_shell: &[OsString], socket: OwnedFd) -> Result<(Pid, OwnedFd), Error> {
    let (shell, options) = remote_shell
        .split_first()
        .ok_or_else(|| Error::Request("the remote shell's command is empty".into()))?;
    let executable = env::current_exe().to("find this executable")?;
    let quoted = shlex::bytes::try_quote(executable.as_os_str().as_bytes())
        .map_err(io::Error::other)
        .to("quote this executable's path")?;
    let mut command = Command::new(shell);
    command
        .args(options)
        .arg(host)
        .arg(OsString::from_vec([b"exec ", &*quoted, b" ", AGENT_FLAG.as_bytes()].concat()));
    // Away from the terminal it cannot ask for a password, and Ctrl-C reaches the launcher alone.
    ChildSetup { own_session: true, ..ChildSetup::default() }.apply_to(&mut command);
    let start = || -> io::Result<_> {
        let (shell_stderr, their_stderr) = io::pipe()?;
        ioctl_fionbio(&shell_stderr, true)?;
        let child = command
            .stdin(Stdio::from(socket.try_clone()?))
            .stdout(Stdio::from(socket))
            .stderr(their_stderr)
            .spawn()?;
        Ok((Pid::from_child(&child), shell_stderr.into()))
    };
    start().to(format!(
        "run the remote shell {} to reach {host} (--rsh chooses another)",
        shell.display()
    ))
}
