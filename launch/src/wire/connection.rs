//! A two-way stream of messages that never blocks, so that no peer can stall an event loop.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::io::{Errno, ioctl_fionbio};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::frame::{Frame, Inbox};
use crate::waits::Waits;

/// How long a peer gets to read the last message and hang up.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) struct Connection {
    pub(crate) inbox: Inbox,
    reader: OwnedFd,
    /// Set if the two directions are separate pipes.
    writer: Option<OwnedFd>,
    outbox: VecDeque<Frame>,
    /// How much of the first frame in the outbox has been written.
    written: usize,
}

impl Connection {
    pub(crate) fn over_socket(socket: OwnedFd, limit: usize) -> io::Result<Self> {
        ioctl_fionbio(&socket, true)?;
        Ok(Self {
            inbox: Inbox::new(limit),
            reader: socket,
            writer: None,
            outbox: VecDeque::new(),
            written: 0,
        })
    }

    pub(crate) fn over_pipes(reader: OwnedFd, writer: OwnedFd) -> io::Result<Self> {
        ioctl_fionbio(&writer, true)?;
        Ok(Self { writer: Some(writer), ..Self::over_socket(reader, Inbox::LIMIT)? })
    }

    /// Gives up a socket on which nothing is left to read or write.
    pub(crate) fn into_blocking_socket(self) -> io::Result<OwnedFd> {
        ioctl_fionbio(&self.reader, false)?;
        Ok(self.reader)
    }

    pub(crate) fn send(&mut self, message: &impl Serialize) {
        self.queue(Frame::of(message));
    }

    pub(crate) fn queue(&mut self, frame: Frame) {
        self.outbox.push_back(frame);
        self.flush();
    }

    /// Writes what it can and reads once. Returns whether anything came; a closed peer is an error.
    pub(crate) fn exchange(&mut self) -> io::Result<bool> {
        self.flush();
        self.inbox.fill(&self.reader)
    }

    /// Blocks until a message has come. Returns `None` if the peer is gone.
    pub(crate) fn await_message<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            match self.inbox.take().ok()? {
                Some(message) => return Some(message),
                None => self.await_exchange(None)?,
            }
        }
    }

    /// Blocks until the peer has hung up on hearing `message`. To close first could make TCP drop
    /// what the peer has yet to read.
    pub(crate) fn say_last(mut self, message: &impl Serialize) {
        self.send(message);
        let mut deadline = None;
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            if self.is_flushed() {
                deadline.get_or_insert_with(|| Instant::now() + LINGER);
            }
            if self.await_exchange(deadline).is_none() {
                return;
            }
        }
    }

    /// Ends a socket's connection, whoever else may have inherited it.
    pub(crate) fn hang_up(&self) {
        // It fails only if the connection has ended already.
        let _ = rustix::net::shutdown(&self.reader, rustix::net::Shutdown::Both);
    }

    pub(crate) fn is_flushed(&self) -> bool {
        self.outbox.is_empty()
    }

    /// Makes `waits` yield `token` when [`Self::exchange`] has something to do.
    pub(crate) fn watch<'a, T: Copy>(&'a self, waits: &mut Waits<'a, T>, token: T) {
        let writing = if self.is_flushed() { PollFlags::empty() } else { PollFlags::OUT };
        match &self.writer {
            Some(writer) if !writing.is_empty() => {
                waits.readable(self.reader.as_fd(), token);
                waits.add(writer.as_fd(), writing, token);
            }
            _ => waits.add(self.reader.as_fd(), PollFlags::IN | writing, token),
        }
    }

    pub(crate) fn reader(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }

    fn await_exchange(&mut self, deadline: Option<Instant>) -> Option<()> {
        let mut waits = Waits::new();
        self.watch(&mut waits, ());
        waits.until(deadline);
        waits.wait().ok()?;
        self.exchange().ok().map(drop)
    }

    fn writer(&self) -> BorrowedFd<'_> {
        self.writer.as_ref().unwrap_or(&self.reader).as_fd()
    }

    fn flush(&mut self) {
        while let Some(frame) = self.outbox.front() {
            match rustix::io::write(self.writer(), &frame.bytes()[self.written..]) {
                Ok(len) if self.written + len < frame.bytes().len() => self.written += len,
                Err(Errno::AGAIN | Errno::INTR) => return,
                // A peer that is gone is noticed by reading, after its last message.
                Ok(_) | Err(_) => {
                    self.outbox.pop_front();
                    self.written = 0;
                }
            }
        }
    }
}
