//! The receiving end of a connection from a late peer.

use std::io;
use std::os::unix::net::UnixStream;

use rustix::buffer::spare_capacity;
use rustix::io::{Errno, read};
use rustix::net::{RecvFlags, SendFlags, recv, send};

use super::{Ending, PACKET_BYTES, word};
use crate::shm::LoneReader;
use crate::sink::Sink;
use crate::wire::Frame;

/// The room for what has been read from a socket: some packets.
const BUFFER_BYTES: usize = 4 * PACKET_BYTES;

pub(super) struct Inlet {
    pub(super) socket: UnixStream,
    way: Way,
    /// What has come down the socket and is not yet a whole packet.
    bytes: Vec<u8>,
}

enum Way {
    /// Until the first byte has come.
    Unknown,
    Memory(LoneReader),
    Stream,
}

impl Inlet {
    pub(super) fn open(socket: UnixStream) -> Self {
        let inlet = Self { socket, way: Way::Unknown, bytes: Vec::new() };
        inlet.say(word::WELCOME);
        inlet
    }

    pub(super) fn say(&self, word: u8) {
        // There is room for the two bytes that are ever sent, unless the peer is gone.
        let _ = send(&self.socket, &[word], SendFlags::NOSIGNAL);
    }

    pub(super) fn is_stream(&self) -> bool {
        matches!(self.way, Way::Stream)
    }

    /// Gives `sink` some of what has come through memory, and says whether there was anything.
    pub(super) fn poll_memory(&mut self, peer: usize, sink: &mut impl Sink) -> bool {
        let Way::Memory(channel) = &mut self.way else { return false };
        channel.poll(peer, sink)
    }

    /// Gives `sink` what has come down the socket, and tells if the connection is over.
    pub(super) fn hear(&mut self, peer: usize, sink: &mut impl Sink) -> io::Result<Option<Ending>> {
        if let Way::Unknown = self.way {
            return self.learn_way();
        }
        let ending = match read(&self.socket, spare_capacity(&mut self.bytes)) {
            Err(Errno::AGAIN | Errno::INTR) => None,
            Ok(0) | Err(_) => Some(Ending::Abrupt),
            Ok(_) => self.deliver(peer, sink),
        };
        while ending.is_some() && self.poll_memory(peer, sink) {}
        Ok(ending)
    }

    fn learn_way(&mut self) -> io::Result<Option<Ending>> {
        let mut first = [0];
        (self.way, self.bytes) = match (recv(&self.socket, &mut first, RecvFlags::PEEK), first) {
            (Err(Errno::AGAIN | Errno::INTR), _) => return Ok(None),
            (Ok((0, _)) | Err(_), _) => return Ok(Some(Ending::Unused)),
            (_, [word::STREAM]) => {
                read(&self.socket, &mut first)?;
                (Way::Stream, Vec::with_capacity(BUFFER_BYTES))
            }
            _ => {
                (Way::Memory(LoneReader::take(&self.socket)?), Vec::with_capacity(word::END.len()))
            }
        };
        Ok(None)
    }

    fn deliver(&mut self, peer: usize, sink: &mut impl Sink) -> Option<Ending> {
        let mut rest = &self.bytes[..];
        while let Some((&head, after)) = rest.split_first_chunk() {
            let len = u32::from_ne_bytes(head) as usize;
            if head == word::END {
                return Some(Ending::Orderly);
            } else if len > Frame::BYTES + PACKET_BYTES || !self.is_stream() {
                sink.malformed(peer, "it is longer than its connection allows");
                return Some(Ending::Abrupt);
            }
            let Some((packet, after)) = after.split_at_checked(len) else { break };
            match Frame::split(packet) {
                Ok((frame, payload)) => _ = sink.packet(peer, frame, payload),
                Err(what) => sink.malformed(peer, what),
            }
            rest = after;
        }
        self.bytes.drain(..self.bytes.len() - rest.len());
        None
    }
}
