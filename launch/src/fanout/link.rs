//! A connection to one agent, which may relay for others.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::{env, io, mem};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};

use super::login::log_in;
use crate::agent::serve_parent;
use crate::error::{Attempt, Error};
use crate::linux;
use crate::waits::{Heartbeat, Waits};
use crate::wire::{
    Announcement, Connection, Frame, FromAgent, FromRelay, Inbox, News, Policy, Site, Start, Way,
};
use crate::wording::list_ranks;

type Sink = Vec<(usize, News)>;

pub(super) struct Link {
    /// The index of the host at its other end, and how messages name that.
    host: usize,
    name: String,
    /// The hosts behind it that have not finished, each with its ranks in ascending order.
    ranks: BTreeMap<usize, Vec<usize>>,
    is_relay: bool,
    connection: Connection,
    child: Child,
    /// What is to be sent once the agent has answered. Until then, a login script might read it.
    before_answer: Option<Vec<Frame>>,
    /// Whether a message has come. Before its first, a relay is busy reaching its branch.
    has_spoken: bool,
    silent_beats: u32,
}

/// The process on this host that the link leads to.
enum Child {
    Agent(Pid),
    Shell { pid: Pid, stderr: Option<OwnedFd> },
    None,
}

impl Link {
    /// Starts the agent of the first site in `branch`. One that listens has been called already,
    /// and `socket` is what came of that.
    pub(super) fn open(
        branch: &[Site],
        socket: Option<OwnedFd>,
        policy: &Policy,
    ) -> Result<Self, Error> {
        let Site { index, host, way, assignment } = &branch[0];
        let ranks_of = |site: &Site| site.assignment.ranks.iter().map(|it| it.0).collect();
        let ranks: BTreeMap<_, Vec<_>> = branch.iter().map(|it| (it.index, ranks_of(it))).collect();
        let name = format!("host {host} ({})", list_ranks(&ranks[index]));
        let pair = || UnixStream::pair().to(format!("make a connection for {host}"));
        let (socket, child) = match way {
            Way::Fork => {
                let (ours, theirs) = pair()?;
                let pid = linux::fork(theirs.into(), serve_parent).to("start this host's agent")?;
                (ours.into(), Child::Agent(pid))
            }
            Way::LogIn(remote_shell) => {
                let (ours, theirs) = pair()?;
                let (pid, stderr) = log_in(host, remote_shell, theirs.into())?;
                (ours.into(), Child::Shell { pid, stderr: Some(stderr) })
            }
            Way::Connect(address) => {
                let unreached = || {
                    let tried = &address.on_network;
                    Error::Request(format!("cannot reach {name} at any of {tried:?}"))
                };
                (socket.ok_or_else(unreached)?, Child::None)
            }
        };
        let mut link = Self {
            host: *index,
            name,
            ranks,
            is_relay: branch.len() > 1,
            connection: Connection::over_socket(socket, Inbox::LIMIT).to("set up a connection")?,
            before_answer: matches!(child, Child::Shell { .. }).then(Vec::new),
            child,
            has_spoken: false,
            silent_beats: 0,
        };
        link.send(Frame::of(&match link.is_relay {
            true => Start::Relay(branch.to_vec(), policy.clone()),
            false => Start::Alone(Box::new(assignment.clone())),
        }));
        Ok(link)
    }

    pub(super) fn is_local(&self) -> bool {
        matches!(self.child, Child::Agent(_))
    }

    pub(super) fn is_relay(&self) -> bool {
        self.is_relay
    }

    /// The ranks behind it whose hosts have not finished.
    pub(super) fn ranks(&self) -> impl Iterator<Item = usize> {
        self.ranks.values().flatten().copied()
    }

    pub(super) fn has_answered(&self) -> bool {
        self.before_answer.is_none()
    }

    pub(super) fn send(&mut self, frame: Frame) {
        match &mut self.before_answer {
            Some(held) => held.push(frame),
            None => self.connection.queue(frame),
        }
    }

