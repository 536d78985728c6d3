//! A rank under ripstop's own launcher.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, slice};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Signal, getpid, kill_process};

use super::client::{Client, Identity, Joined, idle_period, lock, parse_variable, print_here};
use super::events::Events;
use crate::error::{Attempt, Error};
use crate::linux;
use crate::wire::{
    Answer, Contact, Frame, FromRank, Hello, HelloReply, Inbox, Parcel, Replies, Request, ToRank,
    variable,
};

pub(super) const NAME: &str = "ripstop";

/// Joins through this host's agent. A program that a rank has run gets `None`: it inherited the
/// rank's environment, but is not the rank.
pub(super) fn join(events: &Arc<Events>) -> Result<Option<Joined>, Error> {
    let contact: Contact =
        env::var(variable::CONTACT).map_err(trouble)?.parse().map_err(trouble)?;
    let rank = parse_variable(variable::RANK).map_err(trouble)?;
    let socket = Arc::new(connect_to_agent(&contact, rank)?);
    let mut inbox = Inbox::new(Inbox::LIMIT);
    let HelloReply::Accepted { size, app_number, survives } =
        inbox.receive(&socket).map_err(trouble)?
    else {
        return Ok(None);
    };

    let (replier, replies) = mpsc::channel();
    let askers = Arc::<Mutex<Askers>>::default();
    let (listened, events, answered) =
        (Arc::clone(&socket), Arc::clone(events), Arc::clone(&askers));
    linux::spawn_without_signals("ripstop-launch", move || {
        listen(&listened, inbox, &events, &replier, &answered)
    })
    .to("start a thread that listens to the launcher")?;
    linux::withhold_from_forks(socket.as_fd());
    let host_timeout = parse_variable(variable::HOST_TIMEOUT).ok().map(Duration::from_millis);
    // An older launcher does not set it.
    let is_recent = env::var_os(variable::PARENT).is_some();
    let native = Native {
        socket: Mutex::new(socket),
        replies: Mutex::new(replies),
        askers,
        host_timeout,
        is_recent,
    };
    Ok(Some((Identity { rank, size, app_number, survives }, Box::new(native))))
}

fn connect_to_agent(contact: &Contact, rank: usize) -> Result<UnixStream, Error> {
    let hello = Frame::of(&Hello { key: contact.key, rank });
    let Some(inherited) =
        linux::inherited_socket(contact.descriptor, |inode| inode == contact.inode)
    else {
        let socket = linux::connect_to_name(&contact.name);
        return socket.and_then(|socket| hello.send(&socket).map(|()| socket)).to(format!(
            "reach the launcher that {} names (if that job is over, unset the variable)",
            variable::CONTACT
        ));
    };
    let hand_over = || -> io::Result<UnixStream> {
        let (mine, theirs) = UnixStream::pair()?;
        // Sent first, so that the agent never holds it among the silent connections that it may
        // drop.
        hello.send(&mine)?;
        let theirs = theirs.as_fd();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(slice::from_ref(&theirs)));
        rustix::io::retry_on_intr(|| {
            sendmsg(&inherited, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)
        })?;
        Ok(mine)
    };
    hand_over().to("connect to the launcher")
}

/// Sleeps on the socket for the life of the process, so that news arrives while the rank computes.
fn listen(
    socket: &UnixStream,
    mut inbox: Inbox,
    events: &Events,
    replier: &Sender<ToRank>,
    askers: &Mutex<Askers>,
) {
    while let Ok(message) = inbox.receive(socket) {
        match message {
            ToRank::Event(event) => events.push(event),
            ToRank::Replies(replies) => replies.into_events().for_each(|it| events.push(it)),
            ToRank::Answer { id, answer } => {
                lock(askers).waiting.remove(&id).map(|asker| asker.send(answer));
            }
            reply => drop(replier.send(reply)),
        }
    }
    // The agent is gone, and with it the job. Nobody else is left to end this process.
    let _ = kill_process(getpid(), Signal::KILL);
}

struct Native {
    socket: Mutex<Arc<UnixStream>>,
    replies: Mutex<Receiver<ToRank>>,
    askers: Arc<Mutex<Askers>>,
    host_timeout: Option<Duration>,
    /// Whether the launcher knows of requests and polls.
    is_recent: bool,
}

/// The threads that wait for an answer, by the numbers of their requests.
#[derive(Default)]
struct Askers {
    requests: u64,
    waiting: HashMap<u64, Sender<Answer>>,
}

impl Native {
    fn send(&self, message: &FromRank) -> Result<(), Error> {
        Frame::of(message).send(&*lock(&self.socket)).map_err(trouble)
    }
}

impl Client for Native {
    fn name(&self) -> &'static str {
        NAME
    }

    fn allgather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        self.send(&FromRank::Allgather(mine.to_vec()))?;
        match lock(&self.replies).recv().map_err(trouble)? {
            ToRank::Gathered(all) => Ok(all),
            ToRank::Missing(rank) => Err(Error::RankGone(rank)),
            _ => Err(trouble("it gave the wrong answer to an allgather")),
        }
    }

    fn barrier(&self, idle: &mut dyn FnMut()) -> Result<(), Error> {
        self.send(&FromRank::Barrier)?;
        let replies = lock(&self.replies);
        let start = Instant::now();
        loop {
            idle();
            match replies.recv_timeout(idle_period(start)) {
                Ok(ToRank::Released) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => {}
                _ => return Err(trouble("it gave the wrong answer to a barrier")),
            }
        }
    }

    fn allow_absences(&self) {
        // The allgather meets any failure too.
        let _ = self.send(&FromRank::AllowAbsences);
    }

    fn leave(&self) {
        // This fails only in a forked copy of the rank, which has nothing to leave.
        let _ = self.send(&FromRank::Leave);
    }

    fn abort(&self, status: u8, message: &str) {
        if self.send(&FromRank::Abort { status, message: message.into() }).is_err() {
            print_here(message);
        }
    }

    fn report(&self, key: &str, text: &str) {
        if self.send(&FromRank::Report { key: key.into(), text: text.into() }).is_err() {
            print_here(text);
        }
    }

    fn host_timeout(&self) -> Option<Duration> {
        self.host_timeout
    }

    /// A launcher that is too old to relay gives no host timeout either.
    fn can_relay(&self) -> bool {
        self.host_timeout.is_some()
    }

    fn ask(&self, request: Request) -> Option<Answer> {
        if !self.is_recent {
            return None;
        }
        let ((asker, answer), mut askers) = (mpsc::channel(), lock(&self.askers));
        askers.requests += 1;
        let id = askers.requests;
        askers.waiting.insert(id, asker);
        drop(askers);
        let sent = self.send(&FromRank::Request { id, request });
        Some(
            sent.and_then(|()| answer.recv().map_err(trouble))
                .unwrap_or_else(|it| Err(it.to_string())),
        )
    }

    fn relay(&self, parcel: Parcel) {
        // Without its agent this process is about to be ended.
        let _ = self.send(&FromRank::Relay(parcel));
    }

    fn poll(&self, poll: Parcel) {
        if self.is_recent { _ = self.send(&FromRank::Poll(poll)) } else { self.relay(poll) }
    }

    fn reply(&self, replies: Replies) {
        if self.is_recent {
            _ = self.send(&FromRank::Reply(replies));
        } else {
            let to = replies.to;
            for (bytes, from) in replies.unpack() {
                self.relay(Parcel::new(from, [to], bytes));
            }
        }
    }
}

fn trouble(problem: impl Display) -> Error {
    Error::Launcher { launcher: NAME, problem: problem.to_string() }
}
