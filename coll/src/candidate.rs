//! The ways to run one call, each with its predicted time.

use std::fmt;

use crate::algorithm::Algorithm;
use crate::algorithms::Algorithms;
use crate::call::{Call, Form};
use crate::cost::Model;
use crate::segment::Segmenting;
use crate::shape::Shape;
use crate::{Collective, Layout, Plan};

/// One form of an algorithm at one width, weighed for one call.
#[derive(Clone, Copy)]
pub struct Candidate {
    algorithm: &'static Algorithm,
    form: Form,
    segmenting: Segmenting,
    prediction: Result<f64, &'static str>,
}

/// Weighs each form of each algorithm that is `wanted`, at each width worth trying.
pub(crate) fn for_each(
    algorithms: Algorithms,
    shape: &Shape,
    wanted: impl Fn(&Algorithm) -> bool,
    mut visit: impl FnMut(Candidate),
) {
    let mut model = Model::new(shape);
    let all = algorithms.iter().copied().flatten().enumerate();
    for (index, algorithm) in all.filter(|(_, algorithm)| wanted(algorithm)) {
        let mut candidate = Candidate {
            algorithm,
            form: Form {
                width: 0,
                element_bytes: shape.element_bytes,
                slots: algorithm.uses_slots(shape),
                post_bytes: shape.post_bytes,
                rule: algorithm.rule(shape),
            },
            segmenting: one_element_at_a_time(shape),
            prediction: Err("its scratch would not hold elements this large"),
        };
        if let Err(reason) = algorithm.admits(shape) {
            visit(Candidate { prediction: Err(reason), ..candidate });
            continue;
        }
        // The very first candidate takes elements of any size, so that there is always a choice.
        let mut last_resort = (index == 0).then_some(candidate.segmenting);
        for width in algorithm.widths.worth_trying(shape) {
            candidate.form.width = width;
            visit(match algorithm.segmenting(shape, width).or(last_resort.take()) {
                Some(segmenting) => {
                    let form = (width, candidate.form.rule);
                    let seconds = model.predict(algorithm.cost, form, segmenting);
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
    /// The algorithm's name. `Display` adds form and width.
    pub fn algorithm(&self) -> &'static str {
        self.algorithm.name
    }

    /// The name with `slots-` before it, if some host runs stages on shared slots.
    pub fn description(&self) -> &'static str {
        self.algorithm.on_slots.filter(|_| self.form.slots).unwrap_or(self.algorithm.name)
    }

    /// The cost model's time in seconds, or the precondition that fails.
    pub fn prediction(&self) -> Result<f64, &'static str> {
        self.prediction
    }

    /// The same algorithm for a host that has no shared slots: its stages are rounds of messages.
    /// Other hosts need not know, and the result has the same bits.
    pub fn without_slots(self) -> Candidate {
        Candidate { form: Form { slots: false, ..self.form }, ..self }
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
        let call = Call::new(collective, in_place, rank, layout, self.form);
        Plan::new(self.algorithm, call, self.segmenting)
    }

    fn identity(&self) -> (&str, Option<&str>, usize) {
        (self.algorithm.name, self.algorithm.form, self.form.width)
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
        let width = widths.label.filter(|_| self.form.width > 0);
        f.pad(&match (form, width) {
            (None, None) => name.to_string(),
            (Some(form), None) => format!("{name} ({form})"),
            (None, Some(label)) => format!("{name} ({label} {})", self.form.width),
            (Some(form), Some(label)) => format!("{name} ({form}, {label} {})", self.form.width),
        })
    }
}

impl fmt::Debug for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}: {:?}", self.prediction)
    }
}
