//! Packets to and from *late peers*: processes of other jobs, which this one has met since it began.
//!
//! They share no segment and no network with this rank. Whoever first has a packet for the other
//! dials it, and so gets an [`Outlet`], whose other end is an [`Inlet`]. Each carries one direction,
//! so two that dial each other at once have nothing to settle. Inside a host the socket hands over
//! a channel in shared memory. Between hosts it carries the packets itself.
//!
//! The sockets also tell when a peer has gone, which no launcher may be there to say.

mod inlet;
mod outlet;

use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{Timespec, epoll};
use rustix::io::Errno;

use crate::Error;
use crate::copy::{Extent, Stores};
use crate::sink::Sink;
use crate::wire::Frame;
use inlet::Inlet;
use outlet::Outlet;

/// The longest payload.
pub(crate) const PACKET_BYTES: usize = 32 << 10;
/// How often the sockets are looked at while none carries packets.
const SWEEP_PERIOD: Duration = Duration::from_micros(200);

/// The bytes that are not packets.
mod word {
    /// The first from an outlet whose packets follow on the socket. Shared memory comes with 0.
    pub(super) const STREAM: u8 = 1;
    /// The last from an outlet: where a packet's length would be, zero.
    pub(super) const END: [u8; 4] = [0; 4];
    /// The first and the last from an inlet.
    pub(super) const WELCOME: u8 = 2;
    pub(super) const GOODBYE: u8 = 3;
}

/// Makes the connections to late peers, and admits theirs.
pub trait Switchboard: Send {
    /// Starts to call `peer`, without waiting.
    fn dial(&mut self, peer: usize);

    /// The next connection, and its peer. One that was admitted before its caller ended must come
    /// before this next returns `None`.
    fn next_line(&mut self) -> Option<(usize, Line)>;
}

/// What a [`Switchboard`] comes up with. Sockets are connected streams, with nothing left to read.
pub enum Line {
    /// This rank has dialled it.
    Out(OwnedFd),
    /// The peer has.
    In(OwnedFd),
    /// This rank has dialled in vain.
    Unanswered,
}

/// The end of a late peer. All that it sent has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Departure {
    /// Its number here.
    pub peer: usize,
    /// Whether it is known to have ended without [parting](crate::Fabric::part).
    pub has_died: bool,
}

/// What the end of a connection tells of its peer. A later kind outweighs an earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    /// The peer's fabric never used it.
    Unused,
    Abrupt,
    Orderly,
}

pub(crate) struct LatePeers {
    /// The number of the first.
    first: usize,
    all: Vec<LatePeer>,
    /// The indexes of those with a connection, or with news of their end.
    active: Vec<usize>,
    switchboard: Box<dyn Switchboard>,
    /// Knows each socket by twice its peer's index, plus one for an inlet.
    sockets: OwnedFd,
    shares_memory: bool,
    next_sweep: Instant,
    has_parted: bool,
    pub(crate) departures: VecDeque<Departure>,
}

#[derive(Default)]
struct LatePeer {
    is_dialled: bool,
    outlet: Option<Box<Outlet>>,
    inlet: Option<Box<Inlet>>,
    ending: Option<Ending>,
    is_gone: bool,
}

impl LatePeers {
    pub(crate) fn new(
        first: usize,
        switchboard: Box<dyn Switchboard>,
        shares_memory: bool,
    ) -> Result<Self, Error> {
        Ok(Self {
            first,
            all: Vec::new(),
            active: Vec::new(),
            switchboard,
            sockets: epoll::create(epoll::CreateFlags::CLOEXEC).map_err(failure)?,
            shares_memory,
            next_sweep: Instant::now(),
            has_parted: false,
            departures: VecDeque::new(),
        })
    }

    pub(crate) fn add(&mut self) {
        self.all.push(LatePeer::default());
    }

    /// Connects to `peer`, unless that has been done.
    pub(crate) fn dial(&mut self, peer: usize) {
        let state = &mut self.all[peer - self.first];
        if !std::mem::replace(&mut state.is_dialled, true) && !state.is_gone {
            self.switchboard.dial(peer);
        }
    }

    /// Makes sure that the end of `peer` will be noticed.
    pub(crate) fn watch(&mut self, peer: usize) {
        if self.all[peer - self.first].inlet.is_none() {
            self.dial(peer);
        }
    }

    /// Sends a packet whose payload `fill` writes, if there is room for it.
    pub(crate) fn try_send(
        &mut self,
        peer: usize,
        frame: Frame,
        extent: Extent,
        fill: impl FnOnce(&mut [u8], Stores),
    ) -> bool {
        match &mut self.all[peer - self.first].outlet {
            // Nobody reads past a goodbye, or waits for anything after it.
            _ if self.has_parted => true,
            Some(outlet) => outlet.try_send(frame, extent, fill),
            None => {
                self.dial(peer);
                false
            }
        }
    }

