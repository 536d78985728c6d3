//! Whether one copy by the kernel or two through a channel is faster, as measured on the way.
//!
//! The two copies overlap if the sender has nothing else to do, so then each must be slower than
//! the kernel's. Where both ranks send at once, or share their CPUs, it is their sum that counts.

use std::time::Duration;

/// Lengths are told apart by their logarithm, since caches decide.
const CLASSES: usize = 26;
/// A trial is this many messages in a row, since the first finds the caches cold.
const TRIAL: u32 = 2;
/// The messages before the first trial, which must come while even a short run can gain by it.
const FIRST_TRIAL: u32 = 2;
/// Bounds on the messages between later trials.
const SOONEST_TRIAL: u32 = 32;
const LATEST_TRIAL: u32 = 1024;
/// Trials are spaced so that they cost no more than one part in this many.
const RARITY: u32 = 100;

#[derive(Default)]
pub(super) struct Costs([Class; CLASSES]);

/// Times are picoseconds a byte, or zero until they have been measured.
#[derive(Clone, Copy, Default)]
struct Class {
    pull: u32,
    /// Of the copy out of the channel. The copy in is much the same.
    copy: u32,
    /// Since the latest trial ended.
    messages: u32,
    /// Until the next begins.
    interval: u32,
    tries_pull: bool,
}

impl Costs {
    /// Whether to pull the next message of this length.
    pub(super) fn prefers_pull(&mut self, len: usize, copies_overlap: bool) -> bool {
        let class = self.class(len);
        let copies = class.copy.saturating_mul(if copies_overlap { 1 } else { 2 });
        let (fast, slow) = (class.pull.min(copies), class.pull.max(copies));
        if class.messages == 0 {
            let loss = (slow - fast).saturating_mul(TRIAL * RARITY).checked_div(fast);
            class.interval = loss.map_or(FIRST_TRIAL, |it| it.clamp(SOONEST_TRIAL, LATEST_TRIAL));
        }
        let interval = class.interval;
        let is_trial = class.messages >= interval;
        class.messages = (class.messages + 1) % (interval + TRIAL);
        let prefers_pull = fast > 0 && class.pull < copies;
        // A trial that is won half-way must not turn into a trial of the other method.
        if class.messages == interval {
            class.tries_pull = !prefers_pull;
        }
        if is_trial { class.tries_pull } else { prefers_pull }
    }

    /// Takes in the time of pulling so many `bytes` of a message.
    pub(super) fn pulled(&mut self, len: usize, bytes: usize, time: Duration) {
        update(&mut self.class(len).pull, bytes, time);
    }

    /// Takes in the time of copying so many `bytes` of a message out of its channel.
    pub(super) fn copied(&mut self, len: usize, bytes: usize, time: Duration) {
        update(&mut self.class(len).copy, bytes, time);
    }

    fn class(&mut self, len: usize) -> &mut Class {
        &mut self.0[(len.max(1).ilog2() as usize).min(CLASSES - 1)]
    }
}

/// A time falls at once, but rises slowly, since an interruption can only lengthen a sample.
fn update(estimate: &mut u32, bytes: usize, time: Duration) {
    let sample = u32::try_from(1000 * time.as_nanos() / bytes.max(1) as u128).unwrap_or(u32::MAX);
    let most = if *estimate == 0 { u32::MAX } else { estimate.saturating_add(*estimate / 4 + 1) };
    *estimate = sample.clamp(1, most);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The percentage of messages that are pulled, on a machine with these microseconds for each.
    fn share_pulled(costs: &mut Costs, pull: u64, copy: u64, copies_overlap: bool) -> usize {
        const LEN: usize = 1 << 20;
        let pulled = (0..10_000).filter(|message| {
            let interruption = if message % 10 == 0 { 5000 } else { 0 };
            let time = |usual| Duration::from_micros(usual + interruption);
            let pulls = costs.prefers_pull(LEN, copies_overlap);
            match pulls {
                true => costs.pulled(LEN, LEN, time(pull)),
                false => costs.copied(LEN, LEN, time(copy)),
            }
            pulls
        });
        pulled.count() / 100
    }

    #[test]
    fn both_methods_are_timed_within_a_few_messages() {
        let costs = &mut Costs::default();
        let pulled = Vec::from_iter((0..8).map(|_| {
            let pulls = costs.prefers_pull(1 << 20, false);
            let time = if pulls { Costs::pulled } else { Costs::copied };
            time(costs, 1 << 20, 1 << 20, Duration::from_micros(100));
            pulls
        }));
        assert_eq!(pulled, [false, false, true, true, true, true, true, true]);
    }

    #[test]
    fn the_faster_method_is_followed_as_the_machine_and_the_pattern_change() {
        let costs = &mut Costs::default();
        assert!(share_pulled(costs, 120, 40, false) <= 2);
        assert!(share_pulled(costs, 120, 90, true) <= 3);
        assert!(share_pulled(costs, 120, 90, false) >= 96);
        assert!(share_pulled(costs, 60, 200, true) >= 96);
        assert!(share_pulled(costs, 60, 20, true) <= 8);
    }
}
