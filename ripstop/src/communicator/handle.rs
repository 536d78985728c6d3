//! One communicator, from the reservation of its context ids until they are freed.

use std::cell::RefMut;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};
use ripstop_coll::Root;
use ripstop_fabric::Context;
use rustc_hash::FxBuildHasher;

use super::contexts::{ContextIds, Directory};
use super::label::Label;
use super::members::Members;
use super::registry::Registry;
use super::signature::{Kind, Signature};
use super::stamp::{Digest, Stamp, Ticket};
use super::state::State;
use super::table::Table;
use crate::error::ensure;
use crate::neighbours::Topology;
use crate::process::Process;
use crate::progress::{Held, Origin, Progress, Task, TaskId, Worker};
use crate::{Error, ErrorKind, Group, Result};

/// Dropping it takes the lock.
pub(crate) struct Communicator {
    reservation: Reservation,
    pub(crate) members: Members,
    pub(crate) topology: Option<Arc<Topology>>,
    is_window: AtomicBool,
}

/// What a rank tells the other members of a new communicator.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Offer {
    /// [`ContextIds::NONE`] if this rank has run out.
    contexts: ContextIds,
    serial: u32,
}

/// A place in the registry with its context ids, given back when this is dropped.
pub(crate) struct Reservation {
    worker: &'static Worker,
    registry: &'static Registry,
    index: usize,
    pub(crate) offer: Offer,
}

/// A call that has its ticket, and has yet to be recorded.
#[must_use]
pub(crate) struct Admission<'a> {
    pub(crate) ticket: Ticket,
    table: RefMut<'a, Table>,
    index: usize,
}

impl Admission<'_> {
    #[inline(always)]
    pub(crate) fn record(mut self, label: &Label) {
        let table = &mut *self.table;
        table.states[self.index].record(self.ticket, label, &mut table.history);
    }
}

impl Reservation {
    /// The new communicator inherits whether its parent is reproducible.
    pub(crate) fn new(registry: &'static Registry, parent: Option<&Communicator>) -> Self {
        let worker = registry.worker;
        let Progress { fabric, held, .. } = &mut *worker.lock();
        let inherited = parent.is_some_and(|parent| parent.state(held).reproducible);
        let mut table = registry.table.borrow_mut(held);
        table.offers_made = table.offers_made.checked_add(1).unwrap_or(1);
        let contexts = ContextIds::open(fabric);
        let state = State::new(inherited || worker.process.tuning.reproducible);
        let offer = Offer { contexts, serial: table.offers_made };
        Self { worker, registry, index: table.states.insert(state), offer }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let progress = &mut *self.worker.lock();
        self.offer.contexts.close(&mut progress.fabric);
        self.registry.retire(progress, self.index);
    }
}

/// Its life.
impl Communicator {
    /// A communicator that can be used once it has been [founded](Self::found).
    pub(crate) fn new(
        reservation: Reservation,
        members: Members,
        topology: Option<Arc<Topology>>,
    ) -> Self {
        Self { reservation, members, topology, is_window: false.into() }
    }

    /// Has messages call it a window, and its barriers fences. It must have made no call yet.
    pub(crate) fn mark_as_window(&self) {
        self.is_window.store(true, Relaxed);
        self.with_state(|state| state.summary.is_window = true);
    }

    /// What its barriers are known as.
    pub(crate) fn barrier_kind(&self) -> Kind {
        if self.is_window.load(Relaxed) { Kind::Fence } else { Kind::Barrier }
    }

    /// Takes in the offers of all members, in the order of `everyone`. It fails on all or on none.
    pub(crate) fn found(&self, progress: &mut Progress, offers: &[Offer]) -> Result<()> {
        let Members { everyone, peers, .. } = &self.members;
        if let Some(member) = offers.iter().position(|offer| offer.contexts == ContextIds::NONE) {
            let rank = everyone.job_rank(member);
            let message = format!("rank {rank} has as many communicators as it can; free some");
            return Err(Error::new(ErrorKind::Communicator, message));
        }
        let (roster, first, serial) =
            (&self.process().roster, everyone.job_rank(0), offers[0].serial);
        let mut state = self.state(&progress.held);
        let identity = if self.members.spans_jobs {
            let own = everyone.job_ranks().filter(|&rank| !roster.is_stranger(rank));
            state.summary.own_job = Some(Group::from_job_ranks(own.collect()));
            // The top bit sets it apart from any of one job.
            1 << 63 | FxBuildHasher.hash_one((roster.name(first), serial))
        } else {
            (first as u64) << 32 | u64::from(serial)
        };
        state.summary.open(identity, everyone, peers, self.members.flat_rank());
        state.directory = Some(Directory::new(offers.iter().map(|offer| offer.contexts)));
        drop(state);
        self.reservation.registry.catch_up(progress, self.reservation.index, everyone);
        Ok(())
    }