    pub(super) fn watch<'a, T: Copy>(&'a self, waits: &mut Waits<'a, T>, token: T) {
        self.connection.watch(waits, token);
        if let Child::Shell { stderr: Some(pipe), .. } = &self.child {
            waits.readable(pipe.as_fd(), token);
        }
    }

    /// Adds the news that has now arrived, and breaks if there will be no more.
    pub(super) fn receive(&mut self, news: &mut Sink) -> ControlFlow<()> {
        let mut said = Vec::new();
        let received = self.try_receive(&mut said);
        while let Some(bytes) = self.read_shell_stderr() {
            news.push((self.host, News::ShellError(bytes)));
        }
        news.append(&mut said);
        received.unwrap_or_else(|error| {
            let name = &self.name;
            let why = match (self.has_answered(), error.kind()) {
                (_, io::ErrorKind::Other) => format!("cannot understand {name}: {error}"),
                (true, _) => format!("lost the connection to {name}"),
                (false, _) => format!(
                    "cannot start {name}: check that you can log in there without a password, and \
                     that {} is there too, with hwloc (on Debian, the package libhwloc15)",
                    env::current_exe().unwrap_or_default().display()
                ),
            };
            self.give_up(&why, news)
        })
    }

    /// Counts a beat without word from a remote host, and breaks if it has been too many.
    pub(super) fn miss_beat(&mut self, heartbeat: &Heartbeat, news: &mut Sink) -> ControlFlow<()> {
        self.silent_beats += 1;
        let (limit, failing) = match (self.has_answered(), self.is_relay && !self.has_spoken) {
            (true, false) => (Heartbeat::TIMEOUT_BEATS, "has been silent for"),
            (true, true) => (Heartbeat::PATIENT_BEATS, "has been silent for"),
            (false, _) => (Heartbeat::PATIENT_BEATS, "has not answered the login within"),
        };
        if self.is_local() || self.silent_beats <= limit {
            return Continue(());
        }
        let seconds = heartbeat.duration_of(limit).as_secs_f32();
        self.give_up(&format!("{} {failing} {seconds} s (see --host-timeout)", self.name), news)
    }

    fn try_receive(&mut self, news: &mut Sink) -> io::Result<ControlFlow<()>> {
        if self.connection.exchange()? && self.has_answered() {
            self.silent_beats = 0;
        }
        while !self.has_answered() {
            let Some(line) = self.connection.inbox.take_line()? else { return Ok(Continue(())) };
            if Announcement::read(&line)?.is_some() {
                self.silent_beats = 0;
                let held = self.before_answer.take().into_iter().flatten();
                held.for_each(|frame| self.connection.queue(frame));
            }
        }
        while let Some(message) = self.next_message()? {
            self.has_spoken = true;
            match message {
                FromRelay::Beat => {}
                FromRelay::News(host, item) => {
                    self.check(host, &item)?;
                    if item.is_last() {
                        self.ranks.remove(&host);
                    }
                    news.push((host, item));
                }
                FromRelay::Finished => return Ok(Break(())),
            }
        }
        Ok(Continue(()))
    }

    /// An agent that is alone is heard as if it relayed for itself.
    fn next_message(&mut self) -> io::Result<Option<FromRelay>> {
        let inbox = &mut self.connection.inbox;
        match (self.is_relay, self.ranks.is_empty()) {
            (true, _) => inbox.take(),
            (false, true) => Ok(Some(FromRelay::Finished)),
            (false, false) => {
                Ok(inbox.take()?.map(|it| FromRelay::News(self.host, News::Said(it))))
            }
        }
    }

    fn check(&self, host: usize, news: &News) -> io::Result<()> {
        let is_its_own = self.ranks.get(&host).is_some_and(|ranks| match news {
            News::Said(said) => said.rank().is_none_or(|rank| ranks.binary_search(&rank).is_ok()),
            _ => true,
        });
        // A relay's shell may still write when the relay's own ranks have finished, and replies
        // belong to no one host.
        match is_its_own || matches!(news, News::ShellError(_) | News::Said(FromAgent::Replies(_)))
        {
            true => Ok(()),
            false => Err(io::Error::other("it speaks of another host's rank")),
        }
    }

    fn give_up(&mut self, why: &str, news: &mut Sink) -> ControlFlow<()> {
        // An agent on this host may have left processes behind by dying.
        if let Child::Agent(agent) = self.child {
            // Each may have just ended.
            linux::descendants_of(agent)
                .into_iter()
                .for_each(|it| _ = kill_process(it, Signal::KILL));
        }
        let fate = |has_answered| match has_answered {
            true => News::Lost(why.into()),
            false => News::Unreached { why: why.into(), by_relay: false },
        };
        let hosts = mem::take(&mut self.ranks).into_keys();
        news.extend(hosts.map(|host| (host, fate(self.has_answered()))));
        Break(())
    }

    /// What the remote shell has written to its standard error since the last call.
    fn read_shell_stderr(&mut self) -> Option<Vec<u8>> {
        let Child::Shell { stderr, .. } = &mut self.child else { return None };
        let mut bytes = Vec::with_capacity(1 << 12);
        match rustix::io::read(stderr.as_ref()?, rustix::buffer::spare_capacity(&mut bytes)) {
            Ok(1..) => return Some(bytes),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => *stderr = None,
        }
        None
    }
}

impl Drop for Link {
    /// An agent that loses its connection ends its ranks and exits. A remote shell might hang on
    /// instead.
    fn drop(&mut self) {
        self.connection.hang_up();
        if let Child::Shell { pid, .. } = self.child {
            let _ = kill_process_group(pid, Signal::KILL);
        }
        if let Child::Agent(pid) | Child::Shell { pid, .. } = self.child {
            let _ = rustix::io::retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty()));
        }
    }
}
