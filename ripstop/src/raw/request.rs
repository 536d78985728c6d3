//! Operations in flight.

use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use ripstop_fabric::{Delivery, Outcome, Transfer};

use super::Engine;
use super::message::{Incoming, Outgoing};
use crate::collective::Persistent;
use crate::engine::{State, TaskId};
use crate::error::ensure;
use crate::inspect::{Inspection, Subject};
use crate::watch::Need;
use crate::{Error, ErrorKind, Result};

/// An operation that has been started, or a persistent one that can be.
///
/// Dropping an active request lets a message finish on its own, and waits for a collective.
#[must_use]
pub struct Request {
    engine: &'static Engine,
    // These two are dropped out of line, so that dropping a finished request is two comparisons.
    pending: ManuallyDrop<Pending>,
    recipe: ManuallyDrop<Option<Box<Recipe>>>,
    status: Status,
}

// SAFETY: its pointers are to buffers lent to the operation, and `&Request` never follows them.
unsafe impl Send for Request {}
// SAFETY: likewise.
unsafe impl Sync for Request {}

/// What a receive or probe found. For other operations only `cancelled` has a meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The sender's rank and the tag; `None` if there was no message.
    pub envelope: Option<(usize, u32)>,
    /// Whether this was a receive from [`Source::Nobody`](super::Source::Nobody).
    pub from_nobody: bool,
    /// Whether the operation was cancelled.
    pub cancelled: bool,
    /// How many bytes the message has, or how many were stored if it was truncated.
    pub bytes: usize,
}

impl Status {
    pub(crate) const NOBODY: Self =
        Self { envelope: None, from_nobody: true, cancelled: false, bytes: 0 };

    #[inline]
    pub(crate) fn of(delivery: &Delivery) -> Self {
        let envelope = Some((delivery.source as usize, delivery.tag as u32));
        Self { envelope, bytes: delivery.len, ..Self::default() }
    }
}

/// What a request is waiting for.
pub(crate) enum Pending {
    Inactive,
    /// Finished; the status is already in the request.
    Complete,
    /// A receive from [`Source::Nobody`](super::Source::Nobody).
    FromNobody,
    Send(Transfer),
    Receive {
        transfer: Transfer,
        capacity: usize,
    },
    Task(TaskId),
    /// Ends when both have, with the status of the second.
    Both(Box<[Request; 2]>),
    /// Ends when the request has, and then, if that succeeded, runs the closure.
    Then(Box<(Request, Box<dyn FnOnce() + Send>)>),
    /// Ends when the request has, and has been looked at.
    Inspected(Box<(Request, Inspection)>),
    External(Arc<AtomicBool>),
    /// Ends when no buffered send holds any data.
    Flush,
}

impl Pending {
    #[inline]
    pub(crate) fn of_task(task: Option<TaskId>) -> Self {
        task.map_or(Self::Complete, Self::Task)
    }

    #[inline]
    fn is_complete(&self, state: &State) -> bool {
        match self {
            Self::Inactive | Self::Complete | Self::FromNobody => true,
            Self::Send(transfer) | Self::Receive { transfer, .. } => {
                state.fabric.is_done(*transfer)
            }
            Self::Task(task) => state.tasks.is_finished(*task),
            Self::Both(both) => both.iter().all(|request| request.pending.is_complete(state)),
            Self::Then(then) => then.0.pending.is_complete(state),
            Self::Inspected(inspected) => inspected.0.pending.is_complete(state),
            // Acquire: pairs with the release in `Completer::complete`.
            Self::External(done) => done.load(Ordering::Acquire),
            Self::Flush => state.buffered.is_unused(),
        }
    }

    fn need(&self) -> Need {
        match self {
            Self::Inactive | Self::Complete | Self::FromNobody | Self::External(_) => Need::Nothing,
            Self::Send(transfer) | Self::Receive { transfer, .. } => Need::Transfer(*transfer),
            Self::Task(task) => Need::Task(*task),
            Self::Both(both) => Need::AllOf(both.iter().map(|it| it.pending.need()).collect()),
            Self::Then(then) => then.0.pending.need(),
            Self::Inspected(inspected) => inspected.0.pending.need(),
            Self::Flush => Need::Flush,
        }
    }
}

/// What a persistent request does each time it is started.
pub(crate) enum Recipe {
    Send(Outgoing),
    Receive(Incoming),
    Collective(Persistent),
    Inspected(Box<(Recipe, Subject)>),
}

