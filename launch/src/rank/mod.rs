//! A rank's side: finding the job that this process belongs to, whoever started it.

mod alone;
mod foreign;
mod native;

use std::collections::VecDeque;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fmt};

use crate::wire::{Event, variable};
use crate::{Error, linux};

/// This process's membership of a job.
pub struct Job {
    seat: Seat,
    launcher: Box<dyn Launcher>,
    events: Arc<Events>,
    /// Whether this rank has left. Exchanges hold the lock, so that threads take turns at them.
    left: Mutex<bool>,
}

impl Job {
    /// Joins the job of ripstop's launcher, of a PMI-1 or PMIx launcher, or else a job of one rank.
    ///
    /// A process that a launcher started may do so once. From then until [`Self::leave`], its end
    /// is a failure of the job.
    pub fn join() -> Result<Self, Error> {
        let events = Arc::new(Events::default());
        let (seat, launcher) = find_launcher(&events)?.unwrap_or_else(alone::join);
        Ok(Self { seat, launcher, events, left: Mutex::new(false) })
    }

    /// Whether some launcher started this process. It joins nothing.
    pub fn has_launcher() -> bool {
        env::var_os(variable::CONTACT).is_some() || foreign::has_launcher()
    }

    /// This process's rank, from 0.
    pub fn rank(&self) -> usize {
        self.seat.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.seat.size
    }

    /// Which of the job's programs this rank runs, from 0.
    pub fn app_number(&self) -> usize {
        self.seat.app_number
    }

    /// What started the job: `ripstop`, `PMI-1`, `PMIx` or `none`.
    pub fn launcher(&self) -> &'static str {
        self.launcher.name()
    }

    /// Whether the job goes on when ranks die, with an [`Event::Failed`] for each.
    pub fn survives(&self) -> bool {
        self.seat.survives
    }

    /// Gives every rank the bytes of every rank, in rank order. It fails if a rank has ended.
    pub fn allgather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        let _turn = self.take_turn()?;
        self.launcher.allgather(mine)
    }

    /// Waits for all ranks that have neither died nor left, calling `idle` meanwhile.
    pub fn barrier(&self, idle: &mut dyn FnMut()) -> Result<(), Error> {
        let _turn = self.take_turn()?;
        self.launcher.barrier(idle)
    }

    /// Leaves the job, so that this process may exit. It takes part in no further exchange.
    pub fn leave(&self) {
        if let Ok(mut left) = self.take_turn() {
            *left = true;
            self.launcher.leave();
        }
    }

    /// Ends the whole job with `status`. The message of the first rank to do so is printed as
    /// given, after what C's streams hold.
    pub fn abort(&self, status: i32, message: &str) -> ! {
        // Only eight bits reach the shell, and they must not turn a failure into a success.
        let status = if status != 0 && status as u8 == 0 { 1 } else { status as u8 };
        linux::flush_c_output();
        self.launcher.abort(status, message);
        linux::exit_now(status)
    }

    /// Prints `text` as given on the job's standard error, unless a rank has already used `key`.
    pub fn report(&self, key: &str, text: &str) {
        self.launcher.report(key, text);
    }

    /// The oldest event not yet taken. When there is none, this is one atomic load.
    #[inline]
    pub fn next_event(&self) -> Option<Event> {
        // Relaxed: the flag is a hint, and the queue's lock orders the events themselves.
        if self.events.pending.load(Ordering::Relaxed) { self.events.pop() } else { None }
    }

    fn take_turn(&self) -> Result<MutexGuard<'_, bool>, Error> {
        Some(lock(&self.left)).filter(|left| !**left).ok_or(Error::Left)
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {} (launcher: {})", self.rank(), self.size(), self.launcher())
    }
}

/// A rank's place in its job.
#[derive(Clone, Copy)]
struct Seat {
    rank: usize,
    size: usize,
    app_number: usize,
    survives: bool,
}

/// What each kind of launcher does for a [`Job`].
trait Launcher: Send + Sync {
    fn name(&self) -> &'static str;
    fn allgather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>, Error>;
    fn barrier(&self, idle: &mut dyn FnMut()) -> Result<(), Error>;
    fn leave(&self);
    /// Sees to the message and to the other ranks. The caller then exits.
    fn abort(&self, status: u8, message: &str);
    fn report(&self, key: &str, text: &str);
}

type Joined = (Seat, Box<dyn Launcher>);

fn find_launcher(events: &Arc<Events>) -> Result<Option<Joined>, Error> {
    static JOINED: Mutex<bool> = Mutex::new(false);
    let mut joined = lock(&JOINED);
    if *joined {
        return Err(Error::AlreadyJoined);
    }
    let found = if env::var_os(variable::CONTACT).is_some() {
        native::join(events)?
    } else {
        foreign::join()?
    };
    *joined = found.is_some();
    Ok(found)
}

#[derive(Default)]
struct Events {
    queue: Mutex<VecDeque<Event>>,
    /// Whether the queue holds anything. It changes only under the queue's lock.
    pending: AtomicBool,
}

impl Events {
    fn push(&self, event: Event) {
        let mut queue = lock(&self.queue);
        queue.push_back(event);
        self.pending.store(true, Ordering::Relaxed);
    }

    #[cold]
    fn pop(&self) -> Option<Event> {
        let mut queue = lock(&self.queue);
        self.pending.store(queue.len() > 1, Ordering::Relaxed);
        queue.pop_front()
    }
}

/// How long a barrier that began at `start` sleeps before it next calls its `idle`. The longer it
/// has waited, the less of the CPU it takes from the ranks that it waits for.
fn idle_period(start: Instant) -> Duration {
    (start.elapsed() / 2).clamp(Duration::from_micros(200), Duration::from_millis(4))
}

/// Locks even after a panic elsewhere: a job must still be able to abort.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Prints whole lines in one write, so that no other rank's output lands inside them.
fn print_here(text: &str) {
    if !text.is_empty() {
        // There is nowhere else to complain to.
        let _ =
            std::io::stderr().write_all(format!("{}\n", text.trim_end_matches('\n')).as_bytes());
    }
}

/// The value of a variable that a launcher sets.
fn parse_variable<T: std::str::FromStr>(name: &str) -> Result<T, String> {
    let value = env::var(name).map_err(|_| format!("{name} is not set"))?;
    value.parse().map_err(|_| format!("{name} is {value:?}, which is not a number"))
}
