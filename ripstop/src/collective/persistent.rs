//! A collective that is prepared once and started many times.
//!
//! Ranks may start persistent calls in different orders, so each has a tag of its own and, within
//! one group, a team.

use std::sync::Arc;

use super::call::Call;
use super::data::Data;
use super::schedule::Schedule;
use super::setup::Allgather;
use super::start::launch;
use super::state::Collectives;
use crate::Result;
use crate::arguments::Collective;
use crate::communicator::{Mode, Size, Ticket};
use crate::progress::TaskId;

pub(crate) struct Persistent {
    communicator: Arc<Collectives>,
    /// `None` if the call moves nothing.
    schedule: Option<Arc<Schedule>>,
    data: Data,
    ticket: Ticket,
}

impl Persistent {
    pub(crate) fn new(on: &Arc<Collectives>, collective: Collective<'_>) -> Result<Self> {
        let (call, worker) = (Call::new(on, collective, Mode::Persistent)?, on.worker());
        let ticket = on.admit(&worker.lock().held, &call.signature, call.label)?;
        let (everyone, moves) = (&on.members.flat_layout, !call.signature.moves_nothing());
        let mut team = None;
        // The sides of an intercommunicator need not have one stamp to exchange offers under.
        if moves && !on.is_inter() && everyone.hosts() < everyone.ranks() {
            let reservation = on.resources.reserve();
            // Ranks that send each other nothing may well send others different types.
            let is_pairwise = call.signature.size == Size::Pairwise;
            let ticket = if is_pairwise { ticket.untyped() } else { ticket };
            let offers = Allgather::under(on, ticket, reservation.offer)?.wait()?;
            team = reservation.open(on, &worker.lock(), &offers)?;
            team = team.filter(|_| !call.is_among_neighbours() || on.team(&call).is_some());
        }
        let schedule = moves.then(|| on.new_schedule(&call, team.as_ref(), &worker.lock().held));
        let schedule = schedule.transpose()?.map(Arc::new);
        Ok(Self { communicator: on.clone(), schedule, data: call.data, ticket })
    }

    /// # Safety
    /// The call's buffers are lent until the task is collected.
    pub(crate) unsafe fn start(&self) -> Result<Option<TaskId>> {
        let on = &self.communicator;
        let mut progress = on.worker().lock();
        on.state(&progress.held).check()?;
        // SAFETY: the caller lends the buffers.
        Ok(self.schedule.as_ref().and_then(|schedule| unsafe {
            launch(on, &mut progress, (schedule, self.ticket), &self.data)
        }))
    }
}
