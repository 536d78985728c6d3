//! Picks the algorithm with the least predicted time, and says why.

use std::fmt;

use crate::algorithm::Algorithm;
use crate::call::Call;
use crate::cost::Model;
use crate::plan::Segmenting;
use crate::shape::Shape;
use crate::{
    Collective, Layout, Plan, Root, Tuning, allgather, allreduce, alltoall, barrier, bcast, gather,
    inter, neighbours, reduce, reduce_scatter, scan,
};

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
    let shape = Shape::new(collective, rank, layout, tuning);
    let algorithms = algorithms(collective, in_place, layout);
    choose(algorithms, &shape).plan(collective, in_place, rank, layout)
}

/// Every way to run a collective out of place, and the one that [`plan`] takes.
///
/// A gather or scatter is read as its root's call.
pub fn explain(collective: &Collective, layout: &Layout, tuning: &Tuning) -> Explanation {
    let rank = if let Some(Root::Rank(root)) = collective.root() { root } else { 0 };
    let shape = Shape::new(collective, rank, layout, tuning);
    let algorithms = algorithms(collective, false, layout);
    let mut candidates = Vec::new();
    for_each_candidate(algorithms, &shape, |candidate| candidates.push(candidate));
    let choice = choose(algorithms, &shape);
    Explanation { candidates, choice, forced: choice.is_forced(&shape) }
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

/// One form of an algorithm at one width, weighed for one call.
#[derive(Clone, Copy)]
pub struct Candidate {
    algorithm: &'static Algorithm,
    width: usize,
    element_bytes: usize,
    segmenting: Segmenting,
    prediction: Result<f64, &'static str>,
}

/// A collective's algorithms, each with its forms. The first has no preconditions.
type Algorithms = &'static [&'static [Algorithm]];

fn algorithms(collective: &Collective, in_place: bool, layout: &Layout) -> Algorithms {
    if layout.remote_ranks().is_some() {
        return inter::algorithms(collective);
    }
    match collective {
        Collective::Barrier => &[barrier::FORMS],
        Collective::Bcast { .. } => &[bcast::FORMS],
        Collective::Reduce { .. } => &[reduce::FORMS],
        Collective::Allreduce { .. } => allreduce::ALGORITHMS,
        Collective::Scan { .. } | Collective::Exscan { .. } => &[scan::FORMS],
        Collective::ReduceScatter { .. } => &[reduce_scatter::FORMS],
        Collective::Gather { .. } => &[gather::GATHER],
        Collective::Scatter { .. } => &[gather::SCATTER],
        Collective::Allgather { .. } => &[allgather::FORMS],
        Collective::Alltoall { .. } if in_place => &[alltoall::IN_PLACE],
        Collective::Alltoall { .. } => &[alltoall::FORMS],
        Collective::Neighbours { .. } => &[neighbours::FORMS],
    }
}

fn for_each_candidate(algorithms: Algorithms, shape: &Shape, mut visit: impl FnMut(Candidate)) {
    let mut model = Model::new(shape);
    // The very first candidate takes elements of any size, so that there is always a choice.
    let mut last_resort = true;
    for algorithm in algorithms.iter().copied().flatten() {
        let mut candidate = Candidate {
            algorithm,
            width: 0,
            element_bytes: shape.element_bytes,
            segmenting: one_element_at_a_time(shape),
            prediction: Err("its scratch would not hold elements this large"),
        };
        if let Err(reason) = algorithm.admits(shape) {
            visit(Candidate { prediction: Err(reason), ..candidate });
            continue;
        }
        for width in algorithm.widths.worth_trying(shape) {
            candidate.width = width;
            let fallback = last_resort.then_some(candidate.segmenting);
            last_resort = false;
            visit(match algorithm.segmenting(shape, width).or(fallback) {
                Some(segmenting) => {
                    let seconds = model.predict(algorithm.cost, width, segmenting);
                    Candidate { segmenting, prediction: Ok(seconds), ..candidate }
                }
                None => candidate,
            });
        }
    }
}

fn one_element_at_a_time(shape: &Shape) -> Segmenting {
    let (bytes, segment_bytes) = (shape.bytes, shape.element_bytes);
    Segmenting { bytes, segment_bytes, segments: bytes / segment_bytes, lanes: 1 }
}

/// A candidate displaces an earlier, simpler one only if its time is below this part of that one's.
fn margin(shape: &Shape) -> f64 {
    // Two ranks save no bytes by cutting a vector, and pay for it with a second pass through the
    // cache, which the model does not count.
    if shape.ranks() == 2 { 0.92 } else { 0.99 }
}

fn choose(algorithms: Algorithms, shape: &Shape) -> Candidate {
    let mut best = None;
    for_each_candidate(algorithms, shape, |candidate| {
        let Ok(seconds) = candidate.prediction else { return };
        let unasked = !candidate.is_forced(shape);
        if best.as_ref().is_none_or(|(best, _)| (unasked, seconds) < *best) {
            best = Some(((unasked, seconds * margin(shape)), candidate));
        }
    });
    best.expect("a collective's first algorithm has no preconditions").1
}

impl Candidate {
    /// The algorithm's name, as [`Plan::algorithm`] gives it. `Display` adds form and width.
    pub fn algorithm(&self) -> &'static str {
        self.algorithm.name
    }

    /// The cost model's time in seconds, or the precondition that fails.
    pub fn prediction(&self) -> Result<f64, &'static str> {
        self.prediction
    }

    /// Plans `rank`'s part in the call that this candidate was weighed for.
    ///
    /// # Panics
    /// If a precondition fails.
    pub fn plan(
        &self,
        collective: &Collective,
        in_place: bool,
        rank: usize,
        layout: &Layout,
    ) -> Plan {
        assert!(self.prediction.is_ok(), "{self:?} cannot run");
        let call = Call::new(collective, in_place, rank, layout, self.width, self.element_bytes);
        Plan::new(self.algorithm, call, self.segmenting)
    }

    fn is_forced(&self, shape: &Shape) -> bool {
        shape.tuning.allreduce.is_some_and(|forced| {
            let mut forms = allreduce::ALGORITHMS.iter().copied().flatten();
            forced.name() == self.algorithm.name
                && forms.any(|form| std::ptr::eq(form, self.algorithm))
        })
    }

    fn identity(&self) -> (&str, Option<&str>, usize) {
        (self.algorithm.name, self.algorithm.form, self.width)
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Candidate) -> bool {
        self.identity() == other.identity()
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Algorithm { name, form, widths, .. } = self.algorithm;
        let width = widths.label.filter(|_| self.width > 0);
        f.pad(&match (form, width) {
            (None, None) => name.to_string(),
            (Some(form), None) => format!("{name} ({form})"),
            (None, Some(label)) => format!("{name} ({label} {})", self.width),
            (Some(form), Some(label)) => format!("{name} ({form}, {label} {})", self.width),
        })
    }
}

impl fmt::Debug for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}: {:?}", self.prediction)
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for candidate in &self.candidates {
            let mark = if *candidate == self.choice { '*' } else { ' ' };
            match candidate.prediction {
                Ok(seconds) => writeln!(f, "{mark} {candidate:<32} {:>12.2} us", seconds * 1e6)?,
                Err(reason) => writeln!(f, "{mark} {candidate:<32} {reason}")?,
            }
        }
        let reason = if self.forced { "asked for by name" } else { "least predicted time" };
        write!(f, "choice: {} ({reason})", self.choice)
    }
}
