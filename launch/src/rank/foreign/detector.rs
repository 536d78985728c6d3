//! The failure detector: it notices deaths and prints each message once, under a launcher that does
//! neither for us.
//!
//! Each rank holds a socket to its parent and children in a tree, with a thread asleep on
//! each. A socket that closes without a `Leave` is a death. Messages for the user travel up to the
//! root, which prints each once; the order to exit travels back down. The same threads pass
//! parcels, polls and replies on, and hand over what belongs to an exchange.
//!
//! In a job that survives, each neighbour of a dead rank tells its own piece of the tree instead.

use std::collections::HashSet;
use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::fs::{FileType, fstat};
use rustix::io::ioctl_fionread;

use super::kvs::Kvs;
use super::polls::Polls;
use super::tree::{Message, Neighbour, Parts, Tree};
use crate::error::{Attempt, Error};
use crate::linux;
use crate::rank::client::{lock, print_here};
use crate::rank::events::Events;
use crate::wire::{Event, Frame, Inbox, Parcel};

/// The step of the waits below, which give someone better placed the chance to act first.
const TURN: Duration = Duration::from_millis(200);
/// How long a rank waits for the root to end the job. The root may be stopped, or cut off.
const ROOT_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Detector {
    tree: Arc<Tree>,
    /// The launcher's, if there is one.
    store: Option<Arc<dyn Kvs>>,
    events: Arc<Events>,
    /// The keys of the parcels that have passed.
    relayed: Mutex<HashSet<u64>>,
    pub(super) polls: Arc<Polls>,
    reported: Mutex<HashSet<String>>,
    /// Taken for good by the one thread that ends this process.
    ending: Mutex<()>,
    /// Relaxed: it guards no memory.
    has_left: AtomicBool,
}

impl Detector {
    /// Also returns where each neighbour's parts of exchanges arrive.
    pub(super) fn start(
        tree: &Arc<Tree>,
        inboxes: Vec<Inbox>,
        store: Option<&Arc<dyn Kvs>>,
        events: &Arc<Events>,
    ) -> Result<(Arc<Self>, Vec<Receiver<Parts>>), Error> {
        let (tree, store, events) = (Arc::clone(tree), store.cloned(), Arc::clone(events));
        let (relayed, reported, ending, has_left) = Default::default();
        let polls = Polls::new(&tree, &events);
        let this =
            Arc::new(Self { tree, store, events, relayed, polls, reported, ending, has_left });
        // The sockets stay open until the process ends, since that is what their closing means.
        std::mem::forget(Arc::clone(&this));
        let mut arrivals = Vec::new();
        for (index, inbox) in inboxes.into_iter().enumerate() {
            linux::withhold_from_forks(this.tree.neighbours[index].socket.as_fd());
            let (this, (parts, arrived)) = (Arc::clone(&this), mpsc::channel());
            linux::spawn_without_signals("ripstop-detector", move || {
                this.watch(&this.tree.neighbours[index], inbox, parts)
            })
            .to("start a thread that watches another rank")?;
            arrivals.push(arrived);
        }
        Ok((this, arrivals))
    }

    pub(super) fn leave(&self) {
        self.has_left.store(true, Ordering::Relaxed);
        for neighbour in &self.tree.neighbours {
            neighbour.send(&Frame::of(&Message::Leave));
        }
    }

    pub(super) fn relay(&self, parcel: Parcel, came_from: Option<usize>) {
        if parcel.is_first(&mut lock(&self.relayed)) {
            self.pass_on(parcel, came_from, Message::Parcel);
        }
    }

    pub(super) fn poll(&self, poll: Parcel, came_from: Option<&Neighbour>) {
        self.polls.expect(&poll, came_from);
        self.pass_on(poll, came_from.map(|neighbour| neighbour.rank), Message::Poll);
    }

    fn pass_on(&self, parcel: Parcel, came_from: Option<usize>, kind: fn(Parcel) -> Message) {
        let mine = parcel.to.contains(self.tree.rank).then(|| parcel.bytes.clone());
        let from = parcel.from;
        // This goes first, since the rank may act on the parcel by leaving.
        self.tree.forward(parcel, came_from, kind);
        mine.into_iter().for_each(|bytes| self.events.push(Event::Relayed { from, bytes }));
    }

