//! What is fixed about this process once it has joined its job.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ripstop_coll::{Place, Tuning};
use ripstop_launch::Job;
use ripstop_ops::{Kernels, Machine};
use ripstop_topology::Host;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::settings::Settings;
use crate::{Error, ErrorKind, Result};

/// This rank, its job and its hardware.
pub(crate) struct Process {
    pub(crate) job: &'static Job,
    pub(crate) kernels: Kernels,
    pub(crate) tuning: Tuning,
    /// Where each rank of the job runs.
    pub(crate) places: Box<[Place]>,
    /// Whether ranks outnumber CPUs here, so that spinning only delays the rank waited for.
    pub(crate) crowded: bool,
    /// Whether notices follow the launcher's tree, and not the fabric. All ranks have the same.
    pub(crate) relays_notices: bool,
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

    pub(crate) fn shares_host_with(&self, rank: usize) -> bool {
        self.places[rank].host == self.places[self.rank()].host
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
