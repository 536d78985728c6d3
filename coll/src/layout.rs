//! Which ranks share a cache, a NUMA node or a host.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::hardware::{Level, STAGE_RADIX};
use crate::team::Team;

/// Where a rank runs. Only equality of the numbers matters; each counts within the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    /// The host.
    pub host: usize,
    /// The NUMA node on that host.
    pub numa: usize,
    /// The last-level cache on that NUMA node.
    pub cache: usize,
}

/// The places of a communicator's ranks, arranged for planning. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Layout(Arc<Hierarchy>);

#[derive(Debug)]
struct Hierarchy {
    /// By level. The first one's units are the ranks, sorted so that each domain is one run.
    tiers: [Tier; 4],
    /// Each rank's index in that order.
    positions: Vec<usize>,
    /// Where each host begins in that order, and where the last ends.
    host_starts: Vec<usize>,
    host_tiers: Vec<HostTier>,
    remote_ranks: Option<usize>,
    summary: Summary,
}

/// One step up from a host's ranks to the whole host: groups of the step below, few enough to be
/// read in one stage.
#[derive(Debug)]
pub(crate) struct HostTier {
    /// Where each group begins in the order of places, and where the last ends.
    pub(crate) starts: Vec<usize>,
    /// The most groups below that one holds.
    pub(crate) fan: usize,
    /// What a group's ranks have in common.
    pub(crate) level: Level,
}

/// Units grouped into domains, which are the next tier's units.
#[derive(Debug)]
struct Tier {
    /// Each unit's first rank.
    leaders: Vec<usize>,
    /// Each unit's domain.
    domains: Vec<usize>,
    /// Each domain's first unit, and the number of units.
    starts: Vec<usize>,
}

/// The few numbers that the choice of an algorithm depends on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Summary {
    /// Whether every domain holds consecutive ranks.
    pub(crate) in_rank_order: bool,
    pub(crate) fewest_on_a_host: usize,
    pub(crate) most_on_a_host: usize,
    /// The host changes only at multiples of this rank; 0 if it never does.
    pub(crate) host_period: usize,
}

impl Layout {
    /// The layout of ranks at these places, of which there is at least one.
    pub fn new(places: &[Place]) -> Layout {
        Layout(Arc::new(Hierarchy::new(places, None)))
    }

    /// An intercommunicator. Peers `0..local.len()` are this group and the rest the remote one.
    pub fn inter(local: &[Place], remote: &[Place]) -> Layout {
        Layout(Arc::new(Hierarchy::new(local, Some(remote.len()))))
    }

    /// Hosts that each hold `ranks_per_host` consecutive ranks under one cache.
    pub fn regular(hosts: usize, ranks_per_host: usize) -> Layout {
        let place = |rank| Place { host: rank / ranks_per_host, ..Place::default() };
        Layout::new(&(0..hosts * ranks_per_host).map(place).collect::<Vec<_>>())
    }

    /// The number of ranks in this group.
    pub fn ranks(&self) -> usize {
        self.0.positions.len()
    }

    /// The number of hosts that this group runs on.
    pub fn hosts(&self) -> usize {
        self.0.host_starts.len() - 1
    }

    pub(crate) fn remote_ranks(&self) -> Option<usize> {
        self.0.remote_ranks
    }

    pub(crate) fn summary(&self) -> &Summary {
        &self.0.summary
    }

    /// By level, the unit that holds `rank`: its position, cache, NUMA node and host.
    pub(crate) fn units(&self, rank: usize) -> [usize; 4] {
        let mut units = [self.0.positions[rank]; 4];
        for level in 1..units.len() {
            units[level] = self.0.tiers[level - 1].domains[units[level - 1]];
        }
        units
    }

    /// All ranks, in an order that enters each domain once.
    pub(crate) fn by_place(&self, rank: usize) -> Team<'_> {
        Team::listed(self.order(), self.0.positions[rank], 1)
    }

    /// The ranks of `rank`'s host.
    pub(crate) fn host_team(&self, rank: usize) -> Team<'_> {
        Team::listed(self.host_ranks(rank), self.host_index(rank), 1)
    }

    /// How many ranks the hosts before this one hold.
    pub(crate) fn host_start(&self, host: usize) -> usize {
        self.0.host_starts[host]
    }

    /// The ranks on `rank`'s host, in the order in which slots are shared among them.
    pub fn host_ranks(&self, rank: usize) -> &[usize] {
        let [.., host] = self.units(rank);
        &self.order()[self.host_start(host)..self.host_start(host + 1)]
    }

    /// Where `rank` stands among its [host's ranks](Self::host_ranks).
    pub fn host_index(&self, rank: usize) -> usize {
        let [position, .., host] = self.units(rank);
        position - self.host_start(host)
    }

    pub(crate) fn host_of(&self, rank: usize) -> usize {
        self.units(rank)[Level::Network as usize]
    }

    pub(crate) fn host_tiers(&self) -> &[HostTier] {
        &self.0.host_tiers
    }

    /// The nearest level that all ranks of any one host have in common.
    pub(crate) fn host_level(&self) -> Level {
        self.host_tiers().last().map_or(Level::Cache, |tier| tier.level)
    }

    /// One rank of each host, if `rank` is among them: `root` as member 0, and elsewhere the first.
    pub(crate) fn leaders(&self, rank: usize, root: usize) -> Option<Team<'_>> {
        let firsts = &self.0.tiers[Level::Network as usize].leaders;
        let (host, roots_host) = (self.host_of(rank), self.host_of(root));
        let leader = if host == roots_host { root } else { firsts[host] };
        (rank == leader).then(|| Team::rooted(firsts, host, roots_host, root))
    }

    /// In an even layout, `rank` and its like on the other hosts.
    pub(crate) fn counterparts(&self, rank: usize) -> Team<'_> {
        let ranks = &self.order()[self.host_index(rank)..];
        Team::listed(ranks, self.host_of(rank), self.summary().most_on_a_host)
    }

    /// The ranks that carry `rail` of `rails`, one on each host and `rank` among them.
    pub(crate) fn rail(&self, rank: usize, rail: usize, rails: usize) -> Team<'_> {
        Team::rail(self.order(), &self.0.host_starts, self.host_of(rank), rail, rails)
    }

    fn order(&self) -> &[usize] {
        &self.0.tiers[0].leaders
    }
}

