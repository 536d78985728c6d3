//! The agent: the process that starts, serves and ends one host's ranks.
//!
//! It decides nothing about the job. It reports to the launcher and does as it is told, and when
//! the launcher is gone it kills everything that it started, however deeply nested.

mod binding;
mod door;
mod executable;
mod input;
mod process;
mod starter;
mod supervisor;

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Signal, WaitOptions, getpid, kill_process, wait};

use supervisor::Supervisor;

use crate::error::{Attempt, Error};
use crate::linux;
use crate::waits::Waits;
use crate::wire::{Assignment, Channel, FromAgent, GREETING, Inbox, PROTOCOL, ToAgent};

/// The one argument with which the launcher runs its own executable on a remote host. The
/// executable answers it by calling [`serve_as_agent`].
pub const AGENT_FLAG: &str = "--ripstop-agent";

/// How long killed processes get to disappear. One that is stuck in the kernel may never.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

/// Serves a launcher on another host, over standard input and output, until its job is over.
///
/// This takes over the process, which must have no other thread and no child.
pub fn serve_as_agent() -> Result<(), Error> {
    let connect = || {
        let mut output = io::stdout();
        // The first line break ends whatever a login script has printed.
        write!(output, "\n{GREETING}{PROTOCOL}\n").and_then(|()| output.flush())?;
        Channel::over_pipes(
            io::stdin().as_fd().try_clone_to_owned()?,
            output.as_fd().try_clone_to_owned()?,
        )
    };
    serve(connect().to("answer the launcher")?);
    Ok(())
}

/// Serves the launcher from which this process was forked.
pub(crate) fn serve_parent(link: OwnedFd) {
    // On failure the link closes, which the launcher reports.
    if let Ok(channel) = Channel::over_socket(link, Inbox::LIMIT) {
        serve(channel);
    }
}

/// The way to the launcher.
struct Uplink {
    channel: Channel,
    /// Bytes of output that the launcher has not yet made room for.
    unacknowledged: usize,
}

/// Why an agent cannot run its part of the job, and the status with which the job ends.
struct Refusal {
    status: u8,
    reason: String,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { status: 1, reason: error.to_string() }
    }
}

fn serve(mut channel: Channel) {
    let Some(assignment) = await_assignment(&mut channel) else { return };
    let mut uplink = Uplink { channel, unacknowledged: 0 };
    let last_word = match Supervisor::new(assignment, &mut uplink).and_then(Supervisor::run) {
        Ok(Some(finished)) => finished,
        Ok(None) => return,
        Err(Refusal { status, reason }) => FromAgent::Refused { status, reason },
    };
    let mut channel = uplink.channel;
    channel.send(&last_word);
    while !channel.is_flushed() && await_exchange(&mut channel).is_some() {}
}

fn await_assignment(channel: &mut Channel) -> Option<Assignment> {
    loop {
        match channel.inbox.take().ok()? {
            Some(ToAgent::Start(assignment)) => return Some(*assignment),
            Some(_) => return None,
            None => await_exchange(channel)?,
        }
    }
}

/// Returns `None` if the launcher is gone.
fn await_exchange(channel: &mut Channel) -> Option<()> {
    let mut waits = Waits::new();
    channel.watch(&mut waits, ());
    waits.wait().ok()?;
    channel.exchange().ok().map(drop)
}

/// Kills and waits for every descendant. Orphans become this process's children, so that having
/// no child means having no descendant.
fn kill_descendants() {
    let deadline = Instant::now() + KILL_PATIENCE;
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) if Instant::now() < deadline => {
                for pid in linux::family_of(getpid()) {
                    // It may have just ended.
                    let _ = kill_process(pid, Signal::KILL);
                }
                thread::sleep(Duration::from_millis(2));
            }
            Ok(None) | Err(_) => return,
        }
    }
}
