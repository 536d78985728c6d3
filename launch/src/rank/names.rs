//! The names of ports that one user's jobs on one host share.
//!
//! A name is an abstract socket of its publisher, so it needs no daemon and is gone with that
//! process. Each end makes sure that the other runs as the same user.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::time::Duration;

use crate::error::{Attempt, Error};
use crate::linux;
use crate::server::{Server, Wake};
use crate::waits::Waits;
use crate::wire::{Frame, Inbox};

/// How long a publisher may take to answer. One that is stopped never does.
const ANSWER_TIME: Duration = Duration::from_secs(20);

/// A name, for as long as this lives.
pub(super) struct HostName {
    _server: Server,
}

impl HostName {
    /// `None` if another process has that name.
    pub(super) fn publish(service: &str, port: &str) -> Result<Option<Self>, Error> {
        let listener = match linux::listen_on_name(&socket_name(service)) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => return Ok(None),
            result => result.to("publish a name")?,
        };
        listener.set_nonblocking(true).to("publish a name")?;
        let entry = Frame::of(&(service, port));
        let server = Server::start(move |stop| {
            loop {
                let mut waits = Waits::new();
                waits.readable(listener.as_fd(), Wake::Work);
                if stop.comes_during(waits) {
                    return;
                }
                if let Ok((caller, _)) = listener.accept()
                    && linux::is_same_user(&caller)
                {
                    // A caller that has gone no longer needs it.
                    let _ = entry.send(&caller);
                }
            }
        });
        Ok(Some(Self { _server: server.to("publish a name")? }))
    }
}

pub(super) fn look_up(service: &str) -> Option<String> {
    let publisher = linux::connect_to_name(&socket_name(service)).ok()?;
    publisher.set_read_timeout(Some(ANSWER_TIME)).ok()?;
    let (name, port): (String, String) = Inbox::new(Inbox::LIMIT).receive(&publisher).ok()?;
    (name == service).then_some(port)
}

/// A service's name may be longer than a socket's.
fn socket_name(service: &str) -> String {
    let mut hasher = DefaultHasher::new();
    service.hash(&mut hasher);
    format!("ripstop-name-{}-{:016x}", rustix::process::geteuid().as_raw(), hasher.finish())
}
