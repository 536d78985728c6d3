//! One rank's part in a collective.

use std::fmt;

use crate::Step;
use crate::algorithm::Algorithm;
use crate::call::Call;
use crate::script::Script;
use crate::segment::Segmenting;

/// One rank's rounds, for each segment. It can be run any number of times.
#[derive(Clone)]
pub struct Plan {
    algorithm: &'static Algorithm,
    call: Call,
    segmenting: Segmenting,
    scratch_bytes: usize,
}

impl Plan {
    pub(crate) fn new(algorithm: &'static Algorithm, call: Call, segmenting: Segmenting) -> Plan {
        let mut plan = Plan { algorithm, call, segmenting, scratch_bytes: 0 };
        let needed = |segment| Script::measure_scratch(|script| plan.write(script, segment));
        // Only the last segment has a shape of its own.
        plan.scratch_bytes = match segmenting.segments - 1 {
            0 => needed(0),
            last => needed(0).max(needed(last)),
        };
        plan
    }

    /// The algorithm's name.
    pub fn algorithm(&self) -> &'static str {
        self.algorithm.name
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

    /// Replaces `steps` with a round of a segment, or returns false past its last round.
    ///
    /// A round may have no messages, or no steps at all. Nothing is allocated if `steps` has room.
    pub fn round(&self, segment: usize, index: usize, steps: &mut Vec<Step>) -> bool {
        steps.clear();
        Script::find_round(index, steps, |script| self.write(script, segment))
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
