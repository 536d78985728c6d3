//! Datagrams between endpoints, over Unix sockets that leave no files.

use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use bytemuck::{Pod, Zeroable};

use crate::profile::MESSAGE_BYTES;

/// An endpoint's name. On efa it is padded with zeros.
pub type Name = [u8; 16];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Connect,
    Accept,
    Message,
    Write,
    SignalledWrite,
    /// The operation `id` was carried out.
    Done,
    Refused,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub from: Name,
    kind: u64,
    /// Zero if the sender wants no answer.
    pub id: u64,
    pub address: u64,
    pub key: u64,
    pub data: u64,
}

impl Header {
    pub fn new(kind: Kind, id: u64) -> Self {
        Self { kind: kind as u64, id, ..Self::default() }
    }

    pub fn kind(&self) -> Kind {
        use Kind::*;
        [Connect, Accept, Message, Write, SignalledWrite, Done, Refused][self.kind as usize]
    }
}

pub struct Inbox {
    pub name: Name,
    socket: UnixDatagram,
    buffer: Vec<u8>,
}

impl Inbox {
    pub fn open() -> Self {
        let mut name = Name::default();
        // SAFETY: the buffer comes with its length.
        assert_eq!(unsafe { libc::getrandom(name.as_mut_ptr().cast(), name.len(), 0) }, 16);
        let socket = UnixDatagram::bind_addr(&address(name)).expect("a new name is free");
        socket.set_nonblocking(true).expect("the socket is open");
        Self { name, socket, buffer: vec![0; size_of::<Header>() + MESSAGE_BYTES] }
    }

    pub fn next(&mut self) -> Option<(Header, Vec<u8>)> {
        let len = self.socket.recv(&mut self.buffer).ok()?;
        let (header, payload) = self.buffer[..len].split_at_checked(size_of::<Header>())?;
        Some((bytemuck::pod_read_unaligned(header), payload.to_vec()))
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        // Merely closing it would leave it alive in a forked child.
        let _ = self.socket.shutdown(std::net::Shutdown::Read);
    }
}

/// The way to one peer. Each has its own socket, so that a full one holds up no other.
pub struct Connection(Option<UnixDatagram>);

impl Connection {
    pub fn to(name: Name) -> Self {
        let socket = UnixDatagram::unbound().expect("there is a descriptor to spare");
        socket.set_nonblocking(true).expect("the socket is open");
        Self(socket.connect_addr(&address(name)).ok().map(|()| socket))
    }

    pub fn is_dead(&self) -> bool {
        self.0.is_none()
    }

    /// Whether the datagram left.
    pub fn send(&mut self, header: &Header, payload: &[u8]) -> bool {
        let Some(socket) = &self.0 else { return false };
        let datagram = [bytemuck::bytes_of(header), payload].concat();
        let sent = socket.send(&datagram);
        if sent.as_ref().is_err_and(|error| error.kind() != ErrorKind::WouldBlock) {
            self.0 = None;
        }
        sent.is_ok()
    }
}

fn address(name: Name) -> SocketAddr {
    SocketAddr::from_abstract_name([&b"libfabric-double-"[..], &name].concat())
        .expect("it is short")
}
