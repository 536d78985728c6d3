//! Joining the job and bringing the engine up.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock, PoisonError};

use ripstop_coll::{Link, Place, Tuning};
use ripstop_fabric::slots::Pool;
use ripstop_fabric::{Census, Config, Fabric, Roster};
use ripstop_launch::Job;
use ripstop_ops::{Kernels, Machine};
use ripstop_topology::Host;
use serde::{Deserialize, Serialize};
use slab::Slab;

use super::{Engine, Lock, State, Threads};
use crate::communicator::Communicator;
use crate::inspect::Inspector;
use crate::settings::{Settings, Shared};
use crate::watch::{Watch, adopt_new_threads, without_verdict};
use crate::{Error, ErrorKind, Result};

static JOB: OnceLock<Result<Job>> = OnceLock::new();
static ENGINE: OnceLock<Result<&'static Engine>> = OnceLock::new();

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
            engine.concurrent.store(true, Relaxed);
            engine.state.engage();
        }
        Ok(engine)
    }

    /// Ends every rank of the job with this exit status. However many ranks call it, one message
    /// is printed. It works before [`start`](Self::start) has succeeded, too.
    pub fn abort(status: i32, message: &str) -> ! {
        // Only the first thread to get here speaks.
        static ABORTING: Mutex<()> = Mutex::new(());
        let _first = ABORTING.lock().unwrap_or_else(PoisonError::into_inner);
        if let Ok(job) = job() {
            job.abort(status, &format!("ripstop: {}", without_verdict(job, message)));
        }
        eprintln!("ripstop: {message}");
        std::process::exit(status)
    }

    unsafe fn bring_up() -> Result<&'static Self> {
        let job = job()?;
        let settings = Settings::from_environment()?;
        let host = Host::discover()?;
        let kernels = kernels(&host, &settings)?;

        let config = Config {
            shared_memory: settings.shared_memory,
            libfabric: settings.libfabric.clone(),
            replaces_bbr: settings.replaces_bbr,
            reserved_bytes: Pool::RESERVED_BYTES,
        };
        let (roster, mine) = (JobRoster(job), Introduction::new(&host, &settings, &kernels));
        let (census, introductions) = mine.exchange(&roster, &host, &config)?;
        Shared::compare(introductions.iter().map(|rank| &rank.settings))?;
        let fabric = adopt_new_threads(|| Fabric::open(census, &roster, &host, &config))?;
        for warning in settings.warnings.iter().chain(fabric.warnings()) {
            job.report(warning, &format!("ripstop: warning: {warning}"));
        }

        let places: Box<[Place]> = (introductions.iter().enumerate())
            .map(|(rank, it)| Place { host: fabric.host_of(rank), numa: it.numa, cache: it.cache })
            .collect();
        let piece_bytes = (introductions.iter().zip(&places))
            .filter(|(_, place)| place.host == places[job.rank()].host)
            .fold(usize::MAX, |least, (it, _)| least.min(it.piece_bytes));
        let preset = default_link(fabric.provider());
        let tuning = Tuning {
            link: settings.link.as_ref().map_or(preset, |setting| setting.over(preset)),
            allreduce: settings.allreduce,
            reproducible: settings.reproducible,
        };
        let inspector = Inspector::new(&settings);
        let crowded = fabric.crowded();
        let pages = if settings.slots { Pool::PAGES } else { 0 };
        let state = State {
            // SAFETY: the fabric reserved that much, and lives beside the pool for ever.
            pool: unsafe { Pool::new(&fabric, job.rank(), pages) },
            fabric,
            seats: Slab::new(),
            tasks: Default::default(),
            channels: Slab::new(),
            temporaries: Default::default(),
            workspaces: Default::default(),
            buffered: Default::default(),
            watch: Watch::new(settings.patience),
            recovery: Default::default(),
            offers_made: 0,
        };
        let engine: &'static Self = Box::leak(Box::new(Self {
            job,
            kernels,
            tuning,
            places,
            piece_bytes,
            crowded,
            concurrent: false.into(),
            pulse: Default::default(),
            inspects: inspector.is_on(),
            inspector,
            // SAFETY: the caller of `start` made this promise.
            state: unsafe { Lock::new(state) },
            world: OnceLock::new(),
            alone: OnceLock::new(),
        }));
        engine.world.get_or_init(|| Communicator::whole_job(engine));
        engine.alone.get_or_init(|| Communicator::this_rank(engine));
        engine.pulse.start(job)?;
        if settings.progress_thread {
            engine.start_progress_thread()?;
        }
        Ok(engine)
    }
}

fn job() -> Result<&'static Job> {
    JOB.get_or_init(|| Ok(adopt_new_threads(Job::join)?)).as_ref().map_err(Error::clone)
}

/// The reduction kernels for this host, on the instruction set that the settings ask for.
pub(crate) fn kernels(host: &Host, settings: &Settings) -> Result<Kernels> {
    let caches = host.caches();
    let machine = Machine {
        l1: caches.l1,
        l2: caches.l2,
        last_level_share: caches.last_level / caches.last_level_sharers.max(1),
        cpus: host.local_cpus(),
    };
    Kernels::new(settings.isa, machine).map_err(|error| Error::new(ErrorKind::Setting, error))
}

/// Published figures for the kind of network in use, until the site gives its own.
fn default_link(provider: Option<&str>) -> Link {
    match provider {
        Some(name) if name.starts_with("efa") => Link::EFA,
        Some(name) if name.starts_with("verbs") => Link::INFINIBAND,
        _ => Link::TCP,
    }
}

/// What every rank tells all others before anything else.
#[derive(Serialize, Deserialize)]
struct Introduction {
    numa: usize,
    cache: usize,
    piece_bytes: usize,
    settings: Shared,
}

impl Introduction {
    fn new(host: &Host, settings: &Settings, kernels: &Kernels) -> Self {
        // Ranks that may run anywhere on a host count as one domain of their own.
        let domain = |known: Option<usize>| known.map_or(0, |index| index + 1);
        Self {
            numa: domain(host.place().numa),
            cache: domain(host.place().cache),
            piece_bytes: kernels.piece_bytes(),
            settings: settings.shared.clone(),
        }
    }

    /// Takes the fabric's census, with which all ranks' introductions travel.
    fn exchange(
        &self,
        roster: &JobRoster,
        host: &Host,
        config: &Config,
    ) -> Result<(Census, Vec<Self>)> {
        let mine = postcard::to_stdvec(self).expect("plain data always serialises");
        let census = Census::take(roster, host, config, &mine)?;
        let read = |(rank, bytes)| {
            postcard::from_bytes(bytes).map_err(|cause| {
                let message = format!("rank {rank} sent an unreadable introduction: {cause}");
                Error::new(ErrorKind::Job, message)
            })
        };
        let all = census.greetings().enumerate().map(read).collect::<Result<_>>()?;
        Ok((census, all))
    }
}

struct JobRoster(&'static Job);

impl Roster for JobRoster {
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn allgather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>, String> {
        self.0.allgather(mine).map_err(|error| error.to_string())
    }
}
