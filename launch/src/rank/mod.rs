//! A rank's side: finding the job that this process belongs to, whoever started it.

mod client;
mod events;
mod foreign;
mod names;
mod native;
mod progenitor;
mod services;
mod singleton;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{env, fmt};

use client::{Client, Identity, Joined, lock};
use events::Events;
pub use foreign::Store;

use crate::error::Error;
use crate::linux;
use crate::wire::{Event, Parcel, Replies, variable};

/// This process's membership of a job.
pub struct Job {
    identity: Identity,
    client: Box<dyn Client>,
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
        linux::reserve_standard_descriptors();
        let events = Arc::new(Events::default());
        let (identity, client) = find_launcher(&events)?.unwrap_or_else(singleton::join);
        Ok(Self { identity, client, events, left: Mutex::new(false) })
    }

    /// Joins, as `rank`, the job of the `size` processes that make this call on `store` within
    /// `timeout`. It needs no launcher, and ignores any. The store is not used afterwards.
    ///
    /// The job [survives](Self::survives), and every rank hears of its first death.
    pub fn join_through(
        store: &dyn Store,
        rank: usize,
        size: usize,
        timeout: Duration,
    ) -> Result<Self, Error> {
        linux::reserve_standard_descriptors();
        let events = Arc::new(Events::default());
        let (identity, client) = foreign::join_through(store, (rank, size), timeout, &events)?;
        Ok(Self { identity, client, events, left: Mutex::new(false) })
    }

    /// Lets the next allgather go on if some ranks exit without joining. ripstop's own launcher then
    /// starts a [stand-in](crate::STAND_IN_FLAG) for each, provided that all who wait allow it.
    pub fn allow_absences(&self) {
        self.client.allow_absences();
    }

    /// Whether some launcher started this process. It joins nothing.
    pub fn has_launcher() -> bool {
        env::var_os(variable::CONTACT).is_some() || foreign::has_launcher()
    }

    /// This process's rank, from 0.
    pub fn rank(&self) -> usize {
        self.identity.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.identity.size
    }

    /// Which of the job's programs this rank runs, from 0.
    pub fn app_number(&self) -> usize {
        self.identity.app_number
    }

    /// What started the job: `ripstop`, `PMI-1`, `PMIx`, `a store` or `none`.
    pub fn launcher(&self) -> &'static str {
        self.client.name()
    }

    /// Whether the job goes on when ranks die, with an [`Event::Failed`] for each.
    pub fn survives(&self) -> bool {
        self.identity.survives
    }

    /// Gives every rank the bytes of every rank, in rank order. It fails if a rank has ended.
    pub fn allgather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        let _turn = self.take_turn()?;
        self.client.allgather(mine)
    }

    /// Waits for all ranks that have neither died nor left, calling `idle` meanwhile.
    pub fn barrier(&self, idle: &mut dyn FnMut()) -> Result<(), Error> {
        let _turn = self.take_turn()?;
        self.client.barrier(idle)
    }

    /// Leaves the job, so that this process may exit. It takes part in no further exchange.
    pub fn leave(&self) {
        if let Ok(mut left) = self.take_turn() {
            *left = true;
            self.client.leave();
        }
    }

    /// Ends the whole job with `status`. The message of the first rank to do so is printed as
    /// given, after what C's streams hold.
    pub fn abort(&self, status: i32, message: &str) -> ! {
        // Only eight bits reach the shell, and they must not turn a failure into a success.
        let status = if status != 0 && status as u8 == 0 { 1 } else { status as u8 };
        linux::flush_output();
        self.client.abort(status, message);
        linux::exit_now(status)
    }

    /// Prints `text` as given on the job's standard error, unless a rank has already used `key`.
    pub fn report(&self, key: &str, text: &str) {
        self.client.report(key, text);
    }

    /// The silence after which a host counts as dead, if ripstop's launcher started the job.
    pub fn host_timeout(&self) -> Option<Duration> {
        self.client.host_timeout()
    }

    /// Whether [`Self::relay`] works. All ranks have the same answer.
    pub fn can_relay(&self) -> bool {
        self.client.can_relay()
    }

    /// Gives `bytes` as an [`Event::Relayed`] to the ranks `to`, which may include this one. They
    /// travel along the launcher's tree, whatever the ranks on the way are doing, and arrive in
    /// order. Of all the job's calls with one `key`, only the first has any effect.
    pub fn relay(&self, to: impl IntoIterator<Item = usize>, key: Option<u64>, bytes: Vec<u8>) {
        self.client.relay(Parcel { key, ..Parcel::new(self.rank(), to, bytes) });
    }

    /// [Relays](Self::relay) `bytes` to ranks that are each to [reply](Self::reply).
    pub fn poll(&self, to: impl IntoIterator<Item = usize>, bytes: Vec<u8>) {
        self.client.poll(Parcel::new(self.rank(), to, bytes));
    }

    /// Relays `bytes` to a rank that has [polled](Self::poll). They are merged with other ranks'
    /// replies on each host and up the tree, and what those begin with alike travels once. They may
    /// wait 0.4 s for a rank that gives none, so what is relayed later may overtake them.
    pub fn reply(&self, to: usize, bytes: Vec<u8>) {
        self.client.reply(Replies::of(self.rank(), to, bytes));
    }

    /// The oldest event not yet taken.
    pub fn next_event(&self) -> Option<Event> {
        self.await_event(Duration::ZERO)
    }

    /// The same, but it waits for one until `timeout` has passed.
    pub fn await_event(&self, timeout: Duration) -> Option<Event> {
        self.events.take(timeout)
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

fn find_launcher(events: &Arc<Events>) -> Result<Option<Joined>, Error> {
    static JOINED: Mutex<bool> = Mutex::new(false);
    let mut joined = lock(&JOINED);
    if *joined {
        return Err(Error::AlreadyJoined);
    }
    let found = if env::var_os(variable::CONTACT).is_some() {
        native::join(events)?
    } else {
        foreign::join(events)?
    };
    *joined = found.is_some();
    Ok(found)
}
