//! One window, as the calls on it see it.

use std::cell::RefMut;
use std::fmt;
use std::marker::PhantomData;
use std::mem;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use ripstop_fabric::Fabric;

use super::memory::{Memory, Part};
use super::outbound::Outbound;
use super::server::Windows;
use super::state::State;
use crate::collective::Collectives;
use crate::error::ensure;
use crate::progress::{Held, Progress, Worker};
use crate::{Error, ErrorKind, Result};

/// A program may spin on calls that never wait. One in so many makes progress in full.
const CALLS_PER_POLL: u8 = 64;
/// Where ranks outnumber CPUs, that is also when the rank that it spins for can run.
const CROWDED_CALLS_PER_POLL: u8 = 8;

/// Dropping it takes the lock.
pub(crate) struct Window {
    pub(super) windows: &'static Windows,
    pub(super) identity: u64,
    /// Its own, for fences and long data.
    pub(crate) on: Arc<Collectives>,
    pub(super) members: Box<[Member]>,
    /// The members whose parts are near, in order.
    pub(super) near_ranks: Box<[usize]>,
    pub(super) is_dynamic: bool,
    pub(super) epoch: Shared<Epoch>,
    pub(super) calls: AtomicU8,
    /// `None` once the window has been freed.
    pub(super) memory: Mutex<Option<Memory>>,
}

pub(super) struct Member {
    pub(super) part: Part,
    pub(super) grant: Shared<Grant>,
}

/// The access epoch that this rank is in.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(u8)]
pub(super) enum Epoch {
    #[default]
    None,
    /// A fence has been called, which begins an epoch only if an operation follows.
    AfterFence,
    Fence,
    Start,
    Locks,
    LockAll,
    /// The program has asserted that no lock could be in the way.
    AllUnchecked,
}

/// Why this rank may access one target.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(u8)]
pub(super) enum Grant {
    #[default]
    None,
    Started,
    Shared,
    Exclusive,
    Unchecked,
}

/// A value that changes under the lock, and that operations read without it. A program orders those
/// after the call that allowed them.
#[derive(Default)]
pub(super) struct Shared<T>(AtomicU8, PhantomData<T>);

macro_rules! shared {
    ($($enum:ident: $($variant:ident)+;)+) => {$(
        impl Shared<$enum> {
            #[inline]
            pub(super) fn get(&self) -> $enum {
                match self.0.load(Relaxed) {
                    $(value if value == $enum::$variant as u8 => $enum::$variant,)+
                    _ => $enum::None,
                }
            }

            #[inline]
            pub(super) fn set(&self, value: $enum) {
                self.0.store(value as u8, Relaxed);
            }
        }
    )+};
}
shared! {
    Epoch: AfterFence Fence Start Locks LockAll AllUnchecked;
    Grant: Started Shared Exclusive Unchecked;
}

impl Window {
    #[inline]
    pub(crate) fn worker(&self) -> &'static Worker {
        self.on.worker()
    }

    #[inline]
    pub(super) fn has_far_parts(&self) -> bool {
        self.near_ranks.len() < self.members.len()
    }

    #[inline]
    pub(super) fn member(&self, rank: usize) -> Result<&Member> {
        let size = self.members.len();
        ensure!(rank < size, Rank, "there is no rank {rank} among these {size}");
        Ok(&self.members[rank])
    }

    /// The start, the length and the unit of a member's part. The start is `None` if it is far.
    pub(crate) fn part(&self, rank: usize) -> Result<(Option<*mut u8>, usize, usize)> {
        let Part { bytes, unit, near } = self.member(rank)?.part;
        Ok((near.map(|it| it.at(0)), if self.is_dynamic { 0 } else { bytes }, unit))
    }

    pub(super) fn state<'a>(&self, held: &'a Held) -> RefMut<'a, State> {
        RefMut::map(self.windows.table(held), |table| table.state(self.identity))
    }

    pub(super) fn is_open(&self, held: &Held) -> bool {
        self.windows.table(held).states.contains_key(&self.identity)
    }

    /// Runs `work` on its state, under the lock.
    pub(super) fn with_state<T>(&self, work: impl FnOnce(&mut State, &mut Fabric) -> T) -> T {
        let Progress { fabric, held, .. } = &mut *self.worker().lock();
        work(&mut self.state(held), fabric)
    }

    /// Has `work` issue commands to a target, unless that has failed.
    pub(super) fn issue<T>(
        &self,
        Progress { fabric, held, .. }: &mut Progress,
        target: usize,
        work: impl FnOnce(&mut Outbound, &mut Fabric) -> T,
    ) -> Result<T> {
        let mut table = self.windows.table(held);
        let link = table.engage(self.identity, target);
        link.outbound.report_failure()?;
        let value = work(&mut link.outbound, fabric);
        if !mem::replace(&mut link.is_unflushed, true) {
            table.state(self.identity).unflushed.push(target);
        }
        Ok(value)
    }

    /// What a call does that has not had to wait, so that a loop of them still serves the others.
    #[inline]
    pub(super) fn tend(&self, target: Option<usize>) -> Result<()> {
        // Threads may lose a count between them, which does no harm.
        let calls = self.calls.load(Relaxed);
        self.calls.store(calls.wrapping_sub(1), Relaxed);
        if calls == 0 { self.poll(target) } else { self.worker().keep_serving() }
    }

    #[cold]
    fn poll(&self, target: Option<usize>) -> Result<()> {
        let worker = self.worker();
        worker.poll()?;
        let failures = &worker.lock().failures;
        // From a death on, every call checks its target.
        let calls = if worker.process.crowded { CROWDED_CALLS_PER_POLL } else { CALLS_PER_POLL };
        self.calls.store(if failures.has_dead() { 0 } else { calls }, Relaxed);
        target.map_or(Ok(()), |rank| failures.check_rank(self.on.group().job_rank(rank)))
    }

    /// An error that ends by naming the window. It takes the lock.
    #[cold]
    pub(super) fn error(&self, kind: ErrorKind, text: impl fmt::Display) -> Error {
        match self.on.with_state(|state| state.summary.name.clone()).as_str() {
            "" => Error::new(kind, format_args!("{text}, in an unnamed window")),
            name => Error::new(kind, format_args!("{text}, in window {name:?}")),
        }
    }
}
