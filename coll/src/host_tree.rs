//! How the ranks that share slots are grouped, so that no stage reads too many posts at once.

use std::iter;
use std::ops::Range;

use crate::hardware::{Level, STAGE_RADIX};
use crate::layout::Layout;
use crate::team::{Team, powers_below};

/// Cuts a communicator into *units*, each on one host, and each unit into tiers of groups.
#[derive(Clone, Copy)]
pub(crate) struct Grouping<'a> {
    layout: &'a Layout,
    rule: Rule,
}

/// What makes ranks a group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rule {
    /// A unit is a host, and its groups follow caches and NUMA nodes.
    Places,
    /// Units and groups are subtrees of the canonical tree, `radix` of which make the next.
    Subtrees { radix: usize },
}

/// What a stage needs to know of a tier.
#[derive(Clone, Copy)]
pub(crate) struct Tier {
    /// The most groups below that one of its groups holds.
    pub(crate) fan: usize,
    pub(crate) level: Level,
}

/// One rank's unit, and the groups in it.
#[derive(Clone, Copy)]
pub(crate) struct HostTree<'a> {
    pub(crate) team: Team<'a>,
    pub(crate) grouping: Grouping<'a>,
    /// Where member 0 stands in the order that the groups are runs of.
    first: usize,
}

impl Rule {
    /// Wide subtrees, unless that many operands of such elements would not fit in scratch.
    pub(crate) fn subtrees(element_bytes: usize) -> Rule {
        Rule::Subtrees { radix: if element_bytes <= 64 << 10 { STAGE_RADIX } else { 2 } }
    }
}

impl<'a> Grouping<'a> {
    pub(crate) fn new(layout: &'a Layout, rule: Rule) -> Self {
        Grouping { layout, rule }
    }

    /// The ranks of the largest unit.
    pub(crate) fn unit_ranks(self) -> usize {
        let summary = self.layout.summary();
        match (self.rule, summary.host_period) {
            (Rule::Places, _) | (_, 0) => summary.most_on_a_host,
            (Rule::Subtrees { .. }, period) => 1 << period.trailing_zeros(),
        }
    }

    pub(crate) fn units(self) -> usize {
        match self.rule {
            Rule::Places => self.layout.hosts(),
            Rule::Subtrees { .. } => self.layout.ranks().div_ceil(self.unit_ranks()),
        }
    }

    /// The number of the unit that holds `rank`.
    pub(crate) fn unit_of(self, rank: usize) -> usize {
        match self.rule {
            Rule::Places => self.layout.host_of(rank),
            Rule::Subtrees { .. } => rank / self.unit_ranks(),
        }
    }

    /// From the smallest groups up to whole units.
    pub(crate) fn tiers(self) -> impl Iterator<Item = Tier> + Clone {
        (0..).map_while(move |index| self.tier(index))
    }

    fn tier(self, index: usize) -> Option<Tier> {
        let places = self.layout.host_tiers();
        let Rule::Subtrees { radix } = self.rule else {
            return places.get(index).map(|tier| Tier { fan: tier.fan, level: tier.level });
        };
        let stride = powers_below(radix, self.unit_ranks()).nth(index)?;
        let fan = self.unit_ranks().div_ceil(stride).min(radix);
        Some(Tier { fan, level: self.layout.host_level() })
    }

    /// The most operands of a fold in any tier.
    pub(crate) fn widest(self) -> usize {
        self.tiers().map(|tier| tier.fan).fold(1, usize::max)
    }

    /// Whether all units are alike, and so are the groups of each tier.
    pub(crate) fn is_even(self) -> bool {
        let filled: usize = self.tiers().map(|tier| tier.fan).product();
        filled * self.units() == self.layout.ranks()
    }

    pub(crate) fn tree(self, rank: usize) -> HostTree<'a> {
        let (team, first) = match self.rule {
            Rule::Places => {
                (self.layout.host_team(rank), self.layout.host_start(self.unit_of(rank)))
            }
            Rule::Subtrees { .. } => {
                let first = rank - rank % self.unit_ranks();
                let ranks = first..self.layout.ranks().min(first + self.unit_ranks());
                (Team::strided(ranks, 1, rank), first)
            }
        };
        HostTree { team, grouping: self, first }
    }

    /// The ranks that carry `rail` of `rails`, one in each unit and `rank` among them. Subtrees
    /// must all be of one size.
    pub(crate) fn rail(self, rank: usize, rail: usize, rails: usize) -> Team<'a> {
        let size = self.unit_ranks();
        match self.rule {
            Rule::Subtrees { .. } => Team::strided(rank % size..self.layout.ranks(), size, rank),
            Rule::Places if self.is_even() => self.layout.counterparts(rank),
            Rule::Places => self.layout.rail(rank, rail, rails),
        }
    }
}

impl HostTree<'_> {
    /// The member that leads this unit: `root` if it is here, and otherwise the first.
    pub(crate) fn leader(&self, root: usize) -> usize {
        let Grouping { layout, rule } = self.grouping;
        match rule {
            _ if self.grouping.unit_of(root) != self.grouping.unit_of(self.team.rank(0)) => 0,
            Rule::Places => layout.host_index(root),
            Rule::Subtrees { .. } => root - self.first,
        }
    }

    /// The members of the group that holds `member` after `height` tiers.
    pub(crate) fn group(&self, height: usize, member: usize) -> Range<usize> {
        let Some(tier) = height.checked_sub(1) else { return member..member + 1 };
        match self.grouping.rule {
            Rule::Places => {
                let starts = &self.grouping.layout.host_tiers()[tier].starts;
                let next = starts.partition_point(|&start| start <= self.first + member);
                starts[next - 1] - self.first..starts[next] - self.first
            }
            Rule::Subtrees { radix } => {
                let span = radix.pow(height as u32);
                let start = member - member % span;
                start..self.team.len.min(start + span)
            }
        }
    }

    /// The groups that `tier` joins with this rank's, in order and its own among them.
    pub(crate) fn siblings(self, tier: usize) -> impl Iterator<Item = Range<usize>> + Clone {
        let parent = self.group(tier + 1, self.team.me);
        iter::successors(Some(self.group(tier, parent.start)), move |before| {
            (before.end < parent.end).then(|| self.group(tier, before.end))
        })
    }
}
