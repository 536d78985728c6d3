//! The calls that begin and end epochs, and those that complete operations inside one.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{Ordering::SeqCst, fence};

use ripstop_fabric::locks::Sharing;

use super::handle::{Epoch, Grant, Window};
use super::memory::Near;
use super::outbound::{Mark, Outbound};
use super::wait::Goal;
use super::wire::Command;
use crate::collective::setup;
use crate::error::ensure;
use crate::{ErrorKind, Group, Result};

/// Active targets.
impl Window {
    /// `is_last` says that no operation follows.
    pub(crate) fn fence(self: &Arc<Self>, is_last: bool) -> Result<()> {
        self.expect(&[Epoch::None, Epoch::AfterFence, Epoch::Fence])?;
        // The others are waiting in the barrier, whatever has become of this rank's commands.
        let flushed = self.complete_far("MPI_Win_fence", Outbound::mark_completion);
        self.epoch.set(if is_last { Epoch::None } else { Epoch::AfterFence });
        flushed.and(setup::barrier(&self.on))?;
        self.worker().keep_serving()
    }

    pub(crate) fn post(&self, origins: &Group) -> Result<()> {
        let origins = self.ranks_of(origins)?;
        let is_new = self.with_state(|state, fabric| {
            if state.own.posted.is_some() {
                return false;
            }
            state.own.posted = Some(origins.iter().copied().collect());
            // The commands of a far origin wait here instead, which spares it a message.
            let near = origins.iter().filter(|&&origin| self.near(origin).is_some());
            near.for_each(|&origin| state.link(origin).inbound.tell_post(fabric));
            true
        });
        self.insist(is_new, || "has called MPI_Win_post before, and not MPI_Win_wait since".into())
    }

    pub(crate) fn start(self: &Arc<Self>, targets: &Group) -> Result<()> {
        self.expect(&[Epoch::None, Epoch::AfterFence])?;
        let targets = self.ranks_of(targets)?;
        self.epoch.set(Epoch::Start);
        for target in targets {
            if self.near(target).is_some() {
                self.wait_for("MPI_Win_start", Goal::Post(target))?;
                self.with_state(|state, _| state.link(target).outbound.posts -= 1);
            } else {
                self.order(target, Command::Start)?;
            }
            self.with_state(|state, _| state.targets.push(target));
            self.members[target].grant.set(Grant::Started);
        }
        Ok(())
    }

    pub(crate) fn complete(self: &Arc<Self>) -> Result<()> {
        self.insist(self.epoch.get() == Epoch::Start, || "has not called MPI_Win_start".into())?;
        self.end_epoch("MPI_Win_complete", |target| {
            self.issue(&mut self.worker().lock(), target, |outbound, fabric| {
                if self.near(target).is_some() {
                    outbound.tell(fabric, Command::Complete)
                } else {
                    outbound.order(Command::Complete)
                }
            })
        })
    }

    /// Ends the epoch that [`post`](Self::post) began.
    pub(crate) fn wait(self: &Arc<Self>) -> Result<()> {
        self.expect_post()?;
        let result = self.wait_for("MPI_Win_wait", Goal::Completions);
        self.with_state(|state, _| state.own.posted = None);
        result
    }

    /// Does as [`wait`](Self::wait) if that would return at once, and says whether it did.
    pub(crate) fn test(self: &Arc<Self>) -> Result<bool> {
        self.expect_post()?;
        self.worker().poll()?;
        let is_over = self.outcome(&self.worker().lock(), Goal::Completions).is_some();
        if is_over { self.wait().map(|()| true) } else { Ok(false) }
    }

    fn expect_post(&self) -> Result<()> {
        let has_posted = self.with_state(|state, _| state.own.posted.is_some());
        self.insist(has_posted, || "has not called MPI_Win_post".into())
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let rank = |job_rank| {
            let rank = self.on.group().rank_of(job_rank);
            ensure!(
                rank.is_some(),
                Group,
                "the group has world rank {job_rank}, but the window has not"
            );
            Ok(rank.unwrap_or_default())
        };
        group.job_ranks().map(rank).collect()
    }
}

