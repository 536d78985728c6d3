//! A collective that is prepared once and started many times.
//!
//! Ranks may start persistent calls in different orders, so each has a tag of its own and, if all
//! ranks can spare a page, a channel of its own.

use super::{Call, Roll, Ticket};
use crate::Result;
use crate::board::Exchange;
use crate::communicator::{Communicator, NO_PAGE};
use crate::engine::{State, TaskId};

/// Pages that persistent calls leave in the pool, for communicators yet to be made.
const SPARED_PAGES: usize = 6;

pub(crate) struct Persistent {
    communicator: Communicator,
    call: Call,
    ticket: Ticket,
    channel: Option<usize>,
}

impl Persistent {
    pub(crate) fn new(communicator: &Communicator, call: Call) -> Result<Self> {
        let engine = communicator.engine();
        let ticket = {
            let State { seats, watch, .. } = &mut *engine.lock();
            seats[communicator.seat()].admit(&call.signature, call.label, &mut watch.history)?
        };
        let mut channel = None;
        if !call.signature.moves_nothing() && Exchange::of(&call, communicator).is_some() {
            let mine = engine.lock().pool.take(SPARED_PAGES);
            let pages = Roll::under(communicator, ticket, mine.unwrap_or(NO_PAGE))?.wait()?;
            channel = engine.lock().open_channel(communicator, mine, pages.iter().copied());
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
            self.communicator.engine().lock().close_channel(channel);
        }
    }
}
