//! What two roots say to each other through a port. Each serves its own job while it waits.

use std::io;
use std::sync::mpsc::{self, TryRecvError};
use std::time::{Duration, Instant};

use ripstop_launch::{Call, Port};

use crate::create::Liaison;
use crate::error::ensure;
use crate::progress::{Need, Worker};
use crate::{Error, ErrorKind, Result, threads};

/// Each side's first message, in a form that never changes. The port's owner says it first, and
/// so tells the caller that its turn has come.
const VERSION: &str = env!("CARGO_PKG_VERSION");

const WAITING: &str = "called a port, and waited for its owner to accept";

pub(super) struct Conversation {
    worker: &'static Worker,
    call: Call,
    /// Long messages would jam if both spoke at once.
    speaks_first: bool,
}

pub(super) fn call(worker: &Worker, port: String) -> Result<Call> {
    Ok(aside(worker, WAITING, move || Port::call(&port, 0))??)
}

impl Conversation {
    /// For the caller, which waits until it is answered.
    pub(super) fn begin(
        worker: &'static Worker,
        call: Call,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let mut this = Self { worker, call, speaks_first: true };
        let theirs = this.receive(WAITING, timeout)?;
        this.call.send(VERSION.as_bytes()).map_err(hung_up)?;
        check_version(&theirs).map(|()| this)
    }

    /// For the port's owner.
    pub(super) fn answer(worker: &'static Worker, call: Call) -> Result<Self> {
        let mut this = Self { worker, call, speaks_first: false };
        this.call.send(VERSION.as_bytes()).map_err(hung_up)?;
        check_version(&this.receive("answered a caller", None)?).map(|()| this)
    }

    fn receive(&mut self, doing: &'static str, timeout: Option<Duration>) -> Result<Vec<u8>> {
        let since = Instant::now();
        let next = |_: &mut _| {
            let late = || timeout.filter(|&it| since.elapsed() >= it).map(|it| Err(unanswered(it)));
            self.call.try_receive().map_err(hung_up).transpose().or_else(late)
        };
        self.worker.wait(|| Need::OtherJob(doing), next)?
    }
}

impl Liaison for Conversation {
    fn swap(&mut self, mine: &[u8]) -> Result<Vec<u8>> {
        if self.speaks_first {
            self.call.send(mine).map_err(hung_up)?;
        }
        let theirs = self.receive("waited for the other group of a new connection", None)?;
        if !self.speaks_first {
            self.call.send(mine).map_err(hung_up)?;
        }
        Ok(theirs)
    }
}

/// Has another thread do `work`, which blocks. `doing` is worded to follow "rank 3".
pub(super) fn aside<T: Send + 'static>(
    worker: &Worker,
    doing: &'static str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let (done, result) = mpsc::channel();
    threads::spawn("ripstop-launch", move || _ = done.send(work()))?;
    let next =
        |_: &mut _| Some(result.try_recv()).filter(|it| !matches!(it, Err(TryRecvError::Empty)));
    let result = worker.wait(|| Need::OtherJob(doing), next)?;
    result.map_err(|_| Error::new(ErrorKind::Job, "ripstop panicked; please report it"))
}

fn check_version(theirs: &[u8]) -> Result<()> {
    ensure!(
        theirs == VERSION.as_bytes(),
        Job,
        "the other side runs ripstop {} and this one {VERSION}; use one version for both",
        theirs.escape_ascii()
    );
    Ok(())
}

fn hung_up(cause: io::Error) -> Error {
    Error::new(ErrorKind::Job, format_args!("the other side has closed its port or ended: {cause}"))
}

fn unanswered(timeout: Duration) -> Error {
    let seconds = timeout.as_secs_f64();
    Error::new(
        ErrorKind::Job,
        format_args!("the port is open, but has not accepted in {seconds} s"),
    )
}
