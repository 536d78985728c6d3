//! The sending end of a connection to a late peer.

use std::os::unix::net::UnixStream;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SendFlags, send, sockopt};

use super::{Ending, word};
use crate::copy::{Extent, Stores};
use crate::shm::LoneWriter;
use crate::wire::Frame;

pub(super) struct Outlet {
    pub(super) socket: UnixStream,
    /// Without it, each packet goes down the socket after its length.
    channel: Option<LoneWriter>,
    /// What the socket has yet to take, from `written` on. It is at most one packet.
    unsent: Vec<u8>,
    written: usize,
    is_welcome: bool,
}

impl Outlet {
    pub(super) fn open(socket: UnixStream, shares_memory: bool) -> Self {
        let is_near = shares_memory && sockopt::socket_domain(&socket) == Ok(AddressFamily::UNIX);
        // The socket still serves where memory cannot be had.
        let channel = is_near.then(|| LoneWriter::offer(&socket).ok()).flatten();
        let unsent = if channel.is_some() { Vec::new() } else { vec![word::STREAM] };
        Self { socket, channel, unsent, written: 0, is_welcome: false }
    }

    pub(super) fn try_send(
        &mut self,
        frame: Frame,
        extent: Extent,
        fill: impl FnOnce(&mut [u8], Stores),
    ) -> bool {
        if let Some(channel) = &mut self.channel {
            return channel.try_send(frame, extent, fill);
        }
        self.flush();
        if !self.is_flushed() {
            return false;
        }
        let len = Frame::BYTES + extent.len;
        self.unsent.resize(size_of::<u32>() + len, 0);
        let (head, packet) = self.unsent.split_at_mut(size_of::<u32>());
        head.copy_from_slice(&(len as u32).to_ne_bytes());
        fill(frame.prefix(packet), Stores::Cached);
        self.written = 0;
        self.flush();
        true
    }

    /// Follows the last packet.
    pub(super) fn end(&mut self) {
        self.unsent.extend(word::END);
        self.flush();
    }

    /// Writes what the socket takes, and says whether that was anything.
    pub(super) fn flush(&mut self) -> bool {
        if self.is_flushed() {
            return false;
        }
        match send(&self.socket, &self.unsent[self.written..], SendFlags::NOSIGNAL) {
            Ok(len) => self.written += len,
            // A peer that is gone is noticed by reading.
            Err(_) => return false,
        }
        true
    }

    pub(super) fn is_flushed(&self) -> bool {
        self.written == self.unsent.len()
    }

    /// Reads what the other end has said, and tells if the connection is over.
    pub(super) fn hear(&mut self) -> Option<Ending> {
        let mut byte = [0];
        match (rustix::io::read(&self.socket, &mut byte), byte) {
            (Err(Errno::AGAIN | Errno::INTR), _) => None,
            (Ok(1), [word::WELCOME]) => {
                self.is_welcome = true;
                None
            }
            (Ok(1), [word::GOODBYE]) => Some(Ending::Orderly),
            _ if self.is_welcome => Some(Ending::Abrupt),
            _ => Some(Ending::Unused),
        }
    }
}
