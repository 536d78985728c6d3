//! Predicts a collective's time by running every rank's plan on a model of a cluster.
//!
//! Cores and NICs are queues, and time comes from the order of events in them. The simulator takes
//! the same figures as the cost model, but none of its formulas, and so can check its choices.
//!
//! ```
//! use ripstop_coll::simulator::Simulator;
//! use ripstop_coll::{Collective, Layout, Link, Tuning, explain};
//!
//! let (layout, link) = (Layout::regular(2, 1), Link::EFA);
//! let choice = explain(&Collective::Barrier, &layout, &Tuning { link, ..Tuning::default() }).choice;
//! let prediction = Simulator::new(&layout, link).run(&choice, &Collective::Barrier);
//! assert_eq!(prediction.time, link.latency);
//! ```

mod cluster;
mod run;

use std::time::Duration;

use crate::{Candidate, Collective, Layout, Link, Plan, Step};
use cluster::Cluster;
use run::Extent;

/// A cluster to run plans on.
pub struct Simulator<'a> {
    layout: &'a Layout,
    cluster: Cluster,
    message_budget: usize,
}

/// How long a collective takes, from all ranks entering it together to the last one leaving.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prediction {
    /// The time.
    pub time: Duration,
    /// Whether only the first segments or rounds were run, and the rest taken to be like them.
    pub extrapolated: bool,
}

/// One segment is run whole up to this many messages: a ring allreduce on 4,096 ranks.
const WHOLE_SEGMENT_MESSAGES: usize = 2 * 4096 * 4096;

impl<'a> Simulator<'a> {
    /// A cluster with ranks placed as in `layout`, and one NIC on each host.
    pub fn new(layout: &'a Layout, link: Link) -> Self {
        Simulator { layout, cluster: Cluster::new(layout, link), message_budget: 2_000_000 }
    }

    /// Sets about how many messages are run before further segments are extrapolated.
    pub fn message_budget(self, messages: usize) -> Self {
        Simulator { message_budget: messages, ..self }
    }

    /// Runs a candidate from [`crate::explain`], with every rank making the same call.
    ///
    /// # Panics
    /// If one of the candidate's preconditions fails, or the layout is an intercommunicator's.
    pub fn run(&self, candidate: &Candidate, collective: &Collective) -> Prediction {
        assert!(self.layout.remote_ranks().is_none(), "the simulator runs one group");
        let plan = |rank| candidate.plan(collective, false, rank, self.layout);
        let plans: Vec<Plan> = (0..self.layout.ranks()).map(plan).collect();
        let (rounds, messages) = estimate_segment(&plans);
        let cut = plans[0].segmenting();
        let seconds =
            |segments, rounds| run::seconds(&self.cluster, &plans, Extent { segments, rounds });

        // All lanes take one segment in a wave.
        let wave_messages = (messages * cut.lanes).max(1);
        let waves = (self.message_budget / wave_messages).max(1);
        let segments = (waves * cut.lanes).min(cut.segments);
        let beyond = (cut.bytes as f64 / cut.segment_bytes as f64 - segments as f64).max(0.0);
        let in_proportion = 1.0 + beyond / segments as f64;

        let (seconds, extrapolated) = if wave_messages > WHOLE_SEGMENT_MESSAGES {
            let first_rounds = (rounds * self.message_budget / wave_messages).max(1);
            let part = first_rounds as f64 / rounds as f64;
            (seconds(segments, first_rounds) / part * in_proportion, true)
        } else if segments == cut.segments {
            (seconds(segments, usize::MAX), false)
        } else if waves == 1 {
            (seconds(segments, usize::MAX) * in_proportion, true)
        } else {
            // The slope between two runs leaves out the time that fills the pipeline.
            let fewer = waves / 2 * cut.lanes;
            let (short, long) = (seconds(fewer, usize::MAX), seconds(segments, usize::MAX));
            (long + (long - short).max(0.0) / (segments - fewer) as f64 * beyond, true)
        };
        Prediction { time: Duration::from_nanos((seconds * 1e9).round() as u64), extrapolated }
    }
}

/// The most rounds of a rank, and the messages of all ranks, in one segment, from a sample.
fn estimate_segment(plans: &[Plan]) -> (usize, usize) {
    // An odd stride meets leaders no more often than their share.
    let sample = plans.iter().step_by((plans.len() / 16) | 1);
    let (mut steps, mut most_rounds, mut sends) = (Vec::new(), 0, 0);
    for plan in sample.clone() {
        let mut rounds = 0;
        while plan.round(0, rounds, &mut steps) {
            sends += steps
                .iter()
                .filter(|step| matches!(step, Step::Send { .. } | Step::Post { .. }))
                .count();
            rounds += 1;
        }
        most_rounds = most_rounds.max(rounds);
    }
    (most_rounds, sends * plans.len() / sample.len())
}
