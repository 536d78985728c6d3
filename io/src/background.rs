//! A file's own thread, which reads and writes while its rank does something else.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Release};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;

use ripstop::raw::Composite;

/// Fewer bytes than this are moved at once: waking a thread would take about as long.
pub(crate) const WORTH_A_THREAD: usize = 256 << 10;

type Work = Box<dyn FnOnce() + Send>;

/// The thread starts with the first job, and ends when this is dropped.
#[derive(Default)]
pub(crate) struct Background(OnceLock<Option<Sender<Work>>>);

/// Work that has been handed over. Dropping it waits, since the work may be using lent memory.
pub(crate) struct Job<T> {
    result: Receiver<thread::Result<T>>,
    has_ended: Arc<AtomicBool>,
}

impl Background {
    /// Has `work` done after all earlier jobs or, if it is not `worth_it` or no thread can be had,
    /// does it now.
    pub(crate) fn start<T: Send + 'static>(
        &self,
        worth_it: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Job<T> {
        let ((sender, result), has_ended) = (mpsc::sync_channel(1), Arc::<AtomicBool>::default());
        let flag = has_ended.clone();
        let work = move || {
            _ = sender.send(catch_unwind(AssertUnwindSafe(work)));
            // Release: pairs with the acquire of the task that has paused for it.
            flag.store(true, Release);
        };
        match worth_it.then(|| self.0.get_or_init(spawn)) {
            Some(Some(queue)) => queue.send(Box::new(work)).expect("the thread outlives its queue"),
            _ => work(),
        }
        Job { result, has_ended }
    }

    /// Waits for all jobs.
    pub(crate) fn drain(&self) {
        self.start(self.0.get().is_some(), || ()).wait()
    }
}

fn spawn() -> Option<Sender<Work>> {
    let (queue, jobs) = mpsc::channel::<Work>();
    let serve = move || jobs.into_iter().for_each(|work| work());
    ripstop_launch::spawn_without_signals("ripstop-files", serve).ok().map(|_| queue)
}

impl<T> Job<T> {
    pub(crate) fn wait(self) -> T {
        self.result.recv().expect("every job is done").unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Like [`wait`](Self::wait), but a nonblocking call lets its program go on meanwhile.
    pub(crate) async fn finish(self, call: &Composite) -> T {
        call.pause_until(self.has_ended.clone()).await;
        self.wait()
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        _ = self.result.recv();
    }
}
