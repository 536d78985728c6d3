//! Connecting the ranks into a binary tree of sockets, for the failure detector.
//!
//! A rank listens only until its children have connected, and on the network only if one of them
//! is on another host.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use ripstop_topology::HostId;
use rustix::io::ioctl_fionbio;
use rustix::net::{SocketFlags, accept_with, sockopt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::kvs::Kvs;
use crate::error::{Attempt, Error};
use crate::linux;
use crate::rank::client::{Identity, print_here};
use crate::waits::Waits;
use crate::wire::{Frame, Handshakes, Hello, Inbox, Key};

const HOST_KEY: &str = "ripstop-host";
const ADDRESS_KEY: &str = "ripstop-address";
/// How long each of a parent's addresses is tried, and how long its answer may then take.
const CONNECT_TIME: Duration = Duration::from_secs(2);
const ANSWER_TIME: Duration = Duration::from_secs(20);
/// The kernels probe an idle connection this often.
const PROBE_PERIOD: Duration = Duration::from_secs(2);
/// A host is silent if it has answered neither probes nor data for so long.
const SILENCE: Duration = Duration::from_secs(10);

/// A connection to this rank's parent or child.
pub(super) struct Neighbour {
    pub(super) rank: usize,
    pub(super) host: String,
    pub(super) socket: OwnedFd,
}

#[derive(Serialize, Deserialize)]
struct Location {
    id: [u8; HostId::BYTES],
    name: String,
}

/// How to reach a parent.
#[derive(Serialize, Deserialize)]
struct Address {
    name: String,
    addresses: Vec<SocketAddr>,
    /// What the parent says first, so that a child gives the key to nobody else.
    proof: Key,
    key: Key,
}

/// All ranks call this together.
pub(super) fn connect(
    Identity { rank, size, .. }: Identity,
    store: &dyn Kvs,
) -> Result<Vec<Neighbour>, Error> {
    let here = Location { id: HostId::current()?.to_bytes(), name: linux::host_name() };
    publish(store, HOST_KEY, &here)?;
    let children =
        (2 * rank + 1..size).take(2).map(|child| Ok((child, look_up(store, child, HOST_KEY)?)));
    let children: Vec<(usize, Location)> = children.collect::<Result<_, Error>>()?;

    let has_remote_child = children.iter().any(|(_, there)| there.id != here.id);
    let listen = || -> io::Result<_> {
        let name = format!("ripstop-detector-{}", hex::encode(linux::random_bytes::<12>()?));
        let mut listeners = vec![OwnedFd::from(linux::listen_on_name(&name)?)];
        let mut addresses = Vec::new();
        if has_remote_child {
            addresses = listen_on_network(&mut listeners)?;
        }
        let address = Address { name, addresses, proof: Key::random()?, key: Key::random()? };
        let (keys, (closed, closer)) = ((address.proof, address.key), io::pipe()?);
        Ok((
            address,
            closer,
            linux::spawn_without_signals("ripstop-wireup", move || {
                receive_children(&listeners, keys, &closed)
            })?,
        ))
    };
    let (address, mut closer, acceptor) =
        listen().to("listen for the ranks that watch this one")?;
    publish(store, ADDRESS_KEY, &address)?;

    let mut neighbours = Vec::new();
    if let Some(parent) = rank.checked_sub(1).map(|rank| rank / 2) {
        let there: Location = look_up(store, parent, HOST_KEY)?;
        let address: Address = look_up(store, parent, ADDRESS_KEY)?;
        let socket = match there.id == here.id {
            true => linux::connect_to_name(&address.name)
                .and_then(|stream| handshake(stream.into(), &address, rank))
                .ok(),
            false => address
                .addresses
                .iter()
                .find_map(|ip| handshake(connect_over_tcp(ip).ok()?, &address, rank).ok()),
        };
        match socket {
            Some(socket) => neighbours.push(Neighbour { rank: parent, host: there.name, socket }),
            None => print_here(&format!(
                "ripstop: rank {rank} on {} cannot reach rank {parent} on {} (tried {:?}), so \
                 only the launcher will notice if either dies",
                here.name, there.name, address.addresses
            )),
        }
    }
    store.fence(&mut || ())?;

    // The acceptor has ended already if this cannot be written.
    let _ = io::Write::write_all(&mut closer, &[0]);
    for (rank, socket) in
        acceptor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?
    {
        if let Some((_, there)) = children.iter().find(|(child, _)| *child == rank) {
            neighbours.push(Neighbour { rank, host: there.name.clone(), socket });
        }
    }
    Ok(neighbours)
}

fn publish(store: &dyn Kvs, key: &str, value: &impl Serialize) -> Result<(), Error> {
    store.put(key, &postcard::to_stdvec(value).expect("it is plain data"))?;
    store.fence(&mut || ())
}

fn look_up<T: DeserializeOwned>(store: &dyn Kvs, rank: usize, key: &str) -> Result<T, Error> {
    postcard::from_bytes(&store.get(rank, key)?).map_err(|_| Error::Launcher {
        launcher: store.name(),
        problem: format!(
            "rank {rank} runs another version of ripstop; install the same one on every host"
        ),
    })
}

/// Returns the addresses at which other hosts may find the new listener, IPv4 first.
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

/// Accepts whoever shows the key, until `closed` becomes readable.
fn receive_children(
    listeners: &[OwnedFd],
    (proof, key): (Key, Key),
    closed: &impl AsFd,
) -> Result<Vec<(usize, OwnedFd)>, Error> {
    let action = "accept a rank's connection";
    listeners.iter().try_for_each(|listener| ioctl_fionbio(listener, true)).to(action)?;
    let mut handshakes = Handshakes::new(key, 2);
    let mut children = Vec::new();
    loop {
        let mut waits = Waits::new();
        waits.readable(closed.as_fd(), true);
        listeners.iter().for_each(|listener| waits.readable(listener.as_fd(), false));
        handshakes.watch(&mut waits, false);
        if waits.wait()?.contains(&true) {
            return Ok(children);
        }
        for socket in
            listeners.iter().filter_map(|listener| accept_with(listener, SocketFlags::CLOEXEC).ok())
        {
            // A socket on this host has no use for probes, and refuses them.
            let _ = probe_when_idle(&socket);
            handshakes.begin(socket).to(action)?.send(&proof);
        }
        for (rank, mut connection) in handshakes.take_completed() {
            connection.send(&());
            children.push((rank, connection.into_blocking_socket().to(action)?));
        }
    }
}

fn connect_over_tcp(address: &SocketAddr) -> io::Result<OwnedFd> {
    let socket = TcpStream::connect_timeout(address, CONNECT_TIME)?.into();
    probe_when_idle(&socket)?;
    Ok(socket)
}

fn handshake(socket: OwnedFd, address: &Address, rank: usize) -> io::Result<OwnedFd> {
    sockopt::set_socket_timeout(&socket, sockopt::Timeout::Recv, Some(ANSWER_TIME))?;
    let mut inbox = Inbox::new(Inbox::HANDSHAKE_LIMIT);
    if inbox.receive::<Key>(&socket)? != address.proof {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    Frame::of(&Hello { key: address.key, rank }).send(&socket)?;
    inbox.receive::<()>(&socket)?;
    sockopt::set_socket_timeout(&socket, sockopt::Timeout::Recv, None)?;
    Ok(socket)
}

/// The peer's kernel answers these probes, even for a rank that is computing or stopped.
fn probe_when_idle(socket: &OwnedFd) -> io::Result<()> {
    sockopt::set_tcp_keepidle(socket, PROBE_PERIOD)?;
    sockopt::set_tcp_keepintvl(socket, PROBE_PERIOD)?;
    // Not a count of probes: none is sent while data waits for its acknowledgement.
    sockopt::set_tcp_user_timeout(socket, SILENCE.as_millis() as u32)?;
    sockopt::set_tcp_nodelay(socket, true)?;
    Ok(sockopt::set_socket_keepalive(socket, true)?)
}
