//! Prices a round from the link's and the hardware's figures.

use super::rounds::Cost;
use super::spread::{Route, Spread};
use crate::hardware::{
    CACHED_BYTES, COPY_RATE, NIC_QUEUES, REDUCE_RATE, SHARED_MEMORY_GAP, shared_memory,
};
use crate::layout::Level;
use crate::segment::Segmenting;
use crate::shape::Shape;

/// Prices the rounds of one candidate.
pub(crate) struct Model<'a> {
    pub(crate) shape: &'a Shape<'a>,
    /// The candidate's width.
    pub(crate) width: usize,
    /// The length of the segment.
    pub(crate) bytes: f64,
    lanes: usize,
    latency: f64,
    gap: f64,
    byte_time: f64,
    /// A core's work on a byte at either end of a network message.
    copy_time: f64,
}

/// Which way a rank's messages go in a round.
enum Flow {
    In,
    Out,
    BothWays,
}

impl<'a> Model<'a> {
    pub(crate) fn new(shape: &'a Shape) -> Self {
        let link = &shape.link;
        let (latency, gap) = (link.latency.as_secs_f64(), link.gap.as_secs_f64());
        let byte_time = 1.0 / link.bandwidth as f64;
        let copy_time = link.copy_rate.map_or(0.0, |rate| 1.0 / rate as f64);
        Model { shape, width: 0, bytes: 0.0, lanes: 1, latency, gap, byte_time, copy_time }
    }

    /// The time of a whole call.
    pub(crate) fn predict(
        &mut self,
        cost: fn(&Model) -> Cost,
        width: usize,
        cut: Segmenting,
    ) -> f64 {
        (self.width, self.bytes, self.lanes) = (width, cut.segment_bytes as f64, cut.lanes);
        let full = cost(self);
        self.bytes = cut.segment(cut.segments - 1).len as f64;
        let last = if cut.segments > 1 { cost(self) } else { full };
        full.whole_call(last, cut)
    }

    /// A round in which a rank sends and receives `count` messages of `bytes` each.
    pub(crate) fn exchange(&self, route: Route, count: usize, bytes: f64) -> Cost {
        self.messages(route, count, bytes, Flow::BothWays)
    }

    /// A round in which a rank receives `bytes` from each of `count` others.
    pub(crate) fn fan_in(&self, route: Route, count: usize, bytes: f64) -> Cost {
        self.messages(route, count, bytes, Flow::In)
    }

    /// A round in which a rank sends `bytes` to each of `count` others.
    pub(crate) fn fan_out(&self, route: Route, count: usize, bytes: f64) -> Cost {
        self.messages(route, count, bytes, Flow::Out)
    }

    fn messages(&self, route: Route, count: usize, bytes: f64, flow: Flow) -> Cost {
        if count == 0 {
            return Cost::default();
        }
        let count = count as f64;
        if let Some(memory) = shared_memory(route.level) {
            // A sender only posts its message, and each receiver copies its own.
            let (post, read) = (SHARED_MEMORY_GAP, SHARED_MEMORY_GAP + bytes / memory.rate);
            let core = match flow {
                Flow::In => post + count * read,
                Flow::Out => count * post + read,
                Flow::BothWays => count * (post + read),
            };
            return Cost::round(memory.latency + core, core, 0.0, self.lanes);
        }
        let (gap, copies) = match flow {
            Flow::In => (0.0, 1.0),
            Flow::Out => (self.gap, 1.0),
            Flow::BothWays => (self.gap, 2.0),
        };
        let trips = if self.is_eager(bytes) { 1.0 } else { 3.0 };
        let (transfer, copying) = (bytes * self.byte_time, copies * bytes * self.copy_time);
        let slot = self.gap / NIC_QUEUES + transfer;
        let further = (count - 1.0) * slot.max(gap + copying);
        let before_last = trips * self.latency + further;
        let nic = route.sharers as f64 * count * slot;
        // A core copies its own bytes out while the other's first ones are in flight.
        let flight = (self.latency - gap).clamp(0.0, bytes * self.copy_time * (copies - 1.0));
        let path = (before_last + transfer.max(copying - flight)).max(nic);
        // The last rank in a NIC's queue starts late. From then on the ranks are out of step, and
        // each waits while the others send.
        let behind_all = trips * self.latency + transfer + nic - slot;
        let behind_one_each = before_last + transfer + (route.sharers - 1) as f64 * slot;
        let lag = (behind_all.max(behind_one_each) - path).max(0.0);
        let round = Cost::round(path, count * (gap + copying), nic, self.lanes).lagging(lag);
        round.with(self.reduce(count * bytes) * usize::from(self.spills(bytes)))
    }

    /// What it adds to receive `bytes` into the result instead of scratch. A core that writes the
    /// result has to bring it through the cache, as it does when it reduces.
    pub(crate) fn landing(&self, route: Route, bytes: f64) -> Cost {
        let by_core = route.level == Level::Network && self.copy_time > 0.0;
        self.reduce(bytes) * usize::from(by_core && !self.spills(bytes))
    }

    /// Whether a core copies messages too long for its cache, and so pays that pass for any of them.
    fn spills(&self, bytes: f64) -> bool {
        self.copy_time > 0.0 && self.lanes as f64 * bytes > CACHED_BYTES as f64
    }

    /// What it adds to send a round's bytes as two messages.
    pub(crate) fn second_message(&self, route: Route, bytes: f64) -> Cost {
        // The second gap hides behind the first message's bytes, if the NIC moves enough of them.
        let exposed = self.copy_time > 0.0 || bytes * self.byte_time < 2.0 * self.gap;
        match route.level {
            Level::Network if exposed => Cost::work(self.gap),
            Level::Network => Cost::work(self.gap / NIC_QUEUES),
            _ => Cost::work(SHARED_MEMORY_GAP),
        }
    }

    /// Whether a message leaves without waiting for its receiver.
    pub(crate) fn is_eager(&self, bytes: f64) -> bool {
        bytes <= self.shape.link.eager_bytes as f64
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
