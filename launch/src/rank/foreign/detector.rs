//! The failure detector: it notices deaths and prints each message once, under a launcher that does
//! neither for us.
//!
//! Each rank holds a socket to its parent and children in a binary tree, with a thread asleep on
//! each. A socket that closes without a `Leave` is a death. Messages for the user travel up to the
//! root, which prints each once; the order to exit travels back down.

use std::collections::HashSet;
use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::fs::{FileType, fstat};
use rustix::io::ioctl_fionread;
use serde::{Deserialize, Serialize};

use super::kvs::Kvs;
use super::wireup::Neighbour;
use crate::error::{Attempt, Error};
use crate::linux;
use crate::rank::client::{lock, print_here};
use crate::wire::{Frame, Inbox};

/// The step of the waits below, which give someone better placed the chance to act first.
const TURN: Duration = Duration::from_millis(200);
/// How long a rank waits for the root to end the job. The root may be stopped, or cut off.
const ROOT_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
enum Message {
    /// The sender has left the job, and may now exit.
    Leave,
    Report {
        key: String,
        text: String,
    },
    Abort {
        status: u8,
        message: String,
    },
    Exit {
        status: u8,
    },
}

pub(super) struct Detector {
    rank: usize,
    neighbours: Vec<Neighbour>,
    store: Arc<dyn Kvs>,
    /// Held while sending, so that messages do not mix.
    sending: Mutex<()>,
    reported: Mutex<HashSet<String>>,
    /// Taken for good by the one thread that ends this process.
    ending: Mutex<()>,
    /// Relaxed: it guards no memory.
    has_left: AtomicBool,
}

impl Detector {
    pub(super) fn start(
        rank: usize,
        neighbours: Vec<Neighbour>,
        store: Arc<dyn Kvs>,
    ) -> Result<Arc<Self>, Error> {
        let (sending, reported, ending, has_left) = Default::default();
        let this = Arc::new(Self { rank, neighbours, store, sending, reported, ending, has_left });
        // The sockets stay open until the process ends, since that is what their closing means.
        std::mem::forget(Arc::clone(&this));
        for (index, neighbour) in this.neighbours.iter().enumerate() {
            linux::withhold_from_forks(neighbour.socket.as_fd());
            let this = Arc::clone(&this);
            linux::spawn_without_signals("ripstop-detector", move || {
                this.watch(&this.neighbours[index])
            })
            .to("start a thread that watches another rank")?;
        }
        Ok(this)
    }

    pub(super) fn leave(&self) {
        self.has_left.store(true, Ordering::Relaxed);
        for neighbour in &self.neighbours {
            self.send(neighbour, &Message::Leave);
        }
    }

    pub(super) fn report(&self, key: &str, text: &str) {
        let is_new = lock(&self.reported).insert(key.into());
        if is_new && !self.send_up(&Message::Report { key: key.into(), text: text.into() }) {
            print_here(text);
        }
    }

    pub(super) fn abort(&self, status: u8, message: &str) -> ! {
        // The launcher may kill this process at any moment from now on.
        linux::flush_output();
        if self.send_up(&Message::Abort { status, message: message.into() }) {
            sleep(ROOT_PATIENCE);
        }
        linux::exit_soon();
        let _ending = lock(&self.ending);
        print_here(message);
        // A launcher that sees the job end drops the output that it has not yet read.
        await_output_read();
        self.send_down(&Message::Exit { status });
        sleep(TURN / 4);
        if !self.has_left.load(Ordering::Relaxed) {
            self.store.abort(status);
        }
        linux::exit_now(status)
    }

    fn watch(&self, neighbour: &Neighbour) {
        let mut inbox = Inbox::new(Inbox::LIMIT);
        let mut has_left = false;
        let error = loop {
            match inbox.receive(&neighbour.socket) {
                Ok(Message::Leave) => has_left = true,
                Ok(Message::Report { key, text }) => self.report(&key, &text),
                Ok(Message::Abort { status, message }) => self.abort(status, &message),
                Ok(Message::Exit { status }) => self.exit(status),
                Err(error) => break error,
            }
        };
        // Sending must fail from now on, so that this rank speaks for itself.
        let _ = rustix::net::shutdown(&neighbour.socket, rustix::net::Shutdown::Both);
        if has_left || self.has_left.load(Ordering::Relaxed) {
            return;
        }
        // A launcher that is ending the job anyway goes first, then the parent, then each child.
        sleep(TURN * if neighbour.rank > self.rank { 1 } else { 3 - self.rank as u32 % 2 });
        let fate = match error.kind() {
            io::ErrorKind::TimedOut | io::ErrorKind::HostUnreachable => {
                "is lost, as its host has gone silent"
            }
            _ => "ended before calling MPI_Finalize",
        };
        self.abort(
            1,
            &format!(
                "ripstop: rank {} on {} {fate}; ending the job",
                neighbour.rank, neighbour.host
            ),
        );
    }

    fn exit(&self, status: u8) -> ! {
        linux::exit_soon();
        let _ending = lock(&self.ending);
        self.send_down(&Message::Exit { status });
        linux::flush_output();
        // The launcher should hear of the abort before it sees any rank exit.
        sleep(TURN);
        linux::exit_now(status)
    }

    /// Returns whether there is a parent to take it.
    fn send_up(&self, message: &Message) -> bool {
        self.neighbours
            .iter()
            .any(|neighbour| neighbour.rank < self.rank && self.send(neighbour, message))
    }

    fn send_down(&self, message: &Message) {
        for neighbour in self.neighbours.iter().filter(|neighbour| neighbour.rank > self.rank) {
            self.send(neighbour, message);
        }
    }

    fn send(&self, neighbour: &Neighbour, message: &Message) -> bool {
        let _sending = lock(&self.sending);
        Frame::of(message).send(&neighbour.socket).is_ok()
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