/// Passive targets. A `sharing` of `None` asserts that no lock could be in the way.
impl Window {
    /// It returns with the lock taken, so that locks which are taken in one order cannot deadlock.
    pub(crate) fn lock(self: &Arc<Self>, target: usize, sharing: Option<Sharing>) -> Result<()> {
        let grant = &self.member(target)?.grant;
        self.expect(&[Epoch::None, Epoch::AfterFence, Epoch::Locks])?;
        self.insist(grant.get() == Grant::None, || format!("has locked rank {target} already"))?;
        match (sharing, self.near(target)) {
            (None, _) => {}
            (Some(sharing), Some(near)) => {
                self.lock_near("MPI_Win_lock", (target, near), sharing)?
            }
            (Some(sharing), None) => {
                self.order(target, Command::Lock(sharing))?;
                self.complete_one("MPI_Win_lock", target, Outbound::mark_completion)?;
            }
        }
        self.with_state(|state, _| {
            state.locks += 1;
            self.epoch.set(Epoch::Locks);
        });
        grant.set(match sharing {
            None => Grant::Unchecked,
            Some(Sharing::Shared) => Grant::Shared,
            Some(Sharing::Exclusive) => Grant::Exclusive,
        });
        Ok(())
    }

    pub(crate) fn unlock(self: &Arc<Self>, target: usize) -> Result<()> {
        let grant = &self.member(target)?.grant;
        let is_locked = self.epoch.get() == Epoch::Locks && grant.get() != Grant::None;
        self.insist(is_locked, || format!("has not called MPI_Win_lock for rank {target}"))?;
        let released = self.release_lock(target);
        grant.set(Grant::None);
        self.with_state(|state, _| {
            state.locks -= 1;
            if state.locks == 0 {
                self.epoch.set(Epoch::None);
            }
        });
        released.and(self.complete_one("MPI_Win_unlock", target, Outbound::mark_completion))
    }

    pub(crate) fn lock_all(self: &Arc<Self>, is_checked: bool) -> Result<()> {
        self.expect(&[Epoch::None, Epoch::AfterFence])?;
        self.epoch.set(if is_checked { Epoch::LockAll } else { Epoch::AllUnchecked });
        for &target in self.near_ranks.iter().filter(|_| is_checked) {
            let near = self.near(target).expect("it is listed as near");
            if let Err(error) = self.lock_near("MPI_Win_lock_all", (target, near), Sharing::Shared)
            {
                return self.unlock_all().and(Err(error));
            }
            self.with_state(|state, _| state.targets.push(target));
            self.members[target].grant.set(Grant::Shared);
        }
        Ok(())
    }

    pub(crate) fn unlock_all(self: &Arc<Self>) -> Result<()> {
        let is_locked = matches!(self.epoch.get(), Epoch::LockAll | Epoch::AllUnchecked);
        self.insist(is_locked, || "has not called MPI_Win_lock_all".into())?;
        self.end_epoch("MPI_Win_unlock_all", |target| self.release_lock(target))
    }

    /// Completes the operations on one target, or on all.
    #[inline]
    pub(crate) fn flush(self: &Arc<Self>, target: Option<usize>) -> Result<()> {
        self.flush_with("MPI_Win_flush", target, Outbound::mark_completion)
    }

    /// Like [`flush`](Self::flush), but only so far that the origin's buffers are free.
    #[inline]
    pub(crate) fn flush_local(self: &Arc<Self>, target: Option<usize>) -> Result<()> {
        self.flush_with("MPI_Win_flush_local", target, |outbound| outbound.mark_release())
    }

    /// Orders this rank's loads and stores with what others do to the window.
    pub(crate) fn sync(&self) -> Result<()> {
        let tended = self.tend(None);
        fence(SeqCst);
        tended
    }

    #[inline(always)]
    fn flush_with(
        self: &Arc<Self>,
        call: &'static str,
        target: Option<usize>,
        mark: fn(&mut Outbound) -> Mark,
    ) -> Result<()> {
        let grant =
            target.map(|target| self.member(target).map(|it| it.grant.get())).transpose()?;
        let is_locked = match self.epoch.get() {
            Epoch::Locks => grant != Some(Grant::None),
            epoch => matches!(epoch, Epoch::LockAll | Epoch::AllUnchecked),
        };
        self.insist(is_locked, || match target {
            Some(target) => format!("flushed rank {target}, which it has not locked"),
            None => "flushed all ranks, but has locked none".into(),
        })?;
        match target {
            Some(target) => self.complete_one(call, target, mark),
            None => self.complete_far(call, mark).and(self.sync()),
        }
    }

