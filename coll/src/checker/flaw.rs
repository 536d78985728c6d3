//! What the checker can find.

use crate::{Region, Step};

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
    /// A rank's stages, their turns or their order differ from those of another on its host.
    #[error("takes other turns than rank {0} on its host")]
    OutOfTurn(usize),
    /// A stage posts more in a turn than [`crate::POST_BYTES`].
    #[error("posts {0} bytes in one turn")]
    PostTooLong(usize),
    /// No step of the reader takes this post.
    #[error("makes the post {0:?}, which nobody reads")]
    Unread(Step),
    /// A slot is written again while this other rank may still be reading it: in the same stage,
    /// or in the next call, because the plan wrongly says that it has heard from that rank.
    #[error("reuses a slot that rank {0} may still be reading")]
    SlotReusedEarly(usize),
    /// A rank can leave a barrier before this other one has entered it.
    #[error("may leave the barrier before rank {0} enters it")]
    LeavesEarly(usize),
}