    pub(super) fn report(&self, key: &str, text: &str) {
        let is_new = lock(&self.reported).insert(key.into());
        if is_new && !self.tree.send_up(&Message::Report { key: key.into(), text: text.into() }) {
            print_here(text);
        }
    }

    pub(super) fn abort(&self, status: u8, message: &str) -> ! {
        // The launcher may kill this process at any moment from now on.
        linux::flush_output();
        if self.tree.send_up(&Message::Abort { status, message: message.into() }) {
            sleep(ROOT_PATIENCE);
        }
        linux::exit_soon();
        let _ending = lock(&self.ending);
        print_here(message);
        // A launcher that sees the job end drops the output that it has not yet read.
        await_output_read();
        self.tree.send_down(&Message::Exit { status });
        sleep(TURN / 4);
        if let Some(store) = self.store.as_ref().filter(|_| !self.has_left.load(Ordering::Relaxed))
        {
            store.abort(status);
        }
        linux::exit_now(status)
    }

    fn watch(&self, neighbour: &Neighbour, mut inbox: Inbox, parts: Sender<Parts>) {
        // It is there until the neighbour leaves.
        let mut parts = Some(parts);
        let error = loop {
            match inbox.receive(&neighbour.socket) {
                Ok(Message::Leave) => parts = None,
                Ok(Message::Parts(theirs)) => drop(parts.as_ref().map(|to| to.send(theirs))),
                Ok(Message::Parcel(parcel)) => self.relay(parcel, Some(neighbour.rank)),
                Ok(Message::Poll(poll)) => self.poll(poll, Some(neighbour)),
                Ok(Message::Replies(replies)) => self.polls.add(replies),
                Ok(Message::Report { key, text }) => self.report(&key, &text),
                Ok(Message::Abort { status, message }) => self.abort(status, &message),
                Ok(Message::Exit { status }) => self.exit(status),
                Ok(Message::Failed { rank, cause }) => self.spread_death(rank, cause, neighbour),
                Err(error) => break error,
            }
        };
        // Sending must fail from now on, so that this rank speaks for itself.
        let _ = rustix::net::shutdown(&neighbour.socket, rustix::net::Shutdown::Both);
        if parts.is_none() || self.has_left.load(Ordering::Relaxed) {
            return;
        }
        let fate = match error.kind() {
            io::ErrorKind::TimedOut | io::ErrorKind::HostUnreachable => {
                "is lost, as its host has gone silent"
            }
            _ if self.tree.survives => "has died",
            _ => "ended before calling MPI_Finalize",
        };
        if self.tree.survives {
            let cause = format!("on {} {fate}", neighbour.host);
            return self.spread_death(neighbour.rank, cause, neighbour);
        }
        // A launcher that is ending the job anyway goes first, then the parent, then each child.
        let me = self.tree.rank;
        sleep(TURN * if neighbour.rank > me { 1 } else { 3 - me as u32 % 2 });
        self.abort(
            1,
            &format!(
                "ripstop: rank {} on {} {fate}; ending the job",
                neighbour.rank, neighbour.host
            ),
        );
    }

    fn spread_death(&self, rank: usize, cause: String, came_from: &Neighbour) {
        // The others hear first, since this rank may act on the news by ending.
        let frame = Frame::of(&Message::Failed { rank, cause: cause.clone() });
        let others = self.tree.neighbours.iter().filter(|it| it.rank != came_from.rank);
        others.for_each(|neighbour| _ = neighbour.send(&frame));
        self.events.push(Event::Failed { rank, cause });
    }

    fn exit(&self, status: u8) -> ! {
        linux::exit_soon();
        let _ending = lock(&self.ending);
        self.tree.send_down(&Message::Exit { status });
        linux::flush_output();
        // The launcher should hear of the abort before it sees any rank exit.
        sleep(TURN);
        linux::exit_now(status)
    }
}

/// Gives the launcher time to empty the pipe that is this process's standard error.
fn await_output_read() {
    let stderr = io::stderr();
    let is_pipe = fstat(&stderr).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_fifo());
    let deadline = Instant::now() + ROOT_PATIENCE / 2;
    while is_pipe
        && ioctl_fionread(&stderr).is_ok_and(|unread| unread > 0)
        && Instant::now() < deadline
    {
        sleep(Duration::from_millis(1));
    }
}
