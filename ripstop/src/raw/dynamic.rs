//! Spawning jobs, and connecting to others.
//!
//! In each collective here only the root's arguments count. Where those are an `Err`, all ranks
//! fail with its words. Such an error, and any failure to start or reach the other side, is of the
//! kind [`Job`](ErrorKind::Job). The root must be a rank of the communicator, which is of one group.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use ripstop_launch::Program;

use crate::engine::{Communicator, Engine};
use crate::{Error, ErrorKind, Result, create, dynamic};

impl Engine {
    /// The intercommunicator with the group that has spawned this job, if one has. All ranks call
    /// it, once.
    pub fn meet_parent(&'static self) -> Result<Option<Communicator>> {
        Ok(self.dynamic.meet_parent(&self.world().inner)?.map(|it| self.handle(it)))
    }

    /// Opens a port, and gives its name. Only those who have that can connect.
    pub fn open_port(&self) -> Result<String> {
        self.dynamic.open_port()
    }

    /// Closes a port of this process, and fails the calls that wait at it.
    pub fn close_port(&self, name: &str) -> Result<()> {
        self.dynamic.close_port(name)
    }

    /// An intercommunicator with the process that makes the same call at the other end of `socket`.
    pub fn join(&'static self, socket: BorrowedFd<'_>) -> Result<Communicator> {
        Ok(self.handle(dynamic::join(&self.alone().inner, socket)?))
    }
}

impl Communicator {
    /// Starts a job of `programs`, and gives an intercommunicator with its ranks.
    pub fn spawn(&self, root: usize, programs: Vec<Program>) -> Result<Self> {
        let engine = self.engine();
        Ok(engine.handle(engine.dynamic.spawn(&self.inner, root, programs)?))
    }

    /// Waits for a group to [call](Self::call_port) the root's port, and gives an
    /// intercommunicator with it.
    pub fn accept(&self, root: usize, port: Result<String, String>) -> Result<Self> {
        let engine = self.engine();
        Ok(engine.handle(engine.dynamic.accept(&self.inner, root, port.map_err(refusal))?))
    }

    /// The other side of [`accept`](Self::accept), which waits no longer than any time given.
    pub fn call_port(
        &self,
        root: usize,
        port: Result<(String, Option<Duration>), String>,
    ) -> Result<Self> {
        let engine = self.engine();
        Ok(engine.handle(engine.dynamic.connect(&self.inner, root, port.map_err(refusal))?))
    }

    /// Gives every rank the root's `counts`.
    pub fn announce(&self, root: usize, counts: Result<Vec<usize>, String>) -> Result<Vec<usize>> {
        create::announce(&self.inner, root, || counts.map_err(refusal))
    }
}

fn refusal(text: String) -> Error {
    Error::new(ErrorKind::Job, text)
}