    #[inline]
    fn lock_near(
        self: &Arc<Self>,
        call: &'static str,
        (target, near): (usize, &Near),
        sharing: Sharing,
    ) -> Result<()> {
        let lock = &near.locks().epoch;
        if lock.is_contended() {
            // A rank that locks in a loop would otherwise always be first.
            self.worker().poll()?;
        }
        while lock.try_lock(self.on.rank(), sharing).is_err() {
            self.wait_for(call, Goal::Lock(target, sharing))?;
        }
        Ok(())
    }

    fn release_lock(&self, target: usize) -> Result<()> {
        let sharing = match self.members[target].grant.get() {
            Grant::Shared => Sharing::Shared,
            Grant::Exclusive => Sharing::Exclusive,
            _ => return Ok(()),
        };
        match self.near(target) {
            Some(near) => near.locks().epoch.unlock(self.on.rank(), sharing),
            None => self.order(target, Command::Unlock(sharing))?,
        }
        Ok(())
    }
}

/// What all kinds of epoch share.
impl Window {
    /// Fails if this rank is in an epoch, on either side.
    pub(super) fn expect_no_epoch(&self) -> Result<()> {
        self.expect(&[Epoch::None, Epoch::AfterFence])?;
        let has_posted = self.with_state(|state, _| state.own.posted.is_some());
        self.insist(!has_posted, || "has called MPI_Win_post, and not MPI_Win_wait since".into())
    }

    /// Has `end` tell each of the epoch's targets, and completes all operations.
    fn end_epoch(
        self: &Arc<Self>,
        call: &'static str,
        end: impl Fn(usize) -> Result<()>,
    ) -> Result<()> {
        let mut result = Ok(());
        for target in self.with_state(|state, _| mem::take(&mut state.targets)) {
            result = result.and(end(target));
            self.members[target].grant.set(Grant::None);
        }
        self.epoch.set(Epoch::None);
        result.and(self.complete_far(call, Outbound::mark_completion)).and(self.sync())
    }

    #[inline(always)]
    fn complete_one(
        self: &Arc<Self>,
        call: &'static str,
        target: usize,
        mark: fn(&mut Outbound) -> Mark,
    ) -> Result<()> {
        if self.near(target).is_none() {
            self.wait_for(call, self.send_up_to(target, mark)?)?;
        }
        // A load that follows must not overtake the stores of a put.
        fence(SeqCst);
        self.tend(Some(target))
    }

    /// Waits for every far target, even if one fails, so that all buffers are free.
    fn complete_far(
        self: &Arc<Self>,
        call: &'static str,
        mark: fn(&mut Outbound) -> Mark,
    ) -> Result<()> {
        if !self.has_far_parts() {
            return Ok(());
        }
        let targets = self.with_state(|state, _| state.unflushed());
        let goals = Vec::from_iter(targets.into_iter().map(|target| self.send_up_to(target, mark)));
        let results = goals.into_iter().map(|goal| self.wait_for(call, goal?));
        results.fold(Ok(()), Result::and)
    }

    #[inline(never)]
    fn send_up_to(&self, target: usize, mark: fn(&mut Outbound) -> Mark) -> Result<Goal> {
        self.issue(&mut self.worker().lock(), target, |outbound, fabric| {
            let goal = Goal::Commands(target, mark(outbound));
            outbound.send(fabric);
            goal
        })
    }

    fn order(&self, target: usize, command: Command) -> Result<()> {
        self.issue(&mut self.worker().lock(), target, |outbound, _| outbound.order(command))
    }

    #[inline]
    fn near(&self, rank: usize) -> Option<&Near> {
        self.members[rank].part.near.as_ref()
    }

    #[inline]
    fn expect(&self, allowed: &[Epoch]) -> Result<()> {
        let epoch = self.epoch.get();
        self.insist(allowed.contains(&epoch), || {
            let (began, ends) = match epoch {
                Epoch::Start => ("MPI_Win_start", "MPI_Win_complete"),
                Epoch::Locks => ("MPI_Win_lock", "MPI_Win_unlock"),
                Epoch::LockAll | Epoch::AllUnchecked => ("MPI_Win_lock_all", "MPI_Win_unlock_all"),
                _ => ("MPI_Win_fence", "another fence"),
            };
            format!("has not ended the epoch of {began} with {ends}")
        })
    }

    /// `mistake` is worded to follow "rank 3".
    #[inline(always)]
    fn insist(&self, holds: bool, mistake: impl FnOnce() -> String) -> Result<()> {
        if holds {
            return Ok(());
        }
        Err(self.error(ErrorKind::Epoch, format_args!("rank {} {}", self.on.rank(), mistake())))
    }
}
