//! What the ranks find on their hosts: limits, binding, devices and the speed of memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::error::Error;
use std::fs;
use std::hint::black_box;
use std::time::Instant;

use ripstop::Survey;
use ripstop::raw::Route;
use ripstop_topology::HostId;
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

/// What a rank knows before the network is open.
#[derive(Serialize, Deserialize)]
pub(super) struct Rank {
    host: [u8; HostId::BYTES],
    name: String,
    cpus: Vec<usize>,
    memlock_bytes: Option<u64>,
    open_files: Option<u64>,
}

/// What it finds afterwards. Only a host's first rank has the last two.
#[derive(Serialize, Deserialize)]
pub(super) struct Found {
    provider: Option<String>,
    device: Option<(String, Option<f64>)>,
    warnings: Vec<String>,
    copy_gb_per_s: Option<f64>,
    info: Option<String>,
}

#[derive(Clone, Default, Serialize)]
pub(super) struct Host {
    pub(super) name: String,
    pub(super) ranks: Vec<usize>,
    /// Each rank's CPUs, as in `0-3,8`.
    pub(super) bindings: Vec<String>,
    /// How many CPUs its ranks have between them.
    pub(super) cpus: usize,
    /// The lowest among its ranks. `None` is no limit.
    pub(super) memlock_bytes: Option<u64>,
    pub(super) open_files: Option<u64>,
    pub(super) provider: Option<String>,
    /// Those that its ranks use, each with the Gb/s that the kernel claims for it.
    pub(super) devices: BTreeMap<String, Option<f64>>,
    pub(super) warnings: Vec<String>,
    /// How fast one core copies memory.
    pub(super) copy_gb_per_s: Option<f64>,
    /// What `ripstop info` prints there.
    pub(super) info: Option<String>,
}

impl Rank {
    pub(super) fn observe() -> Result<Self, Box<dyn Error>> {
        Ok(Self {
            host: HostId::current()?.to_bytes(),
            name: own_name(),
            cpus: ripstop_topology::Host::discover()?.bound_cpus().to_vec(),
            memlock_bytes: getrlimit(Resource::Memlock).current,
            open_files: getrlimit(Resource::Nofile).current,
        })
    }
}

impl Found {
    pub(super) fn observe(route: Option<Route>, leads: bool) -> ripstop::Result<Self> {
        let info = leads.then(Survey::take).transpose()?.map(|survey| survey.to_string());
        Ok(Self {
            provider: route.as_ref().map(|it| it.provider.clone()),
            device: route.as_ref().map(|it| (it.device.clone(), rated_speed(&it.device))),
            warnings: route.filter(|_| leads).map(|it| it.warnings).unwrap_or_default(),
            copy_gb_per_s: leads.then(time_copy),
            info,
        })
    }
}

impl Host {
    /// `found` is by rank.
    pub(super) fn complete(&mut self, found: &[Found]) {
        let first = &found[self.ranks[0]];
        self.devices = self.ranks.iter().filter_map(|&rank| found[rank].device.clone()).collect();
        (self.provider, self.warnings) = (first.provider.clone(), first.warnings.clone());
        (self.copy_gb_per_s, self.info) = (first.copy_gb_per_s, first.info.clone());
    }

    /// That of its slowest device, in Gb/s.
    pub(super) fn rated_speed(&self) -> Option<f64> {
        self.devices.values().flatten().copied().reduce(f64::min)
    }
}

/// The hosts of these ranks, in order of their first.
pub(super) fn group(ranks: Vec<Rank>) -> Vec<Host> {
    let mut by_host = HashMap::<_, Vec<_>>::new();
    ranks.iter().enumerate().for_each(|(rank, it)| by_host.entry(it.host).or_default().push(rank));
    let host = |members: Vec<usize>| {
        let each = members.iter().map(|&rank| &ranks[rank]);
        Host {
            name: ranks[members[0]].name.clone(),
            bindings: each.clone().map(|it| ripstop_topology::list_cpus(&it.cpus)).collect(),
            cpus: each.clone().flat_map(|it| &it.cpus).collect::<BTreeSet<_>>().len(),
            memlock_bytes: each.clone().filter_map(|it| it.memlock_bytes).min(),
            open_files: each.filter_map(|it| it.open_files).min(),
            ranks: members,
            ..Host::default()
        }
    };
    let mut hosts = Vec::from_iter(by_host.into_values().map(host));
    hosts.sort_by_key(|host| host.ranks[0]);
    hosts
}

pub(super) fn own_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// In Gb/s, for a network interface or an RDMA device.
fn rated_speed(device: &str) -> Option<f64> {
    let first_number = |path: String| {
        let text = fs::read_to_string(path).ok()?;
        text.split_whitespace().next()?.parse::<f64>().ok().filter(|&speed| speed > 0.0)
    };
    // efa names a domain after its device.
    let rdma = device.strip_suffix("-rdm").unwrap_or(device);
    first_number(format!("/sys/class/infiniband/{rdma}/ports/1/rate"))
        .or_else(|| Some(first_number(format!("/sys/class/net/{device}/speed"))? / 1e3))
}

/// The best of several, in GB/s, since a disturbance only ever slows one down.
fn time_copy() -> f64 {
    const BYTES: usize = 16 << 20;
    let (from, mut to) = (vec![1u8; BYTES], vec![0u8; BYTES]);
    let once = |_| {
        let start = Instant::now();
        black_box(&mut to).copy_from_slice(black_box(&from));
        BYTES as f64 / start.elapsed().as_secs_f64() / 1e9
    };
    (0..20).map(once).fold(0.0, f64::max)
}
