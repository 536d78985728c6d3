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

pub use starter::STAND_IN_FLAG;
use std::os::fd::OwnedFd;

use refusal::Refusal;
use supervisor::Supervisor;
use upstream::Upstream;

use crate::wire::{Assignment, Connection, FromAgent, Inbox, Start};

/// Serves the launcher or relay from which this process was forked.
pub(crate) fn serve_parent(socket: OwnedFd) {
    // On failure the socket closes, which the launcher reports.
    if let Ok(mut connection) = Connection::over_socket(socket, Inbox::LIMIT)
        && let Some(Start::Alone(assignment)) = connection.await_message()
    {
        serve(connection, *assignment);
    }
}

/// Runs a host's part of a job to its end.
pub(crate) fn serve(connection: Connection, assignment: Assignment) {
    let mut upstream = Upstream { connection, unacknowledged: 0, replies: Default::default() };
    let last_message = match Supervisor::new(assignment, &mut upstream).and_then(Supervisor::run) {
        Ok(Some(finished)) => finished,
        Ok(None) => return,
        Err(Refusal { status, reason }) => FromAgent::Refused { status, reason },
    };
    upstream.connection.say_last(&last_message);
}
