//! The agent: the process that starts, serves and ends one host's ranks.
//!
//! It decides nothing about the job. It reports to the launcher and does as it is told, and when
//! the launcher is gone it kills everything that it started, however deeply nested.

mod binding;
mod claims;
mod executable;
mod input;
mod listener;
mod process;
mod refusal;
mod shutdown;
mod starter;
mod supervisor;
mod upstream;

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};

use refusal::Refusal;
use supervisor::Supervisor;
use upstream::Upstream;

use crate::error::{Attempt, Error};
use crate::waits::Waits;
use crate::wire::{AGENT_PROTOCOL, Assignment, BANNER, Connection, FromAgent, Inbox, ToAgent};

/// The one argument with which the launcher runs its own executable on a remote host. The
/// executable answers it by calling [`serve_as_agent`].
pub const AGENT_FLAG: &str = "--ripstop-agent";

/// Serves a launcher on another host, over standard input and output, until its job is over.
///
/// This takes over the process, which must have no other thread and no child.
pub fn serve_as_agent() -> Result<(), Error> {
    let connect = || {
        let mut output = io::stdout();
        // The first line break ends whatever a login script has printed.
        write!(output, "\n{BANNER}{AGENT_PROTOCOL}\n").and_then(|()| output.flush())?;
        Connection::over_pipes(
            io::stdin().as_fd().try_clone_to_owned()?,
            output.as_fd().try_clone_to_owned()?,
        )
    };
    serve(connect().to("answer the launcher")?);
    Ok(())
}

/// Serves the launcher from which this process was forked.
pub(crate) fn serve_parent(socket: OwnedFd) {
    // On failure the socket closes, which the launcher reports.
    if let Ok(connection) = Connection::over_socket(socket, Inbox::LIMIT) {
        serve(connection);
    }
}

fn serve(mut connection: Connection) {
    let Some(assignment) = await_assignment(&mut connection) else { return };
    let mut upstream = Upstream { connection, unacknowledged: 0 };
    let last_message = match Supervisor::new(assignment, &mut upstream).and_then(Supervisor::run) {
        Ok(Some(finished)) => finished,
        Ok(None) => return,
        Err(Refusal { status, reason }) => FromAgent::Refused { status, reason },
    };
    let mut connection = upstream.connection;
    connection.send(&last_message);
    while !connection.is_flushed() && await_exchange(&mut connection).is_some() {}
}

fn await_assignment(connection: &mut Connection) -> Option<Assignment> {
    loop {
        match connection.inbox.take().ok()? {
            Some(ToAgent::Start(assignment)) => return Some(*assignment),
            Some(_) => return None,
            None => await_exchange(connection)?,
        }
    }
}

/// Returns `None` if the launcher is gone.
fn await_exchange(connection: &mut Connection) -> Option<()> {
    let mut waits = Waits::new();
    connection.watch(&mut waits, ());
    waits.wait().ok()?;
    connection.exchange().ok().map(drop)
}
