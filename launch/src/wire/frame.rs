//! Messages as bytes: a 32-bit length, then that many bytes of postcard.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{SendFlags, send};
use serde::Serialize;
use serde::de::DeserializeOwned;

const HEADER_BYTES: usize = size_of::<u32>();

/// An encoded message, which is cheap to queue for many receivers.
#[derive(Clone)]
pub(crate) struct Frame(Arc<Vec<u8>>);

impl Frame {
    pub(crate) fn of(message: &impl Serialize) -> Self {
        let mut bytes =
            postcard::to_extend(message, vec![0; HEADER_BYTES]).expect("messages are plain data");
        // A length that does not fit becomes one that every receiver refuses.
        let len = u32::try_from(bytes.len() - HEADER_BYTES).unwrap_or(u32::MAX);
        bytes[..HEADER_BYTES].copy_from_slice(&len.to_le_bytes());
        Self(Arc::new(bytes))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Sends it over a blocking socket, without raising SIGPIPE in the user's program.
    pub(crate) fn send(&self, socket: impl AsFd) -> io::Result<()> {
        let mut rest = self.bytes();
        while !rest.is_empty() {
            rest = &rest[retry_on_intr(|| send(&socket, rest, SendFlags::NOSIGNAL))?..];
        }
        Ok(())
    }
}

/// Bytes that have arrived and are not yet cut into messages. It grows with what arrives, never
/// with what a length promises.
pub(crate) struct Inbox {
    bytes: Vec<u8>,
    consumed: usize,
    limit: usize,
}

impl Inbox {
    /// The longest message from a peer that has not yet shown the key.
    pub(crate) const HANDSHAKE_LIMIT: usize = 128;
    /// The longest message of all: the result of an allgather.
    pub(crate) const LIMIT: usize = 1 << 30;

    pub(crate) fn new(limit: usize) -> Self {
        Self { bytes: Vec::new(), consumed: 0, limit }
    }

    /// Lifts the limit for a peer that has shown the key.
    pub(crate) fn trust(&mut self) {
        self.limit = Self::LIMIT;
    }

    /// Reads once, and returns whether anything came. The end of the stream is an error.
    pub(crate) fn fill(&mut self, source: impl AsFd) -> io::Result<bool> {
        self.bytes.drain(..std::mem::take(&mut self.consumed));
        self.bytes.reserve(self.limit.min(1 << 14) + HEADER_BYTES);
        match retry_on_intr(|| {
            rustix::io::read(&source, rustix::buffer::spare_capacity(&mut self.bytes))
        }) {
            Ok(0) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
            Ok(_) => Ok(true),
            Err(Errno::AGAIN) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// The next message, if all of it has arrived.
    pub(crate) fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some((header, rest)) = self.bytes[self.consumed..].split_first_chunk() else {
            return Ok(None);
        };
        let len = u32::from_le_bytes(*header) as usize;
        self.check_length(len)?;
        let Some(body) = rest.get(..len) else { return Ok(None) };
        self.consumed += HEADER_BYTES + len;
        match postcard::take_from_bytes(body) {
            Ok((message, [])) => Ok(Some(message)),
            _ => Err(io::Error::other("a message is malformed")),
        }
    }

    /// The next line of plain text, if all of it has arrived.
    pub(crate) fn take_line(&mut self) -> io::Result<Option<String>> {
        let rest = &self.bytes[self.consumed..];
        let Some(end) = rest.iter().position(|&byte| byte == b'\n') else {
            return self.check_length(rest.len()).map(|()| None);
        };
        self.consumed += end + 1;
        Ok(Some(String::from_utf8_lossy(&rest[..end]).into_owned()))
    }

    fn check_length(&self, len: usize) -> io::Result<()> {
        if len > self.limit {
            let limit = self.limit;
            return Err(io::Error::other(format!("a message is over the limit of {limit} bytes")));
        }
        Ok(())
    }

    /// Waits on a blocking socket for the next message.
    pub(crate) fn receive<T: DeserializeOwned>(&mut self, source: impl AsFd) -> io::Result<T> {
        loop {
            if let Some(message) = self.take()? {
                return Ok(message);
            }
            if !self.fill(&source)? {
                return Err(io::ErrorKind::TimedOut.into());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;
    use crate::wire::messages::{FromAgent, FromRank, Hello, ToAgent, ToRank};

    fn holding(bytes: &[u8], limit: usize) -> Inbox {
        Inbox { bytes: bytes.to_vec(), consumed: 0, limit }
    }

    /// Whatever is accepted must be no larger than what was sent.
    fn check_decoding<T: DeserializeOwned + Serialize>(frame: &[u8]) {
        match holding(frame, Inbox::LIMIT).take::<T>() {
            Ok(message) => assert!(Frame::of(&message.unwrap()).bytes().len() <= frame.len()),
            Err(error) => assert!(error.to_string().contains("malformed")),
        }
    }

    #[test]
    fn a_long_message_is_refused_from_its_header_alone() {
        let header = (Inbox::HANDSHAKE_LIMIT as u32 + 1).to_le_bytes();
        assert!(holding(&header, Inbox::HANDSHAKE_LIMIT).take::<Hello>().is_err());
        assert!(holding(&u32::MAX.to_le_bytes(), Inbox::LIMIT).take::<Hello>().is_err());
    }

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 2000, ..seeded() })]

        #[test]
        fn messages_survive_being_cut_anywhere(
            payloads in vec(vec(any::<u8>(), 0..200), 0..5),
            cut in 1..50usize,
        ) {
            let sent: Vec<_> = payloads.into_iter().map(FromRank::Allgather).collect();
            let frames: Vec<_> = sent.iter().map(Frame::of).collect();
            let stream: Vec<u8> = frames.iter().flat_map(Frame::bytes).copied().collect();
            let (reader, writer) = rustix::pipe::pipe().unwrap();
            let mut inbox = Inbox::new(Inbox::LIMIT);
            let mut received: Vec<FromRank> = Vec::new();
            for piece in stream.chunks(cut) {
                rustix::io::write(&writer, piece).unwrap();
                inbox.fill(&reader).unwrap();
                received.extend(std::iter::from_fn(|| inbox.take().unwrap()));
            }
            prop_assert_eq!(received, sent);
        }

        #[test]
        fn any_body_is_decoded_or_refused(
            body in vec(prop_oneof![0..9u8, Just(255), any::<u8>()], 0..40),
        ) {
            let frame = [&(body.len() as u32).to_le_bytes()[..], &body].concat();
            check_decoding::<Hello>(&frame);
            check_decoding::<FromRank>(&frame);
            check_decoding::<ToRank>(&frame);
            check_decoding::<FromAgent>(&frame);
            check_decoding::<ToAgent>(&frame);
        }
    }
}
