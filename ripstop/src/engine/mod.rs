//! The one engine of a process: its job, its fabric, and all that is in flight.

mod finish;
mod lock;
pub(crate) mod start;
mod tasks;
mod wait;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ripstop_coll::{Place, Tuning};
use ripstop_fabric::Fabric;
use ripstop_fabric::slots::{Channel, Pool};
use ripstop_launch::Job;
use ripstop_ops::Kernels;
use slab::Slab;

pub(crate) use lock::Guard;
use lock::Lock;
pub(crate) use tasks::{Advance, EXPLANATION_TIME, TaskId, Tasks, Work};

use crate::board::{self, Temporaries};
use crate::collective::Workspaces;
use crate::communicator::{Communicator, Seat};
use crate::inspect::Inspector;
use crate::raw::Allowance;
use crate::recovery::Recovery;
use crate::watch::{Pulse, Watch};

/// This process's part in a job. It lives until the process exits.
pub struct Engine {
    job: &'static Job,
    kernels: Kernels,
    tuning: Tuning,
    /// Where each rank of the job runs.
    places: Box<[Place]>,
    /// The piece size that the ranks of this host agreed on.
    piece_bytes: usize,
    crowded: bool,
    /// Whether the program has asked for [`Threads::Concurrent`].
    concurrent: AtomicBool,
    pulse: Pulse,
    inspects: bool,
    inspector: Inspector,
    state: Lock<State>,
    world: OnceLock<Communicator>,
    alone: OnceLock<Communicator>,
}

/// How the program's threads use ripstop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    /// Never two at once, so that no lock is needed.
    OneAtATime,
    /// Any number at once.
    Concurrent,
}

/// Everything that changes, behind the engine's one lock.
pub(crate) struct State {
    pub(crate) fabric: Fabric,
    pub(crate) seats: Slab<Seat>,
    pub(crate) tasks: Tasks,
    pub(crate) pool: Pool,
    pub(crate) channels: Slab<Channel>,
    pub(crate) temporaries: Temporaries,
    pub(crate) workspaces: Workspaces,
    pub(crate) buffered: Allowance,
    pub(crate) watch: Watch,
    pub(crate) recovery: Recovery,
    /// How many communicators this rank has offered to join.
    pub(crate) offers_made: u32,
}

impl Engine {
    /// All ranks of the job.
    #[inline]
    pub fn world(&self) -> &Communicator {
        self.world.get().expect("made before the engine is handed out")
    }

    /// This rank by itself.
    #[inline]
    pub fn alone(&self) -> &Communicator {
        self.alone.get().expect("made before the engine is handed out")
    }

    /// Which of the job's programs this rank runs, counting from 0.
    pub fn app_number(&self) -> usize {
        self.job.app_number()
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Guard<'_, State> {
        self.state.lock()
    }

    /// Whether other threads may want the lock.
    #[inline(always)]
    pub(crate) fn is_locking(&self) -> bool {
        self.state.is_engaged()
    }

    pub(crate) fn job(&self) -> &'static Job {
        self.job
    }

    #[inline(always)]
    pub(crate) fn pulse(&self) -> &Pulse {
        &self.pulse
    }

    /// Whether calls must go through [`inspect`](Self::inspect).
    #[inline(always)]
    pub(crate) fn inspects(&self) -> bool {
        self.inspects
    }

    pub(crate) fn inspector(&self) -> &Inspector {
        &self.inspector
    }

    pub(crate) fn is_concurrent(&self) -> bool {
        self.concurrent.load(Relaxed)
    }

    #[inline]
    pub(crate) fn kernels(&self) -> &Kernels {
        &self.kernels
    }

    #[inline]
    pub(crate) fn tuning(&self) -> &Tuning {
        &self.tuning
    }

    #[inline]
    pub(crate) fn host(&self) -> board::Host {
        board::Host { piece_bytes: self.piece_bytes, crowded: self.crowded }
    }

    /// Whether ranks outnumber CPUs here, so that spinning only delays the rank waited for.
    #[inline]
    pub(crate) fn crowded(&self) -> bool {
        self.crowded
    }

    #[inline]
    pub(crate) fn job_rank(&self) -> usize {
        self.job.rank()
    }

    pub(crate) fn job_size(&self) -> usize {
        self.places.len()
    }

    pub(crate) fn place(&self, job_rank: usize) -> Place {
        self.places[job_rank]
    }
}