impl Recipe {
    /// # Safety
    /// The buffers that it was prepared with are lent until the result has been waited for.
    #[inline(always)]
    unsafe fn start(&self, engine: &'static Engine) -> Result<Pending> {
        // SAFETY: as the caller says.
        unsafe {
            match self {
                Self::Send(outgoing) => outgoing.start(),
                Self::Receive(incoming) => incoming.start(),
                Self::Collective(persistent) => persistent.start().map(Pending::of_task),
                Self::Inspected(inspected) => inspected.0.start_inspected(engine, &inspected.1),
            }
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn start_inspected(
        &self,
        engine: &'static Engine,
        subject: &Subject,
    ) -> Result<Pending> {
        // SAFETY: the caller lends the buffers.
        unsafe { engine.inspect(subject.clone(), || Ok(Request::new(engine, self.start(engine)?))) }
    }
}

/// Completes a request made by [`Request::external`].
#[derive(Clone)]
pub struct Completer(Arc<AtomicBool>);

impl Completer {
    /// Marks the request complete.
    pub fn complete(&self) {
        // Release: pairs with the acquire in `Pending::is_complete`.
        self.0.store(true, Ordering::Release);
    }
}

impl Request {
    #[inline(always)]
    pub(crate) fn new(engine: &'static Engine, pending: Pending) -> Self {
        let (pending, recipe) = (ManuallyDrop::new(pending), ManuallyDrop::new(None));
        Self { engine, pending, recipe, status: Status::default() }
    }

    pub(crate) fn persistent(
        engine: &'static Engine,
        mut recipe: Recipe,
        subject: impl FnOnce() -> Result<Subject>,
    ) -> Result<Self> {
        if engine.inspects() {
            recipe = Recipe::Inspected(Box::new((recipe, subject()?)));
        }
        let mut request = Self::new(engine, Pending::Inactive);
        *request.recipe = Some(Box::new(recipe));
        Ok(request)
    }

    /// A request that the caller completes, as MPI's generalized requests are.
    pub fn external(engine: &'static Engine) -> (Self, Completer) {
        let done = Arc::new(AtomicBool::new(false));
        (Self::new(engine, Pending::External(done.clone())), Completer(done))
    }

    /// A request that completes when both have, with the status of the second.
    pub fn both(first: Self, second: Self) -> Self {
        Self::new(first.engine, Pending::Both(Box::new([first, second])))
    }

    pub(crate) fn then(self, finish: impl FnOnce() + Send + 'static) -> Self {
        Self::new(self.engine, Pending::Then(Box::new((self, Box::new(finish)))))
    }

    /// Whether it has been started and not yet been waited for.
    #[inline]
    pub fn is_active(&self) -> bool {
        !matches!(*self.pending, Pending::Inactive)
    }

    /// Whether it can be [started](Self::start) again.
    #[inline]
    pub fn is_persistent(&self) -> bool {
        self.recipe.is_some()
    }

    /// Whether [`wait`](Self::wait) would return at once. It makes no progress: see
    /// [`Engine::progress`].
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.pending.is_complete(&self.engine.lock())
    }

    /// What the last [`wait`](Self::wait) found, even if it failed, as it does on truncation.
    #[inline]
    pub fn status(&self) -> Status {
        self.status
    }

    /// Starts a persistent request.
    ///
    /// # Safety
    /// See [the module](super), for the buffers that the request was prepared with.
    #[inline]
    pub unsafe fn start(&mut self) -> Result<()> {
        ensure!(!self.is_active(), Request, "the request is already active");
        let Some(recipe) = self.recipe.as_deref() else {
            return Err(Error::new(ErrorKind::Request, "only a persistent request can be started"));
        };
        self.status = Status::default();
        // SAFETY: the caller lends the buffers again.
        self.pending = ManuallyDrop::new(unsafe { recipe.start(self.engine) }?);
        Ok(())
    }

    /// Waits for the operation to end, and leaves the request inactive. Whether or not it
    /// succeeds, the buffers are the caller's again.
    #[inline(always)]
    pub fn wait(&mut self) -> Result<Status> {
        if !self.finish_at_once() {
            self.finish()?;
        }
        Ok(self.status)
    }

    /// Collects a send or receive that has simply succeeded, if this is one.
    #[inline(always)]
    fn finish_at_once(&mut self) -> bool {
        match *self.pending {
            Pending::Complete => {}
            Pending::Receive { transfer, capacity } => {
                let Some(delivery) = self.engine.lock().fabric.take_delivery(transfer, capacity)
                else {
                    return false;
                };
                self.status = Status::of(&delivery);
            }
            _ => return false,
        }
        self.pending = ManuallyDrop::new(Pending::Inactive);
        true
    }

    fn finish(&mut self) -> Result<()> {
        match mem::replace(&mut *self.pending, Pending::Inactive) {
            Pending::Inactive => self.status = Status::default(),
            Pending::Complete => {}
            Pending::FromNobody => self.status = Status::NOBODY,
            Pending::Send(transfer) => self.finish_transfer(transfer, 0)?,
            Pending::Receive { transfer, capacity } => self.finish_transfer(transfer, capacity)?,
            Pending::Task(task) => self.engine.wait_for_task(task)?,
            other => self.finish_other(other)?,
        }
        Ok(())
    }

    /// Makes progress once and, if the operation has ended, does as [`wait`](Self::wait).
    pub fn test(&mut self) -> Result<Option<Status>> {
        if self.is_complete() || (self.engine.progress().map(|()| self.is_complete())?) {
            self.wait().map(Some)
        } else {
            Ok(None)
        }
    }

    /// Like [`test`](Self::test), but the request stays active.
    pub fn peek(&mut self) -> Result<Option<Status>> {
        let active = self.is_active();
        let status = self.test()?;
        if active && status.is_some() {
            *self.pending = Pending::Complete;
        }
        Ok(status)
    }

    /// Asks for a message to be withdrawn. The request must still be waited for; its status then
    /// says whether that was in time.
    pub fn cancel(&self) -> Result<()> {
        match &*self.pending {
            Pending::Send(transfer) | Pending::Receive { transfer, .. } => {
                let fabric = &mut self.engine.lock().fabric;
                fabric.cancel(*transfer);
                // Programs expect the answer at once when the message is to this rank itself.
                while !fabric.is_done(*transfer) && fabric.progress()? {}
            }
            Pending::Both(both) => both.iter().try_for_each(Self::cancel)?,
            Pending::Inspected(inspected) => inspected.0.cancel()?,
            Pending::Task(_) | Pending::Then(_) => {
                return Err(Error::new(ErrorKind::Request, "a collective cannot be cancelled"));
            }
            Pending::Inactive
            | Pending::Complete
            | Pending::FromNobody
            | Pending::External(_)
            | Pending::Flush => {}
        }
        Ok(())
    }

    #[inline]
    fn finish_transfer(&mut self, transfer: Transfer, capacity: usize) -> Result<()> {
        let outcome =
            self.engine.wait(|| Need::Transfer(transfer), |state| state.fabric.take(transfer));
        match outcome.inspect_err(|_| self.engine.lock().fabric.abandon(transfer))? {
            Outcome::Sent => {}
            Outcome::Cancelled => self.status.cancelled = true,
            Outcome::Failed(error) => return Err(self.engine.explain(transfer, error)),
            Outcome::Received(delivery) => {
                self.status = Status { bytes: delivery.len.min(capacity), ..Status::of(&delivery) };
                let Delivery { source, tag, len, .. } = delivery;
                ensure!(
                    len <= capacity,
                    Truncated,
                    "rank {source} sent {len} bytes with tag {tag}, but the receive buffer holds \
                     only {capacity}"
                );
            }
        }
        Ok(())
    }

    fn finish_other(&mut self, pending: Pending) -> Result<()> {
        match pending {
            Pending::Both(mut both) => {
                // Both are waited for even if one fails, so that both buffers are free.
                let [first, second] = both.each_mut().map(Self::wait);
                self.status = both[1].status;
                first.and(second).map(drop)
            }
            Pending::Inspected(inspected) => {
                let (mut request, inspection) = *inspected;
                let result = inspection.wait(&mut request);
                self.status = request.status;
                result.map(drop)
            }
            Pending::Then(then) => {
                let (mut request, finish) = *then;
                request.wait().map(|_| finish())
            }
            _ => self
                .engine
                .wait(|| pending.need(), |state| pending.is_complete(state).then_some(())),
        }
    }
}

impl Drop for Request {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_active() || self.is_persistent() {
            let pending = mem::replace(&mut *self.pending, Pending::Inactive);
            let_go(self.engine, pending, self.recipe.take());
        }
    }
}

