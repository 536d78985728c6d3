//! The cost model: closed formulas for a round's time, cheap enough to evaluate on every call.

use std::iter::Sum;
use std::ops::{Add, Mul};

use crate::hardware::{COPY_RATE, NIC_QUEUES, REDUCE_RATE, SHARED_MEMORY_GAP, shared_memory};
use crate::layout::Level;
use crate::plan::{LANES, Segmenting};
use crate::shape::Shape;

/// The part of a long run in which lanes still get in each other's way, as simulated runs show.
const STILL_IN_STEP: f64 = 0.125;

/// What some rounds of one segment take, in seconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// From their start to their end, if nothing else runs.
    path: f64,
    /// The work of the busiest core.
    core: f64,
    /// The work of the busiest NIC.
    nic: f64,
    /// What they add for each segment while lanes run in step, so that
    /// one's waiting hides behind the other's work only in the same round.
    pace: f64,
    /// What `pace` hides of the last round. The last segment has nothing to hide it behind.
    hidden: f64,
    /// Paid once for all segments: filling a pipeline, or a queue at a NIC.
    lag: f64,
}

/// The way that a round's messages take.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    level: Level,
    /// How many ranks of a host send to other hosts at once.
    sharers: usize,
}

/// How a team's members are spread over the machine.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    pub(crate) len: usize,
    /// The host changes only at multiples of this member; 0 if it never does.
    period: usize,
    /// What members on one host have in common.
    local: Level,
    /// How many ranks of a host run the pattern at once, in this team or others.
    sharers: usize,
}

/// Prices the rounds of one candidate.
pub(crate) struct Model<'a> {
    pub(crate) shape: &'a Shape<'a>,
    /// The candidate's width.
    pub(crate) width: usize,
    /// The length of the segment.
    pub(crate) bytes: f64,
    latency: f64,
    gap: f64,
    byte_time: f64,
}

impl<'a> Model<'a> {
    pub(crate) fn new(shape: &'a Shape) -> Self {
        let link = &shape.tuning.link;
        let (latency, gap) = (link.latency.as_secs_f64(), link.gap.as_secs_f64());
        Model { shape, width: 0, bytes: 0.0, latency, gap, byte_time: 1.0 / link.bandwidth as f64 }
    }

    /// The time of a whole call.
    pub(crate) fn predict(
        &mut self,
        cost: fn(&Model) -> Cost,
        width: usize,
        cut: Segmenting,
    ) -> f64 {
        (self.width, self.bytes) = (width, cut.segment_bytes as f64);
        let full = cost(self);
        if cut.segments <= 1 {
            return full.lag + full.path;
        }
        self.bytes = (cut.bytes - (cut.segments - 1) * cut.segment_bytes) as f64;
        let (last, before_last) = (cost(self), (cut.segments - 1) as f64);
        if cut.lanes == 1 {
            return full.lag + before_last * full.path + last.path;
        }
        // Lanes start in step. With phases in shared memory and on the network, they drift until one
        // lane's local phase lies beside the other's network phase.
        let overlapped = (full.path / LANES as f64).max(full.core).max(full.nic);
        let drifts = self.shape.layout.hosts() < self.shape.ranks();
        let drifted =
            overlapped + (full.pace - overlapped) * if drifts { STILL_IN_STEP } else { 1.0 };
        let in_step = before_last.min(LANES as f64);
        let ending = if cut.segments % LANES == 1 { last.path } else { last.pace + last.hidden };
        full.lag + full.path.max(in_step * full.pace + (before_last - in_step) * drifted + ending)
    }

    /// A round in which a rank sends and receives `count` messages of `bytes` each.
    pub(crate) fn exchange(&self, route: Route, count: usize, bytes: f64) -> Cost {
        self.messages(route, count, bytes, self.gap)
    }

    /// A round in which a rank receives `bytes` from each of `count` others.
    pub(crate) fn fan_in(&self, route: Route, count: usize, bytes: f64) -> Cost {
        self.messages(route, count, bytes, 0.0)
    }

    fn messages(&self, route: Route, count: usize, bytes: f64, gap: f64) -> Cost {
        if count == 0 {
            return Cost::default();
        }
        let count = count as f64;
        if let Some(memory) = shared_memory(route.level) {
            let core = count * (2.0 * SHARED_MEMORY_GAP + bytes / memory.rate);
            return Cost::round(memory.latency + core, core, 0.0);
        }
        let trips = if self.is_eager(bytes) { 1.0 } else { 3.0 };
        let transfer = bytes * self.byte_time;
        let slot = self.gap / NIC_QUEUES + transfer;
        let alone = trips * self.latency + transfer + (count - 1.0) * slot.max(gap);
        let nic = route.sharers as f64 * count * slot;
        // Ranks that queue at a NIC fall out of step, and then wait while others send.
        let lag = (nic.min(alone) - count * slot).max(0.0).min(nic - count * slot);
        Cost { lag, ..Cost::round(alone.max(nic), count * gap, nic) }
    }

    /// What it adds to send a round's bytes as two messages.
    pub(crate) fn second_message(&self, route: Route, bytes: f64) -> Cost {
        match route.level {
            Level::Network if bytes * self.byte_time < 2.0 * self.gap => Cost::work(self.gap),
            Level::Network => Cost::work(self.gap / NIC_QUEUES),
            _ => Cost::work(SHARED_MEMORY_GAP),
        }
    }

    /// Whether a message leaves without waiting for its receiver.
    pub(crate) fn is_eager(&self, bytes: f64) -> bool {
        bytes <= self.shape.tuning.link.eager_bytes as f64
    }

