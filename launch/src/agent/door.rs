//! Where a host's ranks call on their agent, and strangers are turned away.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixListener};

use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use crate::linux;
use crate::waits::Waits;
use crate::wire::{Channel, Contact, Key, Lobby};

pub(super) struct Door {
    pub(super) contact: Contact,
    listener: UnixListener,
    /// Receives the connections that ranks push through the socket that they inherit.
    tray: UnixDatagram,
    _slot: UnixDatagram,
    lobby: Lobby,
}

impl Door {
    pub(super) fn open(ranks: usize) -> io::Result<Self> {
        let name = format!("ripstop-agent-{}", hex::encode(linux::random_bytes::<12>()?));
        let listener = linux::listen_on_name(&name)?;
        listener.set_nonblocking(true)?;
        let (tray, slot) = UnixDatagram::pair()?;
        fcntl_setfd(&slot, FdFlags::empty())?;
        let slot_inode = rustix::fs::fstat(&slot)?.st_ino;
        let contact = Contact { name, slot: slot.as_raw_fd(), slot_inode, key: Key::random()? };
        Ok(Self { lobby: Lobby::new(contact.key, ranks), contact, listener, tray, _slot: slot })
    }

    pub(super) fn watch<'a, T: Copy>(&'a self, waits: &mut Waits<'a, T>, token: T) {
        waits.readable(self.listener.as_fd(), token);
        waits.readable(self.tray.as_fd(), token);
        self.lobby.watch(waits, token);
    }

    /// The callers that have now shown the key, each with the rank that it claims.
    pub(super) fn answer(&mut self) -> io::Result<Vec<(usize, Channel)>> {
        for socket in [self.take_from_tray(), self.accept()?].into_iter().flatten() {
            self.lobby.enter(socket)?;
        }
        Ok(self.lobby.admit())
    }

    fn accept(&self) -> io::Result<Option<OwnedFd>> {
        match self.listener.accept() {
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

    fn take_from_tray(&self) -> Option<OwnedFd> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        recvmsg(&self.tray, &mut [IoSliceMut::new(&mut [0])], &mut control, flags).ok()?;
        match control.drain().next()? {
            RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
            _ => None,
        }
    }
}
