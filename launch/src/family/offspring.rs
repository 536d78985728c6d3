//! Starting the launcher of a spawned job, and following it to its end.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use super::{Family, Link, State};
use crate::error::{Attempt, Error};
use crate::linux;
use crate::request::{Load, Program, map_ranks};
use crate::wire::{Answer, Birth, Failure, Frame, Reply, Request, ToFamily};

/// The first argument with which a launcher runs its own executable to spawn a job. The executable
/// answers it by calling [`serve_spawned_job`](crate::serve_spawned_job).
pub const SPAWN_FLAG: &str = "--ripstop-spawned";

/// A program that was started by hand may find the launcher of another installation.
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

struct Offspring {
    number: usize,
    launcher: Child,
    link: Arc<Link>,
    load: Load,
}

/// Starts a job, and waits until it has called `port` or is over.
pub(super) fn spawn(family: &Arc<Family>, programs: Vec<Program>, port: String) -> Answer {
    let (parent, answer) = mpsc::channel();
    let family = Arc::clone(family);
    let live = move || match family.update(|state| Offspring::start(&family, state, programs, port))
    {
        Ok(offspring) => offspring.follow(&family, parent),
        Err(error) => _ = parent.send(Err(error.to_string())),
    };
    let thread = linux::spawn_without_signals("ripstop-launch", live).to("start a thread");
    thread.map_err(|error| error.to_string())?;
    answer.recv().unwrap_or_else(|_| Err("the launcher has lost track of the job".into()))
}

impl Offspring {
    fn start(
        family: &Family,
        state: &mut State,
        programs: Vec<Program>,
        port: String,
    ) -> Result<Self, Error> {
        if state.is_ending {
            return Err(Error::Request("the job is being ended".into()));
        }
        let executable = family.executable.clone().map_err(Error::Request)?;
        let (number, heritage) = (state.births + 1, family.heritage.clone());
        let birth = Birth { number, programs, port, heritage, load: state.load.clone() };
        let load = Load::of(&map_ranks(&birth.clone().launch()?)?);

        let run = || -> io::Result<_> {
            let (ours, theirs) = UnixStream::pair()?;
            // In a group of its own it hears of Ctrl-C once, from its family.
            let mut command = Command::new(&executable);
            command.arg(SPAWN_FLAG).stdin(OwnedFd::from(theirs)).process_group(0);
            Ok((command.spawn()?, Link::new(ours)))
        };
        let (launcher, link) = run().to(format!("run {}", executable.display()))?;
        link.send_frame(&Frame::of(&VERSION));
        link.send_frame(&Frame::of(&birth));
        state.births = number;
        state.load.add(&load);
        state.launchers.insert(number, Arc::clone(&link));
        Ok(Self { number, launcher, link, load })
    }

    /// Until the job has arrived, its failure is only its parent's error.
    fn follow(mut self, family: &Arc<Family>, parent: Sender<Answer>) {
        let (mut parent, mut problem, mut status) = (Some(parent), None, None);
        family.serve(&self.link, |message| match message {
            ToFamily::Request(_, Request::Arrived) if problem.is_none() => {
                parent.take().map(|parent| parent.send(Ok(Reply::Done)));
            }
            ToFamily::Request(..) => {}
            ToFamily::Failed(Failure { message, .. }) if parent.is_some() => {
                let message = message.trim_start_matches("ripstop: ");
                problem = Some(message.trim_end_matches("; ending the job").to_owned());
            }
            ToFamily::Failed(failure) => {
                family.update(|state| _ = state.census.failure.get_or_insert(failure.clone()));
            }
            ToFamily::Ended { status: last } => status = Some(*last),
        });
        // A program that waits for any child of its own may have taken this one.
        let _ = self.launcher.wait();

        let lost = || format!("the launcher of spawned job {} has died", self.number);
        family.update(|State { launchers, load, census, is_ending, .. }| {
            launchers.remove(&self.number);
            load.remove(&self.load);
            match status {
                _ if parent.is_some() || *is_ending => {}
                Some(status) if census.status == 0 => census.status = status,
                Some(_) => {}
                None => {
                    let message = format!("ripstop: {}; ending the job", lost());
                    census.failure.get_or_insert(Failure { status: 1, message });
                }
            }
        });
        let unexplained = || match status {
            Some(_) => "the new processes ended without calling MPI_Init".into(),
            None => lost(),
        };
        parent.map(|parent| parent.send(Err(problem.unwrap_or_else(unexplained))));
    }
}
