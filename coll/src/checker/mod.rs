//! Runs all ranks' plans on symbols, and proves that they compute the collective.
//!
//! A plan passes if:
//!
//! - it finishes even when every send waits for its receive, and each message has the length that
//!   its receiver expects;
//! - every result holds each contribution exactly once, from the right position, in rank order if
//!   the operation is not commutative, and along the canonical tree if that is asked for;
//! - all ranks of an allreduce get the same expression, and none leaves a barrier early;
//! - it reads only what was given or written, writes only its result and its scratch, and has no
//!   overlap within a round or between lanes.
//!
//! ```
//! use ripstop_coll::checker::{Part, check};
//! use ripstop_coll::{Collective, Layout, Tuning, Vector, plan};
//!
//! let vector = Vector { count: 1000, element_bytes: 8, commutative: false };
//! let (call, layout) = (Collective::Scan { vector }, Layout::regular(5, 1));
//! let tuning = Tuning::default();
//! let part = |rank| Part::new(&call, false, &plan(&call, false, rank, &layout, &tuning));
//! assert_eq!(check(&(0..5).map(part).collect::<Vec<_>>(), &tuning), Ok(()));
//! ```

mod hazards;
mod machine;
mod meaning;
mod memory;
mod terms;

use std::ops::Range;

use crate::{Collective, Plan, Region, Step, Tuning};
use machine::Machine;

/// Checks the parts of an intracommunicator's ranks, given in rank order.
pub fn check(parts: &[Part], tuning: &Tuning) -> Result<(), Flaw> {
    World { parts: parts.iter().collect(), second_group: parts.len() }.check(tuning)
}

/// Checks the parts of an intercommunicator's two groups. A flaw numbers the second after the first.
pub fn check_inter(first: &[Part], second: &[Part], tuning: &Tuning) -> Result<(), Flaw> {
    World { parts: first.iter().chain(second).collect(), second_group: first.len() }.check(tuning)
}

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
        Part {
            collective: collective.clone(),
            in_place,
            lanes: plan.lanes(),
            scratch_bytes: plan.scratch_bytes(),
            segments: (0..plan.segments()).map(rounds).collect(),
        }
    }
}

/// The first thing found wrong with a set of plans.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("rank {rank} {problem}")]
pub struct Flaw {
    /// Where it shows.
    pub rank: usize,
    /// What it is.
    pub problem: Problem,
}

/// A way in which a plan can be wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    /// No peer ever posts the other half of this step.
    #[error("waits for ever in {0:?}")]
    Deadlock(Step),
    /// A receive is not as long as its message.
    #[error("expects another length than the {1} bytes that reach {0:?}")]
    LengthMismatch(Step, usize),
    /// A rank's segments or lanes differ from rank 0's.
    #[error("cuts the call into other segments or lanes than rank 0")]
    Segmenting,
    /// The lanes together need more than [`crate::SCRATCH_LIMIT`].
    #[error("needs {0} bytes of scratch")]
    TooMuchScratch(usize),
    /// A step writes memory that the plan may not write.
    #[error("writes {0:?}, which is outside its result and its scratch")]
    OutOfBounds(Region),
    /// Two regions overlap that are used at the same time, in one round or on different lanes.
    #[error("uses {0:?} and {1:?} at once")]
    Overlap(Region, Region),
    /// A step reads, or the result has, bytes that hold nothing.
    #[error("has nothing in part of {0:?}")]
    Undefined(Region),
    /// A step names no peer, or its operands are empty, unequal or not the same whole elements.
    #[error("has the malformed step {0:?}")]
    Malformed(Step),
    /// Part of the result is not what the collective defines.
    #[error("ends with {found} in {region:?}, and not {wanted}")]
    WrongResult {
        /// The wrong part.
        region: Region,
        /// What it holds.
        found: String,
        /// What it should hold.
        wanted: String,
    },
    /// An allreduce's result is bracketed or ordered differently on two ranks.
    #[error("ends with another expression than rank {0}")]
    Disagrees(usize),
    /// A rank can leave a barrier before this other one has entered it.
    #[error("may leave the barrier before rank {0} enters it")]
    LeavesEarly(usize),
}

/// All ranks of one or two groups, numbered throughout.
struct World<'a> {
    parts: Vec<&'a Part>,
    second_group: usize,
}

impl World<'_> {
    fn check(&self, tuning: &Tuning) -> Result<(), Flaw> {
        let ranks = 0..self.parts.len();
        let meanings: Vec<_> = ranks.clone().map(|rank| meaning::of(self, rank)).collect();
        for (rank, (part, meaning)) in self.parts.iter().zip(&meanings).enumerate() {
            hazards::check(part, self.parts[0], meaning)
                .map_err(|problem| Flaw { rank, problem })?;
        }
        let mut machine = Machine::new(self, &meanings);
        for segment in 0..self.parts[0].segments.len() {
            machine.run(segment)?;
        }
        for rank in ranks {
            machine.verify(rank, tuning.reproducible).map_err(|problem| Flaw { rank, problem })?;
        }
        Ok(())
    }

    fn is_inter(&self) -> bool {
        self.second_group < self.parts.len()
    }

    fn group(&self, rank: usize) -> Range<usize> {
        if rank < self.second_group {
            0..self.second_group
        } else {
            self.second_group..self.parts.len()
        }
    }

    /// The ranks whose data `rank` gets: the remote group if there is one.
    fn sources(&self, rank: usize) -> Range<usize> {
        let remote = if rank < self.second_group { self.second_group } else { 0 };
        self.group(if self.is_inter() { remote } else { rank })
    }

    /// Whom `rank` means by `peer`: its own group comes first.
    fn resolve(&self, rank: usize, peer: usize) -> Option<usize> {
        (peer < self.parts.len()).then(|| (self.group(rank).start + peer) % self.parts.len())
    }
}
