//! A queue in order of arrival that is searched by source and tag.
//!
//! Entries lie in a list, and usually the first one matches. Only the oldest are ever scanned. When a
//! search gets past those, the rest move to an ordered index, so that no later search is long.

use std::collections::{BTreeMap, VecDeque};

use crate::{Context, Envelope, Pattern};

/// How many entries are scanned: a receive from each rank of a large host fits.
const SCANNED: usize = 256;

/// A source and a tag, either of which may be a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    /// The source, and above it the wildcards. Whole words are copied without stalls.
    head: u64,
    tag: u64,
}

const ANY_SOURCE: u64 = 1 << 32;
const ANY_TAG: u64 = 1 << 33;

impl Key {
    #[inline]
    pub(crate) fn new(source: Option<u32>, tag: Option<u64>) -> Key {
        let head = source.map_or(ANY_SOURCE, u64::from) | if tag.is_none() { ANY_TAG } else { 0 };
        Key { head, tag: tag.unwrap_or(0) }
    }

    #[inline]
    pub(crate) fn of(message: &Envelope) -> Key {
        Key::new(Some(message.source), Some(message.tag))
    }

    #[inline]
    fn source(self) -> Option<u32> {
        (self.head & ANY_SOURCE == 0).then_some(self.head as u32)
    }

    #[inline]
    fn tag(self) -> Option<u64> {
        (self.head & ANY_TAG == 0).then_some(self.tag)
    }

    /// Whether this pattern accepts `message`, which has no wildcard.
    #[inline]
    fn accepts(self, message: Key) -> bool {
        self.source().is_none_or(|source| source == message.head as u32)
            && self.tag().is_none_or(|tag| tag == message.tag)
    }

    /// The four patterns that accept this message, of which it is itself the first.
    fn patterns(self) -> [Key; 4] {
        [self, Key::new(None, self.tag()), Key::new(self.source(), None), Key::new(None, None)]
    }
}

/// Finds an entry again, to remove it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    key: Key,
    arrival: u64,
}

impl Position {
    /// The pattern of the receive that is posted here.
    pub(crate) fn pattern(self, context: Context, peer: Option<usize>) -> Pattern {
        Pattern { context, source: self.key.source(), tag: self.key.tag(), peer }
    }
}

/// The index lists an entry under each of the `N` keys that a search for it may have.
struct Queue<T, const N: usize> {
    /// All older than any in `indexed`, and no more than are scanned unless that is empty.
    listed: VecDeque<(Position, T)>,
    indexed: BTreeMap<Position, T>,
    arrivals: u64,
}

impl<T: Copy, const N: usize> Queue<T, N> {
    fn new() -> Self {
        Self { listed: VecDeque::new(), indexed: BTreeMap::new(), arrivals: 0 }
    }

    #[inline]
    fn push(&mut self, key: Key, item: T) -> Position {
        self.arrivals += 1;
        let position = Position { key, arrival: self.arrivals };
        if self.indexed.is_empty() {
            self.listed.push_back((position, item));
        } else {
            self.indexed.extend(Self::listings(position).map(|listing| (listing, item)));
        }
        position
    }

    /// The place of the oldest scanned entry that `is_wanted`. If none is, the rest are indexed.
    #[inline]
    fn scan(&mut self, is_wanted: impl Fn(Position) -> bool) -> Option<usize> {
        let place = self.listed.iter().take(SCANNED).position(|&(position, _)| is_wanted(position));
        if place.is_none() && self.listed.len() > SCANNED {
            self.index_the_rest();
        }
        place
    }

    #[cold]
    fn index_the_rest(&mut self) {
        let list = |(position, item)| Self::listings(position).map(move |listing| (listing, item));
        self.indexed = self.listed.drain(SCANNED..).flat_map(list).collect();
    }

    fn remove(&mut self, position: Position) {
        match self.scan(|other| other == position) {
            Some(place) => _ = self.listed.remove(place),
            None => Self::listings(position).for_each(|listing| _ = self.indexed.remove(&listing)),
        }
    }

    fn listings(position: Position) -> impl Iterator<Item = Position> {
        position.key.patterns().into_iter().take(N).map(move |key| Position { key, ..position })
    }

    fn oldest_indexed(&self, key: Key) -> Option<(Position, T)> {
        let (&position, &item) = self.indexed.range(Position { key, arrival: 0 }..).next()?;
        (position.key == key).then_some((position, item))
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.indexed.is_empty()
    }
}

/// Receives that wait for a message.
pub(crate) struct Posted<T>(Queue<T, 1>);

