//! The thread that moves the calls of futures, and wakes their tasks.
//!
//! A call is in one thread's hands at a time. Its owner leaves it in a [`Handover`], from which the
//! driver takes it, unless the owner comes back for it first.

use std::any::Any;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::task::Waker;
use std::thread;
use std::time::Duration;

use super::flight::Flight;
use crate::raw::Status;
use crate::threads::lock;
use crate::{Result, request, threads};

/// How long an idle driver leaves a call to its owner. One that is soon waited for then never
/// changes threads, which would take longer than a short call does.
const COURTESY: Duration = Duration::from_micros(100);

static DRIVER: Driver = Driver {
    inbox: Mutex::new(Vec::new()),
    has_mail: AtomicBool::new(false),
    bell: Condvar::new(),
};

struct Driver {
    /// The handovers that have changed.
    inbox: Mutex<Vec<Arc<Handover>>>,
    /// Relaxed: it only says when to take the inbox's lock.
    has_mail: AtomicBool,
    bell: Condvar,
}

/// Where a call's owner and the driver meet.
pub(super) struct Handover {
    state: Mutex<State>,
    has_ended: Condvar,
}

struct State {
    phase: Phase,
    waker: Option<Waker>,
    /// The buffers, if their owner has gone. They come last, to be dropped after the call has ended.
    orphans: Option<Box<dyn Any + Send>>,
}

enum Phase {
    Idle(Flight),
    /// A thread is waiting for it.
    Taken,
    Ended(Result<Status>),
}

/// The owner's side.
impl Handover {
    pub(super) fn new(flight: Flight) -> Arc<Self> {
        let state = Mutex::new(State { phase: Phase::Idle(flight), waker: None, orphans: None });
        Arc::new(Self { state, has_ended: Condvar::new() })
    }

    /// The call's result, if it has ended. If not, the driver sees to it, and wakes `waker`.
    pub(super) fn poll(self: &Arc<Self>, waker: &Waker) -> Option<Result<Status>> {
        if let Some(flight) = self.take() {
            self.put_back(flight, Ok(()));
        }
        let mut state = lock(&self.state);
        if let Phase::Ended(result) = &state.phase {
            return Some(result.clone());
        }
        state.waker = Some(waker.clone());
        let is_idle = matches!(state.phase, Phase::Idle(_));
        drop(state);
        if is_idle {
            self.send();
        }
        None
    }

    /// Waits until the call has ended or `goes_on`, which is asked at each tick, says no.
    pub(super) fn wait_while(self: &Arc<Self>, mut goes_on: impl FnMut() -> bool) -> bool {
        const TICK: Duration = Duration::from_millis(100);
        if let Some(flight) = self.take() {
            // A panic is held back until the engine has forgotten the wait.
            let (mut seen, mut answer) = (None, Ok(true));
            let at_ticks = |tick| {
                if seen.replace(tick).is_some_and(|seen| seen != tick) {
                    answer = catch_unwind(AssertUnwindSafe(&mut goes_on));
                }
                matches!(answer, Ok(true))
            };
            let requests = [&flight.request].into_iter();
            let waited = request::wait_any_while(flight.engine.worker, requests, at_ticks);
            let has_ended = self.put_back(flight, waited);
            if !has_ended && lock(&self.state).waker.is_some() {
                self.send();
            }
            return answer.map_or_else(|panic| resume_unwind(panic), |_| has_ended);
        }
        loop {
            let is_taken = |state: &mut State| matches!(state.phase, Phase::Taken);
            let waited = self.has_ended.wait_timeout_while(lock(&self.state), TICK, is_taken);
            let has_ended = !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out();
            if has_ended || !goes_on() {
                return has_ended;
            }
        }
    }

    /// Leaves the call to the driver for good, with the `buffers` that it may still be using.
    pub(super) fn abandon(self: &Arc<Self>, buffers: Box<dyn Any + Send>) {
        let mut state = lock(&self.state);
        if !matches!(state.phase, Phase::Ended(_)) {
            (state.waker, state.orphans) = (None, Some(buffers));
            if let Phase::Idle(flight) = &state.phase {
                // A collective refuses to be withdrawn.
                let _ = flight.request.cancel();
            }
            drop(state);
            self.send();
        }
    }

    fn send(self: &Arc<Self>) {
        static STARTED: OnceLock<bool> = OnceLock::new();
        let start = || threads::spawn("ripstop-futures", || DRIVER.run()).is_ok();
        if !STARTED.get_or_init(start) {
            // With no thread to do it later, it must be done now.
            return self.take().into_iter().for_each(|flight| self.end(flight));
        }
        let mut inbox = lock(&DRIVER.inbox);
        inbox.push(self.clone());
        if !DRIVER.has_mail.swap(true, Relaxed) {
            DRIVER.bell.notify_one();
        }
    }
}

/// What both sides do.
impl Handover {
    fn take(&self) -> Option<Flight> {
        let phase = &mut lock(&self.state).phase;
        match mem::replace(phase, Phase::Taken) {
            Phase::Idle(flight) => return Some(flight),
            other => *phase = other,
        }
        None
    }

    /// Says whether the call has ended, as it does if the engine has failed the last wait for it.
    fn put_back(&self, flight: Flight, waited: Result<()>) -> bool {
        let has_ended = waited.is_err() || flight.request.is_complete();
        if has_ended {
            self.end(flight)
        } else {
            lock(&self.state).phase = Phase::Idle(flight)
        }
        has_ended
    }

    fn end(&self, mut flight: Flight) {
        let result = flight.wait();
        let mut state = lock(&self.state);
        state.phase = Phase::Ended(result);
        let waker = state.waker.take();
        drop(state);
        self.has_ended.notify_one();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Driver {
    fn run(&self) {
        let mut calls = Vec::<(Arc<Handover>, Flight)>::new();
        loop {
            for handover in self.collect_mail(calls.is_empty()) {
                let call = || calls.iter().find(|call| Arc::ptr_eq(&call.0, &handover));
                if let Some(flight) = handover.take() {
                    calls.push((handover, flight));
                } else if lock(&handover.state).orphans.is_some() {
                    call().into_iter().for_each(|(_, flight)| _ = flight.request.cancel());
                }
            }
            let Some((_, first)) = calls.first() else { continue };
            let requests = calls.iter().map(|(_, flight)| &flight.request);
            let has_no_mail = |_| !self.has_mail.load(Relaxed);
            let waited = request::wait_any_while(first.engine.worker, requests, has_no_mail);
            let has_ended =
                |call: &mut (_, Flight)| waited.is_err() || call.1.request.is_complete();
            calls.extract_if(.., has_ended).for_each(|(handover, flight)| handover.end(flight));
        }
    }

    fn collect_mail(&self, is_idle: bool) -> Vec<Arc<Handover>> {
        if is_idle {
            drop(self.bell.wait_while(lock(&self.inbox), |inbox| inbox.is_empty()));
            thread::sleep(COURTESY);
        }
        let mut inbox = lock(&self.inbox);
        self.has_mail.store(false, Relaxed);
        mem::take(&mut inbox)
    }
}
