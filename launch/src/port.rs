//! Where the processes of different jobs find each other.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::error::{Attempt, Error};
use crate::server::{Server, Wake};
use crate::waits::{Waits, lock};
use crate::wire::{Acceptor, Address, Frame, Inbox};

/// How many callers may be part-way through showing the secret.
const CALLERS_AT_ONCE: usize = 1024;

/// A listener that admits those who know its name, whatever the program is doing meanwhile.
/// Dropping it hangs up on the callers that have not been taken.
pub struct Port {
    name: String,
    callers: Arc<Mutex<VecDeque<(u64, Call)>>>,
    _server: Server,
}

impl Port {
    /// The longest name, which leaves room for a terminator in every MPI ABI.
    pub const NAME_BYTES: usize = 255;

    /// Listens for callers on this host, and for those on others only if `on_network`.
    pub fn open(on_network: bool) -> Result<Self, Error> {
        let (mut acceptor, address) =
            Acceptor::open(CALLERS_AT_ONCE, on_network).to("open a port")?;
        let callers = Arc::new(Mutex::new(VecDeque::new()));
        let admitted = Arc::clone(&callers);
        let server = Server::start(move |stop| {
            loop {
                let mut waits = Waits::new();
                acceptor.watch(&mut waits, Wake::Work);
                if stop.comes_during(waits) {
                    return;
                }
                // Held throughout, so that no caller can act on its admission before it is listed.
                let mut admitted = lock(&admitted);
                for (number, socket) in acceptor.accept().unwrap_or_default() {
                    let call = Call { socket, inbox: Inbox::new(Inbox::LIMIT) };
                    admitted.push_back((number as u64, call));
                }
            }
        });
        let (name, _server) = (address.to_name(Self::NAME_BYTES), server.to("open a port")?);
        Ok(Self { name, callers, _server })
    }

    /// Its addresses and its secret, as one word.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The caller that has waited longest, and the number that it gave.
    pub fn next_caller(&self) -> Option<(u64, Call)> {
        lock(&self.callers).pop_front()
    }

    /// Calls the port of this `name`, and gives it `number`. It may take some seconds to fail.
    pub fn call(name: &str, number: u64) -> Result<Call, Error> {
        // The name is never quoted, since it may be a good one with a slip in it.
        let address = Address::from_name(name).ok_or_else(|| {
            Error::Request("that is not the name of a port; pass what MPI_Open_port gave".into())
        })?;
        let (socket, inbox) = address.connect(number as usize).ok_or_else(|| {
            let reach = match address.on_network.is_empty() {
                true => "it is on another host and was opened without RIPSTOP_PORTS=network",
                false => "a firewall is in the way",
            };
            Error::Request(format!(
                "the port does not answer: it has been closed, or its name is wrong, or {reach}"
            ))
        })?;
        Ok(Call { socket, inbox })
    }
}

/// Either end of a connection that was made through a [`Port`].
pub struct Call {
    socket: OwnedFd,
    inbox: Inbox,
}

impl Call {
    /// Sends a message. A long one waits for the other end to read it.
    pub fn send(&self, message: &[u8]) -> io::Result<()> {
        Frame::of(&message).send(&self.socket)
    }

    /// The next message, if all of it has come. It fails once the other end has hung up.
    pub fn try_receive(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            let message = self.inbox.take()?;
            if message.is_some() || !self.is_readable() {
                return Ok(message);
            }
            self.inbox.fill(&self.socket)?;
        }
    }

    /// The socket itself, for another protocol.
    pub fn into_socket(self) -> OwnedFd {
        self.socket
    }

    fn is_readable(&self) -> bool {
        let mut waits = Waits::new();
        waits.readable(self.socket.as_fd(), ());
        waits.until(Some(Instant::now()));
        waits.wait().is_ok_and(|ready| !ready.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next_message(call: &mut Call) -> io::Result<Vec<u8>> {
        std::iter::repeat_with(|| call.try_receive()).find_map(Result::transpose).unwrap()
    }

    #[test]
    fn a_caller_is_admitted_only_with_every_digit_of_the_name() {
        let port = Port::open(false).unwrap();
        for (place, digit) in port.name().char_indices().filter(|it| it.1.is_ascii_hexdigit()) {
            let mut wrong = port.name().to_owned();
            wrong.replace_range(place..=place, if digit == '0' { "1" } else { "0" });
            assert!(Port::call(&wrong, 1).is_err(), "digit {place}");
            assert!(port.next_caller().is_none(), "digit {place}");
        }
        let caller = Port::call(port.name(), u64::MAX).unwrap();
        let (number, mut call) = port.next_caller().unwrap();
        caller.send(b"hello").unwrap();
        assert_eq!((number, next_message(&mut call).unwrap()), (u64::MAX, b"hello".into()));
    }

    #[test]
    fn closing_hangs_up_on_those_who_wait_and_refuses_the_rest() {
        let port = Port::open(false).unwrap();
        let name = port.name().to_owned();
        let mut waiting = Port::call(&name, 0).unwrap();
        drop(port);
        assert!(next_message(&mut waiting).is_err());
        assert!(Port::call(&name, 0).err().unwrap().to_string().contains("does not answer"));
    }
}
