//! Operations in flight.

mod status;
mod transfer;

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use ripstop_fabric::Transfer;
pub use status::Status;
use transfer::{await_delivery, await_outcome};

use crate::error::ensure;
use crate::progress::{Condition, Need, Progress, TaskId, Worker};
use crate::{Error, ErrorKind, Result};

/// An operation that has been started, or a persistent one that can be.
///
/// Dropping an active request lets a message finish on its own, and waits for a collective.
#[must_use]
pub struct Request {
    worker: &'static Worker,
    // These two are dropped out of line, so that dropping a finished request is two comparisons.
    pending: ManuallyDrop<Pending>,
    recipe: ManuallyDrop<Option<Recipe>>,
    status: Status,
}

// SAFETY: `&Request` reaches neither its recipe nor its epilogue, which alone are not `Sync`.
unsafe impl Sync for Request {}

/// What a request is waiting for.
pub(crate) enum Pending {
    Inactive,
    /// Finished; the status is already in the request.
    Complete,
    /// A receive from [`Source::Nobody`](crate::raw::Source::Nobody).
    FromNobody,
    Send(Transfer),
    Receive {
        transfer: Transfer,
        capacity: usize,
    },
    Task(TaskId),
    /// Ends when both have, with the status of the second.
    Both(Box<[Request; 2]>),
    /// Ends when the request has, and is waited for by the epilogue.
    Wrapped(Box<Wrapped>),
    Condition(Arc<dyn Condition>),
    External(Arc<AtomicBool>),
    /// Ends when this count of the bytes that buffered sends hold is 0.
    Flush(Arc<AtomicUsize>),
}

pub(crate) struct Wrapped {
    request: Request,
    epilogue: Epilogue,
    /// Spent in [`Request::wait_until_complete`].
    nanoseconds: AtomicU64,
}

/// Takes the request, and how long that has been waited for already.
type Epilogue = Box<dyn FnOnce(&mut Request, Duration) -> Result<Status> + Send>;

/// What a persistent request does each time it is started.
type Recipe = Box<dyn Fn() -> Result<Pending> + Send>;

impl Pending {
    #[inline]
    pub(crate) fn of_task(task: Option<TaskId>) -> Self {
        task.map_or(Self::Complete, Self::Task)
    }

    #[inline]
    fn is_complete(&self, progress: &Progress) -> bool {
        match self {
            Self::Inactive | Self::Complete | Self::FromNobody => true,
            Self::Send(transfer) | Self::Receive { transfer, .. } => {
                progress.fabric.is_done(*transfer)
            }
            Self::Task(task) => progress.tasks.is_finished(*task),
            Self::Both(both) => both.iter().all(|request| request.pending.is_complete(progress)),
            Self::Wrapped(wrapped) => wrapped.request.pending.is_complete(progress),
            Self::Condition(condition) => condition.is_settled(progress),
            // Acquire: pairs with the release in `Completer::complete`.
            Self::External(done) => done.load(Ordering::Acquire),
            Self::Flush(used) => used.load(Ordering::Relaxed) == 0,
        }
    }