impl Hierarchy {
    fn new(places: &[Place], remote_ranks: Option<usize>) -> Hierarchy {
        assert!(!places.is_empty(), "a group has at least one rank");
        // A domain is named by its lowest rank, so rank order is kept wherever it can be.
        let mut lowest = FxHashMap::default();
        let mut name = |domain, rank| *lowest.entry(domain).or_insert(rank);
        let paths: Vec<[usize; 3]> = (places.iter().enumerate())
            .map(|(rank, &Place { host, numa, cache })| {
                [(host, None, None), (host, Some(numa), None), (host, Some(numa), Some(cache))]
                    .map(|domain| name(domain, rank))
            })
            .collect();
        let mut order: Vec<usize> = (0..places.len()).collect();
        order.sort_by_key(|&rank| paths[rank]);
        let mut positions = vec![0; order.len()];
        for (position, &rank) in order.iter().enumerate() {
            positions[rank] = position;
        }

        let mut units = order;
        let tiers = [3, 2, 1, 0].map(|depth| {
            let tier = Tier::new(std::mem::take(&mut units), |rank| &paths[rank][..depth]);
            units = tier.domain_leaders();
            tier
        });
        let starts_at = |level: Level| -> Vec<usize> {
            let leaders = &tiers[level as usize + 1].leaders;
            leaders.iter().map(|&leader| positions[leader]).chain([places.len()]).collect()
        };
        let domain_starts = Level::IN_HOST.map(starts_at);
        let host_tiers = HostTier::stack(places.len(), &domain_starts);
        let [.., host_starts] = domain_starts;

        let host_changes = (1..places.len()).filter(|&r| places[r].host != places[r - 1].host);
        let summary = Summary {
            in_rank_order: positions.is_sorted(),
            fewest_on_a_host: run_lengths(&host_starts).fold(usize::MAX, usize::min),
            most_on_a_host: run_lengths(&host_starts).fold(1, usize::max),
            host_period: host_changes.fold(0, gcd),
        };
        Hierarchy { tiers, positions, host_starts, host_tiers, remote_ranks, summary }
    }
}

impl HostTier {
    /// Climbs through the caches, NUMA nodes and hosts that begin at `domain_starts`. Levels are
    /// skipped while one stage can read the next as well, and a level too wide for one is split.
    fn stack(ranks: usize, domain_starts: &[Vec<usize>; 3]) -> Vec<HostTier> {
        let singles: Vec<usize> = (0..=ranks).collect();
        let mut stack: Vec<HostTier> = Vec::new();
        loop {
            let below = stack.last().map_or(&singles, |tier| &tier.starts);
            let wider = Level::IN_HOST.into_iter().zip(domain_starts);
            let mut wider = wider.filter(|(_, starts)| starts.len() < below.len());
            let Some((level, starts)) = wider.next() else { return stack };
            let mut tier = HostTier::over(below, starts, level);
            for (level, starts) in wider {
                let next = HostTier::over(below, starts, level);
                if next.starts.len() == starts.len() && starts.len() < tier.starts.len() {
                    tier = next;
                }
            }
            stack.push(tier);
        }
    }

    /// Joins the groups `below` within each domain, in as few and as equal runs as can be read.
    fn over(below: &[usize], domain_starts: &[usize], level: Level) -> HostTier {
        let index = |start| below.partition_point(|&other| other < start);
        let (mut starts, mut fan) = (Vec::new(), 1);
        for domain in domain_starts.windows(2) {
            let groups = &below[index(domain[0])..index(domain[1])];
            let run = groups.len().div_ceil(groups.len().div_ceil(STAGE_RADIX));
            starts.extend(groups.iter().step_by(run));
            fan = fan.max(run);
        }
        starts.extend(below.last());
        HostTier { starts, fan, level }
    }
}

impl Tier {
    /// Groups neighbouring units whose leaders have the same `path`.
    fn new<'a>(leaders: Vec<usize>, path: impl Fn(usize) -> &'a [usize]) -> Tier {
        let (mut domains, mut starts) = (Vec::with_capacity(leaders.len()), vec![0]);
        for (domain, units) in leaders.chunk_by(|&a, &b| path(a) == path(b)).enumerate() {
            domains.resize(domains.len() + units.len(), domain);
            starts.push(domains.len());
        }
        Tier { leaders, domains, starts }
    }

    fn domain_leaders(&self) -> Vec<usize> {
        self.starts.windows(2).map(|run| self.leaders[run[0]]).collect()
    }
}

fn run_lengths(starts: &[usize]) -> impl Iterator<Item = usize> {
    starts.windows(2).map(|run| run[1] - run[0])
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
