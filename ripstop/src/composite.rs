//! Collective calls that are made of several others, with work between them, as a file's are.
//!
//! Such a call is written once, as a future. A blocking call never suspends it. A nonblocking one
//! is a task, which resumes it with the lock released whenever what it awaits has ended.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Acquire};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use crate::Result;
use crate::arguments::Collective;
use crate::collective::{self, Collectives};
use crate::communicator::Mode;
use crate::progress::{Advance, Guarded, Origin, Progress, Report, Task, TaskId};
use crate::request::{Pending, Request};
use crate::threads::lock;

/// What messages call a composite call, and what the other ranks' calls must have in common with it.
#[derive(Clone, Copy)]
pub struct CallName {
    /// The function that the program called.
    pub shown: &'static str,
    /// The same for all functions that may stand for each other.
    pub family: &'static str,
}

/// The composite calls on a communicator. Each begins when the one before has ended, so that their
/// collectives come in one order on all ranks.
pub struct Composites {
    on: Arc<Collectives>,
    unfinished: Arc<Guarded<VecDeque<TaskId>>>,
}

/// A composite call's means of making collectives and of waiting.
pub struct Composite {
    on: Arc<Collectives>,
    name: CallName,
    /// `None` in a blocking call.
    suspension: Option<Arc<Mutex<Awaited>>>,
}

enum Awaited {
    Nothing,
    Task(TaskId),
    Flag(Arc<AtomicBool>),
}

impl Composites {
    pub(crate) fn new(on: Arc<Collectives>) -> Self {
        Self { on, unfinished: Arc::default() }
    }

    /// Makes a blocking call. Its body awaits nothing but what its [`Composite`] gives.
    pub fn run<T>(
        &self,
        name: CallName,
        body: impl AsyncFnOnce(Composite) -> Result<T>,
    ) -> Result<T> {
        let is_first = self.unfinished.borrow(&self.on.worker().lock().held).is_empty();
        if !is_first {
            self.start(name, |_| async { Ok(0) })?.wait()?;
        }
        match resume(pin!(body(Composite { on: self.on.clone(), name, suspension: None }))) {
            Poll::Ready(result) => result,
            Poll::Pending => unreachable!("a blocking call waits in place"),
        }
    }

    /// Starts a nonblocking call, whose body gives the bytes for its status.
    pub fn start<F: Future<Output = Result<usize>> + Send + 'static>(
        &self,
        name: CallName,
        body: impl FnOnce(Composite) -> F,
    ) -> Result<Request> {
        let (worker, awaited) = (self.on.worker(), Arc::new(Mutex::new(Awaited::Nothing)));
        let origin = Origin { communicator: self.on.with_state(|it| it.identity())?, stamp: 0 };
        let body = body(Composite { on: self.on.clone(), name, suspension: Some(awaited.clone()) });
        let outcome = Arc::new(Mutex::new(Ok(0)));
        let kept = outcome.clone();
        let body = Box::pin(async move {
            let result = body.await;
            *lock(&kept) = result;
        });
        let queue = self.unfinished.clone();
        let suspended = Suspended { body, awaited, has_ended: false, id: None, queue };

        let mut progress = worker.lock();
        let task = progress.spawn(origin, suspended);
        self.unfinished.borrow_mut(&progress.held).push_back(task);
        worker.run_tasks(&mut progress);
        drop(progress);
        Ok(Request::new(worker, Pending::Task(task)).then(move || lock(&outcome).clone()))
    }
}

impl Composite {
    /// Starts a collective, which messages report as the composite call.
    ///
    /// # Safety
    /// Its buffers are lent until the result has been awaited or dropped.
    pub unsafe fn collective(
        &self,
        collective: Collective<'_>,
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        let CallName { shown, family } = self.name;
        let mode = if self.is_blocking() { Mode::Blocking } else { Mode::Nonblocking };
        // SAFETY: the caller lends the buffers, and a request that is dropped waits for its task.
        let task = unsafe { collective::begin_named(&self.on, collective, mode, shown, family) };
        let started = task.map(|it| (it, Request::new(self.on.worker(), Pending::of_task(it))));
        let suspension = self.suspension.clone();
        async move {
            let (task, mut request) = started?;
            if let Some(task) = task {
                suspend(suspension, Awaited::Task(task)).await;
            }
            request.wait().map(drop)
        }
    }

    /// Lets the program go on until another thread sets `flag`. A blocking call does not wait.
    pub async fn pause_until(&self, flag: Arc<AtomicBool>) {
        suspend(self.suspension.clone(), Awaited::Flag(flag)).await
    }

    /// Whether the program is waiting for it.
    pub fn is_blocking(&self) -> bool {
        self.suspension.is_none()
    }
}

async fn suspend(suspension: Option<Arc<Mutex<Awaited>>>, awaited: Awaited) {
    let mut pending = suspension.map(|place| (place, awaited));
    poll_fn(|_| {
        let Some((place, awaited)) = pending.take() else { return Poll::Ready(()) };
        *lock(&place) = awaited;
        Poll::Pending
    })
    .await
}

/// A nonblocking composite call.
struct Suspended {
    body: Pin<Box<dyn Future<Output = ()> + Send>>,
    awaited: Arc<Mutex<Awaited>>,
    has_ended: bool,
    /// Known from its first advance.
    id: Option<TaskId>,
    queue: Arc<Guarded<VecDeque<TaskId>>>,
}

impl Suspended {
    /// The call that is running, if that is another.
    fn ahead(&self, progress: &Progress) -> Option<TaskId> {
        self.queue.borrow(&progress.held).front().copied().filter(|&it| Some(it) != self.id)
    }
}

impl Task for Suspended {
    fn advance(&mut self, progress: &mut Progress, me: TaskId) -> Result<Advance> {
        self.id = Some(me);
        if self.has_ended {
            return Ok(Advance::Finished);
        }
        if self.ahead(progress).is_some() {
            return Ok(Advance::Park { moved: false });
        }
        let is_ready = match &*lock(&self.awaited) {
            Awaited::Nothing => true,
            Awaited::Task(task) => progress.tasks.is_finished(*task),
            // Acquire: pairs with the release by the thread that sets it.
            Awaited::Flag(flag) => flag.load(Acquire),
        };
        Ok(if is_ready { Advance::Work } else { Advance::Poll { moved: false } })
    }

    fn work(&mut self) -> Result<()> {
        *lock(&self.awaited) = Awaited::Nothing;
        self.has_ended = resume(self.body.as_mut()).is_ready();
        Ok(())
    }

    /// If it has failed, so has its communicator, and with that the collective that it awaits.
    fn release(&mut self, Progress { tasks, held, .. }: &mut Progress) {
        let mut queue = self.queue.borrow_mut(held);
        if self.has_ended {
            queue.pop_front();
        } else {
            queue.clear();
        }
        queue.front().into_iter().for_each(|&next| tasks.wake(next));
    }

    fn report(&self, progress: &Progress) -> Report {
        match (self.id.and(self.ahead(progress)), &*lock(&self.awaited)) {
            (Some(task), _) | (None, &Awaited::Task(task)) => progress.report(task),
            _ => Report::default(),
        }
    }
}

fn resume<T>(body: Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Poll<T> {
    body.poll(&mut Context::from_waker(Waker::noop()))
}
