//! This rank's shared slots, and the teams that use them.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use ripstop_fabric::slots::{Pool, Reserved, TeamId};

use super::stage::Stage;
use super::workspace::Reading;
use crate::Result;
use crate::communicator::{Communicator, Registry};
use crate::progress::{Guarded, Held, Listener, Partners, Progress, TaskId};

/// What the collectives of all communicators share.
pub(crate) struct Resources {
    pub(crate) registry: &'static Registry,
    /// What `RIPSTOP_SLOTS` says.
    pub(super) wants_slots: bool,
    /// `None` if slots are off, or this rank is alone on its host.
    pub(super) slots: Option<Guarded<Slots>>,
}

pub(super) struct Slots {
    pub(super) pool: Pool,
    /// For calls of a single turn.
    pub(super) reading: Reading,
}

/// The ranks of a communicator that share this host, with slots. Dropping it takes the lock.
pub(super) struct HostTeam {
    pub(super) id: TeamId,
    pub(super) slots: &'static Guarded<Slots>,
    queue: Guarded<Queue>,
    /// By member.
    pub(super) job_ranks: Box<[usize]>,
    registry: &'static Registry,
}

/// A team serves its calls in the order in which they began, as every member does.
#[derive(Default)]
struct Queue {
    begun: u64,
    served: u64,
    /// The tasks of those that have to wait, oldest first.
    waiting: VecDeque<TaskId>,
}

/// A call's place in its team's queue.
#[derive(Default)]
pub(super) struct Position {
    number: u64,
    is_waiting: bool,
}

/// What a rank's collectives tell the other members of a new team.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Offer(u32);

/// What has been set aside for a new team. It is lost if the founding fails here: that may have
/// succeeded on other ranks, which then use it.
pub(super) struct Reservation {
    pub(super) resources: &'static Resources,
    block: Option<Reserved>,
    pub(super) offer: Offer,
}

impl Offer {
    pub(super) const NONE: Self = Self(u32::MAX);
}

impl Resources {
    pub(crate) fn new(registry: &'static Registry, wants_slots: bool) -> Result<Self> {
        let heap = registry.worker.lock().fabric.take_heap().filter(|_| wants_slots);
        let pool = heap.map(|heap| Pool::new(heap, registry.worker.process.crowded)).transpose()?;
        let slots = pool.map(|pool| Guarded::new(Slots { pool, reading: Reading::default() }));
        Ok(Self { registry, wants_slots, slots })
    }

    pub(super) fn reserve(&'static self) -> Reservation {
        let worker = self.registry.worker;
        let block = self.slots.as_ref().and_then(|slots| {
            let reserved = slots.borrow_mut(&worker.lock().held).pool.reserve();
            let cause = match reserved {
                Ok(Some(block)) => return Some(block),
                Ok(None) => format!("a rank has over {} of them", Pool::TEAM_LIMIT),
                Err(error) => error.to_string(),
            };
            let warning = "further communicators and persistent collectives use messages in \
                place of shared slots, which is slower";
            worker.process.job.report(warning, &format!("ripstop: warning: {warning}: {cause}"));
            None
        });
        let offer = block.as_ref().map_or(Offer::NONE, |block| Offer(block.number()));
        Reservation { resources: self, block, offer }
    }
}

impl Listener for Resources {
    fn on_tick(&self, progress: &mut Progress) {
        if let Some(slots) = &self.slots {
            slots.borrow_mut(&progress.held).pool.trim();
        }
    }
}

impl Reservation {
    /// Ends a reservation whose offer all ranks know to have been passed over.
    pub(super) fn withdraw(self) {
        if let (Some(slots), Some(block)) = (&self.resources.slots, self.block) {
            slots.borrow_mut(&self.resources.registry.worker.lock().held).pool.give_back(block);
        }
    }

    /// The team of the communicator's ranks on this host, if there are several and each has made
    /// an offer. `offers` are in the order of `everyone`.
    pub(super) fn open(
        self,
        on: &Communicator,
        progress: &Progress,
        offers: &[Offer],
    ) -> Result<Option<Arc<HostTeam>>> {
        let (Some(slots), Some(block)) = (&self.resources.slots, self.block) else {
            return Ok(None);
        };
        let (ranks, pool) =
            (on.members.layout.host_ranks(on.rank()), &mut slots.borrow_mut(&progress.held).pool);
        let offers = ranks.iter().map(|rank| offers[on.members.first_local + rank]);
        if ranks.len() == 1 || offers.clone().any(|offer| offer == Offer::NONE) {
            pool.give_back(block);
            return Ok(None);
        }
        let job_ranks: Box<[_]> = ranks.iter().map(|&rank| on.group().job_rank(rank)).collect();
        let local = |&rank| progress.fabric.local_rank(rank).expect("they share this host");
        let id = pool.open(block, job_ranks.iter().map(local).zip(offers.map(|offer| offer.0)))?;
        let (queue, registry) = (Guarded::default(), self.resources.registry);
        Ok(Some(Arc::new(HostTeam { id, slots, queue, job_ranks, registry })))
    }
}

impl Drop for HostTeam {
    fn drop(&mut self) {
        self.slots.borrow_mut(&self.registry.worker.lock().held).pool.close(self.id);
    }
}

impl HostTeam {
    /// Whether no call is using its slots, or waiting to.
    #[inline]
    pub(super) fn is_idle(&self, held: &Held) -> bool {
        let queue = self.queue.borrow(held);
        queue.begun == queue.served
    }

    #[inline]
    pub(super) fn join(&self, held: &Held) -> Position {
        let mut queue = self.queue.borrow_mut(held);
        queue.begun += 1;
        Position { number: queue.begun - 1, is_waiting: false }
    }

    #[inline]
    pub(super) fn serves(&self, position: &Position, held: &Held) -> bool {
        self.queue.borrow(held).served == position.number
    }

    /// Has a task woken when its call is served. Tasks first ask in the order in which they joined.
    pub(super) fn wait(&self, position: &mut Position, task: TaskId, held: &Held) {
        if !mem::replace(&mut position.is_waiting, true) {
            self.queue.borrow_mut(held).waiting.push_back(task);
        }
    }

    /// Ends the call being served, and gives the task of the next if that is waiting.
    #[inline]
    pub(super) fn leave(&self, held: &Held) -> Option<TaskId> {
        let mut queue = self.queue.borrow_mut(held);
        queue.served += 1;
        queue.waiting.pop_front()
    }

    /// Whom a call waits for, if `stage` lacks posts. Any member may make room for this rank's.
    pub(super) fn partners(&self, stage: Option<&Stage>, held: &Held) -> Partners {
        let (me, pool) =
            (self.registry.worker.process.rank(), &mut self.slots.borrow_mut(held).pool);
        let turns = pool.turns(self.id);
        let missing = stage.into_iter().flat_map(|stage| stage.missing(&turns));
        Partners {
            each: missing.map(|member| self.job_ranks[member]).collect(),
            any: self.job_ranks.iter().copied().filter(|&rank| rank != me).collect(),
        }
    }
}
