//! A launcher's dealings with the [`Family`] of its job.

use std::env;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use super::{Launcher, Phase};
use crate::error::{Attempt, Error};
use crate::family::{Family, Link, VERSION};
use crate::linux;
use crate::request::{Launch, Load};
use crate::waits::Waits;
use crate::wire::{
    Asker, Birth, Census, Connection, Failure, FromFamily, Inbox, Request, ToAgent, ToFamily,
    ToRank,
};

/// Runs the job that another launcher, or a program that was started by hand, describes on this
/// process's standard input. This takes over the process, which must have no other thread.
pub fn serve_spawned_job() -> Result<(), Error> {
    let connect = || {
        // No agent or rank must hold the connection open.
        let socket = io::stdin().as_fd().try_clone_to_owned()?;
        rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
        Connection::over_socket(socket, Inbox::LIMIT)
    };
    let mut kin = Kin { connection: Some(connect().to("hear the parent")?), ..Kin::default() };
    let launch = kin.await_birth();
    let outcome = launch.and_then(|launch| super::run_with(&launch, &mut kin));
    if let Err(error) = &outcome {
        kin.fail(1, &format!("ripstop: {error}"));
    }
    if let Some(connection) = kin.connection {
        connection.say_last(&ToFamily::Ended { status: outcome.unwrap_or(1) });
    }
    Ok(())
}

/// The first job of a family pays for one only when a rank first asks for something.
#[derive(Default)]
pub(super) struct Kin {
    connection: Option<Connection>,
    /// Set in the first job.
    family: Option<Arc<Family>>,
    /// Set in a spawned one.
    pub(super) number: Option<usize>,
    pub(super) census: Census,
}

impl Kin {
    pub(super) fn watch<'a, T: Copy>(&'a self, waits: &mut Waits<'a, T>, token: T) {
        self.connection.iter().for_each(|connection| connection.watch(waits, token));
    }

    /// Passes on to the spawned jobs what the first job's agents are told.
    pub(super) fn order(&self, order: ToAgent) {
        if let Some(family) = &self.family {
            family.order(order);
        }
    }

    pub(super) fn hang_up(&self) {
        self.family.iter().for_each(|family| family.hang_up());
    }

    /// Leaves it to the first launcher to print why this spawned job has failed.
    pub(super) fn fail(&mut self, status: u8, message: &str) {
        self.send(&ToFamily::Failed(Failure { status, message: message.into() }));
    }

    fn send(&mut self, message: &ToFamily) {
        self.connection.iter_mut().for_each(|connection| connection.send(message));
    }

    fn await_birth(&mut self) -> Result<Launch, Error> {
        let connection = self.connection.as_mut().expect("a spawned job has one from the start");
        let birth = match connection.await_message::<String>() {
            Some(version) if version == VERSION => connection.await_message::<Birth>(),
            _ => None,
        };
        let birth = birth.ok_or_else(|| {
            Error::Request(format!("the parent's ripstop is not the launcher's, {VERSION}"))
        })?;
        self.number = Some(birth.number);
        birth.launch()
    }

    fn found_family(&mut self, launch: &Launch, load: Load) -> io::Result<()> {
        let (ours, theirs) = UnixStream::pair()?;
        let (connection, link) =
            (Connection::over_socket(ours.into(), Inbox::LIMIT)?, Link::new(theirs));
        let executable = env::current_exe().to("find this executable").map_err(|it| it.to_string());
        let told = Arc::clone(&link);
        let tell = move |census: &Census| told.send(&FromFamily::Census(census.clone()));
        let family = Family::new(launch, load, executable, tell);
        let served = Arc::clone(&family);
        linux::spawn_without_signals("ripstop-launch", move || served.serve(&link, |_| {}))?;
        (self.connection, self.family) = (Some(connection), Some(family));
        Ok(())
    }
}

impl Launcher<'_> {
    pub(super) fn ask_family(&mut self, asker: Asker, request: Request) {
        if request == Request::Arrived && self.launch.survive {
            self.state.begin_to_survive();
        }
        if self.kin.connection.is_none()
            && self.kin.number.is_none()
            && let Err(cause) = self.kin.found_family(self.launch, self.load.clone())
        {
            return self.state.fail(1, format!("ripstop: cannot prepare to spawn: {cause}"));
        }
        self.kin.send(&ToFamily::Request(asker, request));
    }

    pub(super) fn hear_family(&mut self) {
        let Some(connection) = &mut self.kin.connection else { return };
        let is_open = connection.exchange().is_ok();
        let messages = Vec::from_iter(std::iter::from_fn(|| connection.inbox.take().ok()?));
        for message in messages {
            match message {
                FromFamily::Answer(Asker { rank, id }, answer) => {
                    let order = ToAgent::TellRank(rank, ToRank::Answer { id, answer });
                    self.agents.tell(self.host_of[rank], &order);
                }
                FromFamily::Order(order) => {
                    if matches!(order, ToAgent::Stop { .. }) {
                        self.end_with_family();
                    }
                    self.agents.tell_all(&order);
                }
                FromFamily::Census(census) => {
                    let is_news = self.kin.census.failure.is_none();
                    if let Some(failure) = census.failure.clone().filter(|_| is_news) {
                        self.state.fail_with_offspring(failure.status, failure.message);
                    }
                    self.kin.census = census;
                }
            }
        }
        if !is_open {
            self.kin.connection = None;
            self.end_with_family();
            self.agents.hang_up();
        }
    }

    /// The first launcher has said why.
    fn end_with_family(&mut self) {
        self.state.interrupt(0, String::new());
        self.state.fix_failure();
        self.phase = Phase::Stopping;
    }
}
