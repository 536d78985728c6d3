//! Exchanging addresses with the other ranks, and opening the fabric to them.

use ripstop_coll::{Link, Place, Tuning};
use ripstop_fabric::{Adopt, BusinessCards, Config, Fabric, OutOfBand};
use ripstop_launch::Job;
use ripstop_ops::Kernels;
use ripstop_topology::Host;
use serde::{Deserialize, Serialize};

use crate::process::{Process, allow_sockets, kernels};
use crate::roster::Roster;
use crate::settings::{Settings, Shared};
use crate::{Error, ErrorKind, Result, threads};

/// In a job of up to this many ranks, each can afford a connection to every other.
const FEW_RANKS: usize = 8;

/// All ranks call it. It fails if their settings differ where they must not.
pub(super) fn to_job(job: &'static Job, settings: &Settings) -> Result<(Process, Fabric)> {
    let host = Host::discover()?;
    let kernels = kernels(&host, settings)?;
    let config = Config {
        shared_memory: settings.shared_memory,
        libfabric: settings.libfabric.clone(),
        replaces_bbr: settings.replaces_bbr,
        survives: job.survives(),
    };
    let (oob, mine) = (Launcher(job), Introduction::new(&host, settings, &kernels));
    let (cards, introductions) = mine.exchange(&oob, &host, &config)?;
    Shared::compare(introductions.iter().map(|rank| &rank.settings))?;
    let roster = Roster::new(cards.job_name(), job.rank(), job.size(), settings.shared_memory);
    let spans_hosts = !cards.is_one_namespace();
    let fabric = threads::adopt(|| Fabric::open(cards, &oob, &host, &config))?;
    if fabric.provider().is_some() {
        allow_sockets(job.size());
    }
    for warning in settings.warnings.iter().chain(fabric.warnings()) {
        job.report(warning, &format!("ripstop: warning: {warning}"));
    }

    let places: Box<[Place]> = (introductions.iter().enumerate())
        .map(|(rank, it)| Place { host: fabric.host_of(rank), numa: it.numa, cache: it.cache })
        .collect();
    let preset = default_link(fabric.provider());
    let piece_bytes = introductions.iter().fold(usize::MAX, |least, it| least.min(it.piece_bytes));
    let tuning = Tuning {
        link: settings.link.as_ref().map_or(preset, |setting| setting.over(preset)),
        allreduce: settings.allreduce,
        reproducible: settings.reproducible,
        // A turn costs crowded ranks a switch of context each, which outweighs a fuller cache.
        piece_bytes: if fabric.any_crowded() { 2 * piece_bytes } else { piece_bytes },
        crowded: fabric.any_crowded(),
        user_operation: false,
    };
    let (crowded, concurrent) = (fabric.crowded(), false.into());
    let relays_notices = job.size() > FEW_RANKS && fabric.provider().is_some() && job.can_relay();
    Ok((
        Process {
            job,
            kernels,
            tuning,
            places,
            roster,
            spans_hosts,
            crowded,
            relays_notices,
            reorders: settings.reorders,
            concurrent,
        },
        fabric,
    ))
}

/// Published figures for the kind of network in use, until the site gives its own.
fn default_link(provider: Option<&str>) -> Link {
    match provider {
        Some(name) if name.starts_with("efa") => Link::EFA,
        Some(name) if name.starts_with("verbs") || name == "cxi" => Link::INFINIBAND,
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

    /// Exchanges the fabric's business cards, with which all ranks' introductions travel.
    fn exchange(
        &self,
        oob: &Launcher,
        host: &Host,
        config: &Config,
    ) -> Result<(BusinessCards, Vec<Self>)> {
        let mine = postcard::to_stdvec(self).expect("plain data always serialises");
        let cards = BusinessCards::exchange(oob, host, config, &mine)?;
        let read = |(rank, bytes)| {
            postcard::from_bytes(bytes).map_err(|cause| {
                let message = format!("rank {rank} sent an unreadable introduction: {cause}");
                Error::new(ErrorKind::Job, message)
            })
        };
        let all = cards.payloads().enumerate().map(read).collect::<Result<_>>()?;
        Ok((cards, all))
    }
}

struct Launcher(&'static Job);

impl OutOfBand for Launcher {
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn allgather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>, String> {
        self.0.allgather(mine).map_err(|error| error.to_string())
    }

    fn adopt(&self) -> Adopt {
        |work| threads::adopt(work)
    }
}
