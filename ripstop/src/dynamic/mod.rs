//! Dynamic processes: spawning jobs, and connecting to those that were started apart.
//!
//! Every way ends alike. One root has a [`Port`] and the other calls it, and over that
//! [`conversation`] the two groups are [introduced](introduce). What each call does is told where
//! [`raw`](crate::raw) offers it. An error of the kind `Job` means that the other side was not had.

mod conversation;
mod departures;
mod join;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use ripstop_launch::{Port, Program};

use crate::collective::Collectives;
use crate::communicator::Registry;
use crate::create::introduce;
use crate::progress::{Need, Worker};
use crate::settings::Settings;
use crate::threads::lock;
use crate::{Error, ErrorKind, Result};
use conversation::{Conversation, aside};
pub(crate) use join::join;

/// This process's ports, and its watch on the processes of other jobs.
pub(crate) struct Dynamic {
    registry: &'static Registry,
    ports: Mutex<Vec<Port>>,
    /// What `RIPSTOP_PORTS` says.
    opens_to_network: bool,
    connect_timeout: Option<Duration>,
}

impl Dynamic {
    pub(crate) fn new(registry: &'static Registry, settings: &Settings) -> Self {
        let &Settings { opens_to_network, connect_timeout, .. } = settings;
        Self { registry, ports: Mutex::default(), opens_to_network, connect_timeout }
    }

    pub(crate) fn open_port(&self) -> Result<String> {
        let process = &self.worker().process;
        let on_network =
            self.opens_to_network || process.spans_hosts || process.job.family_spans_hosts(&[])?;
        let port = Port::open(on_network)?;
        let name = port.name().to_owned();
        self.ports().push(port);
        Ok(name)
    }

    pub(crate) fn close_port(&self, name: &str) -> Result<()> {
        let closed = self.ports().extract_if(.., |port| port.name() == name).next();
        closed.map(drop).ok_or_else(not_open)
    }

    pub(crate) fn accept(
        &self,
        local: &Arc<Collectives>,
        root: usize,
        name: Result<String>,
    ) -> Result<Arc<Collectives>> {
        introduce(local, root, || {
            let (worker, name) = (self.worker(), name?);
            loop {
                let next = |_: &mut _| match self.ports().iter().find(|port| port.name() == name) {
                    Some(port) => port.next_caller().map(Ok),
                    None => Some(Err(not_open())),
                };
                let need = || Need::OtherJob("called MPI_Comm_accept, and had no caller yet");
                let (_, call) = worker.wait(need, next)??;
                // A caller may have stopped waiting, and is told of any other trouble itself.
                if let Ok(conversation) = Conversation::answer(worker, call) {
                    return Ok(conversation);
                }
            }
        })
    }

    pub(crate) fn connect(
        &self,
        local: &Arc<Collectives>,
        root: usize,
        port: Result<(String, Option<Duration>)>,
    ) -> Result<Arc<Collectives>> {
        introduce(local, root, || {
            let (worker, (name, timeout)) = (self.worker(), port?);
            Conversation::begin(
                worker,
                conversation::call(worker, name)?,
                timeout.or(self.connect_timeout),
            )
        })
    }

    pub(crate) fn spawn(
        &self,
        local: &Arc<Collectives>,
        root: usize,
        programs: Vec<Program>,
    ) -> Result<Arc<Collectives>> {
        introduce(local, root, || {
            let (worker, job) = (self.worker(), self.worker().process.job);
            let port = Port::open(job.family_spans_hosts(&programs)?)?;
            let (name, doing) =
                (port.name().to_owned(), "spawned processes that have yet to call MPI_Init");
            aside(worker, doing, move || job.spawn(programs, &name))??;
            let gone = || Error::new(ErrorKind::Job, "the new job has hung up");
            Conversation::answer(worker, port.next_caller().ok_or_else(gone)?.1)
        })
    }

    /// The other side of [`spawn`](Self::spawn), if this job has been spawned.
    pub(crate) fn meet_parent(&self, world: &Arc<Collectives>) -> Result<Option<Arc<Collectives>>> {
        let (worker, job) = (self.worker(), self.worker().process.job);
        let meet = |name| {
            introduce(world, 0, || {
                let call = conversation::call(worker, name)?;
                job.announce_arrival()?;
                Conversation::begin(worker, call, None)
            })
        };
        job.parent_port().map(meet).transpose()
    }

    /// Withdraws this process's names and ports, and takes leave of the strangers.
    pub(crate) fn finish(&self, flush: impl Fn() -> Result<()>) -> Result<()> {
        self.worker().process.job.unpublish_all()?;
        self.ports().clear();
        if self.worker().process.roster.has_strangers() {
            flush()?;
            self.worker().lock().fabric.part();
            flush()?;
        }
        Ok(())
    }

    fn worker(&self) -> &'static Worker {
        self.registry.worker
    }

    fn ports(&self) -> MutexGuard<'_, Vec<Port>> {
        lock(&self.ports)
    }
}

fn not_open() -> Error {
    Error::new(ErrorKind::Job, "this process has no such port open")
}
