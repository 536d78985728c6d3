//! What the clients of all kinds of launcher have in common.

use std::env;
use std::io::Write;
use std::time::{Duration, Instant};

use crate::error::Error;
pub(super) use crate::waits::lock;
use crate::wire::{Answer, Parcel, Replies, Request};

/// A rank's place in its job.
#[derive(Clone, Copy)]
pub(super) struct Identity {
    pub(super) rank: usize,
    pub(super) size: usize,
    pub(super) app_number: usize,
    pub(super) survives: bool,
}

impl Identity {
    /// Checks the numbers that another launcher has given.
    pub(super) fn new(rank: usize, size: usize, app_number: usize) -> Result<Self, String> {
        let identity = (rank < size).then_some(Self { rank, size, app_number, survives: false });
        identity.ok_or_else(|| format!("it calls this process rank {rank} of {size}"))
    }
}

/// A rank's side of one kind of launcher's protocol.
pub(super) trait Client: Send + Sync {
    fn name(&self) -> &'static str;
    fn allgather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>, Error>;
    fn barrier(&self, idle: &mut dyn FnMut()) -> Result<(), Error>;
    fn leave(&self);
    /// Sees to the message and to the other ranks. The caller then exits.
    fn abort(&self, status: u8, message: &str);
    fn report(&self, key: &str, text: &str);
    fn allow_absences(&self) {}
    fn host_timeout(&self) -> Option<Duration> {
        None
    }
    fn can_relay(&self) -> bool {
        false
    }
    fn relay(&self, _: Parcel) {}
    fn poll(&self, _: Parcel) {}
    fn reply(&self, _: Replies) {}
    /// Waits for the answer of the job's family. `None` if this kind of launcher keeps none.
    fn ask(&self, _: Request) -> Option<Answer> {
        None
    }
}

pub(super) type Joined = (Identity, Box<dyn Client>);

/// How long a barrier that began at `start` sleeps before it next calls its `idle`. The longer it
/// has waited, the less of the CPU it takes from the ranks that it waits for.
pub(super) fn idle_period(start: Instant) -> Duration {
    (start.elapsed() / 2).clamp(Duration::from_micros(200), Duration::from_millis(4))
}

/// Prints whole lines in one write, so that no other rank's output lands inside them.
pub(super) fn print_here(text: &str) {
    if !text.is_empty() {
        // There is nowhere else to complain to.
        let _ =
            std::io::stderr().write_all(format!("{}\n", text.trim_end_matches('\n')).as_bytes());
    }
}

/// The value of a variable that a launcher sets.
pub(super) fn parse_variable<T: std::str::FromStr>(name: &str) -> Result<T, String> {
    let value = env::var(name).map_err(|_| format!("{name} is not set"))?;
    value.parse().map_err(|_| format!("{name} is {value:?}, which is not a number"))
}
