//! Which ranks share a cache, a NUMA node or a host.

use std::sync::Arc;

use rustc_hash::FxHashMap;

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

/// What the members of a team have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Cache,
    Numa,
    Host,
    Network,
}

impl Level {
    pub(crate) const IN_HOST: [Level; 3] = [Level::Cache, Level::Numa, Level::Host];
}

#[derive(Debug)]
struct Hierarchy {
    /// By level. The first one's units are the ranks, sorted so that each domain is one run.
    tiers: [Tier; 4],
    /// Each rank's index in that order.
    positions: Vec<usize>,
    /// Where each host begins in that order, and where the last ends.
    host_starts: Vec<usize>,
    remote_ranks: Option<usize>,
    summary: Summary,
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
    /// By level, the most units in one domain.
    pub(crate) fans: [usize; 4],
    /// Whether the domains of each level are all alike.
    pub(crate) even: bool,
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
        let [position, .., host] = self.units(rank);
        let (start, end) = (self.host_start(host), self.host_start(host + 1));
        Team::listed(&self.order()[start..end], position - start, 1)
    }

    /// How many ranks the hosts before this one hold.
    pub(crate) fn host_start(&self, host: usize) -> usize {
        self.0.host_starts[host]
    }

    /// By level, the team of leaders that `rank` belongs to, if it does.
    ///
    /// Member 0 of each goes on to the next. `root` leads every domain that holds it.
    pub(crate) fn ladder(&self, rank: usize, root: usize) -> [Option<Team<'_>>; 4] {
        let (units, root_units) = (self.units(rank), self.units(root));
        let mut teams = [None; 4];
        for (level, tier) in self.0.tiers.iter().enumerate() {
            let domain = tier.domains[units[level]];
            let start = tier.starts[domain];
            let leaders = &tier.leaders[start..tier.starts[domain + 1]];
            let team = if tier.domains[root_units[level]] == domain {
                Team::rooted(leaders, units[level] - start, root_units[level] - start, root)
            } else {
                Team::listed(leaders, units[level] - start, 1)
            };
            teams[level] = Some(team);
            if team.me != 0 {
                break;
            }
        }
        teams
    }

    /// In an even layout, `rank` and its like in the other units of its domain at `level`.
    pub(crate) fn counterparts(&self, rank: usize, level: Level) -> Team<'_> {
        let fans = &self.summary().fans;
        let stride: usize = fans[..level as usize].iter().product();
        let span = stride * fans[level as usize];
        let position = self.0.positions[rank];
        let start = position - position % span;
        let ranks = &self.order()[start + position % stride..start + span];
        Team::listed(ranks, (position - start) / stride, stride)
    }

    /// The ranks that carry `rail` of `rails`, one on each host and `rank` among them.
    pub(crate) fn rail(&self, rank: usize, rail: usize, rails: usize) -> Team<'_> {
        let [.., host] = self.units(rank);
        Team::rail(self.order(), &self.0.host_starts, host, rail, rails)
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
        let hosts = &tiers[Level::Network as usize].leaders;
        let host_starts: Vec<usize> =
            hosts.iter().map(|&leader| positions[leader]).chain([places.len()]).collect();

        let host_changes = (1..places.len()).filter(|&r| places[r].host != places[r - 1].host);
        let fans = tiers.each_ref().map(|tier| run_lengths(&tier.starts).fold(1, usize::max));
        let summary = Summary {
            fans,
            even: fans.iter().product::<usize>() == places.len(),
            in_rank_order: positions.is_sorted(),
            fewest_on_a_host: run_lengths(&host_starts).fold(usize::MAX, usize::min),
            most_on_a_host: run_lengths(&host_starts).fold(1, usize::max),
            host_period: host_changes.fold(0, gcd),
        };
        Hierarchy { tiers, positions, host_starts, remote_ranks, summary }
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