    pub(crate) fn reduce(&self, bytes: f64) -> Cost {
        Cost::work(bytes / REDUCE_RATE)
    }

    pub(crate) fn copy(&self, bytes: f64) -> Cost {
        Cost::work(bytes / COPY_RATE)
    }

    /// All ranks, in rank order.
    pub(crate) fn everyone(&self) -> Spread {
        let summary = self.shape.layout.summary();
        let local = Level::IN_HOST.into_iter().rfind(|&level| summary.fans[level as usize] > 1);
        Spread {
            len: self.shape.ranks(),
            period: summary.host_period,
            local: local.unwrap_or(Level::Cache),
            sharers: summary.most_on_a_host,
        }
    }

    /// All ranks, in the order of their places.
    pub(crate) fn by_place(&self) -> Spread {
        let everyone = self.everyone();
        let period = if everyone.period == 0 { 0 } else { everyone.sharers };
        Spread { period, ..everyone }
    }

    /// The ranks of the fullest host.
    pub(crate) fn host(&self) -> Spread {
        let everyone = self.everyone();
        Spread { len: everyone.sharers, period: 0, ..everyone }
    }

    /// The largest team at a level, `teams` of which run at once on a host.
    pub(crate) fn level(&self, level: Level, teams: usize) -> Spread {
        let len = self.shape.layout.summary().fans[level as usize];
        Spread { len, period: usize::from(level == Level::Network), local: level, sharers: teams }
    }
}

impl Spread {
    /// Between members of aligned groups of `span` consecutive ones.
    pub(crate) fn within(&self, span: usize) -> Route {
        if self.period.is_multiple_of(span) {
            return Route { level: self.local, sharers: 0 };
        }
        // Only the groups at a host's two ends straddle it.
        self.crossing(span)
    }

    /// From every member to the one `distance` further on.
    pub(crate) fn shifted(&self, distance: usize) -> Route {
        if self.period == 0 { self.within(1) } else { self.crossing(distance) }
    }

    fn crossing(&self, from_each_run: usize) -> Route {
        let sharers = (from_each_run * self.sharers).div_ceil(self.period).min(self.sharers);
        Route { level: Level::Network, sharers }
    }

    /// How many members follow each other on a host.
    pub(crate) fn run(&self) -> usize {
        if self.period == 0 { self.len } else { self.period }
    }

    /// How many other members are on a member's host, and how many are not.
    pub(crate) fn peers(&self) -> (usize, usize) {
        let together = if self.period == 0 { self.len } else { self.sharers };
        (together - 1, self.len - together)
    }

    /// Only the first `len` members.
    pub(crate) fn first(&self, len: usize) -> Spread {
        Spread { len, ..*self }
    }

    /// Only every `stride`th member. `stride` divides the period.
    pub(crate) fn thinned(&self, stride: usize) -> Spread {
        Spread {
            len: self.len.div_ceil(stride),
            period: self.period / stride,
            local: self.local,
            sharers: self.sharers.div_ceil(stride),
        }
    }
}

impl Route {
    /// The same way, with the NIC to itself.
    pub(crate) fn alone(self) -> Route {
        Route { sharers: 1, ..self }
    }
}

impl Cost {
    fn round(path: f64, core: f64, nic: f64) -> Cost {
        let pace = (path / LANES as f64).max(core).max(nic);
        Cost { path, core, nic, pace, hidden: path - pace, lag: 0.0 }
    }

    fn work(seconds: f64) -> Cost {
        Cost::round(seconds, seconds, 0.0)
    }

    /// The cost of this round with some work at its end.
    pub(crate) fn with(self, work: Cost) -> Cost {
        let round = Cost::round(self.path + work.path, self.core + work.core, self.nic + work.nic);
        Cost { lag: self.lag, ..round }
    }

    /// The cost of this round if the next can start early, so that only one in `every` is waited for
    /// and the others take as long as `otherwise`.
    pub(crate) fn once_in(self, every: usize, otherwise: Cost) -> Cost {
        let mean = (self.path + (every - 1) as f64 * otherwise.path) / every as f64;
        let core = self.core.max(otherwise.core);
        Cost::round(mean.max(core).max(self.nic), core, self.nic)
    }

    /// The cost of rounds that different ranks run at the same time.
    pub(crate) fn beside(self, other: Cost) -> Cost {
        self.merge(other, f64::max)
    }

    /// The cost of this stage in a pipeline, after `stages` like it on other ranks.
    pub(crate) fn after(self, stages: usize) -> Cost {
        Cost { lag: self.lag + stages as f64 * self.path, ..self }
    }

    fn merge(self, other: Cost, merge: impl Fn(f64, f64) -> f64) -> Cost {
        Cost {
            path: merge(self.path, other.path),
            core: merge(self.core, other.core),
            nic: merge(self.nic, other.nic),
            pace: merge(self.pace, other.pace),
            hidden: self.hidden.max(other.hidden),
            lag: self.lag.max(other.lag),
        }
    }
}

impl Add for Cost {
    type Output = Cost;

    fn add(self, next: Cost) -> Cost {
        let hidden = if next.hidden > 0.0 { next.hidden } else { self.hidden };
        Cost { hidden, ..self.merge(next, f64::add) }
    }
}

impl Mul<usize> for Cost {
    type Output = Cost;

    fn mul(self, times: usize) -> Cost {
        if times == 0 { Cost::default() } else { self.merge(self, |once, _| once * times as f64) }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Cost>>(costs: I) -> Cost {
        costs.fold(Cost::default(), Add::add)
    }
}
