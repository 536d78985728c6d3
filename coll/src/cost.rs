//! The cost model: closed formulas for a round's time, cheap enough to evaluate on every call.

use std::iter::Sum;
use std::ops::{Add, Mul};

use crate::hardware::{COPY_RATE, NIC_QUEUES, REDUCE_RATE, SHARED_MEMORY_GAP, shared_memory};
use crate::layout::Level;
use crate::plan::Segmenting;
use crate::shape::Shape;

/// What some rounds of one segment take, in seconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// From their start to their end, if nothing else runs.
    path: f64,
    /// The work of the busiest core.
    core: f64,
    /// The work of the busiest NIC.
    nic: f64,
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

    /// The time of a whole call: its lanes' paths, or its busiest resource's work.
    pub(crate) fn predict(
        &mut self,
        cost: fn(&Model) -> Cost,
        width: usize,
        cut: Segmenting,
    ) -> f64 {
        (self.width, self.bytes) = (width, cut.segment_bytes as f64);
        let Cost { path, core, nic, lag } = cost(self);
        if cut.segments <= 1 {
            return lag + path;
        }
        let others = cut.bytes as f64 / self.bytes - 1.0;
        lag + path + others * (path / cut.lanes as f64).max(core).max(nic)
    }

    /// A round in which a rank sends and receives `count` messages of `bytes` each.
    pub(crate) fn exchange(&self, route: Route, count: usize, bytes: f64) -> Cost {
        if count == 0 {
            return Cost::default();
        }
        let count = count as f64;
        if let Some(memory) = shared_memory(route.level) {
            let core = count * (2.0 * SHARED_MEMORY_GAP + bytes / memory.rate);
            return Cost { path: memory.latency + core, core, ..Cost::default() };
        }
        let trips = if bytes > self.shape.tuning.link.eager_bytes as f64 { 3.0 } else { 1.0 };
        let transfer = bytes * self.byte_time;
        let slot = self.gap / NIC_QUEUES + transfer;
        let alone = trips * self.latency + transfer + (count - 1.0) * slot.max(self.gap);
        let nic = route.sharers as f64 * count * slot;
        // Ranks that queue at a NIC fall out of step, and then wait while others send.
        let lag = (nic - count * slot).min(alone - count * slot).max(0.0);
        Cost { path: alone.max(nic), core: count * self.gap, nic, lag }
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
    fn work(seconds: f64) -> Cost {
        Cost { path: seconds, core: seconds, ..Cost::default() }
    }

    /// The cost of rounds that different ranks run at the same time.
    pub(crate) fn beside(self, other: Cost) -> Cost {
        Cost {
            path: self.path.max(other.path),
            core: self.core.max(other.core),
            nic: self.nic.max(other.nic),
            lag: self.lag.max(other.lag),
        }
    }

    /// The cost of this stage in a pipeline, after `stages` like it on other ranks.
    pub(crate) fn after(self, stages: usize) -> Cost {
        Cost { lag: self.lag + stages as f64 * self.path, ..self }
    }
}

impl Add for Cost {
    type Output = Cost;

    fn add(self, next: Cost) -> Cost {
        Cost {
            path: self.path + next.path,
            core: self.core + next.core,
            nic: self.nic + next.nic,
            lag: self.lag.max(next.lag),
        }
    }
}

impl Mul<usize> for Cost {
    type Output = Cost;

    fn mul(self, times: usize) -> Cost {
        if times == 0 {
            return Cost::default();
        }
        let times = times as f64;
        Cost { path: self.path * times, core: self.core * times, nic: self.nic * times, ..self }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Cost>>(costs: I) -> Cost {
        costs.fold(Cost::default(), Add::add)
    }
}
