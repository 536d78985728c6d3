//! Prices a round from the link's and the hardware's figures.

use super::load::Load;
use super::rounds::Cost;
use super::spread::{Route, Spread};
use crate::hardware::{
    CACHED_BYTES, CONTEXT_SWITCH, COPY_RATE, FLAG_GAP, Level, NIC_QUEUES, REDUCE_RATE,
    SHARED_MEMORY_GAP, SHARED_MEMORY_PACKET, USER_RATE, shared_memory,
};
use crate::host_tree::{Grouping, Rule};
use crate::segment::Segmenting;
use crate::shape::Shape;

/// Prices the rounds of one candidate.
///
/// Where ranks outnumber CPUs nothing runs side by side, so a round costs the work of all a host's
/// ranks, and a switch of context for each.
pub(crate) struct Model<'a> {
    pub(crate) shape: &'a Shape<'a>,
    /// The candidate's width.
    pub(crate) width: usize,
    /// The length of the segment.
    pub(crate) bytes: f64,
    rule: Rule,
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
        let rule = Rule::Places;
        Model { shape, width: 0, bytes: 0.0, rule, lanes: 1, latency, gap, byte_time, copy_time }
    }

    /// The time of a whole call.
    pub(crate) fn predict(
        &mut self,
        cost: fn(&Model) -> Cost,
        (width, rule): (usize, Rule),
        cut: Segmenting,
    ) -> f64 {
        self.rule = rule;
        (self.width, self.bytes, self.lanes) = (width, cut.segment_bytes as f64, cut.lanes);
        let full = cost(self);
        self.bytes = cut.segment(cut.segments - 1).len as f64;
        let last = if cut.segments > 1 { cost(self) } else { full };
        full.whole_call(last, cut)
    }

    /// A stage in groups whose members have `level` in common.
    pub(crate) fn stage(&self, level: Level, load: Load) -> Cost {
        let Some(memory) = shared_memory(level).filter(|_| load.members > 1) else {
            return Cost::default();
        };
        let posted = load.posts as f64 * load.block;
        let turns = (posted as usize).div_ceil(self.shape.post_bytes).max(1) as f64;
        let post = |blocks: usize| blocks as f64 * load.block / COPY_RATE;
        // A kernel keeps up with the reading, and a user's function does not.
        let calls_user = load.folds && self.shape.user_operation;
        let byte_time = 1.0 / memory.rate + if calls_user { 1.0 / USER_RATE } else { 0.0 };
        let read = |blocks: usize| blocks as f64 * (turns * FLAG_GAP + load.block * byte_time);
        if self.shape.crowded {
            let mean = (post(load.all_posts) + read(load.all_reads)) / load.members as f64;
            // Even a crowded host has a second CPU, which is idle while one rank does most of the work.
            let one_sided = 2.0 * read(load.reads) / self.host().len as f64;
            // Each time that it has a CPU, a rank gets through two turns if there are two to take.
            let laps = turns / (turns * self.lanes as f64).min(2.0);
            return self.in_turn(laps, mean.max(one_sided));
        }
        let (post, read) = (turns * FLAG_GAP + post(load.posts), read(load.reads));
        let (core, first_piece) = match load.mutual {
            true => (post + read, 0.0),
            false => (post.max(read), post.min(read) / turns),
        };
        Cost::round(memory.latency + first_piece + core, core, 0.0, self.lanes)
    }

    /// A stage among all the ranks of a unit.
    pub(crate) fn flat_stage(&self, load: Load) -> Cost {
        self.stage(self.shape.layout.host_level(), load)
    }

    /// A segment passes through all of a host's ranks, each of which reads it and posts it.
    pub(crate) fn relay(&self) -> Cost {
        let hops = self.host().len - 1;
        if self.shape.crowded {
            // The other ranks work while one waits, but half of them come too late for each lap.
            let laps = self.in_turn((hops / 2) as f64, 0.0);
            return self.flat_stage(Load::shared(2, self.bytes).folded()) + laps.once();
        }
        let load = if hops > 1 { Load::shared } else { Load::fan_in };
        self.flat_stage(load(2, self.bytes).folded()).after(hops.saturating_sub(1))
    }

    /// A round in which each of a crowded host's ranks gets a CPU so many times, and works this long
    /// on average.
    fn in_turn(&self, laps: f64, work: f64) -> Cost {
        let seconds = self.host().len as f64 * (laps * CONTEXT_SWITCH + work);
        Cost::round(seconds, seconds, 0.0, 1)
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
            let gaps = (bytes as usize).div_ceil(SHARED_MEMORY_PACKET).max(1) as f64;
            let gaps = gaps * SHARED_MEMORY_GAP;
            let (post, read) = (gaps + bytes / COPY_RATE, gaps + bytes / memory.rate);
            let core = match flow {
                Flow::In => post + count * read,
                Flow::Out => count * post + read,
                Flow::BothWays => count * (post + read),
            };
            return match self.shape.crowded {
                true => self.in_turn(1.0, core),
                false => Cost::round(memory.latency + core, core, 0.0, self.lanes),
            };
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
        let core = count * (gap + copying);
        let others = if self.shape.crowded { (route.sharers - 1) as f64 * core } else { 0.0 };
        let round = Cost::round(path + others, core + others, nic, self.lanes).lagging(lag);
        round.with(self.pass(count * bytes) * usize::from(self.spills(bytes)))
    }

    /// What it adds to receive `bytes` into the result instead of scratch. A core that writes the
    /// result has to bring it through the cache, as it does when it reduces.
    pub(crate) fn landing(&self, route: Route, bytes: f64) -> Cost {
        let by_core = route.level == Level::Network && self.copy_time > 0.0;
        self.pass(bytes) * usize::from(by_core && !self.spills(bytes))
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
        Cost::work(bytes / if self.shape.user_operation { USER_RATE } else { REDUCE_RATE })
    }

    /// A pass over so many bytes that brings them through the cache.
    fn pass(&self, bytes: f64) -> Cost {
        Cost::work(bytes / REDUCE_RATE)
    }

    pub(crate) fn copy(&self, bytes: f64) -> Cost {
        Cost::work(bytes / COPY_RATE)
    }

    /// All ranks, in rank order.
    pub(crate) fn everyone(&self) -> Spread {
        let summary = self.shape.layout.summary();
        Spread {
            len: self.shape.ranks(),
            period: summary.host_period,
            local: self.shape.layout.host_level(),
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

    /// One rank of each host, in `teams` such teams at once.
    pub(crate) fn hosts(&self, teams: usize) -> Spread {
        let len = self.shape.layout.hosts();
        Spread { len, period: 1, local: Level::Network, sharers: teams }
    }

    /// One rank of each unit, in `teams` such teams at once.
    pub(crate) fn units(&self, teams: usize) -> Spread {
        if self.rule == Rule::Places {
            return self.hosts(teams);
        }
        let heads = self.everyone().thinned(self.grouping().unit_ranks());
        Spread { sharers: heads.sharers * teams, ..heads }
    }

    pub(crate) fn grouping(&self) -> Grouping<'a> {
        Grouping::new(self.shape.layout, self.rule)
    }
}