    /// Gives `sink` what has arrived, and says whether anything moved.
    pub(crate) fn poll(&mut self, sink: &mut impl Sink) -> Result<bool, Error> {
        let (mut moved, mut has_streams) = (false, false);
        for &index in &self.active {
            let LatePeer { outlet, inlet, .. } = &mut self.all[index];
            moved |= outlet.as_mut().is_some_and(|outlet| outlet.flush());
            if let Some(inlet) = inlet {
                moved |= inlet.poll_memory(self.first + index, sink);
                has_streams |= inlet.is_stream();
            }
        }
        // A message through memory is not kept waiting by a look at the clock.
        if has_streams || !moved && Instant::now() >= self.next_sweep {
            moved |= self.sweep(sink)?;
        }
        Ok(moved)
    }

    /// Closes the connections with `peer`, for good.
    pub(crate) fn fail_peer(&mut self, peer: usize) {
        let index = peer - self.first;
        self.close_outlet(index);
        self.close_inlet(index);
        self.all[index].is_gone = true;
        self.active.retain(|&other| other != index);
    }

    /// Tells all that are connected that this rank's end will be no failure.
    pub(crate) fn part(&mut self) {
        if !std::mem::replace(&mut self.has_parted, true) {
            for LatePeer { outlet, inlet, .. } in &mut self.all {
                outlet.iter_mut().for_each(|outlet| outlet.end());
                inlet.iter().for_each(|inlet| inlet.say(word::GOODBYE));
            }
        }
    }

    pub(crate) fn is_flushed(&self) -> bool {
        self.active.iter().flat_map(|&index| &self.all[index].outlet).all(|it| it.is_flushed())
    }

    /// Reads the sockets, takes in new ones, and then sees who has gone.
    fn sweep(&mut self, sink: &mut impl Sink) -> Result<bool, Error> {
        self.next_sweep = Instant::now() + SWEEP_PERIOD;
        let mut room = [MaybeUninit::uninit(); 64];
        let ready = match epoll::wait(&self.sockets, &mut room, Some(&Timespec::default())) {
            Err(Errno::INTR) => return Ok(false),
            result => result.map_err(failure)?.0,
        };
        let mut moved = !ready.is_empty();
        for token in ready.iter().map(|event| { event.data }.u64() as usize) {
            self.hear(token / 2, token % 2 == 1, sink)?;
        }
        while !self.has_parted
            && let Some((peer, line)) = self.switchboard.next_line()
        {
            self.connect(peer - self.first, line).map_err(failure)?;
            moved = true;
        }
        // What a peer sent may still be on its way in, when its other connection has ended.
        let has_gone = |it: &LatePeer| it.ending.is_some() && it.inlet.is_none();
        while moved && let Some(&index) = self.active.iter().find(|&&it| has_gone(&self.all[it])) {
            let (peer, has_died) =
                (self.first + index, self.all[index].ending == Some(Ending::Abrupt));
            self.fail_peer(peer);
            self.departures.push_back(Departure { peer, has_died });
        }
        Ok(moved)
    }

    fn hear(&mut self, index: usize, is_inlet: bool, sink: &mut impl Sink) -> Result<(), Error> {
        let state = &mut self.all[index];
        let ending = match (is_inlet, &mut state.inlet, &mut state.outlet) {
            (true, Some(inlet), _) => inlet.hear(self.first + index, sink).map_err(failure)?,
            (false, _, Some(outlet)) => outlet.hear(),
            _ => None,
        };
        state.ending = state.ending.max(ending);
        match ending {
            Some(_) if is_inlet => self.close_inlet(index),
            Some(_) => self.close_outlet(index),
            None => {}
        }
        Ok(())
    }

    fn connect(&mut self, index: usize, line: Line) -> io::Result<()> {
        let state = &mut self.all[index];
        if state.is_gone {
            return Ok(());
        }
        let register = |socket: OwnedFd, token: usize| {
            rustix::io::ioctl_fionbio(&socket, true)?;
            let token = epoll::EventData::new_u64(token as u64);
            epoll::add(&self.sockets, &socket, token, epoll::EventFlags::IN)?;
            io::Result::Ok(UnixStream::from(socket))
        };
        match line {
            Line::Out(socket) => {
                let outlet = Outlet::open(register(socket, 2 * index)?, self.shares_memory);
                state.outlet = Some(Box::new(outlet));
            }
            // A peer dials once.
            Line::In(_) if state.inlet.is_some() => {}
            Line::In(socket) => {
                state.inlet = Some(Box::new(Inlet::open(register(socket, 2 * index + 1)?)));
            }
            Line::Unanswered => state.ending = state.ending.max(Some(Ending::Unused)),
        }
        if !self.active.contains(&index) {
            self.active.push(index);
        }
        Ok(())
    }

    fn close_outlet(&mut self, index: usize) {
        if let Some(outlet) = self.all[index].outlet.take() {
            self.forget(&outlet.socket);
        }
    }

    fn close_inlet(&mut self, index: usize) {
        if let Some(inlet) = self.all[index].inlet.take() {
            self.forget(&inlet.socket);
        }
    }

    /// Closing a socket would not do that, if a fork of this process still had it.
    fn forget(&self, socket: &UnixStream) {
        let _ = epoll::delete(&self.sockets, socket);
    }
}

fn failure(cause: impl Into<io::Error>) -> Error {
    let cause = cause.into();
    let advice = match cause.raw_os_error() {
        Some(libc::EMFILE) => "; raise the open-file limit (`ulimit -n`)",
        _ => "",
    };
    Error::Network(format!("cannot connect to a process of another job: {cause}{advice}"))
}
