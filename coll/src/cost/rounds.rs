//! The cost of some rounds, and how costs combine.

use std::iter::Sum;
use std::ops::{Add, Mul};

use crate::segment::Segmenting;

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
    /// The part of `pace` that is spent in rounds through shared memory.
    local: f64,
    /// The NIC's work in its longest round.
    burst: f64,
    /// What `pace` hides of the last round. The last segment has nothing to hide it behind.
    hidden: f64,
    /// Paid once for all segments: filling a pipeline, or a queue at a NIC.
    lag: f64,
    /// How many lanes `pace` counts on.
    lanes: usize,
}

impl Cost {
    pub(super) fn round(path: f64, core: f64, nic: f64, lanes: usize) -> Cost {
        let pace = (path / lanes as f64).max(core).max(nic);
        let local = if nic > 0.0 { 0.0 } else { pace };
        Cost { path, core, nic, pace, local, burst: nic, hidden: path - pace, lag: 0.0, lanes }
    }

    /// Work that keeps a core busy throughout.
    pub(super) fn work(seconds: f64) -> Cost {
        Cost { local: 0.0, ..Cost::round(seconds, seconds, 0.0, 1) }
    }

    pub(super) fn lagging(self, lag: f64) -> Cost {
        Cost { lag, ..self }
    }

    /// The seconds that a call takes if each segment but the `last` has this cost.
    pub(super) fn whole_call(self, last: Cost, cut: Segmenting) -> f64 {
        let before_last = cut.segments - 1;
        if cut.lanes == 1 {
            return self.lag + before_last as f64 * self.path + last.path;
        }
        // A short last segment may end before the one ahead of it.
        let with_last = self.on_lanes(before_last, last, cut.lanes);
        self.lag + with_last.max(self.on_lanes(before_last - 1, self, cut.lanes))
    }

    /// The seconds of `count` segments with this cost, and then `last`.
    fn on_lanes(self, count: usize, last: Cost, lanes: usize) -> f64 {
        // Lanes that have drifted apart keep the busiest resource busy. But they start in step.
        let drifted = (self.path / lanes as f64).max(self.core).max(self.nic);
        let excess = (self.pace - drifted).max(0.0);
        let gain = self.drift();
        let (waves, rest) = ((count / lanes) as f64, (count % lanes) as f64);
        let drifting = if gain > 0.0 { waves.min((excess / gain).floor()) } else { waves };
        let in_whole_waves = lanes as f64 * drifting * (excess - gain * (drifting + 1.0) / 2.0);
        let in_last_wave = rest * (excess - gain * (waves + 1.0)).max(0.0);
        // A shorter last segment hides less of the one before it.
        let beside_others = last.pace + last.hidden + (gain - last.drift()).min(excess);
        let ending = if rest == 0.0 { last.path } else { beside_others };
        count as f64 * drifted + in_whole_waves + in_last_wave + ending
    }

    /// How much more of a segment is hidden with each *wave*, in which every lane runs one.
    ///
    /// Lanes leave the network one burst further apart than they came. So one is on its way back
    /// through shared memory, which is half of its time there, while the next still sends.
    fn drift(&self) -> f64 {
        self.burst.min(self.local / 2.0)
    }

    /// The cost of these rounds to a rank that never has to wait in them.
    pub(crate) fn without_waiting(self) -> Cost {
        Cost::work(self.core)
    }

    /// The cost of this round with some work at its end.
    pub(crate) fn with(self, work: Cost) -> Cost {
        let (path, core) = (self.path + work.path, self.core + work.core);
        Cost::round(path, core, self.nic + work.nic, self.lanes.max(1)).lagging(self.lag)
    }

    /// The cost of this round if the next can start early, so that only one in `every` is waited
    /// for and the others take as long as `otherwise`.
    pub(crate) fn once_in(self, every: usize, otherwise: Cost) -> Cost {
        let mean = (self.path + (every - 1) as f64 * otherwise.path) / every as f64;
        let core = self.core.max(otherwise.core);
        Cost::round(mean.max(core).max(self.nic), core, self.nic, self.lanes)
    }

    /// The cost of rounds that different ranks run at the same time.
    pub(crate) fn beside(self, other: Cost) -> Cost {
        self.merge(other, f64::max)
    }

    /// The cost of this stage in a pipeline, after `stages` like it on other ranks.
    pub(crate) fn after(self, stages: usize) -> Cost {
        self.lagging(self.lag + stages as f64 * self.path)
    }

    /// The cost of these rounds if only the first segment has them.
    pub(super) fn once(self) -> Cost {
        Cost::default().lagging(self.path)
    }

    fn merge(self, other: Cost, merge: impl Fn(f64, f64) -> f64) -> Cost {
        Cost {
            path: merge(self.path, other.path),
            core: merge(self.core, other.core),
            nic: merge(self.nic, other.nic),
            pace: merge(self.pace, other.pace),
            local: merge(self.local, other.local),
            burst: self.burst.max(other.burst),
            hidden: self.hidden.max(other.hidden),
            lag: self.lag.max(other.lag),
            lanes: self.lanes.max(other.lanes),
        }
    }
}

impl Add for Cost {
    type Output = Cost;

    fn add(self, next: Cost) -> Cost {
        let has_messages = next.nic > 0.0 || next.local > 0.0;
        let hidden = if has_messages { next.hidden } else { self.hidden };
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
