//! Finds out why a rank is waiting, so that a mistake is an error with a reason and not a hang.
//!
//! A correct program pays for one [`Record`] of each collective, and one test in each turn of a
//! wait. All the rest happens in [`Engine::attend`], when a [`Notice`] has come or the [`Pulse`]
//! has beaten:
//!
//! 1. A wait that is still going on at a beat becomes a *vigil*, which says what it [`Need`]s.
//! 2. A rank that has waited a second, or has seen a wrong stamp, opens an [`Inquiry`]. In each of
//!    its rounds, every rank that is inside ripstop gives an [`Account`](account::Account).
//! 3. From the accounts the inquirer may prove a [`mismatch`] or a [`deadlock`]. It prints the
//!    [`Verdict`], and the calls concerned fail on every rank.
//! 4. What nobody waited for is left to the [`audit`] at the end.

mod account;
mod audit;
mod deadlock;
mod history;
mod inquiry;
mod ledger;
mod linux;
mod mismatch;
mod need;
mod notice;
mod pulse;
mod ranks;
mod site;
mod verdict;

use std::time::{Duration, Instant};

use ripstop_fabric::Transfer;
use ripstop_launch::Event;
use rustc_hash::FxHashMap;

pub(crate) use history::{History, Label, Record};
use inquiry::Inquiry;
pub(crate) use ledger::{Ledger, Retired};
pub(crate) use linux::adopt_new_threads;
pub(crate) use need::{Need, Partners};
pub(crate) use notice::Notice;
pub(crate) use pulse::Pulse;
use verdict::Verdict;
pub(crate) use verdict::without_verdict;

use crate::engine::{Engine, State};
use crate::{Error, Result};

/// What the engine keeps in order to explain itself.
pub(crate) struct Watch {
    pub(crate) history: History,
    pub(crate) retired: Retired,
    pub(crate) stage: Stage,
    /// The latest beat that some thread has attended to.
    beat: u32,
    vigils: Vec<Vigil>,
    vigils_begun: u64,
    inquiry: Inquiry,
    /// How long a wait lasts before the user is told of it.
    patience: Option<Duration>,
    /// The mismatches that this rank has heard of.
    mismatches: Vec<Verdict>,
    /// Why these transfers were given up.
    given_up: FxHashMap<Transfer, Error>,
}

/// How far this rank is from leaving the job.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Stage {
    Running,
    Left,
}

/// A thread's wait that has outlasted a beat.
struct Vigil {
    serial: u64,
    thread: i32,
    since: Instant,
    need: Need,
    /// Whether the user has been told that it is long.
    noted: bool,
    /// What it must fail with.
    doom: Option<Error>,
}

/// A waiting thread's side of its vigil, if it comes to have one.
pub(crate) struct Waiter {
    beat: u32,
    vigil: Option<u64>,
}

impl Watch {
    pub(crate) fn new(patience: Option<Duration>) -> Self {
        Self {
            history: History::new(),
            retired: Retired::default(),
            stage: Stage::Running,
            beat: 0,
            vigils: Vec::new(),
            vigils_begun: 0,
            inquiry: Inquiry::default(),
            patience,
            mismatches: Vec::new(),
            given_up: FxHashMap::default(),
        }
    }

    #[inline(always)]
    pub(crate) fn begin_wait(&self) -> Waiter {
        Waiter { beat: self.beat, vigil: None }
    }

    #[inline(always)]
    pub(crate) fn end_wait(&mut self, waiter: &Waiter) {
        if let Some(serial) = waiter.vigil {
            self.end_vigil(serial);
        }
    }

    #[cold]
    fn end_vigil(&mut self, serial: u64) {
        self.vigils.retain(|vigil| vigil.serial != serial);
    }

    fn begin_vigil(&mut self, need: Need) -> u64 {
        self.vigils_begun += 1;
        let (serial, thread, since) = (self.vigils_begun, linux::thread_id(), Instant::now());
        self.vigils.push(Vigil { serial, thread, since, need, noted: false, doom: None });
        serial
    }

    /// Whether one of the program's threads is waiting, and so attends to things.
    pub(crate) fn has_vigil(&self) -> bool {
        !self.vigils.is_empty()
    }

    /// Why this rank [gave up](State::give_up) a transfer, if it did.
    pub(crate) fn take_reason(&mut self, transfer: Transfer) -> Option<Error> {
        self.given_up.remove(&transfer)
    }
}

impl State {
    /// Ends a transfer, so that the wait for it fails with `error`.
    pub(crate) fn give_up(&mut self, transfer: Transfer, error: &Error) {
        self.fabric.give_up(transfer);
        self.watch.given_up.insert(transfer, error.clone());
    }
}

/// These follow a step, so that what they report has not been overtaken by what has arrived.
impl Engine {
    /// For each turn of a wait. It fails if the wait has been proved hopeless.
    #[inline(always)]
    pub(crate) fn watch_waiting(
        &self,
        state: &mut State,
        waiter: &mut Waiter,
        need: impl FnOnce() -> Need,
    ) -> Result<()> {
        if (self.pulse().beat() != waiter.beat) | state.fabric.has_notice() {
            return self.keep_vigil(state, waiter, need);
        }
        Ok(())
    }

    /// For progress that is not part of a wait.
    #[inline(always)]
    pub(crate) fn watch_polling(&self, state: &mut State) {
        if (self.pulse().beat() != state.watch.beat) | state.fabric.has_notice() {
            self.attend(state);
        }
    }

    #[cold]
    #[inline(never)]
    fn keep_vigil(
        &self,
        state: &mut State,
        waiter: &mut Waiter,
        need: impl FnOnce() -> Need,
    ) -> Result<()> {
        let serial = *waiter.vigil.get_or_insert_with(|| state.watch.begin_vigil(need()));
        self.attend(state);
        waiter.beat = state.watch.beat;
        let vigil = state.watch.vigils.iter_mut().find(|vigil| vigil.serial == serial);
        vigil.and_then(|vigil| vigil.doom.take()).map_or(Ok(()), Err)
    }

    /// Sees to all that is rare: news from the launcher, notices, and the passing of time.
    #[cold]
    #[inline(never)]
    fn attend(&self, state: &mut State) {
        state.watch.beat = self.pulse().beat();
        while let Some(event) = self.pulse().next_event() {
            match event {
                Event::Failed { rank, cause } => state.bury(rank, &cause),
                Event::ShowCalls => self.show_calls(state),
            }
        }
        while let Some((from, bytes)) = state.fabric.next_notice() {
            // All ranks run one version, so only a corrupt notice is unreadable.
            if let Ok(notice) = postcard::from_bytes(&bytes) {
                self.dispatch(state, from, notice);
            }
        }
        state.fail_wildcards();
        state.expire_disputes();
        self.inquire(state);
    }

    fn show_calls(&self, state: &State) {
        let mut calls: Vec<_> = (state.watch.vigils.iter())
            .map(|vigil| {
                let seconds = vigil.since.elapsed().as_secs();
                format!("{}, and has waited {seconds} s", state.describe(&vigil.need))
            })
            .collect();
        if calls.is_empty() {
            calls.push("is testing or probing".into());
        }
        calls.extend(site::of_caller().map(|site| format!("it is {site}")));
        self.pulse().show(self.job(), &calls.join("; "));
    }
}
