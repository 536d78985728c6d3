//! Runs all ranks' plans on symbols, and proves that they compute the collective.
//!
//! A plan passes if:
//!
//! - it finishes even when every send waits for its receive, and each message has the length that
//!   its receiver expects;
//! - it finishes even when no rank gets through a stage until all of its host have reached it, and
//!   a host runs the stages of all lanes in their one order;
//! - no slot is used again while a rank may be reading it, in this call or the next;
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

mod flaw;
mod hazards;
mod heard;
mod machine;
mod meaning;
mod memory;
mod results;
mod stages;
mod terms;
mod world;

use crate::Tuning;
pub use flaw::{Flaw, Problem};
use machine::Machine;
pub use world::Part;
use world::World;

/// Checks the parts of an intracommunicator's ranks, given in rank order.
pub fn check(parts: &[Part], tuning: &Tuning) -> Result<(), Flaw> {
    prove(&World::new(parts, &[]), tuning)
}

/// Checks the parts of an intercommunicator's two groups. A flaw numbers the second after the first.
pub fn check_inter(first: &[Part], second: &[Part], tuning: &Tuning) -> Result<(), Flaw> {
    prove(&World::new(first, second), tuning)
}

fn prove(world: &World, tuning: &Tuning) -> Result<(), Flaw> {
    let ranks = 0..world.parts.len();
    let meanings: Vec<_> = ranks.clone().map(|rank| meaning::of(world, rank)).collect();
    for (rank, (part, meaning)) in world.parts.iter().zip(&meanings).enumerate() {
        let neighbour = world.hosts[world.host_of[rank]][0];
        hazards::check(part, world.parts[0], meaning)
            .and_then(|()| stages::check(part, (neighbour, world.parts[neighbour])))
            .map_err(|problem| Flaw { rank, problem })?;
    }
    let mut results = Machine::new(world, &meanings).run()?;
    for rank in ranks {
        results.verify(rank, tuning.reproducible).map_err(|problem| Flaw { rank, problem })?;
    }
    Ok(())
}
