//! Takes a protocol through its turns, as far as the other ranks allow.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use ripstop_fabric::slots::Channel;

use super::{Exchange, Posts, Protocol, Temporaries, Tools};
use crate::Result;
use crate::collective::{Collectives, Slots};
use crate::communicator::{Mode, Stamp};
use crate::progress::{Advance, Partners, Progress, Report, Task, TaskId, Worker};

/// How often a blocking call looks for its posts before it becomes a task: a few microseconds,
/// which covers ranks that arrive together.
const QUICK_LOOKS: usize = 1024;

/// Where ranks outnumber CPUs it yields between looks instead, so each costs the others' turns.
const CROWDED_LOOKS: usize = 4;

/// A protocol part-way through.
struct Run {
    on: Arc<Collectives>,
    exchange: Exchange,
    channel: usize,
    cursor: Cursor,
}

#[derive(Clone, Copy)]
struct Cursor {
    /// The channel's number for turn 0.
    first: u64,
    posted: usize,
    read: usize,
    stamp: Stamp,
}

/// How many of the posts that a turn reads are there.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrivals {
    Some,
    All,
    /// One belongs to another call.
    Stranger,
}

/// Runs `$body` with `$protocol` bound to whichever protocol an exchange holds.
macro_rules! with_protocol {
    ($exchange:expr, $protocol:ident => $body:expr) => {
        match $exchange {
            Exchange::Barrier($protocol) => $body,
            Exchange::Direct($protocol) => $body,
            Exchange::Shared($protocol) => $body,
            Exchange::Spread($protocol) => $body,
        }
    };
}

impl Exchange {
    /// Like [`begin`], for whichever protocol this is.
    #[inline(never)]
    pub(crate) unsafe fn begin(
        self,
        on: &Arc<Collectives>,
        state: &mut Progress,
        channel: usize,
        stamp: Stamp,
        mode: Mode,
    ) -> Option<TaskId> {
        // SAFETY: the caller lends the buffers.
        with_protocol!(self, protocol => unsafe { begin(protocol, on, state, channel, stamp, mode) })
    }
}

/// Starts a protocol. `None` if it has finished already, as a small blocking one
/// mostly has.
///
/// # Safety
/// The call's buffers are lent until the task is collected.
#[inline(always)]
pub(crate) unsafe fn begin(
    protocol: impl Protocol,
    on: &Arc<Collectives>,
    state: &mut Progress,
    channel: usize,
    stamp: Stamp,
    mode: Mode,
) -> Option<TaskId> {
    // With a destructor to run on a panic, it could not live in registers.
    let mut protocol = ManuallyDrop::new(protocol);
    // SAFETY: the caller lends the buffers.
    let cursor = unsafe {
        let slots = &mut *on.resources.slots.borrow_mut(&state.held);
        Cursor::begin(&mut *protocol, on.worker(), slots, channel, stamp, mode)
    };
    let protocol = ManuallyDrop::into_inner(protocol);
    let (cursor, exchange) = (cursor?, protocol.into_exchange());
    Some(Run { cursor, exchange, channel, on: on.clone() }.into_task(on, state))
}

impl Run {
    #[inline(never)]
    fn into_task(mut self, on: &Collectives, progress: &mut Progress) -> TaskId {
        let (slots, index, cursor) = (&on.resources.slots, self.channel, &mut self.cursor);
        if cursor.posted == 0 {
            // What can be posted goes out now, even if the caller computes before it waits.
            let (channel, _) = &mut slots.borrow_mut(&progress.held).channels[index];
            let ahead = lookahead(on.worker());
            with_protocol!(&mut self.exchange, it => cursor.post_ahead(it, channel, ahead));
        }
        let id = on.spawn(progress, cursor.stamp, self);
        slots.borrow_mut(&progress.held).channels[index].1.push_back(id);
        id
    }
}

impl Task for Run {
    fn advance(&mut self, progress: &mut Progress, _: TaskId) -> Result<Advance> {
        let slots = &mut *self.on.resources.slots.borrow_mut(&progress.held);
        let ((channel, queue), temporaries) =
            (&mut slots.channels[self.channel], &mut slots.temporaries);
        if channel.finished() < self.cursor.first {
            return Ok(Advance::Park { moved: false });
        }
        let worker = self.on.worker();
        let advance = with_protocol!(&mut self.exchange, it => self.cursor.advance(it, channel, worker, temporaries))?;
        if advance == Advance::Finished {
            queue.pop_front();
            queue.front().into_iter().for_each(|&next| progress.tasks.wake(next));
        }
        Ok(advance)
    }

    fn work(&mut self) -> Result<()> {
        unreachable!("no protocol asks for it")
    }

    fn release(&mut self, _: &mut Progress) {}

    /// It needs the posts that are missing from its turn, and any member may make room for its own.
    fn report(&self, progress: &Progress) -> Report {
        let (on, slots) = (&self.on, self.on.resources.slots.borrow(&progress.held));
        let Cursor { first, posted, read, .. } = self.cursor;
        let sources = with_protocol!(&self.exchange, it => it.sources(read));
        let is_missing = |&source: &usize| {
            read < posted
                && slots.channels[self.channel].0.stamp(source, first + read as u64).is_none()
        };
        let other = |rank| (rank != on.rank()).then(|| on.group().job_rank(rank));
        let missing = (0..sources.count).map(|index| sources.rank(index)).filter(is_missing);
        let partners = Partners {
            each: missing.filter_map(other).collect(),
            any: (0..on.size()).filter_map(other).collect(),
        };
        Report { position: posted + read, peers: Vec::new(), blocked_by: Some(partners) }
    }
}

