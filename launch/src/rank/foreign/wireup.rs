//! Connecting the ranks into a tree of sockets, which is all that the launcher's store is used for.
//!
//! Each rank puts its address and gets its parent's. It listens only until its children have
//! connected, and on the network only if one of them may be on another host.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::net::sockopt;
use serde::{Deserialize, Serialize};

use super::kvs::{Fence, Kvs};
use super::shape::{MOST_CHILDREN, Place};
use super::tree::{Neighbour, Tree};
use crate::error::{Attempt, Error};
use crate::linux;
use crate::rank::client::{Identity, print_here};
use crate::waits::Waits;
use crate::wire::{Acceptor, Address, Frame, Inbox, RankSet};

/// Names the messages of the tree. Change it with them.
const PROTOCOL: u8 = 3;
/// The kernels probe an idle connection this often.
const PROBE_PERIOD: Duration = Duration::from_secs(2);
/// A host is silent if it has answered neither probes nor data for so long.
const SILENCE: Duration = Duration::from_secs(10);

/// A tree, with what has already come from each neighbour.
pub(super) type Wired = (Tree, Vec<Inbox>);

/// What a rank publishes.
#[derive(Serialize, Deserialize)]
struct Card {
    protocol: u8,
    host: String,
    address: Address,
}

/// What a child first tells its parent.
#[derive(Serialize, Deserialize)]
struct Census {
    host: String,
    subtree: RankSet,
}

/// The second is for ranks that share a node but no network namespace, as in containers.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Try {
    First,
    Last,
}

/// All ranks call this together.
pub(super) fn connect(me: Identity, store: &dyn Kvs) -> Result<Wired, Error> {
    let place = Place::of(me, store.local_ranks());
    match attempt(me, &place, store, Try::First)? {
        (tree, inboxes) if tree.is_whole => Ok((tree, inboxes)),
        _ => attempt(me, &place, store, Try::Last),
    }
}

fn attempt(me: Identity, place: &Place, store: &dyn Kvs, this: Try) -> Result<Wired, Error> {
    let listen = || -> io::Result<_> {
        let may_be_remote = place.may_have_remote_child || this == Try::Last;
        let (acceptor, address) = Acceptor::open(MOST_CHILDREN, may_be_remote)?;
        let (closed, closer) = io::pipe()?;
        let accept = move || accept_until(acceptor, &closed);
        Ok((address, closer, linux::spawn_without_signals("ripstop-wireup", accept)?))
    };
    let (address, mut closer, accepting) =
        listen().to("listen for the ranks that watch this one")?;
    let card = Card { protocol: PROTOCOL, host: linux::host_name(), address };
    let key = format!("ripstop-{this:?}");
    store.put(&key, &postcard::to_stdvec(&card).expect("it is plain data"))?;
    store.fence(Fence::Collecting, &mut || ())?;

    let mut parent = None;
    if let Some(rank) = place.parent {
        let Card { host, address, .. } = look_up(store, rank, &key)?;
        match address.connect(me.rank) {
            Some((socket, inbox)) => parent = Some((rank, host, socket, inbox)),
            None if this == Try::First => {}
            None if me.survives => print_here(&format!(
                "ripstop: rank {} on {} cannot reach rank {rank} on {host} (tried {:?})",
                me.rank, card.host, address.on_network
            )),
            None => print_here(&format!(
                "ripstop: rank {} on {} cannot reach rank {rank} on {host} (tried {:?}), so only \
                 the launcher will notice if either dies, and the job starts and ends through the \
                 launcher, which is slow and may time out",
                me.rank, card.host, address.on_network
            )),
        }
    }
    // After it, every child that can has connected.
    store.fence(Fence::Bare, &mut || ())?;

    // The acceptor has ended already if this cannot be written.
    let _ = closer.write_all(&[0]);
    let children = accepting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    take_census(me, card.host, parent, children).to("join the other ranks, of which one has ended")
}

fn look_up(store: &dyn Kvs, rank: usize, key: &str) -> Result<Card, Error> {
    let card = postcard::from_bytes::<Card>(&store.get(rank, key)?).ok();
    card.filter(|card| card.protocol == PROTOCOL).ok_or_else(|| Error::Launcher {
        launcher: store.name(),
        problem: format!(
            "rank {rank} runs another version of ripstop; install the same one on every host"
        ),
    })
}

/// Accepts whoever shows the key, until `closed` becomes readable.
fn accept_until(
    mut acceptor: Acceptor,
    closed: &impl AsFd,
) -> Result<Vec<(usize, OwnedFd)>, Error> {
    let mut children = Vec::new();
    loop {
        let mut waits = Waits::new();
        waits.readable(closed.as_fd(), true);
        acceptor.watch(&mut waits, false);
        if waits.wait()?.contains(&true) {
            return Ok(children);
        }
        children.extend(acceptor.accept().to("accept a rank's connection")?);
    }
}

/// Learns who lies behind each neighbour, and whether that is everyone. A part that is cut off has
/// a root of its own, which finds too few ranks, as rank 0 does.
fn take_census(
    me: Identity,
    host: String,
    parent: Option<(usize, String, OwnedFd, Inbox)>,
    children: Vec<(usize, OwnedFd)>,
) -> io::Result<Wired> {
    let (mut neighbours, mut inboxes) = (Vec::new(), Vec::new());
    for (rank, socket) in children {
        probe_when_idle(&socket);
        let mut inbox = Inbox::new(Inbox::LIMIT);
        let Census { host, subtree } = inbox.receive(&socket)?;
        neighbours.push(Neighbour::new(rank, host, socket, subtree));
        inboxes.push(inbox);
    }
    let below = neighbours.iter().flat_map(|child| child.leads_to.iter());
    let subtree: RankSet = below.chain([me.rank]).collect();
    let mut is_whole = subtree.iter().count() == me.size;
    if let Some((rank, their_host, socket, mut inbox)) = parent {
        probe_when_idle(&socket);
        let others = (0..me.size).filter(|&rank| !subtree.contains(rank)).collect();
        Frame::of(&Census { host, subtree }).send(&socket)?;
        is_whole = inbox.receive(&socket)?;
        neighbours.push(Neighbour::new(rank, their_host, socket, others));
        inboxes.push(inbox);
    }
    let tree = Tree { rank: me.rank, neighbours, is_whole, survives: me.survives };
    tree.children().try_for_each(|child| Frame::of(&is_whole).send(&child.socket))?;
    Ok((tree, inboxes))
}

/// The peer's kernel answers these probes, even for a rank that is computing or stopped.
fn probe_when_idle(socket: &OwnedFd) {
    let set = || {
        sockopt::set_tcp_keepidle(socket, PROBE_PERIOD)?;
        sockopt::set_tcp_keepintvl(socket, PROBE_PERIOD)?;
        // Not a count of probes: none is sent while data waits for its acknowledgement.
        sockopt::set_tcp_user_timeout(socket, SILENCE.as_millis() as u32)?;
        sockopt::set_socket_keepalive(socket, true)
    };
    // A socket on this host has no use for probes, and refuses them.
    let _ = set();
}
