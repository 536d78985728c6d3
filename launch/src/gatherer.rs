//! Merging the replies to a poll, at each place that the poll has passed on its way out.
//!
//! Replies go on as one message once every rank behind that place has given its own. A rank that is
//! computing gives none, so they also go on when half of what is left of [`LONGEST_HOLD`] has
//! passed. However deep the tree, that bounds their delay.
//!
//! There is no I/O here, and no clock.

use std::collections::{BTreeMap, HashSet};
use std::mem;
use std::time::{Duration, Instant};

use crate::wire::{RankReply, Replies};

/// Well within the second for which a rank waits for its replies.
const LONGEST_HOLD: Duration = Duration::from_millis(400);

#[derive(Default)]
pub(crate) struct Gatherer {
    /// By the rank that has polled.
    polls: BTreeMap<usize, Poll>,
}

#[derive(Default)]
struct Poll {
    awaited: HashSet<usize>,
    replies: Vec<RankReply>,
    /// When the oldest of them was given, and when they go on.
    times: Option<(Instant, Instant)>,
}

impl Gatherer {
    /// Notes that a poll by rank `asker` is passing here, on its way to these `ranks`.
    pub(crate) fn expect(&mut self, asker: usize, ranks: impl Iterator<Item = usize>) {
        self.polls.entry(asker).or_default().awaited = ranks.collect();
    }

    pub(crate) fn add(&mut self, replies: Replies, now: Instant) {
        let (poll, held) = (self.polls.entry(replies.to).or_default(), replies.held);
        let was_open = !poll.awaited.is_empty();
        for reply in replies.unpack() {
            poll.awaited.remove(&reply.1);
            poll.replies.push(reply);
        }
        let is_complete = was_open && poll.awaited.is_empty();
        let hold = if is_complete { Duration::ZERO } else { LONGEST_HOLD.saturating_sub(held) / 2 };
        let (given, due) = (now.checked_sub(held).unwrap_or(now), now + hold);
        let (oldest, soonest) = poll.times.unwrap_or((given, due));
        poll.times = Some((oldest.min(given), soonest.min(due)));
    }

    /// When there will next be something to [take](Self::take_due).
    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.polls.values().filter_map(|poll| Some(poll.times?.1)).min()
    }

    pub(crate) fn take_due(&mut self, now: Instant) -> Vec<Replies> {
        let mut due = Vec::new();
        self.polls.retain(|&asker, poll| {
            if let Some((oldest, _)) = poll.times.take_if(|times| times.1 <= now) {
                due.push(Replies::new(asker, now - oldest, mem::take(&mut poll.replies)));
            }
            poll.times.is_some() || !poll.awaited.is_empty()
        });
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Passes the replies of all but the `silent` up a chain of ranks, and gives each message that
    /// reaches the top: when, and with how many replies.
    fn climb(depth: usize, silent: Option<usize>) -> Vec<(Duration, usize)> {
        let (start, mut arrivals) = (Instant::now(), Vec::new());
        let mut chain = Vec::from_iter((0..depth).map(|rank| {
            let mut gatherer = Gatherer::default();
            gatherer.expect(0, rank..depth);
            if silent != Some(rank) {
                gatherer.add(Replies::of(rank, 0, vec![1, 2, 3]), start);
            }
            gatherer
        }));
        while let Some((now, rank)) =
            (0..depth).filter_map(|rank| Some((chain[rank].next_due()?, rank))).min()
        {
            for replies in chain[rank].take_due(now) {
                match rank {
                    0 => arrivals.push((now - start, replies.unpack().count())),
                    _ => chain[rank - 1].add(replies, now),
                }
            }
        }
        arrivals
    }

    #[test]
    fn when_all_reply_one_message_arrives_at_once() {
        assert_eq!(climb(48, None), [(Duration::ZERO, 48)]);
    }

    #[test]
    fn a_silent_rank_delays_the_others_only_so_long_however_deep_it_is() {
        let arrivals = climb(48, Some(47));
        assert_eq!(arrivals.iter().map(|arrival| arrival.1).sum::<usize>(), 47);
        assert!(arrivals.iter().all(|arrival| arrival.0 <= LONGEST_HOLD), "{arrivals:?}");
    }

    #[test]
    fn late_replies_are_merged_too_and_those_for_another_rank_kept_apart() {
        let (mut gatherer, now) = (Gatherer::default(), Instant::now());
        for (from, to) in [(3, 0), (4, 1), (5, 0)] {
            gatherer.add(Replies::of(from, to, Vec::new()), now);
        }
        assert!(gatherer.take_due(now).is_empty());
        let due = gatherer.take_due(now + LONGEST_HOLD).into_iter();
        assert!(due.map(|replies| (replies.to, replies.unpack().count())).eq([(0, 2), (1, 1)]));
        assert!(gatherer.polls.is_empty());
    }
}