/// It takes a request's parts, so that a request which is being made can stay in registers.
#[inline(never)]
fn let_go(engine: &'static Engine, pending: Pending, recipe: Option<Box<Recipe>>) {
    match pending {
        Pending::Send(transfer) | Pending::Receive { transfer, .. } => {
            engine.lock().fabric.detach(transfer)
        }
        // Nobody is left to hear of a failure, and the other ranks will meet it themselves.
        Pending::Task(task) => drop(engine.wait_for_task(task)),
        other => drop(other),
    }
    drop(recipe);
}

impl Engine {
    /// Waits until one of the active requests is complete and gives its position, or `None` at
    /// once if none is active. The request is left for [`Request::wait`] to collect.
    pub fn wait_any<'a>(
        &self,
        requests: impl Iterator<Item = Option<&'a Request>> + Clone,
    ) -> Result<Option<usize>> {
        let active = requests.enumerate().filter_map(|(index, request)| {
            Some((index, request.filter(|request| request.is_active())?))
        });
        if active.clone().next().is_none() {
            return Ok(None);
        }
        let need = || Need::AnyOf(active.clone().map(|(_, it)| it.pending.need()).collect());
        let began = self.inspects().then(Instant::now);
        let (index, _) = self.wait(need, |state| {
            active.clone().find(|(_, request)| request.pending.is_complete(state))
        })?;
        if let Some(began) = began {
            self.inspector().count_wait_for_any(began);
        }
        Ok(Some(index))
    }
}
