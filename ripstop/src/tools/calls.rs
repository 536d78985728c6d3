//! Shows a tool the calls that `RIPSTOP_REPORT` would count.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::Result;
use crate::communicator::Label;
use crate::observer::{Inspection, Observer, OnCompletion, Subject};
use crate::progress::Listener;
use crate::request::Status;

static TOOL: OnceLock<fn(&Call)> = OnceLock::new();
/// It publishes nothing: a call that races with a change is shown or not.
static WATCHES: AtomicUsize = AtomicUsize::new(0);

/// A call that is about to start, or that has succeeded.
pub struct Call<'a> {
    /// Its name in MPI. All kinds of send are `MPI_Send`, and all receives `MPI_Recv`.
    pub name: &'a str,
    /// The job rank at the other end of a message. A receive's is known only at its end.
    pub peer: Option<usize>,
    /// The larger of what it reads and what it writes; likewise.
    pub bytes: usize,
    /// How long starting it and waiting for it took; `None` at its start.
    pub time: Option<Duration>,
}

/// The names of the calls that are known beforehand.
pub fn call_names() -> impl Iterator<Item = String> {
    let messages = ["Send", "Recv", "Psend_init", "Precv_init", "Waitany", "Waitsome"];
    messages.into_iter().map(|name| format!("MPI_{name}")).chain(Label::names())
}

/// While any lives, the tool is shown each call, which slows it. Persistent requests that were
/// prepared before are left out.
pub struct Watch {
    _inspection: Inspection,
}

impl Watch {
    /// A process has one tool: the first that is given. It is called with no lock held.
    pub fn new(tool: fn(&Call)) -> Self {
        TOOL.get_or_init(|| tool);
        WATCHES.fetch_add(1, Relaxed);
        Self { _inspection: Inspection::begin() }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        WATCHES.fetch_sub(1, Relaxed);
    }
}

/// The observer that passes calls on to the tool.
pub(crate) struct Relay;

impl Listener for Relay {}

impl Observer for Relay {
    fn on_call(&'static self, subject: &Subject) -> Result<Option<OnCompletion>> {
        let Some(tool) = tool() else { return Ok(None) };
        let show = move |subject: &Subject, status: &Status, time| {
            let (bytes, peer) = subject.traffic(status);
            tool(&Call { name: &subject.name, peer, bytes, time });
        };
        show(subject, &Status::default(), None);
        Ok(Some(Box::new(move |subject, status, time| {
            show(subject, status, Some(time));
            Ok(())
        })))
    }

    fn on_wait_for_any(&self, name: &str, time: Duration) {
        if let Some(tool) = tool() {
            tool(&Call { name, peer: None, bytes: 0, time: Some(time) });
        }
    }
}

fn tool() -> Option<fn(&Call)> {
    TOOL.get().copied().filter(|_| WATCHES.load(Relaxed) > 0)
}
