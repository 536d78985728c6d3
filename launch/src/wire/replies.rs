//! The replies of many ranks to one rank's poll, as one message.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::event::Event;

/// Ranks mostly say the same, so the replies are sorted, and each leaves out the beginning that it
/// shares with the one before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Replies {
    pub(crate) to: usize,
    /// How long the oldest has been held on its way.
    pub(crate) held: Duration,
    entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    from: usize,
    shared: usize,
    rest: Vec<u8>,
}

/// What a rank has said, and that rank.
pub(crate) type RankReply = (Vec<u8>, usize);

impl Replies {
    pub(crate) fn new(to: usize, held: Duration, mut replies: Vec<RankReply>) -> Self {
        replies.sort_unstable();
        let mut before: &[u8] = &[];
        let entries = replies.iter().map(|(bytes, from)| {
            let shared = bytes.iter().zip(before).take_while(|(a, b)| a == b).count();
            before = bytes;
            Entry { from: *from, shared, rest: bytes[shared..].to_vec() }
        });
        Self { to, held, entries: entries.collect() }
    }

    /// One rank's own.
    pub(crate) fn of(from: usize, to: usize, bytes: Vec<u8>) -> Self {
        Self::new(to, Duration::ZERO, vec![(bytes, from)])
    }

    pub(crate) fn unpack(self) -> impl Iterator<Item = RankReply> {
        self.entries.into_iter().scan(Vec::new(), |bytes, Entry { from, shared, rest }| {
            bytes.truncate(shared);
            bytes.extend(rest);
            Some((bytes.clone(), from))
        })
    }

    /// As their receiver gets them.
    pub(crate) fn into_events(self) -> impl Iterator<Item = Event> {
        self.unpack().map(|(bytes, from)| Event::Relayed { from, bytes })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn replies_come_back_as_they_were(
            said in prop::collection::vec(prop::collection::vec(0..2u8, 0..6), 0..20),
        ) {
            let mut replies = Vec::from_iter(said.into_iter().zip(0..));
            let packed = Replies::new(0, Duration::ZERO, replies.clone());
            replies.sort();
            prop_assert_eq!(Vec::from_iter(packed.unpack()), replies);
        }
    }

    #[test]
    fn what_all_ranks_say_travels_once() {
        let reply = |rank: usize| ([&[7; 600][..], &(rank as u16).to_ne_bytes()].concat(), rank);
        let replies = Replies::new(0, Duration::ZERO, (0..1000).map(reply).collect());
        assert!(postcard::to_stdvec(&replies).unwrap().len() < 8000);
    }
}
