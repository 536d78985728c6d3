//! The waits that have lasted long enough to be asked about, and what each needs.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use ripstop_fabric::{Pattern, Transfer};

use super::scheduler::TaskId;
use crate::{Error, Group, threads};

/// What has to happen for a wait to end. `C` is a condition that is opaque here.
pub(crate) enum Need<C: ?Sized> {
    Transfer(Transfer),
    Task(TaskId),
    Probe(Pattern),
    Condition(Arc<C>),
    AnyOf(Vec<Self>),
    AllOf(Vec<Self>),
    /// Receives for the buffered sends, which hold this many bytes.
    Flush(Arc<AtomicUsize>),
    /// That every living member joins an agreement, whose notices are not counted as traffic.
    Agreement(Group),
    /// That every rank finishes.
    Finish,
    /// Something of another job. The words say what this rank did, to follow "rank 3".
    OtherJob(&'static str),
    /// Nothing that another rank could withhold.
    Nothing,
}

impl<C: ?Sized> Need<C> {
    /// Adds the conditions in it to `all`.
    pub(crate) fn list_conditions(&self, all: &mut Vec<Arc<C>>) {
        match self {
            Self::Condition(condition) => all.push(condition.clone()),
            Self::AnyOf(each) | Self::AllOf(each) => {
                each.iter().for_each(|need| need.list_conditions(all));
            }
            _ => {}
        }
    }
}

/// A thread's wait that has outlasted a tick.
pub(crate) struct LongWait<C: ?Sized> {
    /// Counts from 1.
    pub(crate) serial: u64,
    pub(crate) thread: i32,
    pub(crate) since: Instant,
    pub(crate) need: Need<C>,
    /// Setting this makes the wait fail.
    pub(crate) failure: Option<Error>,
}

pub(crate) struct Waits<C: ?Sized> {
    /// Oldest first.
    pub(crate) long: Vec<LongWait<C>>,
    begun: u64,
}

impl<C: ?Sized> Waits<C> {
    pub(super) fn new() -> Self {
        Self { long: Vec::new(), begun: 0 }
    }

    /// Adds the calling thread's wait, and gives its serial.
    pub(super) fn begin(&mut self, need: Need<C>) -> u64 {
        self.begun += 1;
        let (serial, thread, since) = (self.begun, threads::id(), Instant::now());
        self.long.push(LongWait { serial, thread, since, need, failure: None });
        serial
    }

    pub(super) fn take_failure(&mut self, serial: u64) -> Option<Error> {
        self.long.iter_mut().find(|wait| wait.serial == serial)?.failure.take()
    }

    #[cold]
    pub(super) fn end(&mut self, serial: u64) {
        self.long.retain(|wait| wait.serial != serial);
    }
}