    fn need(&self) -> Need {
        match self {
            Self::Inactive | Self::Complete | Self::FromNobody | Self::External(_) => Need::Nothing,
            Self::Send(transfer) | Self::Receive { transfer, .. } => Need::Transfer(*transfer),
            Self::Task(task) => Need::Task(*task),
            Self::Both(both) => Need::AllOf(both.iter().map(|it| it.pending.need()).collect()),
            Self::Wrapped(wrapped) => wrapped.request.pending.need(),
            Self::Condition(condition) => Need::Condition(condition.clone()),
            Self::Flush(used) => Need::Flush(used.clone()),
        }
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
    #[inline]
    pub(crate) fn new(worker: &'static Worker, pending: Pending) -> Self {
        let (pending, recipe) = (ManuallyDrop::new(pending), ManuallyDrop::new(None));
        Self { worker, pending, recipe, status: Status::default() }
    }

    /// `recipe` is called only by [`start`](Self::start), and may rely on its contract.
    pub(crate) fn persistent(
        worker: &'static Worker,
        recipe: impl Fn() -> Result<Pending> + Send + 'static,
    ) -> Self {
        let mut request = Self::new(worker, Pending::Inactive);
        *request.recipe = Some(Box::new(recipe));
        request
    }

    pub(crate) fn with_completer(worker: &'static Worker) -> (Self, Completer) {
        let done = Arc::new(AtomicBool::new(false));
        (Self::new(worker, Pending::External(done.clone())), Completer(done))
    }

    /// A request that completes when both have, with the status of the second.
    pub fn both(first: Self, second: Self) -> Self {
        Self::new(first.worker, Pending::Both(Box::new([first, second])))
    }

    /// The same operation, with `epilogue` to wait for it and do what must follow.
    pub(crate) fn wrap(
        self,
        epilogue: impl FnOnce(&mut Self, Duration) -> Result<Status> + Send + 'static,
    ) -> Pending {
        let (epilogue, nanoseconds) = (Box::new(epilogue), AtomicU64::new(0));
        Pending::Wrapped(Box::new(Wrapped { request: self, epilogue, nanoseconds }))
    }

    /// The same operation, whose result and bytes are then those that `outcome` gives.
    pub fn then(self, outcome: impl FnOnce() -> Result<usize> + Send + 'static) -> Self {
        let worker = self.worker;
        let epilogue = |request: &mut Self, _| {
            let status = request.wait()?;
            Ok(Status { bytes: outcome()?, ..status })
        };
        Self::new(worker, self.wrap(epilogue))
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
    /// [`Engine::progress`](crate::raw::Engine::progress).
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.pending.is_complete(&self.worker.lock())
    }

    /// Waits until it [is complete](Self::is_complete), while another thread may cancel it.
    pub fn wait_until_complete(&self) -> Result<()> {
        let wait = || {
            let done = |progress: &mut Progress| self.pending.is_complete(progress).then_some(());
            self.worker.wait(|| self.pending.need(), done)
        };
        match &*self.pending {
            Pending::Wrapped(wrapped) => {
                let began = Instant::now();
                let result = wait();
                wrapped.nanoseconds.fetch_add(began.elapsed().as_nanos() as u64, Ordering::Relaxed);
                result
            }
            _ => wait(),
        }
    }

    /// What the last [`wait`](Self::wait) found, even if it failed, as it does on truncation.
    #[inline]
    pub fn status(&self) -> Status {
        self.status
    }

    /// Starts a persistent request.
    ///
    /// # Safety
    /// See [the module](crate::raw), for the buffers that the request was prepared with.
    #[inline]
    pub unsafe fn start(&mut self) -> Result<()> {
        ensure!(!self.is_active(), Request, "the request is already active");
        let Some(recipe) = self.recipe.as_deref() else {
            return Err(Error::new(ErrorKind::Request, "only a persistent request can be started"));
        };
        self.status = Status::default();
        self.pending = ManuallyDrop::new(recipe()?);
        Ok(())
    }

    /// Waits for the operation to end, and leaves the request inactive. Whether or not it
    /// succeeds, the buffers are the caller's again.
    #[inline(always)]
    pub fn wait(&mut self) -> Result<Status> {
        match *self.pending {
            Pending::Complete => self.pending = ManuallyDrop::new(Pending::Inactive),
            Pending::Receive { transfer, capacity } => {
                self.pending = ManuallyDrop::new(Pending::Inactive);
                let delivery = self.worker.lock().fabric.take_delivery(transfer, capacity);
                match delivery {
                    Some(delivery) => self.status = Status::of(&delivery),
                    None => await_delivery(self.worker, transfer, capacity, &mut self.status)?,
                }
            }
            _ => self.finish()?,
        }
        Ok(self.status)
    }

    fn finish(&mut self) -> Result<()> {
        let Self { worker, pending, status, .. } = self;
        match mem::replace(&mut **pending, Pending::Inactive) {
            Pending::Inactive => *status = Status::default(),
            Pending::Complete | Pending::Receive { .. } => unreachable!("`wait` sees to these"),
            Pending::FromNobody => *status = Status::NOBODY,
            Pending::Send(transfer) => await_outcome(worker, transfer, 0, status)?,
            Pending::Task(task) => worker.wait_for_task(task)?,
            other => self.finish_other(other)?,
        }
        Ok(())
    }

    /// Makes progress once and, if the operation has ended, does as [`wait`](Self::wait).
    pub fn test(&mut self) -> Result<Option<Status>> {
        if self.is_complete() || (self.worker.poll().map(|()| self.is_complete())?) {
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
                let fabric = &mut self.worker.lock().fabric;
                fabric.cancel(*transfer);
                // Programs expect the answer at once when the message is to this rank itself.
                while !fabric.is_done(*transfer) && fabric.progress()? {}
            }
            Pending::Both(both) => both.iter().try_for_each(Self::cancel)?,
            Pending::Wrapped(wrapped) => wrapped.request.cancel()?,
            Pending::Task(_) => {
                return Err(Error::new(ErrorKind::Request, "a collective cannot be cancelled"));
            }
            Pending::Inactive
            | Pending::Complete
            | Pending::FromNobody
            | Pending::Condition(_)
            | Pending::External(_)
            | Pending::Flush(_) => {}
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
            Pending::Wrapped(wrapped) => {
                let Wrapped { mut request, epilogue, nanoseconds } = *wrapped;
                let result = epilogue(&mut request, Duration::from_nanos(nanoseconds.into_inner()));
                self.status = *result.as_ref().unwrap_or(&request.status);
                result.map(drop)
            }
            _ => self
                .worker
                .wait(|| pending.need(), |progress| pending.is_complete(progress).then_some(())),
        }
    }
}

