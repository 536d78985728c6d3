//! What the checker is given: every rank's call and plan.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{Collective, Plan, Step};

/// One rank's call, and its plan written out.
#[derive(Clone, Debug)]
pub struct Part {
    /// What the rank called.
    pub collective: Collective,
    /// Whether it called it in place.
    pub in_place: bool,
    /// As [`Plan::lanes`].
    pub lanes: usize,
    /// As [`Plan::scratch_bytes`].
    pub scratch_bytes: usize,
    /// The rounds of each segment.
    pub segments: Vec<Vec<Vec<Step>>>,
    /// A number that the ranks of its host have in common.
    pub host: usize,
    /// For each segment, as [`Plan::stage_position`].
    pub stage_positions: Vec<Vec<usize>>,
    /// As [`Plan::hears_whole_host`].
    pub hears_whole_host: bool,
}

impl Part {
    /// Writes out a plan that was made for this call.
    pub fn new(collective: &Collective, in_place: bool, plan: &Plan) -> Part {
        let rounds = |segment| {
            let round = |index| {
                let mut steps = Vec::new();
                plan.round(segment, index, &mut steps).then_some(steps)
            };
            (0..).map_while(round).collect()
        };
        let positions =
            |segment| (0..plan.stages()).map(|stage| plan.stage_position(segment, stage)).collect();
        Part {
            host: plan.host(),
            stage_positions: (0..plan.segments()).map(positions).collect(),
            hears_whole_host: plan.stages() > 0 && plan.hears_whole_host(),
            collective: collective.clone(),
            in_place,
            lanes: plan.lanes(),
            scratch_bytes: plan.scratch_bytes(),
            segments: (0..plan.segments()).map(rounds).collect(),
        }
    }
}

/// All ranks of one or two groups, numbered throughout.
pub(super) struct World<'a> {
    pub(super) parts: Vec<&'a Part>,
    /// Its first rank, or the number of ranks if there is none.
    second_group: usize,
    /// The ranks that run stages together: those of one group on one host.
    pub(super) hosts: Vec<Vec<usize>>,
    /// Each rank's index in `hosts`.
    pub(super) host_of: Vec<usize>,
}

impl<'a> World<'a> {
    pub(super) fn new(first: &'a [Part], second: &'a [Part]) -> Self {
        let parts: Vec<_> = first.iter().chain(second).collect();
        let (mut hosts, mut indices) = (Vec::<Vec<usize>>::new(), FxHashMap::default());
        let join = |(rank, part): (usize, &&Part)| {
            let host = *indices.entry((rank < first.len(), part.host)).or_insert(hosts.len());
            hosts.resize(hosts.len().max(host + 1), Vec::new());
            hosts[host].push(rank);
            host
        };
        let host_of = parts.iter().enumerate().map(join).collect();
        World { parts, second_group: first.len(), hosts, host_of }
    }

    fn is_inter(&self) -> bool {
        self.second_group < self.parts.len()
    }

    pub(super) fn group(&self, rank: usize) -> Range<usize> {
        if rank < self.second_group {
            0..self.second_group
        } else {
            self.second_group..self.parts.len()
        }
    }

    /// The ranks whose data `rank` gets: the remote group if there is one.
    pub(super) fn sources(&self, rank: usize) -> Range<usize> {
        let remote = if rank < self.second_group { self.second_group } else { 0 };
        self.group(if self.is_inter() { remote } else { rank })
    }

    /// Whom `rank` means by `peer`: its own group comes first.
    pub(super) fn resolve(&self, rank: usize, peer: usize) -> Option<usize> {
        (peer < self.parts.len()).then(|| (self.group(rank).start + peer) % self.parts.len())
    }
}
