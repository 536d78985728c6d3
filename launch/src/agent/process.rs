//! One rank as its agent sees it: a process, its output, and the connection of whoever joined.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::io::{Errno, ioctl_fionbio};
use rustix::process::{Pid, Signal, kill_process_group};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};

use super::upstream::Upstream;
use crate::linux;
use crate::wire::{Connection, End, FromAgent, FromRank, Stream};

/// How long a wrapper gets to pass on the status of the program that has died inside it.
const WRAPPER_GRACE: Duration = Duration::from_millis(150);
/// Without a wrapper the status is on its way, unless the rank has become another program.
const STATUS_GRACE: Duration = Duration::from_secs(5);
/// The most output that is read at once, which is what a pipe holds by default.
const READ_BYTES: usize = 1 << 16;
/// Enough reads to empty the largest pipe, and an end to them if a rank keeps writing.
const DRAIN_READS: usize = 32;

/// What a rank's standard output is.
#[derive(Clone, Copy)]
pub(super) enum OutputKind {
    Pipe,
    /// Makes a program show each line at once, as it does when it is run by hand.
    Terminal,
}

pub(super) struct Process {
    pub(super) rank: usize,
    pub(super) app_number: usize,
    /// Until it has been waited for.
    pub(super) pid: Option<Pid>,
    pub(super) outputs: Vec<(Stream, OwnedFd)>,
    pub(super) connection: Option<Connection>,
    /// Whether it has joined and not left.
    pub(super) is_member: bool,
    /// When it counts as dead, having hung up without leaving.
    pub(super) vanishes_at: Option<Instant>,
    pub(super) has_ended: bool,
}

impl Process {
    pub(super) fn start(
        mut command: Command,
        output_kind: OutputKind,
        merges_output: bool,
        rank: usize,
        app_number: usize,
    ) -> io::Result<Self> {
        let pipe = || rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC);
        let (out, their_out) = match output_kind {
            // A host may have fewer terminals than ranks.
            OutputKind::Terminal => open_terminal().or_else(|_| pipe())?,
            OutputKind::Pipe => pipe()?,
        };
        let mut outputs = vec![(Stream::Out, out)];
        let their_err = if merges_output {
            their_out.try_clone()?
        } else {
            let (err, their_err) = pipe()?;
            outputs.push((Stream::Err, err));
            their_err
        };
        outputs.iter().try_for_each(|(_, output)| ioctl_fionbio(output, true))?;
        let child = command
            .stdout(File::from(their_out))
            .stderr(File::from(their_err))
            .process_group(0)
            .spawn()?;
        Ok(Self {
            rank,
            app_number,
            pid: Some(Pid::from_child(&child)),
            outputs,
            connection: None,
            is_member: false,
            vanishes_at: None,
            has_ended: false,
        })
    }

    /// Signals its process group, so as to reach a program inside a wrapper.
    pub(super) fn signal(&self, signal: Signal) {
        if let Some(pid) = self.pid {
            // It may have just ended.
            let _ = kill_process_group(pid, signal);
        }
    }

    /// Passes on one read of `stream`, and returns whether there may be more.
    pub(super) fn forward_output(&mut self, stream: Stream, upstream: &mut Upstream) -> bool {
        let Some(index) = self.outputs.iter().position(|output| output.0 == stream) else {
            return false;
        };
        let mut bytes = Vec::with_capacity(READ_BYTES);
        match rustix::io::read(&self.outputs[index].1, rustix::buffer::spare_capacity(&mut bytes)) {
            Err(Errno::AGAIN | Errno::INTR) => return false,
            // A terminal ends with an error.
            Ok(0) | Err(_) => drop(self.outputs.remove(index)),
            Ok(_) => {}
        }
        upstream.unacknowledged += bytes.len();
        upstream.connection.send(&FromAgent::Output { rank: self.rank, stream, bytes });
        true
    }

    /// Passes on all that it has written, so that news of it is printed after its own output.
    pub(super) fn drain_output(&mut self, upstream: &mut Upstream) {
        for stream in [Stream::Out, Stream::Err] {
            let _ = (0..DRAIN_READS).all(|_| self.forward_output(stream, upstream));
        }
    }

    /// Passes on all that it has said to the launcher.
    pub(super) fn forward_messages(&mut self, upstream: &mut Upstream) {
        let Some(mut connection) = self.connection.take() else { return };
        let mut forward = || -> io::Result<()> {
            while connection.exchange()? {
                while let Some(message) = connection.inbox.take()? {
                    match message {
                        FromRank::Leave => self.is_member = false,
                        FromRank::Abort { .. } | FromRank::Report { .. } => {
                            self.drain_output(upstream)
                        }
                        FromRank::Reply(replies) => {
                            upstream.replies.add(replies, Instant::now());
                            continue;
                        }
                        FromRank::Allgather(_)
                        | FromRank::Poll(_)
                        | FromRank::AllowAbsences
                        | FromRank::Barrier
                        | FromRank::Relay(_)
                        | FromRank::Request { .. } => {}
                    }
                    upstream.connection.send(&FromAgent::Said { rank: self.rank, message });
                }
            }
            Ok(())
        };
        match forward() {
            Ok(()) => self.connection = Some(connection),
            Err(_) if self.is_member && !self.has_ended => {
                let is_wrapped = linux::peer_process(connection.reader()) != self.pid;
                self.vanishes_at =
                    Some(Instant::now() + if is_wrapped { WRAPPER_GRACE } else { STATUS_GRACE });
            }
            Err(_) => {}
        }
    }

    /// Tells the launcher, once, that this rank is over.
    pub(super) fn end(&mut self, end: End, upstream: &mut Upstream) {
        self.forward_messages(upstream);
        self.drain_output(upstream);
        self.vanishes_at = None;
        if self.is_member {
            // Those who survive it must be able to rely on its being dead, even inside a wrapper.
            self.connection = None;
        }
        if !std::mem::replace(&mut self.has_ended, true) {
            upstream.connection.send(&FromAgent::Ended { rank: self.rank, end });
        }
    }
}

/// The two ends of a terminal that passes bytes through unchanged.
fn open_terminal() -> rustix::io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = pty::openpt(flags)?;
    pty::unlockpt(&ours)?;
    let theirs = pty::ioctl_tiocgptpeer(&ours, flags)?;
    let mut modes = tcgetattr(&theirs)?;
    modes.make_raw();
    tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    Ok((ours, theirs))
}
