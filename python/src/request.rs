//! Calls in flight. They move, and are waited for, without the interpreter's lock.

use std::pin::Pin;
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use ripstop::OwnedRequest;

use crate::call::Tensors;
use crate::error::exception;
use crate::rank;

/// A call that has been started.
#[pyclass(frozen, module = "ripstop._native")]
pub(crate) struct Request(Mutex<State>);

enum State {
    Running(OwnedRequest<Tensors>),
    /// With the rank that sent the message, if it is a receive.
    Ended(ripstop::Result<Option<usize>>),
}

#[pymethods]
impl Request {
    /// Whether it has ended. If not, it goes on in the background.
    fn test(&self, py: Python<'_>) -> PyResult<bool> {
        rank::refuse_fork()?;
        // A thread that has the lock is waiting for it.
        Ok(py.detach(|| self.0.try_lock().is_ok_and(|mut state| state.poll())))
    }

    /// Whether it ends within `seconds`. Only a signal's handler makes it raise.
    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<bool> {
        rank::refuse_fork()?;
        let (since, mut signals) = (Instant::now(), Ok(()));
        let goes_on = || {
            signals = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
            signals.is_ok() && since.elapsed().as_secs_f64() < seconds
        };
        let has_ended = py.detach(|| {
            let mut state = lock(&self.0);
            if let State::Running(request) = &mut *state {
                request.wait_while(goes_on);
            }
            state.poll()
        });
        signals.map(|()| has_ended)
    }

    /// Raises the failure of a call that has ended. For a receive, it gives the sender.
    fn outcome(&self) -> PyResult<Option<usize>> {
        match &*lock(&self.0) {
            State::Ended(outcome) => outcome.clone().map_err(exception),
            State::Running(_) => Ok(None),
        }
    }
}

impl Request {
    pub(crate) fn new(request: OwnedRequest<Tensors>) -> Self {
        Self(Mutex::new(State::Running(request)))
    }
}

impl State {
    /// Says whether the call has ended. If not, the bell rings when it does.
    fn poll(&mut self) -> bool {
        static WAKER: LazyLock<Waker> = LazyLock::new(|| BELL.clone().into());
        if let Self::Running(request) = self
            && let Poll::Ready(result) =
                Pin::new(&mut *request).poll(&mut Context::from_waker(&WAKER))
        {
            *self = Self::Ended(result.map(|_| request.status().map(|status| status.source)));
        }
        matches!(self, Self::Ended(_))
    }
}

impl Drop for Request {
    /// Keeps a call that is running, since programs drop the work of a send that they mean to make.
    fn drop(&mut self) {
        static DROPPED: Mutex<Vec<State>> = Mutex::new(Vec::new());
        let state = std::mem::replace(&mut *lock(&self.0), State::Ended(Ok(None)));
        match state {
            State::Ended(_) => {}
            State::Running(_) if rank::is_forked() => std::mem::forget(state),
            State::Running(_) => {
                // Freeing a tensor can run any Python code, so the lock is not held meanwhile.
                let mut dropped = std::mem::take(&mut *lock(&DROPPED));
                dropped.push(state);
                dropped.retain_mut(|state| !state.poll());
                lock(&DROPPED).append(&mut dropped);
            }
        }
    }
}

static BELL: LazyLock<Arc<Bell>> = LazyLock::new(Arc::default);

#[derive(Default)]
struct Bell {
    has_rung: Mutex<bool>,
    rings: Condvar,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        *lock(&self.has_rung) = true;
        self.rings.notify_one();
    }
}

/// Waits up to `seconds`, unless a call has ended in the background since the last such wait.
#[pyfunction]
pub(crate) fn await_ending(py: Python<'_>, seconds: f64) {
    let timeout = Duration::try_from_secs_f64(seconds).unwrap_or_default();
    py.detach(|| {
        let waited = BELL.rings.wait_timeout_while(lock(&BELL.has_rung), timeout, |it| !*it);
        *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
    });
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