/// How many turns a rank posts beyond those it has read. Few keep the pieces in cache; but ranks
/// that share a CPU do better to fill their pages before they give it up.
fn lookahead(engine: &Worker) -> usize {
    if engine.process.crowded { usize::MAX } else { 2 }
}

impl Cursor {
    /// Takes a protocol's turns from the channel. One of a single turn is tried from start to end,
    /// and gives `None` if that worked.
    #[inline(always)]
    unsafe fn begin(
        protocol: &mut impl Protocol,
        engine: &Worker,
        state: &mut Slots,
        channel: usize,
        stamp: Stamp,
        mode: Mode,
    ) -> Option<Self> {
        let (channel, turns) = (&mut state.channels[channel].0, protocol.turns());
        let mut cursor = Self { first: channel.reserve(turns as u64), posted: 0, read: 0, stamp };
        if turns > 1 || channel.finished() != cursor.first || !cursor.try_post(protocol, channel) {
            return Some(cursor);
        }
        if protocol.offers(0).is_none() {
            // Those that post wait for nobody, so their next posts may well be there already.
            let sources = protocol.sources(0);
            (0..sources.count)
                .for_each(|index| channel.prefetch(sources.rank(index), cursor.first + 1));
        }
        let mut looks = match (mode, engine.process.crowded) {
            (Mode::Blocking, false) => QUICK_LOOKS,
            // The lock is held here, and no other thread must be kept waiting for it.
            (Mode::Blocking, true) if !engine.is_shared() => CROWDED_LOOKS,
            _ => 1,
        };
        // A mismatch is left for the task to find again, so that there is one way to fail.
        while cursor.arrivals(protocol, channel) != Arrivals::All {
            looks -= 1;
            if looks == 0 {
                return Some(cursor);
            } else if engine.process.crowded {
                std::thread::yield_now();
            }
        }
        let tools = Tools { kernels: &engine.process.kernels, temporaries: &mut state.temporaries };
        cursor.read(protocol, channel, tools);
        None
    }

    fn advance(
        &mut self,
        protocol: &mut impl Protocol,
        channel: &mut Channel,
        engine: &Worker,
        temporaries: &mut Temporaries,
    ) -> Result<Advance> {
        let before = self.posted + self.read;
        while self.read < protocol.turns() {
            self.post_ahead(protocol, channel, lookahead(engine));
            // A turn is posted before it is read, since reading may overwrite an input in place.
            let arrivals = if self.read == self.posted {
                Arrivals::Some
            } else {
                self.arrivals(protocol, channel)
            };
            if arrivals == Arrivals::Stranger {
                return Err(Stamp::mismatch());
            } else if arrivals == Arrivals::Some {
                let moved = self.posted + self.read > before;
                return Ok(Advance::Poll { moved });
            }
            self.read(protocol, channel, Tools { kernels: &engine.process.kernels, temporaries });
        }
        Ok(Advance::Finished)
    }

    fn post_ahead(&mut self, protocol: &impl Protocol, channel: &mut Channel, ahead: usize) {
        while channel.finished() >= self.first
            && self.posted < protocol.turns()
            && self.posted - self.read < ahead
            && protocol.needs(self.posted) <= self.read
            && self.try_post(protocol, channel)
        {}
    }

    #[inline(always)]
    fn try_post(&mut self, protocol: &impl Protocol, channel: &mut Channel) -> bool {
        let (turn, number) = (self.posted, self.first + self.posted as u64);
        // SAFETY: the buffers are lent to the run, and the channel gives the room asked for.
        let write = |reader, to| unsafe { protocol.write(turn, reader, to) };
        match protocol.offers(turn) {
            Some(post) if !channel.try_post(number, self.stamp.word, post, write) => return false,
            Some(_) => {}
            None => channel.pass(number),
        }
        self.posted += 1;
        true
    }

    #[inline(always)]
    fn arrivals(&self, protocol: &impl Protocol, channel: &Channel) -> Arrivals {
        let (sources, mut arrivals) = (protocol.sources(self.read), Arrivals::All);
        // No early exit: the cache misses on all of them overlap.
        for source in (0..sources.count).map(|index| sources.rank(index)) {
            if source != protocol.team().rank {
                match channel.stamp(source, self.first + self.read as u64) {
                    Some(theirs) if self.stamp.accepts(theirs) => {}
                    Some(_) => return Arrivals::Stranger,
                    None => arrivals = Arrivals::Some,
                }
            }
        }
        arrivals
    }

    #[inline(always)]
    fn read(&mut self, protocol: &mut impl Protocol, channel: &mut Channel, tools: Tools<'_>) {
        let posts = Posts { channel, turn: self.first + self.read as u64 };
        // SAFETY: the buffers are lent to the run, and the posts have arrived with our stamp.
        unsafe { protocol.read(self.read, posts, tools) };
        channel.finish_turn();
        self.read += 1;
        if self.read == protocol.turns() && protocol.hears_from_all() {
            channel.heard_from_all(self.first);
        }
    }
}