    /// Makes every member's messages and collectives on it fail, now and later.
    pub(crate) fn revoke(&self) -> Result<()> {
        let mut progress = self.worker().lock();
        self.state(&progress.held).identity()?;
        self.reservation.registry.revoke(&mut progress, self.reservation.index);
        drop(progress);
        self.worker().poll()
    }
}

/// Its calls.
impl Communicator {
    /// Only one communicator's state can be borrowed at a time.
    #[inline]
    pub(crate) fn state<'a>(&'a self, held: &'a Held) -> RefMut<'a, State> {
        let Reservation { registry, index, .. } = self.reservation;
        RefMut::map(registry.table.borrow_mut(held), |table| &mut table.states[index])
    }

    /// Runs `work` on its state, under the lock.
    pub(crate) fn with_state<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        work(&mut self.state(&self.worker().lock().held))
    }

    /// Gives a collective its number in sequence, and records it. It fails if the communicator is
    /// broken.
    pub(crate) fn admit(&self, held: &Held, signature: &Signature, label: Label) -> Result<Ticket> {
        let admission = self.enter(held, &self.digest(held, signature))?;
        let ticket = admission.ticket;
        admission.record(&label);
        Ok(ticket)
    }

    /// The first half of [`admit`](Self::admit), for a call whose digest has been kept.
    #[inline(always)]
    pub(crate) fn enter<'a>(&'a self, held: &'a Held, digest: &Digest) -> Result<Admission<'a>> {
        let Reservation { registry, index, .. } = self.reservation;
        let mut table = registry.table.borrow_mut(held);
        Ok(Admission { ticket: table.states[index].next_ticket(digest)?, table, index })
    }

    /// It holds until the communicator is made reproducible, or no longer is.
    pub(crate) fn digest(&self, held: &Held, signature: &Signature) -> Digest {
        signature.digest(self.state(held).reproducible)
    }

    /// Adds the task of a call. If either it or the communicator fails, so does the other.
    #[inline]
    pub(crate) fn spawn(&self, progress: &mut Progress, stamp: Stamp, task: impl Task) -> TaskId {
        let mut state = self.state(&progress.held);
        let (communicator, health) = (state.summary.identity, state.check());
        drop(state);
        let id = progress.spawn(Origin { communicator, stamp: stamp.word }, task);
        health.unwrap_or_else(|error| progress.tasks.fail(id, &error));
        id
    }
}

/// What never changes.
impl Communicator {
    #[inline]
    pub(crate) fn worker(&self) -> &'static Worker {
        self.reservation.worker
    }

    #[inline]
    pub(crate) fn process(&self) -> &'static Process {
        &self.worker().process
    }

    #[inline]
    pub(crate) fn rank(&self) -> usize {
        self.members.rank
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.members.size
    }

    pub(crate) fn group(&self) -> &Group {
        &self.members.local
    }

    #[inline]
    pub(crate) fn remote_group(&self) -> Option<&Group> {
        self.is_inter().then_some(&self.members.peers)
    }

    #[inline]
    pub(crate) fn is_inter(&self) -> bool {
        self.members.is_inter()
    }

    /// How many ranks can be sent to: the remote group's size, if there is one.
    #[inline]
    pub(crate) fn peer_count(&self) -> usize {
        self.members.peers.size()
    }

    pub(crate) fn topology(&self) -> Option<&Topology> {
        self.topology.as_deref()
    }

    /// Where this rank's messages arrive.
    #[inline]
    pub(crate) fn message_context(&self) -> Context {
        Context(self.reservation.offer.contexts.messages)
    }

    /// Whether `root` names this rank.
    #[inline]
    pub(crate) fn is_root(&self, root: Root) -> bool {
        root == if self.is_inter() { Root::Here } else { Root::Rank(self.rank()) }
    }

    /// The job rank of a destination or source.
    #[inline]
    pub(crate) fn peer(&self, rank: usize) -> Result<usize> {
        let size = self.peer_count();
        ensure!(rank < size, Rank, "there is no rank {rank} among these {size}");
        Ok(self.members.peers.job_rank(rank))
    }
}
