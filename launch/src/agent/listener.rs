//! Where an agent accepts the connections of its host's ranks, and of nobody else.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixListener};

use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use crate::linux;
use crate::waits::Waits;
use crate::wire::{Connection, Contact, Handshakes, Key};

pub(super) struct Listener {
    pub(super) contact: Contact,
    named: UnixListener,
    /// Receives the connections that ranks push through the socket that they inherit.
    receiver: UnixDatagram,
    _inherited: UnixDatagram,
    handshakes: Handshakes,
}

impl Listener {
    pub(super) fn open(ranks: usize) -> io::Result<Self> {
        let name = format!("ripstop-agent-{}", hex::encode(linux::random_bytes::<12>()?));
        let named = linux::listen_on_name(&name)?;
        named.set_nonblocking(true)?;
        let (receiver, inherited) = UnixDatagram::pair()?;
        fcntl_setfd(&inherited, FdFlags::empty())?;
        let inode = rustix::fs::fstat(&inherited)?.st_ino;
        let contact =
            Contact { name, descriptor: inherited.as_raw_fd(), inode, key: Key::random()? };
        Ok(Self {
            handshakes: Handshakes::new(contact.key, ranks),
            contact,
            named,
            receiver,
            _inherited: inherited,
        })
    }

    pub(super) fn watch<'a, T: Copy>(&'a self, waits: &mut Waits<'a, T>, token: T) {
        waits.readable(self.named.as_fd(), token);
        waits.readable(self.receiver.as_fd(), token);
        self.handshakes.watch(waits, token);
    }

    /// The connections that have now shown the key, each with the rank that it claims.
    pub(super) fn accept(&mut self) -> io::Result<Vec<(usize, Connection)>> {
        for socket in [self.receive_passed(), self.accept_by_name()?].into_iter().flatten() {
            self.handshakes.begin(socket)?;
        }
        Ok(self.handshakes.take_completed())
    }

    fn accept_by_name(&self) -> io::Result<Option<OwnedFd>> {
        match self.named.accept() {
            Ok((stream, _)) => Ok(linux::is_same_user(&stream).then(|| stream.into())),
            Err(error)
                if matches!(
                    Errno::from_io_error(&error),
                    Some(Errno::AGAIN | Errno::CONNABORTED)
                ) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn receive_passed(&self) -> Option<OwnedFd> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        recvmsg(&self.receiver, &mut [IoSliceMut::new(&mut [0])], &mut control, flags).ok()?;
        match control.drain().next()? {
            RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
            _ => None,
        }
    }
}
