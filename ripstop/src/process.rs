//! What is fixed about this process once it has joined its job.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ripstop_coll::{Place, Tuning};
use ripstop_launch::Job;
use ripstop_ops::{Kernels, Machine};
use ripstop_topology::Host;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::roster::Roster;
use crate::settings::Settings;
use crate::{Error, ErrorKind, Result};

/// This rank, its job and its hardware.
pub(crate) struct Process {
    pub(crate) job: &'static Job,
    pub(crate) kernels: Kernels,
    pub(crate) tuning: Tuning,
    /// Where each rank of the job runs. [`place`](Self::place) knows of strangers too.
    pub(crate) places: Box<[Place]>,
    pub(crate) roster: Roster,
    /// Whether the job has more than one kernel or network namespace.
    pub(crate) spans_hosts: bool,
    /// Whether ranks outnumber CPUs here, so that spinning only delays the rank waited for.
    pub(crate) crowded: bool,
    /// Whether notices follow the launcher's tree, and not the fabric. All ranks have the same.
    pub(crate) relays_notices: bool,
    /// What `RIPSTOP_REORDER` says.
    pub(crate) reorders: bool,
    /// Whether the program has said that its threads may make calls at the same time.
    pub(crate) concurrent: AtomicBool,
}

impl Process {
    #[inline]
    pub(crate) fn rank(&self) -> usize {
        self.job.rank()
    }

    pub(crate) fn job_size(&self) -> usize {
        self.places.len()
    }

    pub(crate) fn place(&self, rank: usize) -> Place {
        self.roster.place(rank).unwrap_or_else(|| self.places[rank])
    }

    pub(crate) fn shares_host_with(&self, rank: usize) -> bool {
        self.place(rank).host == self.places[self.rank()].host
    }

    pub(crate) fn is_concurrent(&self) -> bool {
        self.concurrent.load(Relaxed)
    }

    /// Every rank's value, by way of the launcher; `None` if the job has survived a rank's death.
    pub(crate) fn share<T: Serialize + DeserializeOwned>(
        &self,
        mine: &T,
    ) -> Result<Option<Vec<T>>> {
        let mine = postcard::to_stdvec(mine).expect("plain data always serialises");
        let all = match self.job.allgather(&mine) {
            Err(_) if self.job.survives() => return Ok(None),
            all => all?,
        };
        let all = all.iter().map(|bytes| postcard::from_bytes(bytes)).collect::<Result<_, _>>();
        all.map(Some).map_err(|cause| {
            Error::new(ErrorKind::Job, format_args!("a rank's last report is unreadable: {cause}"))
        })
    }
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

/// Raises the soft limit on open files if the sockets to so many peers would take over half of it.
/// Otherwise it is left alone, since a program that uses `select` depends on it.
pub(crate) fn allow_sockets(peers: usize) {
    /// Over tcp, one for each of a rank's endpoints. With a stranger, one for each direction.
    const SOCKETS_PER_PEER: u64 = 2;
    let sockets = SOCKETS_PER_PEER * peers as u64;
    let Rlimit { current: Some(current), maximum } = getrlimit(Resource::Nofile) else { return };
    if sockets > current / 2 {
        let current = Some((current + sockets).min(maximum.unwrap_or(u64::MAX)));
        // Most jobs never talk to all ranks, and one that runs out is told so then.
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
}
