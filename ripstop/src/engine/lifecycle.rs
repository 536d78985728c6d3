//! Joining the job, bringing the engine up, and leaving.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use ripstop_launch::Job;

use super::handles::Engine;
use super::{connect, observers};
use crate::collective::Resources;
use crate::communicator::{Registry, Stamp};
use crate::dynamic::Dynamic;
use crate::observer::Observers;
use crate::progress::{Listener, Need, Worker};
use crate::recovery::Recovery;
use crate::threads::lock;
use crate::{Error, ErrorKind, Result, create, threads, tools};

static JOB: OnceLock<Result<Job>> = OnceLock::new();
static ENGINE: OnceLock<Result<&'static Engine>> = OnceLock::new();

/// How the program's threads use ripstop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    /// Never two at once, so that no lock is needed.
    OneAtATime,
    /// Any number at once.
    Concurrent,
}

/// A rank's way to the ranks on other hosts.
#[derive(Clone, Debug)]
pub struct Route {
    /// libfabric's, such as `verbs;ofi_rxm`.
    pub provider: String,
    /// Such as `eth0` or `mlx5_0`.
    pub device: String,
    /// What the user was told as it was opened.
    pub warnings: Vec<String>,
}

impl Engine {
    /// Joins the job, if this process has not yet. Every rank must call it.
    ///
    /// # Safety
    /// Until some call has asked for [`Threads::Concurrent`], no two threads are inside ripstop
    /// at once; dropping a communicator or a request counts as being inside.
    pub unsafe fn start(threads: Threads) -> Result<&'static Self> {
        // SAFETY: the caller's promise is the one that the lock needs.
        let engine = ENGINE.get_or_init(|| unsafe { Self::bring_up() }).clone()?;
        if threads == Threads::Concurrent {
            engine.worker.process.concurrent.store(true, Relaxed);
            engine.worker.allow_threads();
        }
        Ok(engine)
    }

    /// Joins the launcher's job, if this process has not yet, without starting the engine.
    pub fn job() -> Result<&'static Job> {
        JOB.get_or_init(|| Ok(threads::adopt(Job::join)?)).as_ref().map_err(Error::clone)
    }

    /// Makes the job that `join` gives this process's own, in place of its launcher's.
    pub(crate) fn choose_job(join: impl FnOnce() -> Result<Job>) -> Result<()> {
        let joined = || Error::from(ripstop_launch::Error::AlreadyJoined);
        if JOB.get().is_some() {
            return Err(joined());
        }
        JOB.set(Ok(threads::adopt(join)?)).map_err(|_| joined())
    }

    /// How this rank reaches other hosts, if the engine has started and the job has any.
    pub fn route() -> Option<Route> {
        let progress = ENGINE.get()?.as_ref().ok()?.worker.lock();
        Some(Route {
            provider: progress.fabric.provider()?.into(),
            device: progress.fabric.device()?.into(),
            warnings: progress.fabric.warnings().to_vec(),
        })
    }

    /// Ends every rank of the job with this exit status. However many ranks call it, one message
    /// is printed. It works before [`start`](Self::start) has succeeded, too.
    pub fn abort(status: i32, message: &str) -> ! {
        // Only the first thread to get here speaks.
        static ABORTING: Mutex<()> = Mutex::new(());
        let _first = lock(&ABORTING);
        if let Ok(job) = Self::job() {
            let observers = ENGINE.get().into_iter().flatten().flat_map(|it| it.observers.iter());
            let message = observers.fold(message.into(), |message, it| it.on_abort(message));
            job.abort(status, &format!("ripstop: {message}"));
        }
        eprintln!("ripstop: {message}");
        std::process::exit(status)
    }

    /// Waits until all that this rank sent has left it and every rank has got this far, then tells
    /// the launcher that exiting is no longer a fault. Communicators go on working.
    ///
    /// It fails if the ranks differed in a collective, and no earlier call here has said so.
    pub fn finish(&self) -> Result<()> {
        match self.flush() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                return self.leave_unheard(error);
            }
            flushed => flushed?,
        }
        let served = self.worker.wait_for_all_to_finish()?;
        let served = served.and(self.dynamic.finish(|| self.flush()));
        // Each observer has its say, since the other ranks wait for it.
        let result = self.observers.iter().map(|it| it.on_finish()).fold(served, Result::and);
        self.worker.process.job.leave();
        result
    }

    /// Leaves with messages that cannot be sent. A rank that waits for them never gets here, and
    /// cannot be told so, so the job ends unless all come soon.
    #[cold]
    fn leave_unheard(&self, error: Error) -> Result<()> {
        const TIMEOUT: Duration = Duration::from_secs(10);
        let (job, since) = (self.worker.process.job, Instant::now());
        job.barrier(&mut || {
            if since.elapsed() > TIMEOUT {
                Self::abort(1, &format!("rank {}: {error}", job.rank()));
            }
        })?;
        job.leave();
        Err(error)
    }

    /// Waits until all that this rank sent has left it.
    pub fn flush(&self) -> Result<()> {
        self.worker.wait(|| Need::Nothing, |progress| progress.fabric.is_flushed().then_some(()))
    }

    /// # Safety
    /// As for [`start`](Self::start).
    unsafe fn bring_up() -> Result<&'static Self> {
        let job = Self::job()?;
        let settings = tools::fix_settings()?;
        let (process, fabric) = connect::to_job(job, &settings)?;
        // SAFETY: the caller's promise is the same.
        let worker = leak(unsafe { Worker::new(process, fabric) });
        let registry = leak(Registry::new(worker));
        let resources = leak(Resources::new(registry, settings.slots)?);
        let engine = leak(Self {
            worker,
            resources,
            allowance: Default::default(),
            recovery: Recovery::new(&worker.process),
            windows: Default::default(),
            counters: Default::default(),
            dynamic: Dynamic::new(registry, &settings),
            observers: Observers::new(observers::choose(&settings, registry)),
            predefined: OnceLock::new(),
        });
        if settings.warns_of_mismatches {
            Stamp::tolerate(|it| engine.observers.iter().for_each(|to| to.on_difference(it)));
        }
        let predefined = [create::whole_job(resources)?, create::this_rank(resources)?];
        engine.predefined.get_or_init(|| predefined.map(|it| engine.handle(it)));

        let mut listeners: Vec<&dyn Listener> = vec![
            registry,
            resources,
            &engine.recovery,
            &engine.windows,
            &engine.counters,
            &engine.dynamic,
        ];
        listeners.extend(engine.observers.iter().map(|it| it as &dyn Listener));
        worker.start(listeners)?;
        if settings.progress_thread {
            worker.start_thread()?;
        }
        Ok(engine)
    }
}

fn leak<T>(part: T) -> &'static T {
    Box::leak(Box::new(part))
}
