//! Datagrams between endpoints, over Unix sockets that leave no files.

use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use bytemuck::{Pod, Zeroable};

use crate::profile::MESSAGE_BYTES;

/// An endpoint's name. On efa it is padded with zeros.
pub type Name = [u8; 16];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Connect,
    Accept,
    Message,
    Read,
    /// The answer to the read `id`.
    Data,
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
    pub len: u64,
    /// The length of the longest chain of transfers that ends with this one.
    pub trips: u64,
}

impl Header {
    pub fn new(kind: Kind, id: u64) -> Self {
        Self { kind: kind as u64, id, ..Self::default() }
    }

    pub fn kind(&self) -> Kind {
        use Kind::*;
        [Connect, Accept, Message, Read, Data, Done, Refused][self.kind as usize]
    }
}

pub struct Inbox {
    pub name: Name,
    socket: UnixDatagram,
}

impl Inbox {
    pub fn open() -> Self {
        let mut name = Name::default();
        // SAFETY: the buffer comes with its length.
        assert_eq!(unsafe { libc::getrandom(name.as_mut_ptr().cast(), name.len(), 0) }, 16);
        Self::at(name)
    }

    pub fn at(name: Name) -> Self {
        let socket = UnixDatagram::bind_addr(&address(name)).expect("a new name is free");
        socket.set_nonblocking(true).expect("the socket is open");
        Self { name, socket }
    }

    pub fn next(&self) -> Option<(Header, Vec<u8>)> {
        let mut bytes = Vec::<u8>::with_capacity(size_of::<Header>() + MESSAGE_BYTES);
        // SAFETY: the buffer comes with its length, and the kernel fills in as much as it says.
        unsafe {
            let len =
                libc::recv(self.socket.as_raw_fd(), bytes.as_mut_ptr().cast(), bytes.capacity(), 0);
            bytes.set_len(len.try_into().ok()?);
        }
        let (header, payload) = bytes.split_at_checked(size_of::<Header>())?;
        Some((bytemuck::pod_read_unaligned(header), payload.to_vec()))
    }

    /// Waits for a datagram, or for the `timeout`. False once it is shut.
    pub fn wait(&self, timeout: Option<Duration>) -> bool {
        let events = libc::POLLIN | libc::POLLRDHUP;
        let mut socket = libc::pollfd { fd: self.socket.as_raw_fd(), events, revents: 0 };
        let timeout =
            timeout.map(|it| libc::timespec { tv_sec: 0, tv_nsec: it.subsec_nanos().into() });
        let timeout = timeout.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: one descriptor, and a timeout or none.
        unsafe { libc::ppoll(&mut socket, 1, timeout, std::ptr::null()) };
        socket.revents & libc::POLLRDHUP == 0
    }

    pub fn shut(&self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Read);
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        // Merely closing it would leave it alive in a forked child.
        self.shut();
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
