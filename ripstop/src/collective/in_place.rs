//! A plan of a single turn, run from start to end where it is called.
//!
//! Whatever is wrong is left for a task to find again, so that there is one way to fail.

use std::thread;

use super::data::View;
use super::host::{HostTeam, Slots};
use super::running::LONG_WORK;
use super::schedule::Schedule;
use super::stage::{ANY, Arrivals, Only, Stage, Turn};
use crate::communicator::{Mode, Stamp};
use crate::progress::{Held, Worker};

/// How often a blocking call looks for its posts: a few microseconds, which covers ranks that
/// arrive together.
const LOOKS: usize = 1024;

/// A call that does not block looks for about as long as it would take to become a task.
const BRIEF_LOOKS: usize = 48;

/// Where ranks outnumber CPUs it yields between looks instead, so each costs the others' turns.
const CROWDED_LOOKS: usize = 4;

/// A call that has its stamp.
#[derive(Clone, Copy)]
pub(super) struct Attempt<'a, const PLAIN: bool> {
    pub(super) schedule: &'a Schedule,
    pub(super) stamp: Stamp,
    pub(super) view: &'a View<'a, PLAIN>,
    pub(super) calls_user: bool,
    pub(super) worker: &'a Worker,
}

/// How far a call has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    Nothing,
    Posted,
    Finished,
}

/// Posts, waits a little for the others' posts, and reads them. A call that `calls_user` does not
/// reduce here, since the lock is held. `meanwhile` is run once, while the posts travel.
// This is the whole of a small call, which in line is some 500 instructions.
#[inline(always)]
pub(super) fn attempt<const PLAIN: bool>(
    call: Attempt<PLAIN>,
    held: &Held,
    meanwhile: impl FnOnce(),
) -> Start {
    let Some(only) = call.schedule.single_turn() else {
        meanwhile();
        return Start::Nothing;
    };
    // The leaves of every tree are among these, and so is any exchange in a pair.
    match only.0.counts() {
        (1, 1) if PLAIN => take_turn(call, only, Only::<1, 1>, held, meanwhile),
        (1, 0) if PLAIN => take_turn(call, only, Only::<1, 0>, held, meanwhile),
        (0, 1) if PLAIN => take_turn(call, only, Only::<0, 1>, held, meanwhile),
        _ => take_turn(call, only, Only::<ANY, ANY>, held, meanwhile),
    }
}

#[inline(always)]
fn take_turn<const PLAIN: bool>(
    Attempt { schedule, stamp, view, calls_user, worker }: Attempt<PLAIN>,
    (stage, team): (&Stage, &HostTeam),
    turn: impl Turn,
    held: &Held,
    meanwhile: impl FnOnce(),
) -> Start {
    let Slots { pool, reading } = &mut *team.slots.borrow_mut(held);
    let mut turns = pool.turns(team.id);
    let has_posted = team.is_idle(held)
        && !(worker.is_shared() && stage.work + stage.posted_bytes() > LONG_WORK)
        && stage.post(&mut turns, turn, view, stamp).is_ok();
    // Before anything that could queue behind the post's stores, so that the misses overlap.
    stage.prefetch(turn, &turns);
    meanwhile();
    if !has_posted {
        return Start::Nothing;
    }
    let sources = stage.sources(turn, reading);
    let mut looks = 0;
    let are_located = loop {
        if let Arrivals::All { are_located } = stage.arrivals(turn, &turns, stamp, sources) {
            break are_located;
        }
        looks += 1;
        if calls_user || looks >= most_looks(stamp.mode(), worker) {
            return Start::Posted;
        } else if worker.process.crowded {
            thread::yield_now();
        }
    };
    if calls_user && stage.reduces {
        return Start::Posted;
    }
    let are_located =
        are_located || stage.locate(turn, &mut turns, sources, |_| Stamp::mismatch()).is_ok();
    // SAFETY: the posts have just been located.
    if !are_located || unsafe { stage.read(turn, view, reading) }.is_err() {
        return Start::Posted;
    }
    schedule.finish_single_turn(&mut turns);
    Start::Finished
}

#[inline]
fn most_looks(mode: Mode, worker: &Worker) -> usize {
    match (mode, worker.process.crowded) {
        (Mode::Blocking, false) => LOOKS,
        // The lock is held meanwhile, and no other thread must be kept waiting for it.
        (Mode::Blocking, true) if !worker.is_shared() => CROWDED_LOOKS,
        (_, false) => BRIEF_LOOKS,
        (_, true) => 1,
    }
}
