//! Picks the algorithm with the least predicted time, and says why.

use std::fmt;

use crate::candidate::{self, Candidate};
use crate::shape::Shape;
use crate::{Collective, Layout, Plan, Root, Tuning, algorithms};

/// A candidate displaces an earlier, simpler one only if its time is below this part of that one's.
const MARGIN: f64 = 0.99;

/// Plans `rank`'s part in a collective. All ranks arrive at the same algorithm.
///
/// # Panics
/// If MPI does not define the collective on this kind of communicator, or if the rank, the root or
/// a list of blocks does not fit the layout.
pub fn plan(
    collective: &Collective,
    in_place: bool,
    rank: usize,
    layout: &Layout,
    tuning: &Tuning,
) -> Plan {
    let choice = choose(collective, in_place, rank, layout, tuning, |_| {});
    choice.plan(collective, in_place, rank, layout)
}

/// Every way to run a collective out of place, and the one that [`plan`] takes.
///
/// A gather or scatter is read as its root's call.
pub fn explain(collective: &Collective, layout: &Layout, tuning: &Tuning) -> Explanation {
    let rank = if let Some(Root::Rank(root)) = collective.root() { root } else { 0 };
    let mut candidates = Vec::new();
    let choice = choose(collective, false, rank, layout, tuning, |seen| candidates.push(seen));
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

/// Shows every candidate to `observe`, and returns the best.
fn choose(
    collective: &Collective,
    in_place: bool,
    rank: usize,
    layout: &Layout,
    tuning: &Tuning,
    mut observe: impl FnMut(Candidate),
) -> Candidate {
    let Tuning { link, reproducible, .. } = *tuning;
    let shape = Shape { reproducible, ..Shape::new(collective, rank, layout, link) };
    let mut best = None;
    candidate::for_each(algorithms::of(collective, in_place, layout), &shape, |candidate| {
        observe(candidate);
        let Ok(seconds) = candidate.prediction() else { return };
        let unasked = !is_forced(&candidate, collective, tuning);
        if best.as_ref().is_none_or(|(best, _)| (unasked, seconds) < *best) {
            best = Some(((unasked, seconds * MARGIN), candidate));
        }
    });
    best.expect("a collective's first algorithm has no preconditions").1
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
