//! A plan of a single turn that could not finish in place. It needs neither lanes nor scratch.

use std::{mem, ptr};

use ripstop_fabric::slots::Refusal;

use super::host::Slots;
use super::running::{Read, Runner, Running};
use super::stage::{ANY, Only, Stage};
use super::workspace::Reading;
use crate::Result;
use crate::progress::{Advance, Progress, Report, Task, TaskId};

pub(super) struct SingleTurn {
    call: Running,
    has_posted: bool,
    read: Read,
    /// Borrowed from the slots while the turn is read with the lock released.
    reading: Reading,
}

impl SingleTurn {
    #[inline]
    pub(super) fn new(call: Running, has_posted: bool) -> Self {
        Self { call, has_posted, read: Read::Awaited, reading: Reading::default() }
    }
}

#[inline]
fn stage(call: &Running) -> &Stage {
    call.schedule.single_turn().expect("that is what it was made for").0
}

impl Runner for SingleTurn {
    fn call(&mut self) -> &mut Running {
        &mut self.call
    }

    #[inline(always)]
    fn step(&mut self, Progress { held, tasks, .. }: &mut Progress) -> Result<Option<Advance>> {
        let (call, had_posted) = (&self.call, self.has_posted);
        let (stage, team) = (stage(call), call.team());
        if !had_posted && !team.serves(&call.position, held) {
            return Ok(None);
        }
        let Slots { pool, reading } = &mut *team.slots.borrow_mut(held);
        // SAFETY: a single turn uses no scratch.
        let view = || unsafe { call.view(ptr::null_mut()) };
        while !self.has_posted {
            match stage.post(&mut pool.turns(team.id), Only::<ANY, ANY>, &view(), call.ticket.stamp)
            {
                Ok(()) => self.has_posted = true,
                Err(Refusal::NeedsRing) if pool.lend_ring(team.id)? => {}
                Err(_) => return Ok(Some(Advance::Poll { moved: false })),
            }
        }
        let mut turns = pool.turns(team.id);
        if self.read == Read::Done {
            mem::swap(reading, &mut self.reading);
        } else if !call.find_posts(stage, &mut turns, reading)? {
            return Ok(Some(Advance::Poll { moved: !had_posted }));
        } else if call.must_unlock(|| (stage.work, stage.reduces)) {
            mem::swap(reading, &mut self.reading);
            self.read = Read::Located;
            return Ok(Some(Advance::Work));
        } else {
            // SAFETY: the posts have just been located.
            unsafe { stage.read(Only::<ANY, ANY>, &view(), reading) }?;
        }
        call.schedule.finish_single_turn(&mut turns);
        team.leave(held).into_iter().for_each(|next| tasks.wake(next));
        Ok(Some(Advance::Finished))
    }

    fn has_transfers(&self) -> bool {
        false
    }
}

impl Task for SingleTurn {
    fn advance(&mut self, progress: &mut Progress, me: TaskId) -> Result<Advance> {
        Ok(self.step(progress)?.unwrap_or_else(|| self.call.wait_for_team(me, &progress.held)))
    }

    fn work(&mut self) -> Result<()> {
        self.read = Read::Done;
        // SAFETY: its posts have been located, only this finishes the turn, and it uses no scratch.
        unsafe {
            stage(&self.call).read(
                Only::<ANY, ANY>,
                &self.call.view(ptr::null_mut()),
                &mut self.reading,
            )
        }
    }

    fn release(&mut self, _: &mut Progress) {}

    fn report(&self, progress: &Progress) -> Report {
        let awaited = self.has_posted.then(|| stage(&self.call));
        let partners = self.call.team().partners(awaited, &progress.held);
        Report { position: self.has_posted.into(), peers: Vec::new(), blocked_by: Some(partners) }
    }
}
