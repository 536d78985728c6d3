//! Picks the algorithm with the least predicted time, and says why.

use std::fmt;

use crate::algorithm::Algorithm;
use crate::candidate::{self, Candidate};
use crate::hardware::STAGE_RADIX;
use crate::shape::Shape;
use crate::{Collective, Layout, Plan, Root, Tuning, algorithms};

/// A candidate displaces an earlier, simpler one only if its time is below this part of that one's.
const MARGIN: f64 = 0.99;

/// Plans `rank`'s part in a collective, with shared slots on every host.
///
/// # Panics
/// As [`choose`].
pub fn plan(
    collective: &Collective,
    in_place: bool,
    rank: usize,
    layout: &Layout,
    tuning: &Tuning,
) -> Plan {
    choose(collective, in_place, rank, layout, tuning).plan(collective, in_place, rank, layout)
}

/// The way to run a collective. All ranks arrive at the same.
///
/// # Panics
/// If MPI does not define the collective on this kind of communicator, or if the rank, the root or
/// a list of blocks does not fit the layout.
pub fn choose(
    collective: &Collective,
    in_place: bool,
    rank: usize,
    layout: &Layout,
    tuning: &Tuning,
) -> Candidate {
    let shape = shape(collective, rank, layout, tuning);
    let needs_stages = slots_always_win(collective, &shape, tuning);
    let mut best = None;
    let wanted = |algorithm: &Algorithm| algorithm.on_slots.is_some() || !needs_stages;
    candidate::for_each(
        algorithms::of(collective, in_place, layout),
        &shape,
        wanted,
        |candidate| {
            let Ok(seconds) = candidate.prediction() else { return };
            let unasked = !is_forced(&candidate, collective, tuning);
            if best.as_ref().is_none_or(|(best, _)| (unasked, seconds) < *best) {
                best = Some(((unasked, seconds * MARGIN), candidate));
            }
        },
    );
    best.expect("a collective's first algorithm has no preconditions").1
}

/// Every way to run a collective out of place, and the one that [`plan`] takes.
///
/// A gather or scatter is read as its root's call.
pub fn explain(collective: &Collective, layout: &Layout, tuning: &Tuning) -> Explanation {
    let rank = if let Some(Root::Rank(root)) = collective.root() { root } else { 0 };
    let mut candidates = Vec::new();
    let (algorithms, shape) =
        (algorithms::of(collective, false, layout), shape(collective, rank, layout, tuning));
    candidate::for_each(algorithms, &shape, |_| true, |seen| candidates.push(seen));
    let choice = choose(collective, false, rank, layout, tuning);
    Explanation { candidates, choice, forced: is_forced(&choice, collective, tuning) }
}

/// The candidates for a call, and the choice among them.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// Each form of each algorithm, at each width worth trying.
    pub candidates: Vec<Candidate>,
    /// The one that runs.
    pub choice: Candidate,
    /// Whether [`Tuning::allreduce`] named it.
    pub forced: bool,
}

fn shape<'a>(call: &Collective, rank: usize, layout: &'a Layout, tuning: &Tuning) -> Shape<'a> {
    let Tuning { link, reproducible, crowded, user_operation, piece_bytes, .. } = *tuning;
    Shape {
        reproducible,
        crowded,
        user_operation,
        ..Shape::new(call, rank, layout, link, piece_bytes)
    }
}

/// Stages do what messages would with fewer copies. On one host, or where CPUs are what a job is
/// short of, that settles it, and messages are not weighed. But a rank with a block for each of
/// many readers has only a little of each in a turn.
fn slots_always_win(collective: &Collective, shape: &Shape, tuning: &Tuning) -> bool {
    let has_rivals = match collective {
        Collective::Allreduce { .. } => tuning.allreduce.is_some(),
        Collective::Scatter { .. }
        | Collective::Alltoall { .. }
        | Collective::ReduceScatter { .. }
        | Collective::Scan { .. }
        | Collective::Exscan { .. } => shape.ranks() > STAGE_RADIX,
        _ => false,
    };
    // Where the order of operands is fixed, stages may have no ranks to join.
    let is_free = !shape.reproducible && shape.commutative != Some(false);
    let hosts = shape.layout.hosts();
    let copies_decide = hosts == 1 || (shape.crowded && is_free && hosts < shape.ranks());
    copies_decide && shape.layout.remote_ranks().is_none() && shape.fits_slots() && !has_rivals
}

fn is_forced(candidate: &Candidate, collective: &Collective, tuning: &Tuning) -> bool {
    matches!(collective, Collective::Allreduce { .. })
        && tuning.allreduce.is_some_and(|forced| forced.name() == candidate.algorithm())
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for candidate in &self.candidates {
            let mark = if *candidate == self.choice { '*' } else { ' ' };
            match candidate.prediction() {
                Ok(seconds) => writeln!(f, "{mark} {candidate:<32} {:>12.2} us", seconds * 1e6)?,
                Err(reason) => writeln!(f, "{mark} {candidate:<32} {reason}")?,
            }
        }
        let reason = if self.forced { "asked for by name" } else { "least predicted time" };
        write!(f, "choice: {} ({reason})", self.choice)
    }
}
