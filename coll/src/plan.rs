//! One rank's part in a collective.

use std::fmt;

use crate::algorithm::Algorithm;
use crate::call::Call;
use crate::script::Script;
use crate::segment::Segmenting;
use crate::{Blocks, Collective, Layout, Root, Step};

/// One rank's rounds, for each segment. It can be run any number of times.
#[derive(Clone)]
pub struct Plan {
    algorithm: &'static Algorithm,
    call: Call,
    segmenting: Segmenting,
    scratch_bytes: usize,
    /// In each segment.
    stages: usize,
}

impl Plan {
    pub(crate) fn new(algorithm: &'static Algorithm, call: Call, segmenting: Segmenting) -> Plan {
        let mut plan = Plan { algorithm, call, segmenting, scratch_bytes: 0, stages: 0 };
        let needs = |segment| Script::measure(|script| plan.write(script, segment));
        let first = needs(0);
        // Only the last segment has a shape of its own.
        let last = (segmenting.segments > 1).then(|| needs(segmenting.segments - 1).scratch_bytes);
        plan.scratch_bytes = first.scratch_bytes.max(last.unwrap_or(0));
        plan.stages = first.stages;
        plan
    }

    /// The algorithm's name.
    pub fn algorithm(&self) -> &'static str {
        self.algorithm.name
    }

    /// The places that it was made for.
    pub fn layout(&self) -> &Layout {
        &self.call.layout
    }

    /// The number of segments: at least one.
    pub fn segments(&self) -> usize {
        self.segmenting.segments
    }

    /// How many segments run at once. Segment `s` runs on lane `s % lanes`, after that lane's
    /// earlier ones. Each lane has its own scratch, and its messages match only each other.
    pub fn lanes(&self) -> usize {
        self.segmenting.lanes
    }

    /// The scratch of each lane.
    pub fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    /// How many of each segment's rounds are stages. It is the same on all ranks of a host.
    pub fn stages(&self) -> usize {
        self.stages
    }

    /// Where a segment's `stage` comes in the one order in which a host runs all the call's stages.
    ///
    /// A segment's last stage comes as late as the lanes allow, so that the first stages of the next
    /// segments run while it is on the network: with three lanes, A0 A1 A2 B0 A3 B1 and so on.
    pub fn stage_position(&self, segment: usize, stage: usize) -> usize {
        let delay = |stage: usize| stage * (self.lanes() - 1) / (self.stages - 1).max(1);
        let earlier_segments = |other: usize| {
            let due = segment + delay(stage) + usize::from(other < stage);
            due.saturating_sub(delay(other)).min(self.segments())
        };
        (0..self.stages).map(earlier_segments).sum()
    }

    /// Whether this rank can finish only after all of its host have begun. They have then left the
    /// slots of earlier calls, which it may use again without asking.
    pub fn hears_whole_host(&self) -> bool {
        let Call { collective, rank, layout, .. } = &self.call;
        let is_root = collective.root() == Some(Root::Rank(*rank));
        let needs_all = match collective {
            Collective::Allreduce { .. } => true,
            Collective::Reduce { .. } => is_root,
            Collective::Gather { blocks: Blocks::Uniform(_), .. } => is_root,
            Collective::Allgather { blocks, .. }
            | Collective::ReduceScatter { blocks, .. }
            | Collective::Alltoall { receive: blocks, .. } => matches!(blocks, Blocks::Uniform(_)),
            _ => false,
        };
        let hears = *collective == Collective::Barrier || (needs_all && self.segmenting.bytes > 0);
        hears && layout.remote_ranks().is_none()
    }

    /// The bytes of `Input` and `Output` together, roughly: what the call brings through the cache.
    pub fn footprint(&self) -> usize {
        let blocks = match self.call.collective {
            Collective::Alltoall { .. } => 2 * self.call.layout.ranks(),
            Collective::Gather { .. }
            | Collective::Allgather { .. }
            | Collective::ReduceScatter { .. } => self.call.layout.ranks() + 1,
            _ => 2,
        };
        blocks * self.segmenting.bytes
    }

    /// Replaces `steps` with a round of a segment, or returns false past its last round.
    ///
    /// A round may have no messages, or no steps at all. Nothing is allocated if `steps` has room.
    pub fn round(&self, segment: usize, index: usize, steps: &mut Vec<Step>) -> bool {
        steps.clear();
        Script::find_round(index, steps, |script| self.write(script, segment))
    }

    pub(crate) fn host(&self) -> usize {
        self.call.layout.host_of(self.call.rank)
    }

    pub(crate) fn segmenting(&self) -> Segmenting {
        self.segmenting
    }

    fn write(&self, script: &mut Script, segment: usize) {
        (self.algorithm.write)(script, &self.call, self.segmenting.segment(segment));
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Plan")
            .field("algorithm", &self.algorithm.name)
            .field("segmenting", &self.segmenting)
            .field("scratch_bytes", &self.scratch_bytes)
            .finish_non_exhaustive()
    }
}
