//! A collective that is prepared once and started many times.
//!
//! Ranks may start persistent calls in different orders, so each has a tag of its own and, if all
//! ranks can spare a page, a channel of its own.

use std::sync::Arc;

use super::setup::Allgather;
use super::state::NO_PAGE;
use super::{Call, Collectives};
use crate::Result;
use crate::arguments::Collective;
use crate::board::Exchange;
use crate::communicator::{Mode, Ticket};
use crate::progress::TaskId;

/// Pages that persistent calls leave in the pool, for communicators yet to be made.
const SPARED_PAGES: usize = 6;

pub(crate) struct Persistent {
    communicator: Arc<Collectives>,
    call: Call,
    ticket: Ticket,
    channel: Option<usize>,
}

impl Persistent {
    pub(crate) fn new(communicator: &Arc<Collectives>, collective: Collective<'_>) -> Result<Self> {
        let (call, worker) =
            (Call::new(communicator, collective, Mode::Persistent)?, communicator.worker());
        let ticket = communicator.admit(&worker.lock().held, &call.signature, call.label)?;
        let mut channel = None;
        if !call.signature.moves_nothing() && Exchange::of(&call, communicator).is_some() {
            let mine = communicator.resources.with_slots(|slots| slots.pool.take(SPARED_PAGES));
            let pages = Allgather::under(communicator, ticket, mine.unwrap_or(NO_PAGE))?.wait()?;
            channel = communicator.open_channel(&worker.lock(), mine, pages.iter().copied());
        }
        Ok(Self { communicator: communicator.clone(), call, ticket, channel })
    }

    /// # Safety
    /// The call's buffers are lent until the task is collected.
    pub(crate) unsafe fn start(&self) -> Result<Option<TaskId>> {
        // SAFETY: the caller lends the buffers.
        unsafe { self.call.clone().resume(&self.communicator, self.ticket, self.channel) }
    }
}

impl Drop for Persistent {
    fn drop(&mut self) {
        if let Some(channel) = self.channel {
            self.communicator.resources.close_channel(channel);
        }
    }
}