impl<T: Copy> Posted<T> {
    pub(crate) fn new() -> Self {
        Self(Queue::new())
    }

    #[inline]
    pub(crate) fn push(&mut self, pattern: Key, receive: T) -> Position {
        self.0.push(pattern, receive)
    }

    /// Removes the oldest receive that accepts `message`.
    #[inline]
    pub(crate) fn take(&mut self, message: Key) -> Option<T> {
        match self.0.listed.front() {
            Some(&(position, receive)) if position.key.accepts(message) => {
                self.0.listed.pop_front();
                Some(receive)
            }
            _ => self.search(message),
        }
    }

    #[inline(never)]
    fn search(&mut self, message: Key) -> Option<T> {
        let queue = &mut self.0;
        if let Some(place) = queue.scan(|position| position.key.accepts(message)) {
            return queue.listed.remove(place).map(|(_, receive)| receive);
        }
        let candidates = message.patterns().into_iter().filter_map(|key| queue.oldest_indexed(key));
        let (position, _) = candidates.min_by_key(|(position, _)| position.arrival)?;
        queue.indexed.remove(&position)
    }

    pub(crate) fn remove(&mut self, position: Position) {
        self.0.remove(position);
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Messages that wait for a receive.
pub(crate) struct Unexpected<T>(Queue<T, 4>);

impl<T: Copy> Unexpected<T> {
    pub(crate) fn new() -> Self {
        Self(Queue::new())
    }

    pub(crate) fn push(&mut self, key: Key, message: T) -> Position {
        self.0.push(key, message)
    }

    /// The oldest message that `pattern` accepts.
    #[inline]
    pub(crate) fn find(&mut self, pattern: Key) -> Option<T> {
        if self.0.is_empty() { None } else { self.search(pattern) }
    }

    #[inline(never)]
    fn search(&mut self, pattern: Key) -> Option<T> {
        match self.0.scan(|position| pattern.accepts(position.key)) {
            Some(place) => Some(self.0.listed[place].1),
            None => self.0.oldest_indexed(pattern).map(|(_, message)| message),
        }
    }

    /// Whether [`find`](Self::find) would find one. It may take long.
    pub(crate) fn has(&self, pattern: Key) -> bool {
        self.0.listed.iter().any(|(position, _)| pattern.accepts(position.key))
            || self.0.oldest_indexed(pattern).is_some()
    }

    pub(crate) fn remove(&mut self, position: Position) {
        self.0.remove(position);
    }

    pub(crate) fn any(&self) -> Option<T> {
        self.0.listed.front().map(|(_, item)| item).or(self.0.indexed.values().next()).copied()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option::weighted;
    use proptest::prelude::*;

    use super::*;

    fn patterns() -> impl Strategy<Value = Key> {
        (weighted(0.8, 0..6u32), weighted(0.8, 0..6u64)).prop_map(|(s, t)| Key::new(s, t))
    }

    fn messages() -> impl Strategy<Value = Key> {
        (0..6u32, 0..6u64).prop_map(|(source, tag)| Key::new(Some(source), Some(tag)))
    }

    proptest! {
        #![proptest_config(crate::seeded(8))]

        /// The queues grow well past the scanned list, and then shrink.
        #[test]
        fn both_queues_agree_with_a_plain_list(
            steps in vec((patterns(), messages(), 0..8 * SCANNED), 8 * SCANNED),
        ) {
            let (mut posted, mut unexpected) = (Posted::new(), Unexpected::new());
            let (mut receives, mut arrived) = (Vec::new(), Vec::new());
            for (step, (pattern, message, dice)) in steps.into_iter().enumerate() {
                if step < SCANNED + SCANNED / 2 || dice >= step {
                    receives.push((posted.push(pattern, step), step));
                    arrived.push((unexpected.push(message, step), step));
                    continue;
                }
                let place = receives.iter().position(|(position, _)| position.key.accepts(message));
                prop_assert_eq!(posted.take(message), place.map(|at| receives.remove(at).1));
                if dice % 8 == 0 && !receives.is_empty() {
                    posted.remove(receives.remove(dice % receives.len()).0);
                }
                let place = arrived.iter().position(|(position, _)| pattern.accepts(position.key));
                prop_assert_eq!(unexpected.has(pattern), place.is_some());
                prop_assert_eq!(unexpected.find(pattern), place.map(|at| arrived[at].1));
                if let Some(at) = place {
                    unexpected.remove(arrived.remove(at).0);
                }
            }
        }
    }
}
