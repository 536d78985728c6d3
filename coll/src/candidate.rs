//! The ways to run one call, each with its predicted time.

use std::fmt;

use crate::algorithm::Algorithm;
use crate::algorithms::Algorithms;
use crate::call::Call;
use crate::cost::Model;
use crate::segment::Segmenting;
use crate::shape::Shape;
use crate::{Collective, Layout, Plan};

/// One form of an algorithm at one width, weighed for one call.
#[derive(Clone, Copy)]
pub struct Candidate {
    algorithm: &'static Algorithm,
    width: usize,
    element_bytes: usize,
    segmenting: Segmenting,
    prediction: Result<f64, &'static str>,
}

/// Weighs each form of each algorithm, at each width worth trying.
pub(crate) fn for_each(algorithms: Algorithms, shape: &Shape, mut visit: impl FnMut(Candidate)) {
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
