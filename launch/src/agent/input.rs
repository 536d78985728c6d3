//! The standard input of ranks that cannot read the launcher's own.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;

use rustix::event::PollFlags;
use rustix::io::{Errno, ioctl_fionbio};

use crate::waits::Waits;
use crate::wire::FromAgent;

/// Holds one piece of input at a time: the launcher sends the next when this one has been taken.
#[derive(Default)]
pub(super) struct Input {
    /// Each rank's pipe, and how much of the piece is in it.
    pipes: Vec<(PipeWriter, usize)>,
    piece: Vec<u8>,
}

impl Input {
    /// Returns the end that one more rank reads.
    pub(super) fn open(&mut self) -> io::Result<PipeReader> {
        let (reader, writer) = io::pipe()?;
        ioctl_fionbio(&writer, true)?;
        self.pipes.push((writer, 0));
        Ok(reader)
    }

    /// An empty piece is the end of the input.
    pub(super) fn offer(&mut self, piece: Vec<u8>) {
        if piece.is_empty() {
            self.pipes.clear();
        }
        self.pipes.iter_mut().for_each(|(_, written)| *written = 0);
        self.piece = piece;
    }

    pub(super) fn watch<'a, T: Copy>(&'a self, waits: &mut Waits<'a, T>, token: T) {
        for (pipe, _) in self.pipes.iter().filter(|(_, written)| *written < self.piece.len()) {
            waits.add(pipe.as_fd(), PollFlags::OUT, token);
        }
    }

    /// Writes what fits. If that was the last of the piece, it returns what to tell the launcher.
    pub(super) fn write(&mut self) -> Option<FromAgent> {
        self.pipes.retain_mut(|(pipe, written)| {
            match rustix::io::write(pipe, &self.piece[*written..]) {
                Ok(len) => *written += len,
                Err(Errno::AGAIN | Errno::INTR) => {}
                // The rank wants no more.
                Err(_) => return false,
            }
            true
        });
        let is_taken = self.pipes.iter().all(|(_, written)| *written == self.piece.len());
        is_taken.then_some(FromAgent::InputTaken { wants_more: !self.pipes.is_empty() })
    }
}