impl Drop for Request {
    #[inline]
    fn drop(&mut self) {
        if self.is_active() || self.is_persistent() {
            let pending = mem::replace(&mut *self.pending, Pending::Inactive);
            let_go(self.worker, pending, self.recipe.take());
        }
    }
}

/// It takes a request's parts, so that a request which is being made can stay in registers.
#[inline(never)]
fn let_go(worker: &'static Worker, pending: Pending, recipe: Option<Recipe>) {
    match pending {
        Pending::Send(transfer) | Pending::Receive { transfer, .. } => {
            worker.lock().fabric.detach(transfer)
        }
        // Nobody is left to hear of a failure, and the other ranks will meet it themselves.
        Pending::Task(task) => drop(worker.wait_for_task(task)),
        other => drop(other),
    }
    drop(recipe);
}

/// Waits until one of these active requests is complete, and gives the number that came with it.
pub(crate) fn wait_any<'a>(
    worker: &Worker,
    requests: impl Iterator<Item = (usize, &'a Request)> + Clone,
) -> Result<usize> {
    let need = || Need::AnyOf(requests.clone().map(|(_, it)| it.pending.need()).collect());
    let (number, _) = worker.wait(need, |progress| {
        requests.clone().find(|(_, request)| request.pending.is_complete(progress))
    })?;
    Ok(number)
}

/// Waits until one of these active requests is complete, or `goes_on` says no. That is told the
/// tick between passes, with the lock released.
pub(crate) fn wait_any_while<'a>(
    worker: &Worker,
    requests: impl Iterator<Item = &'a Request> + Clone,
    mut goes_on: impl FnMut(u32) -> bool,
) -> Result<()> {
    let need =
        || match <[_; 1]>::try_from(Vec::from_iter(requests.clone().map(|it| it.pending.need()))) {
            Ok([only]) => only,
            Err(several) => Need::AnyOf(several),
        };
    let is_stopped = Cell::new(false);
    let ready = |progress: &mut Progress| {
        (is_stopped.get() || requests.clone().any(|it| it.pending.is_complete(progress)))
            .then_some(())
    };
    worker.wait_with(need, ready, |tick| is_stopped.set(!goes_on(tick)))
}
