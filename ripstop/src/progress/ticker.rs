//! A sleeping thread that tells the time, so that no wait has to read a clock.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use ripstop_launch::{Event, Job};

use crate::threads::lock;
use crate::{Result, threads};

const TICK: Duration = Duration::from_millis(100);

/// A rank that lets this long go by without attending to an event is not inside ripstop.
const TIME_TO_ANSWER: Duration = Duration::from_millis(500);

/// A count of ticks, and the launcher's events that no thread has attended to yet.
#[derive(Default)]
pub(super) struct Ticker {
    // Relaxed throughout: the counts publish nothing, and the lock orders the events.
    ticks: AtomicU32,
    shown: AtomicU32,
    /// Each with the time at which it came.
    events: Mutex<VecDeque<(Event, Instant)>>,
    /// For a thread that cannot attend to events where it waits.
    dead: Mutex<Vec<usize>>,
}

impl Ticker {
    pub(super) fn start(&'static self, job: &'static Job) -> Result<()> {
        let tick = move || loop {
            self.collect_events(job);
            self.answer_if_absent(job);
            self.ticks.fetch_add(1, Relaxed);
        };
        threads::spawn("ripstop-timer", tick)
    }

    #[inline]
    pub(super) fn now(&self) -> u32 {
        self.ticks.load(Relaxed)
    }

    pub(super) fn next_event(&self) -> Option<Event> {
        self.events().pop_front().map(|(event, _)| event)
    }

    pub(super) fn has_heard_of_death(&self, rank: usize) -> bool {
        lock(&self.dead).contains(&rank)
    }

    /// Prints what this rank is `doing`, for the user who has asked.
    pub(super) fn show(&self, job: &Job, doing: &str) {
        let (rank, time) = (job.rank(), self.shown.fetch_add(1, Relaxed));
        job.report(&format!("calls {rank} {time}"), &format!("ripstop: rank {rank} {doing}"));
    }

    /// Lasts a tick, which a notice cuts short.
    fn collect_events(&self, job: &Job) {
        let end = Instant::now() + TICK;
        while let Some(event) = job.await_event(end.saturating_duration_since(Instant::now())) {
            if let Event::Failed { rank, .. } = event {
                lock(&self.dead).push(rank);
            }
            let is_notice = matches!(event, Event::Relayed { .. });
            self.events().push_back((event, Instant::now()));
            if is_notice {
                return;
            }
        }
    }

    fn answer_if_absent(&self, job: &Job) {
        self.events().retain(|(event, came)| {
            let ignored = *event == Event::ShowCalls && came.elapsed() >= TIME_TO_ANSWER;
            if ignored {
                self.show(job, "is outside ripstop, or in calls that have not had to wait");
            }
            !ignored
        });
    }

    fn events(&self) -> MutexGuard<'_, VecDeque<(Event, Instant)>> {
        lock(&self.events)
    }
}
