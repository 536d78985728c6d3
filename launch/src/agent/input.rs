//! The standard input of a rank 0 that is not on the launcher's host.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;

use rustix::event::PollFlags;
use rustix::io::{Errno, ioctl_fionbio};

use crate::waits::Waits;

/// Holds one piece of input at a time: the launcher sends the next when this one has been taken.
#[derive(Default)]
pub(super) struct Input {
    pipe: Option<PipeWriter>,
    piece: Vec<u8>,
}

impl Input {
    /// Returns the end that the rank reads.
    pub(super) fn open(&mut self) -> io::Result<PipeReader> {
        let (reader, writer) = io::pipe()?;
        ioctl_fionbio(&writer, true)?;
        self.pipe = Some(writer);
        Ok(reader)
    }

    /// An empty piece is the end of the input.
    pub(super) fn offer(&mut self, piece: Vec<u8>) {
        if piece.is_empty() {
            self.pipe = None;
        }
        self.piece = piece;
    }

    pub(super) fn watch<'a, T>(&'a self, waits: &mut Waits<'a, T>, token: T) {
        if let Some(pipe) = self.pipe.as_ref().filter(|_| !self.piece.is_empty()) {
            waits.add(pipe.as_fd(), PollFlags::OUT, token);
        }
    }

    /// Writes what fits, and returns whether that was the last of the piece.
    pub(super) fn write(&mut self) -> bool {
        let Some(pipe) = &self.pipe else { return false };
        match rustix::io::write(pipe, &self.piece) {
            Ok(len) => drop(self.piece.drain(..len)),
            Err(Errno::AGAIN | Errno::INTR) => {}
            // The rank wants no more, so no more is asked for.
            Err(_) => self.pipe = None,
        }
        self.piece.is_empty()
    }
}
