//! The thread that writes the job's output, so that a slow reader holds up nothing but output.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::destinations::Destinations;
use super::lines::Writer;
use crate::linux;

/// How much may wait to be written before the agents are made to wait too.
const BACKLOG_BYTES: usize = 4 << 20;

pub(super) struct Printer {
    sender: Sender<(Writer, Vec<u8>)>,
    progress: Arc<Progress>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Progress {
    /// Relaxed throughout: it paces the writers and guards no memory.
    backlog: AtomicUsize,
    failure: OnceLock<Errno>,
}

impl Printer {
    pub(super) fn start(destinations: Destinations) -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel();
        let progress = Arc::new(Progress::default());
        let shared = Arc::clone(&progress);
        let thread = linux::spawn_without_signals("ripstop-output", move || {
            print_all(&receiver, destinations, &shared)
        })?;
        Ok(Self { sender, progress, thread })
    }

    /// Takes what `writer` wrote. Nothing at all means that it has closed its stream.
    pub(super) fn print(&self, writer: Writer, bytes: Vec<u8>) {
        self.progress.backlog.fetch_add(bytes.len(), Ordering::Relaxed);
        // The thread receives for as long as this sender exists.
        let _ = self.sender.send((writer, bytes));
    }

    /// Prints whole lines of the launcher's own on standard error.
    pub(super) fn say(&self, text: &str) {
        if !text.is_empty() {
            self.print(Writer::Launcher, format!("{}\n", text.trim_end_matches('\n')).into_bytes());
        }
    }

    pub(super) fn has_room(&self) -> bool {
        self.progress.backlog.load(Ordering::Relaxed) < BACKLOG_BYTES
    }

    /// Why output has been lost, if any has.
    pub(super) fn failure(&self) -> Option<Errno> {
        self.progress.failure.get().copied()
    }

    /// Waits until everything is written, and returns the [failure](Self::failure).
    pub(super) fn finish(self) -> Option<Errno> {
        drop(self.sender);
        self.thread.join().map_or(Some(Errno::IO), |()| self.progress.failure.get().copied())
    }
}

fn print_all(
    receiver: &Receiver<(Writer, Vec<u8>)>,
    mut destinations: Destinations,
    progress: &Progress,
) {
    loop {
        let deadline = destinations.deadline();
        let received = receiver.recv_timeout(
            deadline.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now())),
        );
        let is_over = received == Err(RecvTimeoutError::Disconnected);
        if let Ok((writer, bytes)) = received {
            destinations.push(writer, &bytes);
            progress.backlog.fetch_sub(bytes.len(), Ordering::Relaxed);
        }
        if let Err(error) = destinations.write(is_over) {
            progress.failure.get_or_init(|| error);
        }
        if is_over {
            return;
        }
    }
}
