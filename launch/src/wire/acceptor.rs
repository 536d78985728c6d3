//! A listener that admits only those who know its key, and the address by which it is reached.
//!
//! The address holds the keys, so it must travel by a way that the job trusts.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::io::ioctl_fionbio;
use rustix::net::{SocketFlags, accept_with, sockopt};
use serde::{Deserialize, Serialize};

use super::frame::{Frame, Inbox};
use super::handshakes::Handshakes;
use super::key::Key;
use super::messages::Hello;
use crate::linux;
use crate::waits::Waits;

const SOCKET_START: &str = "ripstop-";
/// How long each IP address is tried, and how long the answer may then take.
const CONNECT_TIME: Duration = Duration::from_secs(2);
const ANSWER_TIME: Duration = Duration::from_secs(20);

pub(crate) struct Acceptor {
    listeners: Vec<OwnedFd>,
    proof: Key,
    handshakes: Handshakes,
}

/// How to reach an [`Acceptor`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Address {
    /// For callers on its own host.
    name: String,
    /// For others, IPv4 first.
    pub(crate) on_network: Vec<SocketAddr>,
    /// What the acceptor says first, so that a caller gives the key to nobody else.
    proof: Key,
    key: Key,
}

impl Acceptor {
    /// Listens for about `expected` callers, on the network only if one `may_be_remote`.
    pub(crate) fn open(expected: usize, may_be_remote: bool) -> io::Result<(Self, Address)> {
        let name = format!("{SOCKET_START}{}", hex::encode(linux::random_bytes::<12>()?));
        let mut listeners = vec![OwnedFd::from(linux::listen_on_name(&name)?)];
        let on_network = if may_be_remote { listen_on_network(&mut listeners)? } else { vec![] };
        listeners.iter().try_for_each(|listener| ioctl_fionbio(listener, true))?;
        let (proof, key) = (Key::random()?, Key::random()?);
        let acceptor = Self { listeners, proof, handshakes: Handshakes::new(key, expected) };
        Ok((acceptor, Address { name, on_network, proof, key }))
    }

    pub(crate) fn watch<'a, T: Copy>(&'a self, waits: &mut Waits<'a, T>, token: T) {
        self.listeners.iter().for_each(|listener| waits.readable(listener.as_fd(), token));
        self.handshakes.watch(waits, token);
    }

    /// The callers that have now shown the key, each with the number that it gave.
    pub(crate) fn accept(&mut self) -> io::Result<Vec<(usize, OwnedFd)>> {
        let callers = self.listeners.iter().map(|it| accept_with(it, SocketFlags::CLOEXEC));
        for socket in callers.flatten() {
            // A socket on this host has no delay, and refuses the option.
            let _ = sockopt::set_tcp_nodelay(&socket, true);
            self.handshakes.begin(socket)?.send(&self.proof);
        }
        let admitted = self.handshakes.take_completed().into_iter().map(|(number, mut caller)| {
            caller.send(&());
            Ok((number, caller.into_blocking_socket()?))
        });
        admitted.collect()
    }
}

impl Address {
    /// How a name begins. The number is the version of its form.
    const NAME_START: &str = "ripstop-port-1/";

    /// All of it as one word of at most `limit` bytes, with as many IP addresses as fit.
    pub(crate) fn to_name(&self, limit: usize) -> String {
        let socket = self.name.trim_start_matches(SOCKET_START);
        let secret = hex::encode([self.proof.0, self.key.0].concat());
        let mut name = format!("{}{socket}/{secret}", Self::NAME_START);
        for address in self.on_network.iter().map(|address| format!("/{address}")) {
            if name.len() + address.len() <= limit {
                name += &address;
            }
        }
        name
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let mut parts = name.strip_prefix(Self::NAME_START)?.split('/');
        let name = format!("{SOCKET_START}{}", parts.next()?);
        let (proof, key) = parts.next()?.split_at_checked(2 * size_of::<Key>())?;
        let [proof, key] = [proof, key].map(|it| hex::FromHex::from_hex(it).ok().map(Key));
        let on_network = parts.map(|address| address.parse().ok()).collect::<Option<_>>()?;
        Some(Self { name, on_network, proof: proof?, key: key? })
    }

    /// Tries each way in turn, and gives the acceptor `number`. The inbox holds whatever has come
    /// since.
    pub(crate) fn connect(&self, number: usize) -> Option<(OwnedFd, Inbox)> {
        let over_tcp = |address| {
            let stream = TcpStream::connect_timeout(address, CONNECT_TIME)?;
            stream.set_nodelay(true).map(|()| stream.into())
        };
        let on_this_host = linux::connect_to_name(&self.name).map(OwnedFd::from);
        let mut sockets = [on_this_host].into_iter().chain(self.on_network.iter().map(over_tcp));
        sockets.find_map(|socket| self.handshake(socket.ok()?, number).ok())
    }

    fn handshake(&self, socket: OwnedFd, rank: usize) -> io::Result<(OwnedFd, Inbox)> {
        sockopt::set_socket_timeout(&socket, sockopt::Timeout::Recv, Some(ANSWER_TIME))?;
        let mut inbox = Inbox::new(Inbox::HANDSHAKE_LIMIT);
        if inbox.receive::<Key>(&socket)? != self.proof {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Frame::of(&Hello { key: self.key, rank }).send(&socket)?;
        inbox.receive::<()>(&socket)?;
        inbox.trust();
        sockopt::set_socket_timeout(&socket, sockopt::Timeout::Recv, None)?;
        Ok((socket, inbox))
    }
}

/// Returns the addresses at which other hosts may find the new listener.
fn listen_on_network(listeners: &mut Vec<OwnedFd>) -> io::Result<Vec<SocketAddr>> {
    // An IPv6 listener takes both kinds of connection, where the host has IPv6 at all.
    let anywhere: [SocketAddr; 2] =
        [(Ipv6Addr::UNSPECIFIED, 0).into(), (Ipv4Addr::UNSPECIFIED, 0).into()];
    let listener = TcpListener::bind(&anywhere[..])?;
    let port = listener.local_addr()?.port();
    listeners.push(listener.into());
    let interfaces = if_addrs::get_if_addrs()?.into_iter();
    let mut addresses: Vec<IpAddr> =
        interfaces.filter(|it| !it.is_loopback()).map(|it| it.ip()).collect();
    addresses.sort_by_key(IpAddr::is_ipv6);
    Ok(addresses.into_iter().map(|address| (address, port).into()).collect())
}
